"""Pictures made from a result: the removed reflection, and a side-by-side comparison."""

from dataclasses import replace

import numpy as np

from .metadata import Metadata
from .picture import Picture, convert
from .resizing import shrink

_COMPARISON_SIDE = 2048


def removed_light(before: Picture, after: Picture) -> Picture:
    """What restoring took away."""
    return replace(after, colour=np.maximum(before.colour, after.colour) - after.colour)


def side_by_side(before: Picture, after: Picture) -> Picture:
    """An 8-bit view of both, each at most 2048 pixels a side."""
    factor = min(_COMPARISON_SIDE / max(after.size), 1)
    height, width = (max(round(side * factor), 1) for side in after.size)
    halves = [
        shrink(picture.colour, height, width)[0].expand(after.colour.shape[2], -1, -1)
        for picture in (before, after)
    ]
    pixels = np.hstack([half.permute(1, 2, 0).numpy() for half in halves])
    return Picture(
        convert(pixels, np.uint8), metadata=Metadata(icc_profile=after.metadata.icc_profile)
    )
