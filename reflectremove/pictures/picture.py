"""A picture in memory, whatever it came from."""

from dataclasses import dataclass, field

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from ..errors import PictureError
from .metadata import Metadata

MAX_PIXELS = 2**28  # 268 MP
_STRIP_PIXELS = 2**17  # a strip's floats stay in the CPU's cache


@dataclass(frozen=True)
class Picture:
    """Upright pixels: uint8, uint16, or floats in [0, 1]."""

    colour: np.ndarray  # (H, W, 1 or 3)
    alpha: np.ndarray | None = None  # (H, W, 1)
    metadata: Metadata = field(default_factory=Metadata)
    format: str | None = None  # Pillow's name for the file's format
    lossless: bool = True
    half_chroma: bool = False  # a 4:2:0 JPEG: saving more would keep nothing more

    @classmethod
    def from_array(cls, pixels: np.ndarray) -> "Picture":
        """From `(H, W)` or `(H, W, 1 to 4)`; a second or fourth channel is alpha."""
        pixels = np.atleast_3d(pixels).astype(pixels.dtype.newbyteorder("="), copy=False)
        return cls(pixels) if pixels.shape[2] % 2 else cls(pixels[..., :-1], pixels[..., -1:])

    @property
    def size(self) -> tuple[int, int]:
        """(height, width)"""
        return self.colour.shape[0], self.colour.shape[1]

    @property
    def is_deep(self) -> bool:
        return self.colour.dtype != np.uint8

    def to_array(self) -> np.ndarray:
        """`(H, W, 1 to 4)`"""
        return self.colour if self.alpha is None else np.dstack([self.colour, self.alpha])

    def to_pil(self, dtype: type = np.uint8) -> Image.Image:
        """Without metadata. Pillow holds uint16 only for plain grey."""
        pixels = convert(self.to_array(), dtype)
        return Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)


def check_size(height: int, width: int, subject: str = "the picture") -> None:
    if height * width > MAX_PIXELS:
        raise PictureError(
            f"{subject} is {width}x{height}, above the limit of {MAX_PIXELS / 1e6:.0f} MP"
        )


def white(dtype: np.dtype) -> int:
    """The value of full brightness."""
    return np.iinfo(dtype).max if dtype.kind == "u" else 1


def strips(height: int, width: int) -> list[slice]:
    """Runs of rows that cover a picture."""
    step = max(_STRIP_PIXELS // width, 1)
    return [slice(top, min(top + step, height)) for top in range(0, height, step)]


def to_unit(pixels: np.ndarray) -> Tensor:
    """Any pixels as float32 in [0, 1]."""
    return torch.from_numpy(pixels.astype(np.float32)).div_(white(pixels.dtype))


def store(values: Tensor, out: np.ndarray) -> None:
    """Clip and round `values`, on the scale of `out`, into `out`. `values` is used up."""
    values = values.clamp_(0, white(out.dtype))
    torch.from_numpy(out).copy_(values.round_() if out.dtype.kind == "u" else values)


def convert(pixels: np.ndarray, dtype: type) -> np.ndarray:
    """Rescale `(H, W, C)` pixels to another type."""
    if pixels.dtype == dtype:
        return pixels
    out: np.ndarray = np.empty(pixels.shape, dtype)
    for rows in strips(*pixels.shape[:2]):
        store(to_unit(pixels[rows]) * white(out.dtype), out[rows])
    return out
