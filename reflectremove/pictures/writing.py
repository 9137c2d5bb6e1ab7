"""Encoding pictures with no visible artefacts, and saying what a format loses."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import PictureError
from .formats import heif
from .metadata import PNG_COLOUR
from .picture import Picture, check_size, white
from .reading import codec
from .tones import in_srgb, is_hdr, needs_tags

_LONGEST_SIDE = {"JPEG": 65500, "WEBP": 16383, "AVIF": 32768, "HEIF": 16384}
_DEPTH = {"PNG": 16, "TIFF": 16, "AVIF": 12, "HEIF": 10}


def check_writable(picture: Picture, scale: int, name: str | Path, format: str) -> None:
    """Refuse, before any work, a result that `format` could not hold."""
    height, width = (side * scale for side in picture.size)
    check_size(height, width, f"{name}")
    if max(height, width) > _LONGEST_SIDE.get(format, np.inf):
        raise PictureError(
            f"{name} would be {width}x{height}, and {format} holds at most "
            f"{_LONGEST_SIDE[format]} pixels a side: save it as PNG or TIFF"
        )
    alpha = picture.alpha
    if format in ("JPEG", "BMP") and alpha is not None and alpha.min() < white(alpha.dtype):
        raise PictureError(
            f"{name}: {format} cannot hold the picture's transparency; save it as PNG"
        )
    if format == "HEIF":
        heif.codec()


def encode(picture: Picture, format: str) -> tuple[bytes, list[str]]:
    """The file for a picture that `check_writable` has passed, and what it lacks of the input."""
    metadata, depth = picture.metadata, _DEPTH.get(format, 8)
    untagged = format not in ("PNG", "AVIF", "HEIF") and needs_tags(metadata)
    if untagged or (format == "BMP" and metadata.icc_profile):
        picture, untagged = in_srgb(picture), True
    if format == "PNG" != picture.format and not (needs_tags(metadata) or is_hdr(metadata)):
        picture = replace(
            picture, metadata=replace(metadata, cicp=None)
        )  # it would outrank a profile
    natives = {"JPEG": "JPEG comment or maker segments", "PNG": "PNG text"}
    lacks = {
        f"depth ({format} is written with {depth} bits; PNG and TIFF keep 16)": (
            picture.colour.dtype == np.uint16 and (picture.depth or 16) > depth
        ),
        "wide or HDR colour (it is converted to sRGB)": untagged,
        "extra channels": picture.extra is not None and format != "TIFF",
        "IPTC and Photoshop data": metadata.photoshop and format not in ("JPEG", "TIFF"),
        "EXIF and XMP": (metadata.exif or metadata.xmp) and format == "BMP",
        **{
            what: home != format and _has_words(metadata.native.get(home, ()))
            for home, what in natives.items()
        },
    }
    lost = [*metadata.lost, *(what for what, lacking in lacks.items() if lacking)]
    picture = replace(picture, format=format)
    try:
        return codec(format).encode(picture), lost
    except MemoryError:
        raise
    except Exception as error:  # each encoder has errors of its own
        if not (metadata.xmp or metadata.exif):
            raise PictureError(f"cannot encode it as {format}: {error}") from error
    refused = "xmp" if metadata.xmp else "exif"  # an odd block never costs the photo
    kept = picture.metadata.losing(f"{refused.upper()} that {format} refuses", **{refused: b""})
    return encode(replace(picture, metadata=kept), format)


def _has_words(blocks: Iterable[tuple[Any, bytes]]) -> bool:
    return any(name not in (*PNG_COLOUR, b"tIME", b"pHYs") for name, _ in blocks)
