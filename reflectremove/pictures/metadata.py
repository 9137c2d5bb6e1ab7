"""What a file says about its picture. Each block is carried as bytes."""

import struct
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from . import exif, xmp

IPTC = 0x0404
PNG_COLOUR = (b"gAMA", b"cHRM", b"sRGB", b"mDCV", b"cLLI")
_THUMBNAILS = (0x0409, 0x040C)


@dataclass(frozen=True)
class Metadata:
    exif: bytes = b""  # from the TIFF header on
    xmp: bytes = b""
    icc_profile: bytes = b""
    photoshop: bytes = b""  # image resources, among them IPTC's captions and keywords
    cicp: tuple[int, int] | None = None  # H.273's codes for the primaries and the transfer
    dpi: tuple[float, float] | None = None
    native: dict[str, Any] = field(default_factory=dict)  # by the one format that can hold it
    lost: tuple[str, ...] = ()  # what the file had that no output will

    def losing(self, what: str, **changes: Any) -> Metadata:
        return replace(self, lost=(*self.lost, what), **changes)

    def fitted(self, height: int, width: int, turn: int = 1, scale: int = 1) -> Metadata:
        """For the picture once it is upright, enlarged and alone. A damaged block is left out."""
        patches: dict[str, Callable[[bytes], Any]] = {
            "exif": lambda block: exif.patched(block, height, width),
            "xmp": lambda block: xmp.patched(block, turn, scale),
            "photoshop": lambda block: b"".join(
                whole for key, _, whole in resources(block) if key not in _THUMBNAILS
            ),
        }
        for name, patch in patches.items():
            if not (block := getattr(self, name)):
                continue
            try:
                self = replace(self, **{name: patch(block)})
            except Exception:  # XML alone fails in five ways
                self = self.losing(f"unreadable {name.upper()}", **{name: b""})
        return self

    def orientation(self) -> int:
        with suppress(ValueError):
            if turn := exif.orientation(self.exif):
                return turn
        return xmp.orientation(self.xmp)

    def pillow_info(self) -> dict[str, Any]:
        """As keywords of `Image.save`, which are also the keys of `Image.info`."""
        info = {"xmp": self.xmp, "icc_profile": self.icc_profile, "dpi": self.dpi}
        info["exif"] = self.exif and b"Exif\0\0" + self.exif
        info["comment"] = dict(self.native.get("JPEG", ())).get(0xFE, b"")
        return {name: value for name, value in info.items() if value}


def resources(block: bytes) -> Iterator[tuple[int, bytes, bytes]]:
    """Each Photoshop resource's key, its content, and the whole of it."""
    at = 0
    while block[at:].strip(b"\0") if len(block) - at < 12 else block[at]:
        key, name = struct.unpack_from(">HB", block, at + 4)
        start = at + 12 + name // 2 * 2
        (size,) = struct.unpack_from(">I", block, start - 4)
        stop = start + size + size % 2
        yield key, block[start : start + size], block[at:stop]
        at = stop


def as_resource(key: int, content: bytes) -> bytes:
    return b"8BIM" + struct.pack(">HHI", key, 0, len(content)) + content + bytes(len(content) % 2)
