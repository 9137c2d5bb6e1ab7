"""EXIF blocks, which are TIFF files with no pixels, patched in place.

Maker notes point into the block and depend on its byte order, so nothing in it may move.
"""

import itertools
import re
import struct
from typing import NamedTuple

EMPTY = b"II*\0\x08\0\0\0" + bytes(6)
SHORT, LONG, RATIONAL = 3, 4, 5
_SIZES = (0, 1, 1, 2, 4, 8, 1, 1, 2, 4, 8, 4, 8, 4, 0, 0, 8, 8, 8)  # of each type
_ORIENTATION, _EXIF, _MAKER_NOTE = 274, 34665, 37500
_DIRECTORIES = (_EXIF, 34853, 40965)  # with GPS and interoperability
_JPEG = re.compile(
    rb"\xff\xd8\xff[\xc0\xc4\xdb\xdd\xe0-\xee].{16,4096}?\xff\xda.*?(\xff\xd9|\Z)", re.S
)
# Tags that say how a TIFF stores its pixels, and blocks that `Metadata` holds apart.
STORAGE = {
    *range(254, 269), 273, *range(277, 282), 284, 288, 289, 292, 293, 297, 317, 320,
    *range(322, 326), 330, *range(332, 342), 347, *range(512, 522), 529, 530, 532,
    700, 33723, 34377, 34675, 37724,
}  # fmt: skip


class Entry(NamedTuple):
    type: int
    length: int
    value: bytes | memoryview
    at: int = 0  # where the entry lies
    value_at: int = 0


class Block:
    """Reads and edits TIFF structure. Entries that point outside the data are passed over."""

    def __init__(self, data: bytes | bytearray) -> None:
        self.data, self.order = data, "<" if data[:2] == b"II" else ">"
        if data[:4] not in (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+") or len(data) < 14:
            raise ValueError("no TIFF header")
        self.word = 8 if b"+" in data[:4] else 4  # BigTIFF's are wider
        self.first = self.number(self.word, self.word)

    def number(self, at: int, size: int) -> int:
        return int.from_bytes(self.data[at : at + size], "little" if self.order == "<" else "big")

    def slots(self, at: int) -> range:
        head, step = 2 if self.word == 4 else 8, 4 + 2 * self.word
        count = min(self.number(at, head), (len(self.data) - at - head) // step) if at >= 8 else 0
        return range(at + head, at + head + max(count, 0) * step, step)

    def entries(self, at: int) -> dict[int, Entry]:
        found, word, view = {}, self.word, memoryview(self.data)
        for slot in self.slots(at):
            kind, length = self.number(slot + 2, 2), self.number(slot + 4, word)
            size = length * _SIZES[kind] if kind < len(_SIZES) else 0
            start = slot + 4 + word if size <= word else self.number(slot + 4 + word, word)
            if size and start + size <= len(self.data):
                value = view[start : start + size]
                found[self.number(slot, 2)] = Entry(kind, length, value, slot, start)
        return found

    def integer(self, entry: Entry | None, index: int = 0) -> int:
        size = _SIZES[entry.type] if entry else 0
        return self.number(entry.value_at + index * size, size) if entry else 0

    def entry(self, kind: int, *numbers: int) -> Entry:
        value = struct.pack(f"{self.order}{len(numbers)}{'H' if kind == SHORT else 'I'}", *numbers)
        return Entry(kind, len(value) // _SIZES[kind], value)

    def append(self, value: bytes | memoryview) -> int:
        self.data += bytes(len(self.data) % 2)
        self.data += value
        return len(self.data) - len(value)

    def append_directory(self, entries: dict[int, Entry], first: bool = False) -> int:
        """Entries with a `value_at` keep the value that is there."""
        table = struct.pack(self.order + "H", len(entries))
        for tag, (kind, length, value, _, start) in sorted(entries.items()):
            if len(value) > 4:
                value = struct.pack(self.order + "I", start or self.append(value))
            table += struct.pack(self.order + "HHI4s", tag, kind, length, bytes(value))
        at = self.append(table + bytes(4))
        if first:
            struct.pack_into(self.order + "I", self.data, 4, at)
        return at


def orientation(exif: bytes) -> int:
    """From 1 to 8, or 0 if there is none."""
    block = Block(exif)
    value = block.integer(block.entries(block.first).get(_ORIENTATION))
    return value if value <= 8 else 0


def patched(exif: bytes, height: int, width: int) -> bytes:
    """`exif` for an upright picture of this size, with no thumbnail, which would be stale."""
    old, new = Block(exif), bytearray(exif)
    top = old.entries(old.first)
    inner = old.entries(old.integer(top.get(_EXIF)))
    for slot in old.slots(old.first):  # also a malformed or repeated one, which others may obey
        if old.number(slot, 2) == _ORIENTATION and old.word == 4:
            struct.pack_into(old.order + "HI4s", new, slot + 2, *old.entry(SHORT, 1)[:3])
    changes = [(top.get(256), width), (top.get(257), height)]
    for entry, value in [*changes, (inner.get(40962), width), (inner.get(40963), height)]:
        if entry and old.integer(entry) != value and old.word == 4:
            kind = SHORT if entry.type == SHORT and value < 2**16 else LONG
            struct.pack_into(old.order + "HI4s", new, entry.at + 2, *old.entry(kind, value)[:3])

    link = old.slots(old.first).stop
    thumbnail = old.entries(old.number(link, 4))
    stale = [match.span() for match in itertools.islice(_JPEG.finditer(exif), 64)]
    if {273, 279} <= thumbnail.keys():  # raw pixels
        start, sizes = old.integer(thumbnail[273]), thumbnail[279]
        size = sum(old.integer(sizes, index) for index in range(sizes.length))
        stale += [(start, min(start + size, len(exif)))] * (link < start < len(exif))
    if thumbnail:
        new[link : link + 4] = bytes(4)
    for start, stop in stale:
        new[start:stop] = bytes(stop - start)
    return bytes(new)


def extracted(tiff: bytes) -> bytes:
    """The descriptive tags of a TIFF's directory, as a block of their own."""
    old = Block(tiff)
    new = Block(bytearray(EMPTY if old.order == "<" else b"MM\0*\0\0\0\x08" + bytes(6)))
    top = {k: v for k, v in old.entries(old.first).items() if k not in STORAGE}
    note = old.entries(old.integer(top.get(_EXIF))).get(_MAKER_NOTE)
    if note and len(new.data) <= note.value_at < 2**15:  # near enough to keep its place
        new.data += bytes(note.value_at - len(new.data)) + note.value
    else:
        note = None

    def copy(entries: dict[int, Entry], depth: int) -> int:
        copies = {}
        for tag, entry in entries.items():
            if tag in _DIRECTORIES and depth < 2:
                copies[tag] = new.entry(LONG, copy(old.entries(old.integer(entry)), depth + 1))
            elif tag not in _DIRECTORIES:
                copies[tag] = entry if entry == note else entry._replace(value_at=0)
        if (
            len(new.data) + sum(len(entry.value) for entry in copies.values())
            > 4 * len(tiff) + 2**16
        ):
            raise ValueError("its values overlap without end")
        return new.append_directory(copies, first=not depth)

    copy(top, 0)
    return bytes(new.data)
