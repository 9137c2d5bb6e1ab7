"""Working on large maps a strip of rows at a time."""

import math
import mmap
from collections.abc import Callable, Iterator
from contextlib import suppress

import torch
from torch import Tensor

_STRIP_ELEMENTS = 2**18


def runs_in_strips(x: Tensor) -> bool:
    """Whether work on `x` gains from small pieces, which stay in cache and fault in no pages."""
    return x.is_cpu and not torch.is_grad_enabled() and not torch.compiler.is_compiling()


def each_strip(
    function: Callable[..., Tensor], *maps: Tensor, halo: int = 0, unit: int = 1
) -> Iterator[Tensor]:
    """`function(*maps)` in runs of rows, for `(..., H, W, C)` maps and a function that keeps H.

    An output row may depend on `halo` rows to each side, or on its group of `unit` rows.
    """
    height = maps[0].shape[-3]
    step = max(_STRIP_ELEMENTS * height // maps[0].numel() // unit, 1, 8 * halo) * unit
    if height < 2 * step or not runs_in_strips(maps[0]):
        yield function(*maps)
        return
    for top in range(0, height, step):
        first = max(top - halo, 0)
        strip = function(*(x[..., first : top + step + halo, :, :].contiguous() for x in maps))
        yield strip[..., top - first : top - first + step, :, :]


def in_strips(
    function: Callable[..., Tensor],
    *maps: Tensor,
    halo: int = 0,
    unit: int = 1,
    spare: Tensor | None = None,
) -> Tensor:
    """`each_strip`, joined into one map. With no halo, it may overwrite the input `spare`."""
    height, top, out = maps[0].shape[-3], 0, None
    for strip in each_strip(function, *maps, halo=halo, unit=unit):
        if strip.shape[-3] == height:
            out = strip
            continue
        if out is None:
            shape = (*strip.shape[:-3], height, *strip.shape[-2:])
            fits = spare is not None and (spare.shape, spare.dtype) == (shape, strip.dtype)
            out = spare if spare is not None and fits else _empty(shape, strip.dtype)
        out[..., top : top + strip.shape[-3], :, :] = strip
        top += strip.shape[-3]
    assert out is not None
    return out


def _empty(shape: tuple[int, ...], dtype: torch.dtype) -> Tensor:
    """A map in pages of its own: on the heap, freed maps leave holes that stay resident."""
    memory = mmap.mmap(-1, math.prod(shape) * dtype.itemsize, access=mmap.ACCESS_COPY)
    with suppress(AttributeError, OSError):  # Linux only; small pages cost more than the filling
        memory.madvise(mmap.MADV_HUGEPAGE)
    return torch.frombuffer(memory, dtype=dtype).view(shape)
