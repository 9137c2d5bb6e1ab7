"""Writing picture files, atomically, at a quality that adds no visible artefacts."""

import io
import struct
import warnings
import zlib
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import PngImagePlugin
from PIL.ExifTags import IFD, Base

from .._utils.atomic import write_atomically
from ..errors import PictureError
from .folders import FORMATS
from .metadata import Metadata
from .picture import Picture, check_size, convert, white
from .reading import enable_heif

_LONGEST_SIDE = {"JPEG": 65500, "WEBP": 16383, "AVIF": 32768, "HEIF": 16384}
_PNG_COMPRESSION = 3  # below the default of 6: large photos favour speed over size


def format_of(path: Path) -> str:
    if path.suffix.lower() not in FORMATS:
        raise PictureError(f"{path}: the name must end in one of {', '.join(FORMATS)}")
    return FORMATS[path.suffix.lower()]


def check_writable(picture: Picture, scale: int, path: Path, format: str) -> None:
    """Refuse, before any work, a result that `format` could not hold."""
    height, width = (side * scale for side in picture.size)
    check_size(height, width, f"{path}")
    if max(height, width) > _LONGEST_SIDE.get(format, np.inf):
        raise PictureError(
            f"{path} would be {width}x{height}, and {format} holds at most "
            f"{_LONGEST_SIDE[format]} pixels a side: save it as PNG or TIFF"
        )
    alpha = picture.alpha
    if format == "JPEG" and alpha is not None and alpha.min() < white(alpha.dtype):
        raise PictureError(f"{path}: JPEG cannot hold the picture's transparency; save it as PNG")
    if format == "HEIF":
        enable_heif()


def write_picture(picture: Picture, path: Path, format: str) -> None:
    """Write a picture that `check_writable` has passed."""
    if picture.colour.dtype == np.uint16 and format not in ("PNG", "TIFF"):
        warnings.warn(
            f"{path}: {format} is written with 8 bits; PNG and TIFF keep 16", stacklevel=2
        )
    try:
        if picture.is_deep and format in ("PNG", "TIFF"):
            write_atomically(path, _deep_png(picture) if format == "PNG" else _deep_tiff(picture))
        else:
            write_atomically(path, _encode_with_pillow(picture, format))
    except MemoryError:
        raise
    except Exception as error:  # each encoder has errors of its own
        raise PictureError(
            f"cannot write {path}: {getattr(error, 'strerror', None) or error}"
        ) from error


def _encode_with_pillow(picture: Picture, format: str) -> bytes:
    if format == "JPEG":
        picture = replace(picture, alpha=None)
    image, metadata, has_alpha = picture.to_pil(), picture.metadata, picture.alpha is not None
    if (format, image.mode) == ("WEBP", "L") or (
        image.mode == "LA" and format not in ("PNG", "TIFF")
    ):
        image = image.convert("RGBA" if has_alpha else "RGB")  # these hold no grey, or grey profile
        metadata = replace(metadata, icc_profile=None)
    options = metadata.pillow_info(*picture.size)
    if format == "JPEG":
        options |= {"quality": 95, "subsampling": 2 * picture.half_chroma, "extra": _iptc(metadata)}
    elif format == "PNG":
        options |= {"compress_level": _PNG_COMPRESSION, "pnginfo": _png_chunks(metadata)}
    elif format == "WEBP":
        options |= {
            "lossless": picture.lossless,
            "quality": 50 if picture.lossless else 95,
            "exact": True,
        }
    elif format == "AVIF":  # alpha shares the quality, and only 100 leaves it untouched
        options |= {"quality": 100 if has_alpha else 92, "speed": 8}
        options |= {} if image.mode == "L" else {"subsampling": "4:4:4"}
    elif format == "HEIF":
        options |= {"quality": -1 if has_alpha else 80}
    elif format == "TIFF":
        tags = _tiff_tags(picture)
        nested = IFD.Exif in tags or IFD.GPSInfo in tags  # Pillow cannot compress beside these
        options = {"tiffinfo": dict(tags), "compression": "raw" if nested else "tiff_adobe_deflate"}
    file = io.BytesIO()
    image.save(file, format, **options)
    return file.getvalue()


