"""Pillow's images, and WebP and BMP, which it writes without changing their blocks."""

import io
import struct
from contextlib import suppress
from dataclasses import replace

import imagecodecs
import numpy as np
from PIL import Image
from PIL.BmpImagePlugin import BmpImageFile

from ...errors import PictureError
from .. import exif
from ..metadata import Metadata
from ..picture import NOT_STILL, Picture, check_size

_PLAIN_MODES = {"L", "LA", "RGB", "RGBA", "CMYK", "I;16", "I;16L", "I;16B"}


def from_pil(image: Image.Image) -> Picture:
    """Grey, RGB or inks, as stored."""
    check_size(image.height, image.width)
    if image.mode in ("I", "F"):
        raise PictureError("its samples have 32 bits; convert it to 8 or 16")
    image.load()
    info, mode = image.info, image.mode
    tags, xmp, comment, dpi = (info.get(key) or b"" for key in ("exif", "xmp", "comment", "dpi"))
    if not tags or not isinstance(tags, bytes):
        tags = b""
        with suppress(Exception):  # as a TIFF's, or set by the caller
            tags = exif.extracted(image.getexif().tobytes()[6:]) if image.getexif() else b""
    metadata = Metadata(
        exif=tags.removeprefix(b"Exif\0\0"),
        xmp=xmp.encode() if isinstance(xmp, str) else bytes(xmp),
        icc_profile=(mode != "LAB" and info.get("icc_profile")) or b"",
        dpi=(float(dpi[0]), float(dpi[1])) if dpi and min(dpi) > 1 else None,
        native={"JPEG": [(0xFE, comment)]}
        if isinstance(comment, bytes) and 0 < len(comment) < 65534
        else {},
    )
    if mode not in _PLAIN_MODES or "transparency" in info:
        base = "L" if mode in ("1", "L", "La") else "RGB"
        image = image.convert(base + "A" * image.has_transparency_data)
    pixels = np.asarray(image)
    return replace(
        Picture(pixels) if mode == "CMYK" else Picture.from_array(pixels), metadata=metadata
    )


def decode(data: bytes) -> Picture:
    """Not through `Image.open`, whose limit of 179 MP is one global for the process."""
    if data.startswith(b"BM"):
        return from_pil(BmpImageFile(io.BytesIO(data)))
    chunks, at = dict[bytes, bytes](), 12
    while at + 8 <= len(data):
        name, size = struct.unpack_from("<4sI", data, at)
        chunks[name], at = data[at + 8 : at + 8 + size], at + 8 + size + size % 2
        if name == b"ANMF":
            raise PictureError(NOT_STILL)
    tags = chunks.get(b"EXIF", b"").removeprefix(b"Exif\0\0")
    metadata = Metadata(tags, chunks.get(b"XMP ", b""), chunks.get(b"ICCP", b""))
    picture = Picture.from_array(imagecodecs.webp_decode(data))
    return replace(picture, metadata=metadata, lossless=b"VP8L" in chunks)


def encode(picture: Picture) -> bytes:
    image, file, options = picture.to_pil(), io.BytesIO(), picture.metadata.pillow_info()
    if image.mode == "LA" or (image.mode, picture.format) == ("L", "WEBP"):
        image = image.convert("RGB" + image.mode[1:])  # these hold no grey, or grey profile
        options.pop("icc_profile", None)
    quality = 50 if picture.lossless else 95  # for a lossless file it is the effort
    image.save(
        file, picture.format, lossless=picture.lossless, quality=quality, exact=True, **options
    )
    return file.getvalue()
