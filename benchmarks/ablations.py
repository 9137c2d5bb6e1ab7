"""What each of GFRRN's ideas gives `tiny`: `python -m benchmarks.ablations DATA [SAMPLES]`.

Every variant trains from the backbone on the same samples, on the data page's layout.
"""

import dataclasses
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import torch

import reflectremove as rr
from reflectremove.data.pairs import find_photos
from reflectremove.data.reflection_samples import ReflectionSamples
from reflectremove.evaluation.metrics import psnr
from reflectremove.evaluation.protocols import SET_WEIGHTS
from reflectremove.zoo.building import build_model

from .measure import header, row

VARIANTS: dict[str, dict[str, Any]] = {
    "All four": {},
    **{
        f"`{tuning}` for Mona": {"model_options": {"tuning": tuning}}
        for tuning in ("lora", "adaptformer", "bitfit", "frozen")
    },
    "Window attention for DAA": {"model_options": {"attention": "window"}},
    "No G-AFLB": {"model_options": {"frequency_mask": "none"}},
    "The `source` label": {"loss": {"label": "source"}},
    "All four, another seed": {"seed": 1},
}
_BLENDS = 136


def _train(recipe: rr.Recipe, data: Path) -> tuple[torch.nn.Module, np.ndarray]:
    """The trained network, and the seconds that each step took."""
    torch.manual_seed(recipe.seed)
    model, starts = build_model(recipe.model, recipe.model_options), []
    model.register_forward_pre_hook(
        lambda module, _: starts.append(time.perf_counter()) if module.training else None
    )
    pairs = sorted(data.glob("reflection/train/*/"))
    with tempfile.TemporaryDirectory() as folder:
        trained = rr.train(model, folder, recipe, pairs=pairs, photos=data / "photos")
    return trained, np.diff(starts)


def _blend_psnr(model: torch.nn.Module, data: Path) -> float:
    """PSNR on our own synthesis over unseen photos: steadier than on real pairs."""
    photos = find_photos([data / "restoration/test/CBSD68"])
    samples = ReflectionSamples(rr.Recipe(clean_share=0), [], photos)
    blends = (samples[index] for index in range(_BLENDS))
    return float(np.mean([psnr(rr.restore(model, x).numpy(), t.numpy()) for x, t, _ in blends]))


def main(data: Path, samples: int) -> None:
    header("Ablations", "Variant", "Steps", "Seconds", "Dev PSNR", "Dev SSIM", "Synthetic PSNR")
    sets = [data / "reflection/test" / name for name in SET_WEIGHTS]
    for name, changes in VARIANTS.items():
        recipe = rr.Recipe.load(
            "gfrrn_tiny", warmup_steps=20, holdout_share=0, gate_samples=0, **changes
        )
        recipe = dataclasses.replace(recipe, steps=samples // recipe.batch_size)
        model, times = _train(recipe, data)
        dev = rr.evaluate(model, sets, weights=list(SET_WEIGHTS.values()))["average"]
        scores = f"{dev['psnr']:.2f}", f"{dev['ssim']:.3f}", f"{_blend_psnr(model, data):.2f}"
        row(name, recipe.steps, round(times.sum()), *scores)


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]) if len(sys.argv) > 2 else 8000)
