"""`restore`: a picture in, the same kind of picture out."""

import warnings
from collections.abc import Callable, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, cast

import numpy as np
import torch
from torch import nn

from .._utils.devices import Precision
from ..models.wrapped import usage_of
from ..pictures.sources import Source, unpack
from ..pictures.tones import shown
from .job import Target, run_job
from .masks import find_mask, read_mask
from .pipeline import Options
from .runner import running
from .separation import estimate

Models = nn.Module | Sequence[nn.Module]


def restore(
    model: Models,
    image: Source,
    output: Target | None = None,
    *,
    strength: float = 1.0,
    mask: Source | None = None,
    force: bool = False,
    fast: bool = False,
    reflection: Target | None = None,
    comparison: Target | None = None,
    right: Source | None = None,
    overwrite: bool = False,
    strip_metadata: bool = False,
    precision: Precision = "auto",
    tile: int | None = None,
    progress: Callable[[float], None] | None = None,
) -> Any:
    """Restore a picture, on the device that the model is on.

    Args:
        model: a GFRRN, a GRL or another network, or a list of them to run in order.
        image: a path; a file's bytes, or a binary file object; a PIL image; an `(H, W)` or
            `(H, W, C)` array; or a `(C, H, W)` or `(B, C, H, W)` tensor. Arrays and tensors are
            uint8, uint16, or floats in [0, 1].
        output: a path or binary file object to write, with the input's metadata.
        strength: from 0, which returns the input, to 1.
        mask: a picture of any size, or a folder with one of the input's name. White is restored
            and black is kept. It implies `force`.
        force: make the whole correction, even if the photo seems to have no reflection.
        fast: take the model's quickest setting.
        reflection: where to write the removed reflection.
        comparison: where to write the input and the result side by side.
        right: the second view, for a dual-pixel model; `image` is the left one.
        overwrite: replace files that exist.
        strip_metadata: drop EXIF, XMP and the profile, converting the colours to sRGB.
        precision: `"auto"` is bfloat16 where the hardware has it.
        tile: the side of GRL's tiles, in place of the model's own.
        progress: called with the share that is done.

    Returns:
        `output` if one is given. Otherwise the result, of the same kind as `image`; a path gives a
        PIL image, and a file object gives bytes.
    """
    roles = {"output": output, "reflection": reflection, "comparison": comparison}
    targets = {role: target for role, target in roles.items() if target is not None}
    options = Options(
        strength, _mask(mask, image), force, fast, precision, tile, progress or Options.progress
    )
    outcome = run_job(
        _listed(model),
        image,
        targets,
        options,
        returns=["output"] * (output is None),
        right=right,
        overwrite=overwrite,
        strip_metadata=strip_metadata,
    )
    for note in outcome.notes:
        warnings.warn(note, stacklevel=2)
    return (
        Path(output)
        if isinstance(output, str | PathLike)
        else outcome.returned.get("output", output)
    )


def separate(
    model: Models, image: Source, *, mask: Source | None = None, **options: Any
) -> tuple[Any, Any]:
    """The clean picture and the light that was removed from it, each of the same kind as `image`.

    `options` are `restore`'s `strength`, `force`, `fast` and `precision`.
    """
    roles, settings = ("output", "reflection"), Options(mask=_mask(mask, image), **options)
    returned = run_job(_listed(model), image, {}, settings, returns=roles).returned
    return returned["output"], returned["reflection"]


def reflection_score(model: nn.Module, image: Source, *, precision: Precision = "auto") -> Any:
    """From 0 to 1; above 0.5, the picture has a reflection. A batch gives a list."""
    if usage_of(model).gate is None:
        raise ValueError("this model has no gate, so it gives no score; the shipped GFRRNs do")
    with running(model, precision) as run:
        found = [estimate(run, shown(x).colour, True, True).score for x in unpack(image).pictures]
    scores = torch.cat(cast(list[torch.Tensor], found)).tolist()
    return scores if getattr(image, "ndim", 0) == 4 else scores[0]


def _listed(model: Models) -> Sequence[nn.Module]:
    return model if isinstance(model, list | tuple) else [cast(nn.Module, model)]


def _mask(mask: Source | None, image: Source) -> np.ndarray | None:
    if (
        isinstance(mask, str | PathLike)
        and isinstance(image, str | PathLike)
        and Path(mask).is_dir()
    ):
        mask = find_mask(Path(mask), Path(Path(image).name))
    return None if mask is None else read_mask(mask)
