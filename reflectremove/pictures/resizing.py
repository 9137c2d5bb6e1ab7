"""Resizing pictures."""

from collections.abc import Sequence
from typing import Any, cast

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor

from .picture import convert, strips, to_unit


def resize(x: Tensor, height: int, width: int) -> Tensor:
    return F.interpolate(x, (height, width), mode="bilinear", antialias=True)


def smaller(size: Sequence[Any], limit: Sequence[Any]) -> tuple[int, int]:
    """The lesser height and width. Unlike `min`, it lets export leave a size open."""
    height, width = map(torch.sym_min, size, limit, strict=True)
    return cast(int, height), cast(int, width)


def shrink(pixels: np.ndarray, height: int, width: int) -> Tensor:
    """Resize `(H, W, C)` pixels to `(1, C, height, width)` floats, never holding all as floats."""
    narrow_width = min(width, pixels.shape[1])
    parts = []
    for rows in strips(*pixels.shape[:2]):
        strip = pixels[rows]
        x = torch.from_numpy(strip.copy()) if strip.dtype == np.uint8 else to_unit(strip)
        parts.append(resize(x[None].permute(0, 3, 1, 2), len(strip), narrow_width))
    narrow = torch.cat(parts, 2).float()
    return resize(narrow / 255 if pixels.dtype == np.uint8 else narrow, height, width)


def enlarge(planes: np.ndarray, scale: int) -> np.ndarray:
    """Enlarge `(H, W, C)` bilinearly."""
    if scale == 1:
        return planes
    size = (planes.shape[1] * scale, planes.shape[0] * scale)
    images = map(Image.fromarray, convert(planes, np.float32).transpose(2, 0, 1))
    large = np.dstack(
        [np.asarray(image.resize(size, Image.Resampling.BILINEAR)) for image in images]
    )
    return convert(large, planes.dtype.type)
