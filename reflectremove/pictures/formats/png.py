"""PNG. The decoder sees only the chunks of the pixels, so no other can cost the picture."""

import struct
import zlib
from dataclasses import replace
from typing import Any

import imagecodecs

from ...errors import PictureError
from ..metadata import PNG_COLOUR, Metadata
from ..picture import NOT_STILL, Picture, check_size
from ..tones import LINEAR

_PIXELS = (b"IHDR", b"PLTE", b"tRNS", b"IDAT", b"IEND")
_TEXT = (b"tEXt", b"zTXt", b"iTXt")
_XMP, _INCHES, _MOST_INFLATED = b"XML:com.adobe.xmp", 0.0254, 2**26
_COMPRESSION = 3  # below the default of 6: large photos favour speed over size


def decode(data: bytes) -> Picture:
    pixel_chunks, others, at, name = [], [], 8, b""
    while name != b"IEND" and at + 8 <= len(data):
        size, name = struct.unpack_from(">I4s", data, at)
        chunk = memoryview(data)[at : (at := at + size + 12)]
        if name == b"IHDR":
            check_size(*struct.unpack_from(">II", chunk, 8)[::-1])
        if name == b"acTL" and int.from_bytes(chunk[8:12]) > 1:
            raise PictureError(NOT_STILL)
        if name in _PIXELS:
            pixel_chunks.append(chunk)
        else:
            others.append((name, bytes(chunk[8:-4])))
    try:
        pixels = imagecodecs.png_decode(b"".join([data[:8], *pixel_chunks]))
    except imagecodecs.PngError as error:
        raise PictureError(error if name == b"IEND" else "the file is truncated") from error

    metadata, native = Metadata(), []
    for name, content in others:
        try:
            if known := _understood(name, content):
                metadata = replace(metadata, **known)
            elif name in (*PNG_COLOUR, b"tIME") or name[3:].islower():  # marked safe to copy
                native.append((name, content))
            elif name == b"caBX":
                metadata = metadata.losing("content credentials, which sign the old pixels")
        except ValueError, IndexError, zlib.error, struct.error:
            metadata = metadata.losing(f"unreadable {name.decode('latin-1')} chunk")
    colour = dict(native)
    tagged = metadata.cicp or metadata.icc_profile or b"sRGB" in colour
    if not tagged and int.from_bytes(colour.get(b"gAMA", b"")) > 80_000:
        metadata = replace(metadata, cicp=(1, LINEAR))
    metadata = replace(metadata, native={"PNG": native} if native else {})
    return replace(Picture.from_array(pixels), metadata=metadata)


def _understood(name: bytes, content: bytes) -> dict[str, Any]:
    """The fields of `Metadata` that a chunk sets."""
    key, _, rest = content.partition(b"\0")
    if name == b"eXIf":
        return {"exif": content.removeprefix(b"Exif\0\0")}
    if name == b"iCCP":
        return {"icc_profile": _inflated(rest[1:])}
    if name == b"cICP":
        return {"cicp": (content[0], content[1])}
    if name == b"pHYs" and content[8] == 1:
        return {"dpi": tuple(x * _INCHES for x in struct.unpack_from(">II", content))}
    # ImageMagick and exiv2 store EXIF as hexadecimal text.
    if name not in _TEXT or key not in (_XMP, b"Raw profile type exif", b"Raw profile type APP1"):
        return {}
    text = rest[2:].split(b"\0", 2)[2] if name == b"iTXt" else rest[name == b"zTXt" :]
    text = _inflated(text) if name == b"zTXt" or (name == b"iTXt" and rest[0]) else text
    if key == _XMP:
        return {"xmp": text}
    return {"exif": bytes.fromhex(text.split(b"\n", 3)[3].decode()).removeprefix(b"Exif\0\0")}


def _inflated(data: bytes) -> bytes:
    out = (stream := zlib.decompressobj()).decompress(data, _MOST_INFLATED)
    if not stream.eof:
        raise ValueError("cut short, or too long")
    return out


def encode(picture: Picture) -> bytes:
    metadata = picture.metadata
    chunks = {
        b"iCCP": metadata.icc_profile and b"ICC\0\0" + zlib.compress(metadata.icc_profile),
        b"cICP": metadata.cicp and bytes([*metadata.cicp, 0, 1]),
        b"pHYs": metadata.dpi
        and struct.pack(">IIB", *(round(x / _INCHES) for x in metadata.dpi), 1),
        b"eXIf": metadata.exif,
        b"iTXt": metadata.xmp and _XMP + bytes(5) + metadata.xmp,
    }
    head = [
        struct.pack(">I", len(content))
        + name
        + content
        + struct.pack(">I", zlib.crc32(name + content))
        for name, content in [*chunks.items(), *metadata.native.get("PNG", ())]
        if content
    ]
    plain = imagecodecs.png_encode(picture.pixels(16 if picture.is_deep else 8), _COMPRESSION)
    return b"".join([plain[:33], *head, memoryview(plain)[33:]])  # after the header chunk
