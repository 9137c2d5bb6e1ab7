"""`restore`: a picture in, the same kind of picture out."""

from collections.abc import Callable
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

from torch import nn

from .._utils.atomic import check_replaceable
from .._utils.devices import Precision
from ..errors import PictureError
from ..models.usage import Usage
from ..pictures.comparison import removed_light, side_by_side
from ..pictures.picture import Picture
from ..pictures.sources import Source, check_returnable, unpack
from ..pictures.writing import check_writable, format_of, write_picture
from .restoration import restore_picture
from .runner import running, usage_of
from .separation import remove_reflection

Target = str | PathLike[str] | None
_SMALLEST_TILE = 16


def restore(
    model: nn.Module,
    image: Source,
    output: Target = None,
    *,
    strength: float = 1.0,
    reflection: Target = None,
    comparison: Target = None,
    right: Source | None = None,
    overwrite: bool = False,
    strip_metadata: bool = False,
    precision: Precision = "auto",
    tile: int | None = None,
    progress: Callable[[float], None] | None = None,
) -> Any:
    """Restore a picture with a GFRRN or a GRL, on the device that the model is on.

    Args:
        image: a path; a PIL image; an `(H, W)` or `(H, W, C)` array; or a `(C, H, W)` or
            `(B, C, H, W)` tensor. Arrays and tensors are uint8, uint16, or floats in [0, 1].
        output: a file to write, with the input's metadata.
        strength: from 0, which returns the input, to 1.
        reflection: a file for the removed reflection (GFRRN).
        comparison: a file for the input and the result side by side.
        right: the second view, for a dual-pixel model; `image` is the left one.
        overwrite: replace files that exist.
        strip_metadata: drop EXIF, XMP and the profile, converting the colours to sRGB.
        precision: `"auto"` is bfloat16 where the hardware has it.
        tile: the side of GRL's tiles, in place of the model's own.
        progress: called with the share that is done.

    Returns:
        The path of `output` if one is given. Otherwise the result, of the same kind as `image`;
        a path gives a PIL image.
    """
    usage = usage_of(model)
    check_options(usage, strength, tile, wants_reflection=reflection is not None)
    targets = {"output": output, "reflection": reflection, "comparison": comparison}
    paths = {role: Path(target) for role, target in targets.items() if target is not None}
    _check_paths(list(paths.values()), overwrite)

    pictures, rebuild = unpack(image, strip_metadata)
    views = [pictures] if right is None else [pictures, unpack(right, strip_metadata)[0]]
    if len(views[-1]) != len(pictures) or (right is not None and usage.working_size):
        raise PictureError("`right` needs a dual-pixel model, and as many pictures as `image`")
    if paths and len(pictures) > 1:
        raise PictureError(f"a batch of {len(pictures)} cannot be written to one file")
    formats = {role: _format(path, image, pictures[0]) for role, path in paths.items()}
    for role in paths.keys() - {"comparison"}:
        check_writable(pictures[0], usage.scale, paths[role], formats[role])
    if output is None:
        check_returnable(image, pictures[0], usage.task == "demosaic")

    results = []
    with running(model, precision) as run:
        for picture, *others in zip(*views, strict=True):
            if not usage.working_size:
                report = progress or (lambda _: None)
                result = restore_picture(run, usage, [picture, *others], strength, tile, report)
            else:
                colour = remove_reflection(run, usage, picture.colour, strength)
                result = replace(picture, colour=colour)
            results.append(result)

    # The main output goes last: if it exists, the whole job was done.
    for role, make in (("reflection", removed_light), ("comparison", side_by_side)):
        if role in paths:
            write_picture(make(pictures[0], results[0]), paths[role], formats[role])
    if progress and usage.working_size:
        progress(1.0)
    if output is None:
        return rebuild(results)
    write_picture(results[0], paths["output"], formats["output"])
    return paths["output"]


def check_options(usage: Usage, strength: float, tile: int | None, wants_reflection: bool) -> None:
    if not 0 <= strength <= 1:
        raise ValueError(f"strength must be from 0 to 1, got {strength}")
    if tile is not None and tile < _SMALLEST_TILE:
        raise ValueError(f"tile must be at least {_SMALLEST_TILE}, got {tile}")
    if wants_reflection and not usage.working_size:
        raise ValueError("only a GFRRN separates a reflection")


def _check_paths(paths: list[Path], overwrite: bool) -> None:
    if len({path.resolve() for path in paths}) < len(paths):
        raise ValueError("output, reflection and comparison must be different files")
    for path in paths:
        format_of(path)
        check_replaceable(path, overwrite)


def _format(path: Path, image: Source, picture: Picture) -> str:
    """The suffix's format; but a misnamed file that keeps its suffix keeps its true format."""
    if isinstance(image, str | PathLike) and Path(image).suffix == path.suffix and picture.format:
        return picture.format
    return format_of(path)
