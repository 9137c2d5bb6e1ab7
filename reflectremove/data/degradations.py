"""The damage that GRL learns to undo. Images are `(C, H, W)` floats in [0, 1]."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from ..inference.mosaic import interpolate_mosaic, mosaic
from .operations import compress_jpeg
from .small_pictures import degrade_and_shrink


@dataclass(frozen=True)
class Damage:
    """How clean photos are degraded. The `paired` task brings its own inputs."""

    task: str = "paired"
    sigma: float = 25
    quality: int = 10
    scale: int = 1
    channels: int = 3

    def apply(self, image: Tensor, rng: Generator | np.random.RandomState) -> Tensor:
        """The damaged image. Noise is neither clipped nor rounded."""
        if self.task == "sr":
            return shrink_bicubic(image, self.scale)
        if self.task == "real_sr":
            return degrade_and_shrink(np.random.default_rng(list(rng.bytes(8))), image, self.scale)
        if self.task == "jpeg":
            return compress_jpeg(image, self.quality)
        if self.task == "demosaic":
            return bayer_round_trip(image)
        return add_noise(image, self.sigma, rng)


def add_noise(image: Tensor, sigma: float, rng: Generator | np.random.RandomState) -> Tensor:
    """Add Gaussian noise of deviation `sigma` grey levels, without clipping."""
    return image + torch.from_numpy(rng.normal(0, sigma / 255, tuple(image.shape))).float()


def shrink_bicubic(image: Tensor, scale: int) -> Tensor:
    """MATLAB's `imresize(image, 1 / scale)` of 8-bit pixels. `scale` must divide the sides."""
    levels = (image.double() * 255).round()
    for _ in range(2):  # rows, then columns
        side = levels.shape[1]
        taps = torch.arange(-2 * scale, 3 * scale)
        x = ((taps.double() - (scale - 1) / 2) / scale).abs()
        near, far = (1.5 * x - 2.5) * x * x + 1, ((-0.5 * x + 2.5) * x - 4) * x + 2
        kernel = torch.where(x <= 1, near, far) * (x < 2)
        index = (torch.arange(0, side, scale)[:, None] + taps) % (2 * side)
        index = torch.minimum(index, 2 * side - 1 - index)  # symmetric borders
        levels = torch.einsum("cytx,t->cxy", levels[:, index], kernel / kernel.sum())
        levels = (levels + 0.5).floor().clamp(0, 255)  # MATLAB rounds each pass, and halves up
    return levels.float() / 255


def bayer_round_trip(image: Tensor) -> Tensor:
    """Sample through an RGGB filter and interpolate linearly: the demosaicker's input."""
    return interpolate_mosaic(mosaic(image[None]))[0]


def crop_to_multiple(image: Tensor, unit: int) -> Tensor:
    """Keep the top left."""
    return image[:, : image.shape[1] // unit * unit, : image.shape[2] // unit * unit]
