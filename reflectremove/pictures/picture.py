"""A picture in memory, whatever it came from."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from ..errors import PictureError
from .metadata import Metadata

MAX_PIXELS = 2**28  # 268 MP
NOT_STILL = "animated or multi-page; only single pictures are restored"
_STRIP_PIXELS = 2**17  # a strip's floats stay in the CPU's cache


@dataclass(frozen=True)
class Picture:
    """Pixels: uint8, uint16, or floats in [0, 1]."""

    colour: np.ndarray  # (H, W, 1 or 3); a decoder may give 4 inks
    alpha: np.ndarray | None = None  # (H, W, 1)
    extra: np.ndarray | None = None  # (H, W, any): a TIFF's other channels
    metadata: Metadata = field(default_factory=Metadata)
    format: str | None = None
    depth: int = 0  # the file's bits, where uint16 holds fewer than 16
    turn: int = 0  # the EXIF orientation that a decoder leaves to be undone; 0 asks the metadata
    lossless: bool = True
    half_chroma: bool = False  # a 4:2:0 JPEG: saving more would keep nothing more

    @classmethod
    def from_array(cls, pixels: np.ndarray, depth: int = 0) -> Picture:
        """From `(H, W)` or `(H, W, 1 to 4)`; a second or fourth channel is alpha."""
        pixels = np.atleast_3d(pixels).astype(pixels.dtype.newbyteorder("="), copy=False)
        pixels = widened(pixels, depth) if depth else pixels
        colour, alpha = (
            (pixels, None) if pixels.shape[2] % 2 else (pixels[..., :-1], pixels[..., -1:])
        )
        return cls(colour, alpha, depth=depth * (depth > 8))

    def mapped(self, function: Callable[[np.ndarray], np.ndarray], **given: Any) -> Picture:
        """With `function` applied to each of colour, alpha and extra that is not `given`."""
        planes = {
            name: getattr(self, name) for name in ("colour", "alpha", "extra") if name not in given
        }
        given |= {name: function(x) for name, x in planes.items() if x is not None}
        return replace(self, **given)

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

    def pixels(self, depth: int, alpha: bool = True) -> np.ndarray:
        """For an encoder: contiguous samples of `depth` bits, with plain grey as `(H, W)`."""
        out = convert(
            self.to_array() if alpha else self.colour, np.uint8 if depth == 8 else np.uint16
        )
        if 8 < depth < 16:
            out = np.linspace(0, 2**depth - 1, 65536).round().astype(np.uint16)[out]
        return np.ascontiguousarray(out[..., 0] if out.shape[2] == 1 else out)

    def to_pil(self, depth: int = 8) -> Image.Image:
        """Without metadata. Pillow holds 16 bits only for plain grey."""
        return Image.fromarray(self.pixels(depth))


def check_size(height: int, width: int, subject: str = "the picture") -> None:
    if height * width > MAX_PIXELS:
        raise PictureError(
            f"{subject} is {width}x{height}, above the limit of {MAX_PIXELS / 1e6:.0f} MP"
        )


def widened(pixels: np.ndarray, depth: int) -> np.ndarray:
    """Samples of `depth` bits, stretched over uint8 or uint16."""
    if depth in (8, 16):
        return pixels
    dtype = np.uint8 if depth < 8 else np.uint16
    table = np.linspace(0, np.iinfo(dtype).max, 2**depth).round().astype(dtype)
    return table[pixels.astype(dtype, copy=False)]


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


def mixed(before: np.ndarray, after: np.ndarray, share: Callable[[slice], Any]) -> np.ndarray:
    """`(H, W, C)` pixels, `share(rows)` of the way from `before` to `after`. Exact at 0."""
    out = np.array(before)
    for rows in strips(*before.shape[:2]):
        weight, strip = torch.as_tensor(share(rows)), np.empty_like(out[rows])
        store(to_unit(before[rows]).lerp(to_unit(after[rows]), weight) * white(out.dtype), strip)
        np.copyto(out[rows], strip, where=weight.numpy() > 0)
    return out
