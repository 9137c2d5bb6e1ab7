"""What a network takes and gives, and how `restore` should run it."""

from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import Field
from torch import Tensor

from .._utils.configs import Count, Few, Width, checked
from .._utils.tasks import Restoration
from ..layers._maps import at_least_float32


def rms(images: Tensor) -> Tensor:
    """`(B, C, H, W)` to `(B, 1, 1, 1)`, never quite zero."""
    return (at_least_float32(images).square().mean((1, 2, 3), keepdim=True) + 1e-10).sqrt()


@dataclass(frozen=True)
class GateRule:
    """How a reflection's score sets the share of the correction that is made."""

    threshold: float
    allowance: float  # a faint correction is hard to be sure of, and harmless if wrong

    def share(self, scores: Tensor, correction: Tensor) -> Tensor:
        """`(B,)` and `(B, C, H, W)` to `(B, 1, 1, 1)`."""
        sure = (scores[:, None, None, None] - self.threshold) / (1 - self.threshold)
        return (sure + self.allowance / rms(correction)).clamp(max=1) * (sure >= 0)


@checked
class Usage:
    """A network's declaration, in its `usage` attribute."""

    task: Literal["reflection"] | Restoration = "reflection"
    in_channels: Few = 3
    out_channels: Few = 3
    scale: Few = 1
    multiple: Width = 32  # sides that are multiples of this need no padding
    working_size: Annotated[int, Field(ge=0, le=4096)] = (
        0  # it sees a copy with this many pixels, squared; with 0, tiles
    )
    keep_aspect: bool = True
    second_look: bool = False
    gate: GateRule | None = None  # if it has one, it can be called with `scored=True`
    tile: Annotated[int, Field(ge=16)] = 384
    tile_margin: Count = 16


def check_images(x: Tensor, channels: int) -> None:
    """Refuse anything but a `(B, channels, H, W)` float tensor."""
    if x.ndim != 4 or x.shape[1] != channels or not x.is_floating_point() or 0 in x.shape:
        raise ValueError(
            f"expected a float tensor of shape (B, {channels}, H, W) in [0, 1], "
            f"got {x.dtype} {tuple(x.shape)}"
        )
