"""What each of GFRRN's ideas gives `tiny`: `python -m benchmarks.ablations DATA [SAMPLES]`.

Every variant trains from the backbone on the same samples, on the data page's layout.
"""

import sys
import tempfile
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
_SHORT_RUN: dict[str, Any] = {
    "batch_size": 8,
    "learning_rate": 8e-4,
    "warmup_steps": 20,
    "gate_samples": 0,
}
_BLENDS = 136


def _train(recipe: rr.Recipe, data: Path) -> torch.nn.Module:
    torch.manual_seed(recipe.seed)
    model = build_model(recipe.model, recipe.model_options)
    pairs = sorted(data.glob("reflection/train/*/"))
    photos = [data / "photos", data / "restoration/train"]
    with tempfile.TemporaryDirectory() as folder:
        return rr.train(model, folder, recipe, pairs=pairs, photos=photos)


def _blend_psnr(model: torch.nn.Module, data: Path) -> float:
    """PSNR on our own synthesis over unseen photos: steadier than on real pairs."""
    photos = find_photos([data / "restoration/test/CBSD68"])
    samples = ReflectionSamples(rr.Recipe(clean_share=0), [], photos)
    blends = (samples[index] for index in range(_BLENDS))
    return float(np.mean([psnr(rr.restore(model, x).numpy(), t.numpy()) for x, t, _ in blends]))


def main(data: Path, samples: int) -> None:
    header(
        "Ablations", "Variant", "Tuned in the backbone", "Dev PSNR", "Dev SSIM", "Synthetic PSNR"
    )
    sets = [data / "reflection/test" / name for name in SET_WEIGHTS]
    for name, changes in VARIANTS.items():
        steps = samples // _SHORT_RUN["batch_size"]
        model = _train(rr.Recipe.load("gfrrn_tiny", steps=steps, **_SHORT_RUN, **changes), data)
        dev = rr.evaluate(model, sets, weights=list(SET_WEIGHTS.values()))["average"]
        scores = f"{dev['psnr']:.2f}", f"{dev['ssim']:.3f}", f"{_blend_psnr(model, data):.2f}"
        row(name, sum(p.numel() for p in model.backbone.parameters() if p.requires_grad), *scores)


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]) if len(sys.argv) > 2 else 8000)
