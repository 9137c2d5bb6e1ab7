"""One input, from whatever holds it to wherever its results go."""

import math
import os
from collections.abc import Mapping, Sequence
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, cast

from torch import nn

from .._utils.atomic import check_replaceable, write_atomically
from ..errors import PictureError
from ..models.wrapped import usage_of
from ..pictures.comparison import removed_light, side_by_side
from ..pictures.folders import format_of
from ..pictures.picture import Picture
from ..pictures.sources import Source, check_fits_pillow, to_pil, unpack
from ..pictures.writing import check_writable, encode
from .pipeline import Options, Restored, reshapes, restore_picture

Target = str | PathLike[str] | BinaryIO


class Outcome(NamedTuple):
    returned: dict[str, Any]  # by role, of the input's kind
    given: Picture
    restored: Restored
    notes: list[str]  # what the outputs lack of the input


def check_models(models: Sequence[nn.Module], wants_reflection: bool, has_mask: bool) -> None:
    usages = [usage_of(model) for model in models]
    if not usages:
        raise ValueError("give at least one model")
    if wants_reflection and all(usage.task != "reflection" for usage in usages):
        raise ValueError("only a reflection model, such as GFRRN, separates a reflection")
    if has_mask and all(map(reshapes, usages)):
        raise ValueError("a mask cannot keep pixels of a picture that is enlarged or demosaicked")


def run_job(
    models: Sequence[nn.Module],
    image: Source,
    targets: Mapping[str, Target],
    options: Options,
    *,
    returns: Sequence[str] = (),
    right: Source | None = None,
    overwrite: bool = False,
    strip_metadata: bool = False,
) -> Outcome:
    """Write `targets` and return `returns`, whose roles are output, reflection and comparison."""
    check_models(models, "reflection" in (*targets, *returns), options.mask is not None)
    paths = {role: Path(x) for role, x in targets.items() if isinstance(x, str | PathLike)}
    if len({os.path.realpath(path) for path in paths.values()}) < len(paths):
        raise ValueError("output, reflection and comparison must be different files")
    for path in paths.values():
        format_of(path)
        check_replaceable(path, overwrite)

    source = Path(image) if isinstance(image, str | PathLike) else None
    given = unpack(image, strip_metadata)
    first, usages = given.pictures[0], [usage_of(model) for model in models]
    views = [given.pictures] + ([] if right is None else [unpack(right, strip_metadata).pictures])
    if len(views[-1]) != len(views[0]):
        raise PictureError("`right` needs as many pictures as `image`")
    if targets and len(views[0]) > 1:
        raise PictureError(f"a batch of {len(views[0])} cannot be written to one file")
    formats = {role: _format(paths.get(role), source, first) for role in (*targets, *returns)}
    for role in {*targets, *(() if given.pack else returns)} - {"comparison"}:
        scale = math.prod(usage.scale for usage in usages)
        check_writable(first, scale, paths.get(role, "the result"), formats[role])
    if returns and given.pack is to_pil:
        check_fits_pillow(first, any(usage.task == "demosaic" for usage in usages))

    results = [restore_picture(models, list(x), options) for x in zip(*views, strict=True)]
    notes: list[str] = []

    def made(role: str, picture: Picture, result: Restored) -> Picture:
        if role == "reflection" and result.separated:
            return removed_light(*result.separated)
        return side_by_side(picture, result.picture) if role == "comparison" else result.picture

    def encoded(role: str) -> bytes:
        picture = made(role, first, results[0])
        if picture is first and given.file and formats[role] == first.format and not strip_metadata:
            return given.file
        content, lost = encode(picture, formats[role])
        if lost and role == "output":
            notes.append(f"{paths.get(role, 'the result')} lacks the input's {'; '.join(lost)}")
        return content

    # The main output goes last: if it exists, the whole job was done.
    for role in sorted(targets, key="output".__eq__):
        if role in paths:
            _write(paths[role], encoded(role), overwrite, source)
        else:
            cast(BinaryIO, targets[role]).write(encoded(role))
    returned = {
        role: given.pack(list(map(partial(made, role), given.pictures, results, strict=True)))
        if given.pack
        else encoded(role)
        for role in returns
    }
    return Outcome(returned, first, results[0], notes)


def _format(path: Path | None, source: Path | None, picture: Picture) -> str:
    """The suffix's format; but a misnamed file that keeps its suffix keeps its true format."""
    if path is None or (source and source.suffix == path.suffix):
        return picture.format or "PNG"
    return format_of(path)


def _write(path: Path, content: bytes, overwrite: bool, source: Path | None) -> None:
    try:
        write_atomically(path, content, overwrite, source.stat().st_mtime_ns if source else None)
    except OSError as error:
        if isinstance(error, FileExistsError) and os.path.lexists(path):
            raise
        raise PictureError(f"cannot write {path}: {error.strerror}") from error
