"""Reading pictures: the format is told by the content, and the result is upright."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from types import ModuleType

import imagecodecs
import numpy as np

from ..errors import PictureError
from .metadata import Metadata
from .picture import Picture
from .tones import in_srgb

_SIGNATURES = {
    "JPEG": rb"\xff\xd8\xff",
    "PNG": rb"\x89PNG",
    "WEBP": rb"RIFF....WEBP",
    "TIFF": rb"II[*+]\0|MM\0[*+]",
    "BMP": rb"BM",
    "AVIF": rb"....ftyp(....){0,8}avi[fs]",
    "HEIF": rb"....ftyp(he[ivm].|mif.|msf1)",
}


def codec(format: str) -> ModuleType:
    name = "pillow" if format in ("WEBP", "BMP") else format.lower()
    return import_module(f".formats.{name}", __package__)


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Make a failure to read name the file."""
    try:
        yield
    except (OSError, PictureError) as error:
        raise PictureError(f"{path}: {getattr(error, 'strerror', None) or error}") from error


def read_picture(path: Path, strip_metadata: bool = False) -> Picture:
    with naming(path):
        return decode(path.read_bytes(), strip_metadata)


def decode(data: bytes, strip_metadata: bool = False) -> Picture:
    format = next((name for name, sign in _SIGNATURES.items() if re.match(sign, data, re.S)), None)
    if format is None:
        kinds = "not a JPEG, PNG, WebP, TIFF, BMP, AVIF or HEIC picture"
        raise PictureError(kinds if data else "the file is empty")
    try:
        return prepared(replace(codec(format).decode(data), format=format), strip_metadata)
    except MemoryError, PictureError:
        raise
    except Exception as error:  # each decoder has errors of its own
        raise PictureError(f"cannot decode it: {' '.join(str(error).split())}") from error


def prepared(picture: Picture, strip_metadata: bool) -> Picture:
    """Turn a decoded picture upright. Inks, and colours that will lose their tags, become sRGB."""
    stated = picture.metadata.orientation()
    turn = picture.turn or stated

    def upright(plane: np.ndarray) -> np.ndarray:
        # NumPy moves whole pixels several times faster than it moves their samples.
        x = np.ascontiguousarray(plane).view(f"V{plane.itemsize * plane.shape[2]}")
        x = x.swapaxes(0, 1) if turn > 4 else x
        x = x[:: -1 if turn in (3, 4, 7, 8) else 1, :: -1 if turn in (2, 3, 6, 7) else 1]
        return x.copy().view(plane.dtype)

    picture = picture.mapped(upright) if turn > 1 else picture
    picture = replace(picture, metadata=picture.metadata.fitted(*picture.size, stated), turn=1)
    if strip_metadata:
        return replace(in_srgb(picture), metadata=Metadata())
    if picture.colour.shape[2] == 4:
        profile = picture.metadata.icc_profile and imagecodecs.cms_profile("srgb")
        picture = in_srgb(picture)
        return replace(picture, metadata=replace(picture.metadata, icc_profile=profile))
    return picture
