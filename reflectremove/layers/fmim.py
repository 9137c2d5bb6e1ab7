"""The frequency mining module (FMiM), with a Gaussian mask."""

import math
from typing import Literal

import torch
from torch import Tensor, nn

from ._maps import (
    at_least_float32,
    bottleneck,
    check_choice,
    check_maps,
    conv,
    convolve,
    resize_maps,
)

Mask = Literal["gaussian", "hard"]


class GaussianFMiM(nn.Module):
    """Embed an image and split it into low and high frequencies, at a learned cut-off.

    Maps a `(B, H, W, 3)` image to two `(B, *size, dim)` maps of magnitudes, low then high.
    `mask="hard"` is AdaIR's box, which the paper uses as a baseline.
    """

    def __init__(self, dim: int, mask: Mask = "gaussian") -> None:
        super().__init__()
        check_choice("mask", mask, Mask)
        self.mask = mask
        self.embed = conv(3, dim, bias=False)
        self.cutoff = bottleneck(dim, 8, 2, bias=False)
        if mask == "hard":
            self.cutoff[1] = nn.GELU()
            self.cutoff.requires_grad_(False)  # the box passes no gradient to its size

    def forward(self, image: Tensor, size: tuple[int, ...] | None = None) -> tuple[Tensor, Tensor]:
        check_maps(image, 3)
        x = convolve(self.embed, image if size is None else resize_maps(image, size))
        cutoff = at_least_float32(self.cutoff(x.mean((1, 2))).sigmoid())  # (B, 2): down, across
        with torch.autocast(x.device.type, enabled=False):
            vertical = self._low_pass(cutoff[:, :1], x.shape[1])
            horizontal = self._low_pass(cutoff[:, 1:], x.shape[2])
            low = (vertical @ at_least_float32(x).flatten(2)).view(x.shape)
            low = horizontal[:, None] @ low
            return low.abs().to(x.dtype), (x - low).abs().to(x.dtype)

    def _low_pass(self, cutoff: Tensor, side: int) -> Tensor:
        """The `(B, side, side)` circulant matrix that equals FFT, mask, inverse FFT on one axis.

        The mask is separable and even, so this needs no complex numbers, and compiles and exports.
        """
        index = torch.arange(side, device=cutoff.device)
        frequency = torch.minimum(index, side - index)
        if self.mask == "hard":
            mask = (frequency < (side // 128 * cutoff).floor()).to(cutoff.dtype)
        else:
            mask = torch.exp(-0.5 * (frequency / (cutoff * side / 4 + 1e-8)) ** 2)
        angle = (index[:, None] * index % side).to(cutoff.dtype) * (2 * math.pi / side)
        cos, sin = angle.cos(), angle.sin()
        mask = mask[:, None] / side
        return (cos * mask) @ cos + (sin * mask) @ sin
