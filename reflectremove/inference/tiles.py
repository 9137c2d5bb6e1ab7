"""Running a function over a large picture in overlapping tiles, with bounded memory."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..pictures.picture import store, white


class Span(NamedTuple):
    """One tile along one axis, in input pixels."""

    read: slice  # what the network sees
    keep: slice  # what is kept of it; neighbours share `fade` pixels
    fade: int

    def weights(self, length: int, scale: int) -> Tensor:
        """Over `keep`, enlarged by `scale`: they sum to 1 with the neighbours'."""
        weights = torch.ones((self.keep.stop - self.keep.start) * scale)
        if fade := self.fade * scale:
            ramp = (torch.arange(fade) + 0.5) / fade
            if self.keep.start > 0:
                weights[:fade] *= ramp
            if self.keep.stop < length:
                weights[-fade:] *= 1 - ramp
        return weights

    def kept(self, scale: int) -> slice:
        """`keep`, within the tile's output."""
        origin = self.read.start
        return slice((self.keep.start - origin) * scale, (self.keep.stop - origin) * scale)


def spans(length: int, tile: int, margin: int, unit: int) -> list[Span]:
    """Cover `length`. The outer half of each margin is dropped and the rest fades.

    Tiles start on even pixels, which keeps a Bayer pattern's phase.
    """
    half = min(margin, tile // 4) // 2
    step = (tile - 4 * half) // 2 * 2
    found: list[Span] = []
    start = 0
    while start + tile < length:
        keep = slice(start + half if start else 0, start + step + 3 * half)
        found.append(Span(slice(start, start + tile), keep, 2 * half))
        start += step
    # The network would pad the last tile to its unit: give it real pixels instead.
    padded = -(-(length - start) // unit) * unit
    read = slice(min(max(length - padded + 1, 0) // 2 * 2, start), length)
    return [*found, Span(read, slice(start + half if start else 0, length), 2 * half)]


def run_tiled(
    function: Callable[[slice, slice], Tensor],
    out: np.ndarray,
    rows: list[Span],
    columns: list[Span],
    progress: Callable[[float], None],
) -> None:
    """Fill `(H, W, C)` `out` from `function(rows, columns)`, which gives values in [0, 1]."""
    height, width = rows[-1].read.stop, columns[-1].read.stop
    scale = len(out) // height
    # Only the faded borders wait for a neighbour; all else is stored at once.
    fade = rows[0].fade * scale
    above = torch.zeros(fade, *out.shape[1:])
    for i, row in enumerate(rows):
        left: Tensor | None = None
        for j, column in enumerate(columns):
            tile = function(row.read, column.read)[row.kept(scale), column.kept(scale)]
            weights = row.weights(height, scale)[:, None] * column.weights(width, scale)
            tile = tile * (weights * white(out.dtype))[..., None]
            if left is not None:
                tile[:, :fade] += left
            if j < len(columns) - 1:
                tile, left = tile.split([tile.shape[1] - fade, fade], 1)
            top, start = row.keep.start * scale, column.keep.start * scale
            across = slice(start, start + tile.shape[1])
            if i:
                tile[:fade] += above[:, across]
            if i < len(rows) - 1:
                tile, above[:, across] = tile.split([len(tile) - fade, fade])
            store(tile, out[top : top + len(tile), across])
            progress((i * len(columns) + j + 1) / (len(rows) * len(columns)))
