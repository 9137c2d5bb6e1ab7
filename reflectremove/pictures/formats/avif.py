"""AVIF. No library both keeps its depth and leaves its EXIF alone, so we handle its boxes."""

import io
import os
import struct
from collections.abc import Iterator
from dataclasses import replace

import imagecodecs

from ...errors import PictureError
from ..metadata import Metadata
from ..picture import NOT_STILL, Picture, check_size

_XMP_TYPE = b"application/rdf+xml"
# The EXIF orientation for no mirror or each of its axes, and each count of quarter turns.
_TURNS = {b"": (1, 8, 3, 6), b"\0": (4, 5, 2, 7), b"\1": (2, 7, 4, 5)}


def _boxes(data: bytes) -> Iterator[tuple[bytes, bytes]]:
    at = 0
    while at + 8 <= len(data):
        size, name = struct.unpack_from(">I4s", data, at)
        start = at + (16 if size == 1 else 8)
        at += max(int.from_bytes(data[at + 8 : start]) or size or len(data), 8)
        yield name, data[start:at]


def _box(name: bytes, *parts: bytes) -> bytes:
    return struct.pack(">I4s", 8 + sum(map(len, parts)), name) + b"".join(parts)


class _Numbers(io.BytesIO):
    def take(self, size: int) -> int:
        if len(data := self.read(size)) < size:
            raise PictureError("the file is truncated")
        return int.from_bytes(data)


