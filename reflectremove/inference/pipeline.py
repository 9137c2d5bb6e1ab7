"""One picture through one network or several, in memory."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from torch import nn

from .._utils.devices import Precision
from ..errors import PictureError
from ..models.usage import Usage
from ..pictures.picture import Picture
from ..pictures.tones import shown, unshown
from . import masks
from .restoration import restore_in_tiles
from .runner import Runner, running
from .separation import closer_look, estimate
from .transfer import apply_correction

_SMALLEST_TILE = 16
_CLOSE_ENOUGH = 0.8  # a crop with more of the picture than this shows the network nothing new


@dataclass(frozen=True)
class Options:
    """As `restore`'s keywords."""

    strength: float = 1.0
    mask: np.ndarray | None = None  # from `read_mask`
    force: bool = False
    fast: bool = False
    precision: Precision = "auto"
    tile: int | None = None
    progress: Callable[[float], None] = lambda share: None

    def __post_init__(self) -> None:
        if not 0 <= self.strength <= 1:
            raise ValueError(f"strength must be from 0 to 1, got {self.strength}")
        if self.tile is not None and self.tile < _SMALLEST_TILE:
            raise ValueError(f"tile must be at least {_SMALLEST_TILE}, got {self.tile}")


class Restored(NamedTuple):
    picture: Picture  # the input itself if it needed no change
    score: float | None  # of the first network with a gate
    separated: tuple[Picture, Picture] | None  # before and after the reflection was removed


def restore_picture(
    models: Sequence[nn.Module], views: list[Picture], options: Options
) -> Restored:
    """Restore one picture, or the left and right views of a dual-pixel one."""
    seen, *others = map(shown, views)
    picture, score, separated = seen, None, None
    for index, model in enumerate(models):

        def report(share: float, index: int = index) -> None:
            options.progress((index + share) / len(models))

        with running(model, options.precision) as run:
            before = picture
            picture, found = _apply(run, [picture, *others], replace(options, progress=report))
        if run.usage.task == "reflection" and separated is None:
            score, separated = found, (before, picture)
        others = []
        report(1)
    return Restored(
        views[0] if picture is seen else unshown(picture, seen, views[0]), score, separated
    )


def _apply(run: Runner, views: list[Picture], options: Options) -> tuple[Picture, float | None]:
    picture, pixels, usage, score = views[0], views[0].colour, run.usage, None
    if len(views) != (2 if usage.task == "defocus_dual" else 1):
        raise PictureError("dual-pixel models, and only those, take a second view as `right`")
    mask = (
        None
        if options.mask is None or reshapes(usage)
        else masks.stretched(options.mask, *picture.size)
    )
    strength = options.strength if mask is None else 1  # with a mask, the blend applies it
    if usage.working_size:
        correction, found = estimate(run, pixels, options.force or mask is not None, options.fast)
        score = None if found is None else found.item()
        if correction is None:
            return picture, score
        result = replace(picture, colour=apply_correction(pixels, *correction.scaled(strength)))
    else:
        result = restore_in_tiles(
            run, views, strength, options.tile, options.fast, options.progress
        )
    if mask is None:
        return result, score
    if not mask.any():
        return picture, score

    out = pixels.copy()
    for box in masks.regions(mask):
        crop = masks.grown(box, picture.size)
        restored, own = result.colour[crop], np.zeros_like(mask)
        if usage.working_size and restored.size < _CLOSE_ENOUGH * pixels.size:
            restored = apply_correction(
                pixels[crop], *closer_look(run, pixels[crop], restored, options.fast)
            )
        own[box] = np.ceil(mask[box] * np.float32(options.strength))
        masks.blend_into(out[crop], restored, own[crop])
    return replace(result, colour=out), score


def reshapes(usage: Usage) -> bool:
    """Whether no pixel of the input can stand in the output, so that a mask has no meaning."""
    return usage.scale > 1 or usage.task == "demosaic"
