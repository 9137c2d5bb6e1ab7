"""A GRL on real kinds of damage: `python -m benchmarks.restoration DATA MODEL [MODEL ...]`.

DATA has the data page's layout. Each model is a denoiser or an upscaler.
"""

import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch.nn.functional as F
from torch import Tensor

import reflectremove as rr
from reflectremove.data.degradations import add_noise, crop_to_multiple, shrink_bicubic
from reflectremove.data.operations import blur, compress_jpeg, quantise
from reflectremove.data.pairs import find_photos, read_image, to_tensor
from reflectremove.evaluation.metrics import score

from .measure import header, row

Harm = Callable[[Tensor, np.random.Generator], Tensor]
NOISES: dict[str, Harm] = {
    "Clean": lambda x, _: x,
    "Noise 25": lambda x, rng: add_noise(x, 25, rng),
    "Noise 25, then JPEG 85": lambda x, rng: compress_jpeg(add_noise(x, 25, rng), 85),
}


def _shrinkings(scale: int) -> dict[str, Harm]:
    return {
        "Clean": lambda x, _: shrink_bicubic(x, scale),
        "Blur 1.5, noise 5, JPEG 60": lambda x, rng: compress_jpeg(
            add_noise(shrink_bicubic(blur(x, 1.5), scale), 5, rng), 60
        ),
    }


def _measures(result: Tensor, truth: Tensor) -> tuple[float, float, float]:
    """PSNR, SSIM, and sharpness: the mean step between neighbours, as a share of the truth's."""
    result = quantise(result)
    steps = [sum(x.diff(dim=axis).abs().mean() for axis in (1, 2)) for x in (result, truth)]
    return *score(result.numpy(), truth.numpy(), "stored"), float(steps[0] / steps[1])


def main(data: Path, name: str) -> None:
    model = rr.from_pretrained(name)
    scale, photos = model.config.scale, find_photos([data / "restoration/test/CBSD68"])
    columns = [f"{who} {what}" for who in ("Input", "Result") for what in ("PSNR", "SSIM", "sharp")]
    header(f"{name} on CBSD68", "Damage", *columns)
    for kind, harm in (NOISES if scale == 1 else _shrinkings(scale)).items():
        rng, found = np.random.default_rng(0), []
        for pair in photos:
            truth = crop_to_multiple(to_tensor(read_image(pair.target)), scale)
            given = quantise(harm(truth, rng))
            plain = F.interpolate(given[None], scale_factor=scale, mode="bicubic")[0]
            found.append([_measures(x, truth) for x in (plain, rr.restore(model, given))])
        row(kind, *(f"{x:.{2 if x > 2 else 3}f}" for x in np.mean(found, 0).flatten()))
    if scale == 1:
        real = rr.evaluate(model, data / "restoration/camera_noise_test")["average"]
        print("\nReal cameras:", {key: round(value, 3) for key, value in real.items()})


if __name__ == "__main__":
    for argument in sys.argv[2:]:
        main(Path(sys.argv[1]), argument)