class _Items:
    """A file's items by their ids: what each is, its content and its properties."""

    def __init__(self, data: bytes) -> None:
        self.top = dict(_boxes(data))
        self.meta = meta = dict(_boxes(self.top[b"meta"][4:]))
        self.primary = int.from_bytes(meta[b"pitm"][4:])
        self.kinds = {}  # the type, then the name and the content's type
        for _, entry in _boxes(meta[b"iinf"][8 if meta[b"iinf"][0] else 6 :]):
            end = 8 if entry[0] == 3 else 6
            self.kinds[int.from_bytes(entry[4:end])] = entry[end + 2 :]

        self.contents, read = {}, _Numbers(meta[b"iloc"]).take
        version, sizes = read(4) >> 24, read(2)
        offset, length, base, index = (sizes >> shift & 15 for shift in (12, 8, 4, 0))
        for _ in range(read(4 if version > 1 else 2)):
            item, method, _ = read(4 if version > 1 else 2), read(2 * bool(version)), read(2)
            source, origin = memoryview(meta[b"idat"] if method & 15 else data), read(base)
            runs = [
                (read(index * bool(version)), read(offset), read(length))
                for _ in range(read(2) * bool(length))
            ]
            self.contents[item] = [source[origin + at : origin + at + size] for _, at, size in runs]

        parts = dict(_boxes(meta[b"iprp"]))
        self.properties, self.links, read = (
            list(_boxes(parts[b"ipco"])),
            {},
            _Numbers(parts[b"ipma"]).take,
        )
        header = read(4)
        bits = 15 if header & 1 else 7
        for _ in range(read(4)):
            item = read(4 if header >> 24 else 2)
            self.links[item] = [divmod(read(bits // 7), 2**bits) for _ in range(read(1))]

    def properties_of(self, item: int) -> list[tuple[bytes, bytes]]:
        return [self.properties[index - 1] for _, index in self.links.get(item, ()) if index]

    def content(self, kind: bytes, mark: bytes = b"") -> bytes:
        found = (
            item for item, text in self.kinds.items() if text.startswith(kind) and mark in text
        )
        return b"".join(self.contents.get(next(found, 0), ())[:64])


def decode(data: bytes) -> Picture:
    items = _Items(data)
    if b"moov" in items.top:
        raise PictureError(NOT_STILL)
    listed = items.properties_of(items.primary)
    properties, colours = dict(listed), {x[:4]: x[4:] for name, x in listed if name == b"colr"}
    check_size(*struct.unpack_from(">4xII", properties[b"ispe"])[::-1])
    flags = dict(items.properties[::-1] + listed)[b"av1C"][2]
    depth = 12 if flags & 0x20 else 10 if flags & 0x40 else 8
    tags = items.content(b"Exif")
    levels = [(name, x) for name, x in listed if name in (b"clli", b"mdcv")]
    metadata = Metadata(
        exif=tags[4 + int.from_bytes(tags[:4]) :].removeprefix(b"Exif\0\0"),
        xmp=items.content(b"mime", _XMP_TYPE),
        icc_profile=colours.get(b"prof") or colours.get(b"rICC", b""),
        cicp=(colours[b"nclx"][1], colours[b"nclx"][3]) if b"nclx" in colours else None,
        native={"AVIF": levels} if levels else {},
        lost=("gain map",) * any(kind.startswith(b"tmap") for kind in items.kinds.values()),
    )
    turn = _TURNS[properties.get(b"imir", b"")][properties.get(b"irot", b"\0")[0] & 3]
    # libavif would refuse the picture for a fault in its EXIF, so it is not shown that item.
    data = data.replace(items.meta[b"iinf"], items.meta[b"iinf"].replace(b"\0Exif", b"\0free"), 1)
    picture = Picture.from_array(imagecodecs.avif_decode(data, 0, numthreads=os.cpu_count()), depth)
    if b"clap" in properties:
        picture = _cropped(picture, properties[b"clap"])
    return replace(picture, metadata=metadata, lossless=False, turn=turn)


def _cropped(picture: Picture, aperture: bytes) -> Picture:
    """The part that viewers show. Its size, and its offset from the centre, are fractions."""
    width, height, right, down = (a / b for a, b in struct.iter_unpack(">iI", aperture))
    box = []
    for side, shown, offset in zip(picture.size, (height, width), (down, right), strict=True):
        start = int((side - shown) / 2 + offset)
        box.append(slice(start, start + round(shown)))
        if not 0 <= start < box[-1].stop <= side:
            raise PictureError("its crop lies outside the picture")
    return picture.mapped(lambda plane: plane[*box].copy())


def encode(picture: Picture) -> bytes:
    metadata, depth = picture.metadata, min(picture.depth or 12, 12) if picture.is_deep else 8
    primaries, transfer = metadata.cicp or ((2, 2) if metadata.icc_profile else (1, 13))
    plain = imagecodecs.avif_encode(
        picture.pixels(depth),
        92 if picture.alpha is None else 100,  # alpha shares it, and must not change
        speed=8,
        bitspersample=depth,
        primaries=primaries,
        transfer=transfer,
        numthreads=os.cpu_count(),
    )
    items = _Items(bytes(plain))
    meta, references = items.meta, b""
    for kind, block in ((b"Exif\0", metadata.exif), (b"mime\0" + _XMP_TYPE + b"\0", metadata.xmp)):
        if block:
            item = max(items.kinds) + 1
            items.kinds[item], items.contents[item] = (
                kind,
                [memoryview(bytes(4 * (block is metadata.exif)) + block)],
            )
            references += _box(b"cdsc", struct.pack(">HHH", item, 1, items.primary))
    profile = [(b"colr", b"prof" + metadata.icc_profile)] * bool(metadata.icc_profile)
    for added in (*profile, *metadata.native.get("AVIF", ())):
        items.properties.append(added)
        items.links[items.primary].append((0, len(items.properties)))

    entries = [_box(b"infe", struct.pack(">B3xH2x", 2, i), kind) for i, kind in items.kinds.items()]
    links = [
        struct.pack(">HB", i, len(x)) + bytes(128 * a + b for a, b in x)
        for i, x in items.links.items()
    ]
    meta[b"iinf"] = struct.pack(">4xH", len(entries)) + b"".join(entries)
    meta[b"iprp"] = _box(b"ipco", *(_box(*x) for x in items.properties))
    meta[b"iprp"] += _box(b"ipma", struct.pack(">4xI", len(links)), *links)
    if references:
        meta[b"iref"] = meta.get(b"iref", bytes(4)) + references
    contents, head = {item: b"".join(runs) for item, runs in items.contents.items()}, b""
    for _ in range(2):  # the offsets depend on the length of the head that holds them
        at, meta[b"iloc"] = len(head) + 8, struct.pack(">4xHH", 0x4400, len(contents))
        for item, content in contents.items():
            meta[b"iloc"] += struct.pack(">H2xHII", item, 1, at, len(content))
            at += len(content)
        head = _box(b"ftyp", items.top[b"ftyp"]) + _box(
            b"meta", bytes(4), *(_box(*x) for x in meta.items())
        )
    return head + _box(b"mdat", *contents.values())
