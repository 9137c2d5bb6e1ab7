"""What a mean score hides: `python -m benchmarks.quality DATA [MODEL]`, on the data page's layout.

It compares ways of carrying GFRRN's result to full size, one look with two, and bfloat16 with
float32; counts harm; and measures what becomes of faces.
"""

import sys
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F

import reflectremove as rr
from reflectremove.data.pairs import find_pairs, find_photos, pick, read_image, to_tensor
from reflectremove.data.synthesis import glass_blend
from reflectremove.evaluation.metrics import score
from reflectremove.evaluation.protocols import SET_WEIGHTS
from reflectremove.inference.runner import running
from reflectremove.inference.separation import working_size
from reflectremove.inference.transfer import apply_correction, fit_correction
from reflectremove.models.wrapped import usage_of
from reflectremove.pictures.resizing import shrink

from .measure import header, row


def _score(output: np.ndarray, truth: np.ndarray) -> tuple[float, float]:
    return score(output.transpose(2, 0, 1) / 255, truth.transpose(2, 0, 1) / 255, "stored")


def _results(model: torch.nn.Module, pixels: np.ndarray) -> dict[str, np.ndarray]:
    small = shrink(pixels, *working_size(usage_of(model), *pixels.shape[:2]))
    with running(model, "auto") as run:
        clean = run.scored(small)[0]
    return {
        "Untouched input": pixels,
        "Enlarge the result": 255
        * F.interpolate(clean, pixels.shape[:2], mode="bicubic")[0].permute(1, 2, 0).numpy(),
        "Add the enlarged difference": apply_correction(
            pixels, torch.ones_like(small), clean - small
        ),
        "Enlarge a gain and an offset": apply_correction(pixels, *fit_correction(small, clean)),
        "`restore --fast`": rr.restore(model, pixels, fast=True),
        "`restore --force`": rr.restore(model, pixels, force=True),
        "`restore`": rr.restore(model, pixels),
        "`restore` in float32": rr.restore(model, pixels, precision="float32"),
    }


def main(data: Path, model: torch.nn.Module) -> None:
    scores: dict[str, dict[str, list[tuple[float, float]]]] = {}
    for name in SET_WEIGHTS:
        for (source,), target in find_pairs(data / "reflection/test" / name):
            truth = np.asarray(read_image(target))
            for method, output in _results(model, np.asarray(read_image(source))).items():
                scores.setdefault(method, {}).setdefault(name, []).append(_score(output, truth))
    header("PSNR / SSIM", "Method", *SET_WEIGHTS, "Dev average")
    for method, by_set in scores.items():
        means = [np.mean(values, 0) for values in by_set.values()]
        means.append(np.average(means, 0, list(SET_WEIGHTS.values())))
        row(method, *(f"{psnr:.2f} / {ssim:.3f}" for psnr, ssim in means))

    before, after = (
        np.concatenate(list(scores[m].values()))[:, 0] for m in ("Untouched input", "`restore`")
    )
    print(f"\nPairs that end more than 1 dB worse: {np.sum(after < before - 1)} of {len(before)}")
    everyday = rr.evaluate(model, data / "reflection/everyday")["average"]
    print(f"Everyday: {everyday['psnr']:.2f} dB, from {everyday['input_psnr']:.2f}")
    kept = {}
    for pair in find_photos([data / "reflection/clean"]):
        pixels = np.asarray(read_image(pair.target))
        kept[f"{pair.target.parent.name}/{pair.target.name}"] = _score(
            rr.restore(model, pixels), pixels
        )[0]
    print(f"Clean photos: {sum(x >= 100 for x in kept.values())} of {len(kept)} identical")
    print("Below 34 dB:", {name: round(x, 1) for name, x in kept.items() if x < 34})
    _faces(model, data)


def _faces(model: torch.nn.Module, data: Path) -> None:
    """The middle of each portrait under ten synthetic reflections, by the face's own brightness."""
    rng, sources, ratios = (
        np.random.default_rng(0),
        find_photos([data / "restoration/test/CBSD68"]),
        [],
    )
    for pair in find_photos([data / "reflection/clean/portraits"]):
        image = read_image(pair.target)
        truth, (width, height) = to_tensor(image), image.size
        face = np.s_[
            :, height * 25 // 100 : height * 50 // 100, width * 40 // 100 : width * 60 // 100
        ]
        blends = (
            glass_blend(
                rng, truth, to_tensor(read_image(pick(rng, sources).target).resize(image.size))
            )[0]
            for _ in range(10)
        )
        level = truth[face].mean().item()
        ratios.append(
            (
                level,
                np.mean([rr.restore(model, x.clamp(0, 1))[face].mean() for x in blends]) / level,
            )
        )
    darkest, *_, lightest = np.array_split(np.array(sorted(ratios))[:, 1], 5)
    print(f"Faces' brightness: darkest fifth {darkest.mean():.1%}, lightest {lightest.mean():.1%}")


if __name__ == "__main__":
    main(Path(sys.argv[1]), rr.from_pretrained(sys.argv[2] if len(sys.argv) > 2 else "gfrrn_tiny"))
