"""Working on large maps a strip of rows at a time."""

import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

_STRIP_ELEMENTS = 2**20
_ALIGNMENT = 64


def runs_in_strips(x: Tensor) -> bool:
    """Whether work on `x` gains from small pieces, which stay in cache and fault in no pages."""
    return x.is_cpu and not torch.is_grad_enabled() and not torch.compiler.is_compiling()


def in_strips(
    function: Callable[..., Tensor], *maps: Tensor, halo: int = 0, unit: int = 1
) -> Tensor:
    """`function(*maps)`, for `(..., H, W, C)` maps and a function that keeps H.

    An output row may depend on `halo` rows to each side, or on its group of `unit` rows.
    """
    height = maps[0].shape[-3]
    step = max(_STRIP_ELEMENTS * height // maps[0].numel() // unit, 1, 8 * halo) * unit
    if height < 2 * step or not runs_in_strips(maps[0]):
        return function(*maps)
    out = None
    for top in range(0, height, step):
        first = max(top - halo, 0)
        strip = function(*(x[..., first : top + step + halo, :, :].contiguous() for x in maps))
        if out is None:
            out = _empty((*strip.shape[:-3], height, *strip.shape[-2:]), strip.dtype)
        out[..., top : top + step, :, :] = strip[..., top - first : top - first + step, :, :]
    assert out is not None
    return out


def _empty(shape: tuple[int, ...], dtype: torch.dtype) -> Tensor:
    """NumPy asks Linux for huge pages and torch does not; small ones cost more than the filling."""
    size = math.prod(shape) * dtype.itemsize
    memory = np.empty(size + _ALIGNMENT, np.uint8)
    start = -memory.ctypes.data % _ALIGNMENT
    return torch.from_numpy(memory[start : start + size]).view(dtype).view(shape)
