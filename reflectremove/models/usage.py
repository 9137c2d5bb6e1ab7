"""What a network takes and gives, and how `restore` should run it."""

from dataclasses import dataclass
from typing import Literal

from torch import Tensor

from .._utils.tasks import Restoration


@dataclass(frozen=True)
class Usage:
    """A network's declaration, in its `usage` attribute."""

    task: Literal["reflection"] | Restoration = "reflection"
    in_channels: int = 3
    out_channels: int = 3
    scale: int = 1
    multiple: int = 32  # sides that are multiples of this need no padding
    working_size: int = 0  # it sees a copy with this many pixels, squared; with 0, tiles
    keep_aspect: bool = True
    second_look: bool = False
    tile: int = 384
    tile_margin: int = 16

    def check_input(self, x: Tensor) -> None:
        """Refuse anything but a `(B, in_channels, H, W)` float tensor."""
        if (
            x.ndim != 4
            or x.shape[1] != self.in_channels
            or not x.is_floating_point()
            or 0 in x.shape
        ):
            raise ValueError(
                f"expected a float tensor of shape (B, {self.in_channels}, H, W) in [0, 1], "
                f"got {x.dtype} {tuple(x.shape)}"
            )
