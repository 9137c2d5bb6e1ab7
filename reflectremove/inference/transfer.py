"""Carrying a correction made at a small size back to every pixel."""

from functools import partial

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ..pictures.picture import store, strips, white
from ..pictures.resizing import resize, smaller

_GAIN_WINDOW = 5
# In flatter patches the gain stays near 1, so that fine texture survives. Any higher, and so do
# reflected specks, which are faint in the small copy.
_FLAT_VARIANCE = 2e-4
_GAIN_RANGE = (0.0, 3.0)


def fit_correction(before: Tensor, after: Tensor) -> tuple[Tensor, Tensor]:
    """Gain and offset maps such that `after = gain * before + offset`.

    The gain is the local slope of `after` on `before`, as in a guided filter. It lets the
    full-size picture's own edges place the correction, where an offset alone would leave halos.
    """
    box = before.new_ones(before.shape[1], 1, _GAIN_WINDOW, _GAIN_WINDOW)
    total = partial(F.conv2d, weight=box, padding="same", groups=len(box))  # faster than pooling
    count = total(torch.ones_like(before))

    def mean(x: Tensor) -> Tensor:
        return total(x) / count

    change, level = after - before, mean(before)
    covariance = mean(before * change) - level * mean(change)
    variance = mean(before * before) - level * level
    gain = mean(1 + covariance / (variance + _FLAT_VARIANCE)).clamp(*_GAIN_RANGE)
    return gain, after - gain * before


def no_larger(maps: Tensor, height: int, width: int) -> Tensor:
    """Maps for a picture of this size, which then need only plain bilinear enlarging."""
    return resize(maps, *smaller((height, width), maps.shape[2:]))


def apply_correction(pixels: np.ndarray, gain: Tensor, offset: Tensor) -> np.ndarray:
    """Enlarge `(1, C, h, w)` maps and apply them to `(H, W, C)` pixels, a strip at a time."""
    height, width, channels = pixels.shape
    maps = no_larger(torch.cat([gain, offset * white(pixels.dtype)]), height, width)
    maps = maps.contiguous(memory_format=torch.channels_last)
    map_height = maps.shape[2]
    out = np.empty(pixels.shape, pixels.dtype)
    for rows in strips(height, width):
        y = ((np.arange(rows.start, rows.stop) + 0.5) * map_height / height - 0.5).clip(
            0, map_height - 1
        )
        first, last = int(y[0]), int(np.ceil(y[-1])) + 1
        # Enlarge only the few map rows that this strip lies between, then blend them by a product.
        wide = F.interpolate(maps[:, :, first:last], (last - first, width), mode="bilinear")
        weights = (1 - np.abs(y[:, None] - np.arange(first, last))).clip(min=0)
        blend = torch.from_numpy(weights).float() @ wide.permute(0, 2, 3, 1).flatten(2)
        gains, offsets = blend.view(2, -1, width, channels)
        store(offsets.addcmul_(gains, torch.from_numpy(pixels[rows].astype(np.float32))), out[rows])
    return out
