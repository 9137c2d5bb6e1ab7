"""What a result changed: the removed light, its size, and a side-by-side view."""

from dataclasses import replace

import numpy as np

from .metadata import Metadata
from .picture import Picture, convert, to_unit
from .resizing import shrink
from .tones import in_srgb, is_hdr, needs_tags

_COMPARISON_SIDE = 2048


def removed_light(before: Picture, after: Picture) -> Picture:
    """What restoring took away."""
    light = np.maximum(before.colour, after.colour) - after.colour
    metadata = Metadata() if is_hdr(after.metadata) else after.metadata  # its tones are as shown
    return replace(after, colour=light, metadata=metadata)


def rms_change(before: Picture, after: Picture) -> float | None:
    """In levels of 255; None if the size changed."""
    if before.colour.shape != after.colour.shape:
        return None
    rows = slice(None, None, before.colour.size // 2**22 + 1)  # a sample of a large picture's
    return (
        255
        * (to_unit(before.colour[rows]) - to_unit(after.colour[rows])).square().mean().sqrt().item()
    )


def side_by_side(before: Picture, after: Picture) -> Picture:
    """An 8-bit view of both, each at most 2048 pixels a side."""
    factor = min(_COMPARISON_SIDE / max(after.size), 1)
    height, width = (max(round(side * factor), 1) for side in after.size)
    in_view = in_srgb if needs_tags(after.metadata) or is_hdr(after.metadata) else lambda x: x
    profile = after.metadata.icc_profile * (in_view is not in_srgb)
    halves = [
        shrink(in_view(picture).colour, height, width)[0].expand(after.colour.shape[2], -1, -1)
        for picture in (before, after)
    ]
    pixels = np.hstack([half.permute(1, 2, 0).numpy() for half in halves])
    return Picture(convert(pixels, np.uint8), metadata=Metadata(icc_profile=profile))