def _iptc(metadata: Metadata) -> bytes:
    """The JPEG segment for captions and credits, which Pillow reads but does not write."""
    if not (iptc := metadata.iptc):
        return b""
    body = (
        b"Photoshop 3.0\0"
        + b"8BIM\4\4\0\0"
        + struct.pack(">I", len(iptc))
        + iptc
        + b"\0" * (len(iptc) % 2)
    )
    return b"\xff\xed" + struct.pack(">H", len(body) + 2) + body


def _png_chunks(metadata: Metadata) -> PngImagePlugin.PngInfo:
    chunks = PngImagePlugin.PngInfo()
    for key, text in metadata.text.items():
        chunks.add_text(key, text)
    if metadata.xmp:
        chunks.add_itxt("XML:com.adobe.xmp", metadata.xmp)
    for name, chunk in (("gamma", b"gAMA"), ("chromaticity", b"cHRM")):
        if name in metadata.colour_hints:
            chunks.add(
                chunk, (np.array(metadata.colour_hints[name]) * 1e5).round().astype(">u4").tobytes()
            )
    return chunks


def _tiff_tags(picture: Picture) -> Any:
    metadata = picture.metadata
    tags = metadata.exif_for(*picture.size)
    extra = {Base.XMLPacket: metadata.xmp, Base.InterColorProfile: metadata.icc_profile}
    tags.update({tag: value for tag, value in extra.items() if value})
    if metadata.dpi:
        tags.update(
            {
                Base.XResolution: metadata.dpi[0],
                Base.YResolution: metadata.dpi[1],
                Base.ResolutionUnit: 2,
            }
        )
    return tags


def _deep_png(picture: Picture) -> bytes:
    import pyvips

    pixels, metadata = convert(picture.to_array(), np.uint16), picture.metadata
    x_density, y_density = (dpi / 25.4 for dpi in metadata.dpi or (72, 72))
    image = pyvips.Image.new_from_array(pixels).copy(
        interpretation="rgb16" if pixels.shape[2] > 2 else "grey16", xres=x_density, yres=y_density
    )
    # libvips would rewrite the tags that it is given, so Pillow's chunks go in after its header.
    encoded = image.pngsave_buffer(
        bitdepth=16, compression=_PNG_COMPRESSION, filter="up", keep="none"
    )
    header_end = 33
    chunks = io.BytesIO()
    for name, data, _ in _png_chunks(metadata).chunks:
        PngImagePlugin.putchunk(chunks, name, data)
    if metadata.icc_profile:
        PngImagePlugin.putchunk(chunks, b"iCCP", b"ICC\0\0", zlib.compress(metadata.icc_profile))
    if metadata.exif:
        PngImagePlugin.putchunk(chunks, b"eXIf", metadata.exif_for(*picture.size).tobytes()[6:])
    return encoded[:header_end] + chunks.getvalue() + encoded[header_end:]


def _deep_tiff(picture: Picture) -> bytes:
    """libvips would drop EXIF, so Pillow writes the tags, and the raw samples follow them."""
    pixels, tags = convert(picture.to_array(), np.uint16), _tiff_tags(picture)
    height, width, channels = pixels.shape
    tags.update({
        Base.ImageWidth: width,
        Base.ImageLength: height,
        Base.BitsPerSample: (16,) * channels,
        Base.SamplesPerPixel: channels,
        Base.Compression: 1,
        Base.PhotometricInterpretation: 2 if channels > 2 else 1,
        Base.RowsPerStrip: height,
        Base.StripOffsets: 0,  # Pillow counts it from the end of the tags
        Base.StripByteCounts: pixels.nbytes,
    })  # fmt: skip
    if picture.alpha is not None:
        tags[Base.ExtraSamples] = 2
    tags.endian = "<"
    return tags.tobytes().removeprefix(b"Exif\0\0") + np.ascontiguousarray(pixels, "<u2").data
