"""What a mean score hides: `python -m benchmarks.quality DATA [MODEL]`, on the data page's layout.

It compares ways of carrying GFRRN's result to full size, one look with two, and bfloat16 with
float32, and counts harm.
"""

import sys
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F

import reflectremove as rr
from reflectremove.data.pairs import find_pairs, find_photos, read_image
from reflectremove.evaluation.metrics import score
from reflectremove.evaluation.protocols import SET_WEIGHTS
from reflectremove.inference.runner import running
from reflectremove.inference.separation import working_size
from reflectremove.inference.transfer import apply_correction, fit_correction
from reflectremove.pictures.resizing import shrink

from .measure import header, row


def _score(output: np.ndarray, truth: np.ndarray) -> tuple[float, float]:
    return score(output.transpose(2, 0, 1) / 255, truth.transpose(2, 0, 1) / 255, "stored")


def _results(model: torch.nn.Module, pixels: np.ndarray) -> dict[str, np.ndarray]:
    small = shrink(pixels, *working_size(model.config, *pixels.shape[:2]))
    with running(model, "auto") as run:
        clean = run(small)
    return {
        "Untouched input": pixels,
        "Enlarge the result": 255
        * F.interpolate(clean, pixels.shape[:2], mode="bicubic")[0].permute(1, 2, 0).numpy(),
        "Add the enlarged difference": apply_correction(
            pixels, torch.ones_like(small), clean - small
        ),
        "Enlarge a gain and an offset": apply_correction(pixels, *fit_correction(small, clean)),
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
    photos = (
        np.asarray(read_image(p.target)) for p in find_photos([data / "restoration/test/CBSD68"])
    )
    kept = np.array([_score(rr.restore(model, pixels), pixels)[0] for pixels in photos])
    print(
        f"Clean CBSD68 comes back at a median of {np.median(kept):.1f} dB, "
        f"{np.sum(kept > 34)} of {len(kept)} above 34 dB"
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]), rr.from_pretrained(sys.argv[2] if len(sys.argv) > 2 else "gfrrn_tiny"))
