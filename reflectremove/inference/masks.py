"""Masks: white is restored, black is kept, and the change fades out inside the white."""

import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor

from ..errors import PictureError
from ..pictures.folders import has_picture_suffix
from ..pictures.picture import convert, mixed, to_unit
from ..pictures.sources import Source, unpack

Box = tuple[slice, slice]
_BLACK = 16  # of 255: saving a mask as a JPEG leaves this much noise in its black
_FADE = 0.3  # of a region's half thickness
_FADE_CELLS = 512
_CONTEXT, _SMALLEST_CROP, _MOST_REGIONS = 0.5, 224, 8


def find_mask(folder: Path, name: Path) -> Path:
    """The mask whose path in `folder` is `name`, whatever its suffix."""
    home = folder / name.parent
    for path in sorted(home.iterdir()) if home.is_dir() else ():
        if path.stem == name.stem and has_picture_suffix(path):
            return path
    raise PictureError(f"{folder} holds no mask named {name.with_suffix('')}")


def read_mask(mask: Source) -> np.ndarray:
    """`(H, W)` uint8. What is transparent counts as black."""
    if isinstance(mask, np.ndarray) and mask.dtype == bool:
        mask = mask.astype(np.uint8) * 255
    if isinstance(mask, Tensor) and mask.dtype == torch.bool:
        mask = mask.byte() * 255
    picture, *others = unpack(mask).pictures
    if others:
        raise PictureError("give one mask, not a batch")
    levels = convert(picture.colour, np.uint8).max(2)
    if picture.alpha is not None:
        levels = np.minimum(levels, convert(picture.alpha, np.uint8)[..., 0])
    if levels.max() == 1:  # zeros and ones
        return levels * 255
    return levels * (levels >= _BLACK)


def stretched(mask: np.ndarray, height: int, width: int) -> np.ndarray:
    return np.asarray(Image.fromarray(mask).resize((width, height), Image.Resampling.NEAREST))


def regions(mask: np.ndarray) -> list[Box]:
    """Boxes round the white parts that black rows or columns separate; one box if they are many."""

    def runs(used: Any, start: int) -> list[slice]:
        edges = np.flatnonzero(np.diff(used, prepend=False, append=False)) + start
        return [slice(int(a), int(b)) for a, b in edges.reshape(-1, 2)]

    def split(box: Box) -> Iterator[Box]:
        rows, columns = (runs(mask[box].any(1 - axis), box[axis].start) for axis in (0, 1))
        for part in itertools.product(rows, columns):
            yield from [box] if part == box else split(part)

    whole = (slice(0, mask.shape[0]), slice(0, mask.shape[1]))
    boxes = list(itertools.islice(split(whole), _MOST_REGIONS + 1))
    if len(boxes) <= _MOST_REGIONS:
        return boxes
    y, x = (np.flatnonzero(mask.any(1 - axis)) for axis in (0, 1))
    return [(slice(int(y[0]), int(y[-1]) + 1), slice(int(x[0]), int(x[-1]) + 1))]


def grown(box: Box, size: tuple[int, ...]) -> Box:
    """A squarish crop round `box`, with enough context for the network."""
    longest = max(part.stop - part.start for part in box)
    wanted = max(round(longest * (1 + 2 * _CONTEXT)), _SMALLEST_CROP)
    parts = []
    for part, side in zip(box, size, strict=False):
        extra = (wanted - part.stop + part.start) // 2
        parts.append(slice(max(part.start - extra, 0), min(part.stop + extra, side)))
    return parts[0], parts[1]


def blend_into(out: np.ndarray, restored: np.ndarray, mask: np.ndarray) -> None:
    """Move `(H, W, C)` `out` towards `restored` by the mask, which fades in from its black."""
    height, width = mask.shape
    inside = Image.fromarray(mask > 0).convert("L")
    cells = torch.from_numpy(np.array(inside.reduce(max(height, width) // _FADE_CELLS + 1)))
    cells = (cells[None, None] > 127).float()
    outline = sum(cells.diff(dim=axis).abs().sum().item() for axis in (2, 3))
    reach = round(_FADE * cells.sum().item() / outline) if outline else 0
    fade = cells if outline else torch.ones_like(cells)
    for pool in (lambda x, k: -F.max_pool2d(-x, k, 1), lambda x, k: F.avg_pool2d(x, k, 1)):
        fade = F.pad(fade, (reach,) * 4, "replicate")  # erode, then blur: zero at the outline
        fade = pool(pool(fade, (2 * reach + 1, 1)), (1, 2 * reach + 1))
    levels = Image.fromarray((255 * fade[0, 0]).round().byte().numpy())
    shares = np.asarray(levels.resize((width, height), Image.Resampling.BILINEAR))
    out[:] = mixed(out, restored, lambda y: (to_unit(shares[y]) * to_unit(mask[y]))[..., None])
