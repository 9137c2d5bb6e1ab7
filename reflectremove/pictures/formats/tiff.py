"""TIFF. An output is its EXIF block, whole, followed by the pixels and a new directory."""

import io
import struct
import zlib
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import tifffile
from PIL.TiffImagePlugin import TiffImageFile

from ...errors import PictureError
from .. import exif
from ..exif import LONG, RATIONAL, SHORT, Block, Entry
from ..metadata import IPTC, Metadata, as_resource, resources
from ..picture import NOT_STILL, Picture, check_size, store, strips, to_unit, white, widened
from .pillow import from_pil

_WHITE_IS_ZERO, _GREY, _RGB, _PALETTE, _INKS, _YCBCR = 0, 1, 2, 3, 5, 6
_XMP, _IPTC, _PHOTOSHOP, _ICC, _LAYERS = 700, 33723, 34377, 34675, 37724


def decode(data: bytes) -> Picture:
    with tifffile.TiffFile(io.BytesIO(data)) as file:
        pages: list[Any] = [x.aspage() for p in file.pages[:64] for x in (p, *(p.pages or ()))]
        main = [page for page in pages if not page.subfiletype & 5] or pages[:1]  # not thumbnails
        if len(main) != 1:
            raise PictureError(NOT_STILL if main else "the file is truncated")
        page = main[0]
        check_size(page.imagelength, page.imagewidth)
        if page.dtype.kind not in "ub" or page.dtype.itemsize > 2:
            raise PictureError(f"its samples are of type {page.dtype}; save it with 8 or 16 bits")
        if page.samplesperpixel > 16 or page.imagedepth > 1:
            raise PictureError(f"its shape is {page.shape}; at most 16 channels are read")
        if max(map(sum, zip(page.dataoffsets, page.databytecounts, strict=True))) > len(data):
            raise PictureError("the file is truncated")
        metadata = _metadata(data, pages[0].offset, page.offset)
        kind = _RGB if (page.photometric, page.compression) == (_YCBCR, 7) else page.photometric
        if kind in (_WHITE_IS_ZERO, _GREY, _RGB, _PALETTE, _INKS) and page.compression != 6:
            return replace(_pixels(page, kind), metadata=metadata)
    picture = from_pil(TiffImageFile(io.BytesIO(data)))  # such as Lab; it comes upright, as RGB
    return replace(
        picture, metadata=replace(metadata, icc_profile=picture.metadata.icc_profile), turn=1
    )


def _pixels(page: Any, kind: int) -> Picture:
    pixels = np.concatenate(page.asarray(squeeze=False)[:, 0], -1)  # planes join as channels
    count = {_RGB: 3, _INKS: 4}.get(kind, 1)
    if kind == _PALETTE:
        table = page.colormap.T >> 8 * (page.colormap.max() > 255)
        return Picture(table.astype(np.uint8)[pixels[..., 0].astype(np.uint16)])
    pixels = widened(pixels, page.bitspersample)
    colour, rest = pixels[..., :count], pixels[..., count:]
    colour = ~colour if kind == _WHITE_IS_ZERO else colour
    alpha, role = None, page.extrasamples[0] if page.extrasamples else int(rest.shape[2] == 1) * 2
    if role and rest.size:
        alpha, rest = rest[..., :1], rest[..., 1:]
        if role == 1:  # premultiplied
            for rows in strips(*colour.shape[:2]):
                store(
                    to_unit(colour[rows])
                    / to_unit(alpha[rows]).clamp(min=1e-6)
                    * white(colour.dtype),
                    colour[rows],
                )
    return Picture(colour, alpha, rest if rest.size else None)


def _metadata(data: bytes, first: int, main: int) -> Metadata:
    block = Block(data)
    tags = block.entries(first) | block.entries(main)
    xmp, iptc, photoshop, profile = (
        bytes(tags[tag].value) if tag in tags else b"" for tag in (_XMP, _IPTC, _PHOTOSHOP, _ICC)
    )
    if iptc and as_resource(IPTC, b"")[:6] not in photoshop:
        photoshop = as_resource(IPTC, iptc) + photoshop
    metadata = Metadata(b"", xmp, profile, photoshop, lost=("layers",) * (_LAYERS in tags))
    with suppress(KeyError, ZeroDivisionError, struct.error):
        x, y = (struct.unpack(block.order + "II", tags[tag].value) for tag in (282, 283))
        inch = {0: 1, 2: 1, 3: 2.54}[block.integer(tags.get(296))]
        metadata = replace(metadata, dpi=(x[0] / x[1] * inch, y[0] / y[1] * inch))
    try:
        return replace(metadata, exif=exif.extracted(data))
    except ValueError, struct.error:
        return metadata.losing("unreadable EXIF")


def encode(picture: Picture) -> bytes:
    metadata, pixels = picture.metadata, np.atleast_3d(picture.pixels(16 if picture.is_deep else 8))
    roles = [2] * (picture.alpha is not None)
    if picture.extra is not None:
        pixels, roles = np.dstack([pixels, picture.extra]), roles + [0] * picture.extra.shape[2]
    old, out = Block(metadata.exif or exif.EMPTY), Block(bytearray(metadata.exif or exif.EMPTY))
    tags = {tag: x for tag, x in old.entries(old.first).items() if tag not in exif.STORAGE}
    height, width, channels = pixels.shape
    runs, offsets, sizes = strips(height, width), [], []
    for rows in runs:
        steps = np.diff(pixels[rows], axis=1, prepend=pixels.dtype.type(0))
        strip = zlib.compress(steps.astype(steps.dtype.newbyteorder(out.order)).tobytes(), 1)
        offsets.append(out.append(strip))
        sizes.append(len(strip))
    longs = {256: [width], 257: [height], 273: offsets, 278: [runs[0].stop], 279: sizes}
    shorts = {258: [8 * pixels.itemsize] * channels, 277: [channels], 338: roles}
    shorts |= {259: [8], 317: [2], 262: [_RGB if picture.colour.shape[2] == 3 else _GREY]}
    if metadata.dpi and 282 not in tags:
        shorts[296] = [2]
        for tag, dpi in zip((282, 283), metadata.dpi, strict=True):
            tags[tag] = out.entry(RATIONAL, min(round(dpi * 100), 2**32 - 1), 100)
    for kind, numbers in ((LONG, longs), (SHORT, shorts)):
        tags |= {tag: out.entry(kind, *values) for tag, values in numbers.items() if values}
    iptc = b"".join(content for key, content, _ in resources(metadata.photoshop) if key == IPTC)
    blocks = {
        _XMP: metadata.xmp,
        _PHOTOSHOP: metadata.photoshop,
        _ICC: metadata.icc_profile,
        _IPTC: iptc,
    }
    tags |= {
        tag: Entry(7 if tag in (_ICC, _IPTC) else 1, len(x), x) for tag, x in blocks.items() if x
    }
    out.append_directory(tags, first=True)
    return bytes(out.data)
