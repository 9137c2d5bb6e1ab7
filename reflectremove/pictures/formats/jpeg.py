"""JPEG."""

import re
import struct
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace

import imagecodecs
import numpy as np

from ...errors import PictureError
from .. import xmp
from ..metadata import Metadata
from ..picture import Picture, check_size

_MARKER = re.compile(rb"\xff[^\x00\x01\xd0-\xd7\xff]")
_FRAMES = set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_SCAN, _END, _ADOBE, _COMMENT, _ROOM = 0xDA, b"\xff\xd9", 0xEE, 0xFE, 65533
_BLOCKS = {
    "jfif": (0xE0, b"JFIF\0"),
    "exif": (0xE1, b"Exif\0\0"),
    "xmp": (0xE1, b"http://ns.adobe.com/xap/1.0/\0"),
    "extension": (0xE1, b"http://ns.adobe.com/xmp/extension/\0"),
    "icc_profile": (0xE2, b"ICC_PROFILE\0"),
    "photoshop": (0xED, b"Photoshop 3.0\0"),
}
# Thumbnails, and the indexes and curves of pictures that follow the main one.
_STALE = re.compile(
    rb"JFXX|MPF\0|urn:iso:std:iso:ts:21496|AROT|FPXR|.*?\xff\xd8\xff[\xdb\xc4\xe0]", re.S
)
_APPENDED = {
    "motion clip": rb"ftyp(mp4|iso|qt)",
    "gain map": rb"hdr-gain-map|HDRGainMap|iso:ts:21496",
    "further pictures": rb"\xff\xd8\xff[\xdb\xc4\xe0-\xe2]",
}


def _segments(data: bytes) -> tuple[list[tuple[int, bytes]], int]:
    """The main picture's (marker, content) pairs, and where its last scan ends."""
    found, at, scans_left, scanned = list[tuple[int, bytes]](), 2, 1, False
    while match := _MARKER.search(data, at):
        marker, at = match[0][1], match.end()
        if match[0] == _END or not scans_left or (scanned and marker in {*_FRAMES, 0xD8}):
            return found, match.start()
        stop = at + max(int.from_bytes(data[at : at + 2]), 2)
        found.append((marker, content := data[at + 2 : stop]))
        if marker in _FRAMES:  # a progressive file has any number of scans
            scans_left = 2**30 if marker & 3 == 2 else content[5]
        elif marker == _SCAN:
            scans_left, scanned = max(scans_left - content[0], 0), True
        at = stop
    return found, len(data)


def decode(data: bytes) -> Picture:
    try:
        segments, end = _segments(data)
        frame = next(content for marker, content in segments if marker in _FRAMES)
        depth, height, width, channels, sampling = struct.unpack_from(">BHHBxB", frame)
    except IndexError, StopIteration, struct.error:
        raise PictureError("the file is truncated") from None
    check_size(height, width)
    pixels = imagecodecs.jpeg8_decode(data[:end] + _END)
    # With no end marker, all the rows are there if what follows them makes no difference.
    if not data.startswith(_END, end) and not np.array_equal(
        pixels, imagecodecs.jpeg8_decode(data[:end] + b"\x55\xa3" * 128 + _END)
    ):
        raise PictureError("the file is truncated")
    metadata = _metadata(segments)
    appended = [what for what, sign in _APPENDED.items() if re.search(sign, data[end:])]
    metadata = replace(metadata, lost=(*metadata.lost, *appended))
    if channels == 4:  # inks, stored inverted
        return Picture(~pixels, metadata=metadata, lossless=False)
    picture = Picture.from_array(pixels, depth)
    return replace(picture, metadata=metadata, lossless=False, half_chroma=sampling == 0x22)


def _metadata(segments: list[tuple[int, bytes]]) -> Metadata:
    parts, native, lost = defaultdict(list), [], []
    for marker, content in segments:
        for name, (home, prefix) in _BLOCKS.items():
            if marker == home and content.startswith(prefix):
                parts[name].append(content[len(prefix) :])
                break
        else:
            if marker == 0xEB and content.startswith(b"JP"):
                lost = ["content credentials, which sign the old pixels"]
            elif marker >= 0xE0 and marker != _ADOBE and not _STALE.match(content):
                native.append((marker, content))
    packet = b"".join(parts["xmp"][:1])
    if extension := b"".join(part[40:] for part in sorted(parts["extension"])):
        lost += ["depth map"] * (b"GDepth:Data" in extension)
        try:
            packet = xmp.joined(packet, extension)
        except Exception:  # as in `Metadata.fitted`
            lost.append("unreadable extended XMP")
    unit, *density = struct.unpack_from(">2xBHH", b"".join(parts["jfif"]) + bytes(7))
    inch = {1: 1, 2: 2.54}.get(unit, 0)
    return Metadata(
        # A long block goes on in further segments; another header starts a second block.
        exif=b"".join(
            p for i, p in enumerate(parts["exif"]) if not i or p[:4] not in (b"II*\0", b"MM\0*")
        ),
        xmp=packet,
        icc_profile=b"".join(part[2:] for part in sorted(parts["icc_profile"])),
        photoshop=b"".join(parts["photoshop"]),
        dpi=(density[0] * inch, density[1] * inch) if inch and min(density) else None,
        native={"JPEG": native} if native else {},
        lost=tuple(lost),
    )


def encode(picture: Picture) -> bytes:
    metadata, segments = picture.metadata, []

    def add(name: str, block: bytes, header: Callable[[int, int], bytes] = lambda *_: b"") -> None:
        marker, prefix = _BLOCKS[name]
        room = _ROOM - len(prefix + header(0, 1))
        for at in range(0, len(block), room):
            segments.append((marker, prefix + header(at, room) + block[at : at + room]))

    if metadata.dpi or not metadata.exif:
        density = (min(max(round(x), 1), 65535) for x in metadata.dpi or (1, 1))
        add("jfif", struct.pack(">BBBHH2x", 1, 1, bool(metadata.dpi), *density))
    add("exif", metadata.exif)
    packet, extension, profile = metadata.xmp, b"", metadata.icc_profile
    if len(packet) > (room := _ROOM - len(_BLOCKS["xmp"][1])):
        packet, extension, digest = xmp.split(packet, room)
    add("xmp", packet)
    if extension:
        add("extension", extension, lambda at, _: digest + struct.pack(">II", len(extension), at))
    add("icc_profile", profile, lambda at, n: bytes([at // n + 1, -(-len(profile) // n) % 256]))
    add("photoshop", metadata.photoshop)
    segments += metadata.native.get("JPEG", ())

    pixels = picture.pixels(8, alpha=False)
    chroma = None if pixels.ndim == 2 else "420" if picture.half_chroma else "444"
    plain = imagecodecs.jpeg8_encode(pixels, 95, subsampling=chroma, optimize=False)
    head = [struct.pack(">BBH", 0xFF, marker, len(x) + 2) + x for marker, x in segments]
    return b"".join([plain[:2], *head, memoryview(plain)[20:]])  # less the encoder's own JFIF
