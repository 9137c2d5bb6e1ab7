"""Running a network in tiles on a picture of any size, with its task's preparation."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from .._utils.devices import is_out_of_memory
from ..errors import PictureError
from ..models.usage import Usage
from ..pictures.picture import Picture, check_size, to_unit
from ..pictures.resizing import enlarge
from .mosaic import interpolate_mosaic, mosaic
from .runner import Runner
from .tiles import run_tiled, spans


def restore_in_tiles(
    run: Runner,
    views: list[Picture],
    strength: float,
    tile: int | None,
    fast: bool,
    progress: Callable[[float], None],
) -> Picture:
    picture, usage, scale = views[0], run.usage, run.usage.scale
    if views[-1].colour.shape != picture.colour.shape:
        raise PictureError(
            f"the two views differ: {picture.colour.shape} and {views[-1].colour.shape}"
        )
    height, width = picture.size
    check_size(height * scale, width * scale, "the result")
    channels = 3 if usage.task == "demosaic" else picture.colour.shape[2]

    def restore_tile(rows: slice, columns: slice) -> Tensor:
        tiles = [to_unit(view.colour[rows, columns]).permute(2, 0, 1)[None] for view in views]
        return restore_views(run, tiles, strength)[0].permute(1, 2, 0)

    out = np.empty((height * scale, width * scale, channels), picture.colour.dtype)
    tile, unit = tile or usage.tile, usage.multiple
    margin = usage.tile_margin // 2 if fast else usage.tile_margin
    while True:
        try:
            rows, columns = (spans(side, tile, margin, unit) for side in picture.size)
            run_tiled(restore_tile, out, rows, columns, progress)
            break
        except RuntimeError as error:
            if not is_out_of_memory(error) or tile <= max(unit, 32):
                raise
            tile = max(tile // 2 // unit, 1) * unit

    metadata = picture.metadata
    if channels != picture.colour.shape[2]:  # a grey profile does not fit colour
        metadata = replace(metadata, icc_profile=b"")
    metadata = (
        metadata.fitted(height * scale, width * scale, scale=scale) if scale > 1 else metadata
    )
    return picture.mapped(
        lambda x: enlarge(x, scale), colour=out, metadata=metadata, half_chroma=False
    )


def restore_views(run: Runner, views: Sequence[Tensor], strength: float = 1.0) -> Tensor:
    """One `(1, C, H, W)` image, or a dual-pixel pair, restored whole. Export traces this."""
    if run.usage.task == "demosaic":
        views = [interpolate_mosaic(views[0] if views[0].shape[1] == 1 else mosaic(views[0]))]
    out = _run_on_channels(run, run.usage, views)
    if strength == 1:
        return out
    before = F.interpolate(views[0], scale_factor=run.usage.scale, mode="bicubic")
    return torch.lerp(before, out, strength)


def _run_on_channels(run: Runner, usage: Usage, views: Sequence[Tensor]) -> Tensor:
    """A grey network takes colour one channel at a time; a colour network takes grey thrice."""
    if usage.in_channels == 1:
        return torch.cat([run(channel) for channel in views[0].split(1, 1)], 1)
    out = run(torch.cat([view.expand(-1, 3, -1, -1) for view in views], 1))
    return out.mean(1, keepdim=True) if views[0].shape[1] == 1 else out
