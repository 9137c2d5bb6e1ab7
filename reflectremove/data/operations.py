"""Small steps that the kinds of synthesis share. Images are `(C, H, W)` floats in [0, 1]."""

import io
import math

import numpy as np
import torch
import torch.nn.functional as F
from numpy.random import Generator
from PIL import Image
from torch import Tensor

from .pairs import to_tensor


def log_uniform(rng: Generator, low: float, high: float) -> float:
    return math.exp(rng.uniform(math.log(low), math.log(high)))


def gaussian(rng: Generator, *shape: int) -> Tensor:
    return torch.from_numpy(rng.standard_normal(shape, dtype=np.float32))


def quantise(image: Tensor) -> Tensor:
    """Clip and round to 8 bits, as a file would."""
    return (image.clamp(0, 1) * 255).round() / 255


def compress_jpeg(image: Tensor, quality: int, half_chroma: bool = True) -> Tensor:
    """A JPEG round trip."""
    pixels = (image.clamp(0, 1) * 255).round().byte().permute(1, 2, 0).squeeze(2).numpy()
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "JPEG", quality=quality, subsampling=2 * half_chroma)
    return to_tensor(Image.open(file))


def blur(image: Tensor, sigma: float, across: float | None = None, angle: float = 0.0) -> Tensor:
    """A Gaussian blur of deviation `sigma` along `angle`, and `across` at right angles to it."""
    across = sigma if across is None else across
    reach = math.ceil(3 * max(sigma, across))
    padded = F.pad(image, (reach,) * 4, "replicate")
    y, x = (torch.fft.fftfreq(side) * side for side in padded.shape[1:])
    u = (x * math.cos(angle) + y[:, None] * math.sin(angle)) / sigma
    v = (y[:, None] * math.cos(angle) - x * math.sin(angle)) / across
    kernel = torch.exp((-0.5 * (u * u + v * v)).clamp(min=-30))
    spectrum = torch.fft.rfft2(padded) * torch.fft.rfft2(kernel / kernel.sum())
    return torch.fft.irfft2(spectrum, padded.shape[1:])[:, reach:-reach, reach:-reach]
