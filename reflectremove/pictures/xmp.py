"""XMP packets. One that needs no change stays as it is, byte for byte."""

import hashlib
import re
from collections.abc import Iterator
from typing import Any
from xml.dom import minidom

# Properties that announce a gain map, depth map, video or thumbnail.
_STALE = re.compile(
    r"http://ns\.adobe\.com/(hdr-gain-map/|xmp/note/HasExtendedXMP|xap/1\.0/Thumbnails)"
    r"|http://ns\.google\.com/photos/(dd/|1\.0/(container|depthmap|image|audio|focus)/"
    r"|1\.0/camera/(MotionPhoto|MicroVideo))"
    r"|http://ns\.apple\.com/(HDRGainMap|pixeldatainfo|depthData|portraitEffectsMatte)/"
)
_SUSPECT = re.compile(rb"hdr-gain-map|xmp/note/|Thumbnails|ns\.google\.com|ns\.apple\.com|Region")
_ORIENTATION = re.compile(rb"""(tiff:Orientation(?:\s*=\s*["']|>))([2-8])""")
_AREA, _SIZE = (
    "http://ns.adobe.com/xmp/sType/Area#",
    "http://ns.adobe.com/xap/1.0/sType/Dimensions#",
)
_RECTANGLE = "http://ns.microsoft.com/photo/1.2/t/Region#Rectangle"
_RDF = "http://www.w3.org/1999/02/22-rdf-syntax-ns#"


def orientation(xmp: bytes) -> int:
    return int(match[2]) if (match := _ORIENTATION.search(xmp)) else 1


def patched(xmp: bytes, turn: int = 1, scale: int = 1) -> bytes:
    """`xmp` for the main picture alone, upright from EXIF orientation `turn`, and enlarged."""
    xmp = _ORIENTATION.sub(rb"\g<1>1", xmp)
    if not _SUSPECT.search(xmp):
        return xmp
    document = _parse(xmp)
    before = _bytes(document)
    for element in document.getElementsByTagName("*"):
        for node in list(_properties(element)):
            if _STALE.match(node.value if node.prefix == "xmlns" else _name(node)):
                _remove(element, node)
        if (turn, scale) != (1, 1):
            _move_region({_name(node): node for node in _properties(element)}, turn, scale)
    return xmp if (after := _bytes(document)) == before else after


def joined(main: bytes, extension: bytes) -> bytes:
    """One packet from the two that a JPEG holds."""
    document = _parse(main)
    root = document.getElementsByTagNameNS(_RDF, "RDF")[0]
    for child in _parse(extension).getElementsByTagNameNS(_RDF, "RDF")[0].childNodes:
        root.appendChild(document.importNode(child, True))
    return _bytes(document)


def split(xmp: bytes, room: int) -> tuple[bytes, bytes, bytes]:
    """A packet that fits `room`, an extension with the longest properties, and its digest."""
    main, extension = _parse(xmp), _parse(xmp)
    tops = [
        [
            (top, node)
            for top in root.childNodes
            if top.attributes is not None
            for node in _properties(top)
        ]
        for root in (x.getElementsByTagNameNS(_RDF, "RDF")[0] for x in (main, extension))
    ]
    room -= 512 + len(_bytes(main))
    for ours, theirs in sorted(zip(*tops, strict=True), key=lambda pair: -_length(pair[0][1])):
        if ours[1].prefix != "xmlns" and ours[1].namespaceURI != _RDF:
            _remove(*(ours if room < 0 else theirs))
            room += _length(ours[1]) * (room < 0)
    extended = extension.documentElement.toxml().encode()
    digest = hashlib.md5(extended, usedforsecurity=False).hexdigest().upper()
    tops[0][0][0].setAttribute("xmlns:xmpNote", "http://ns.adobe.com/xmp/note/")
    tops[0][0][0].setAttribute("xmpNote:HasExtendedXMP", digest)
    return _bytes(main), extended, digest.encode()


def _move_region(fields: dict[str, Any], turn: int, scale: int) -> None:
    """Face regions are stated on the picture as stored."""

    def moved(x: float, y: float, w: float, h: float) -> tuple[float, ...]:
        x, y, w, h = (y, x, h, w) if turn > 4 else (x, y, w, h)
        return 1 - x if turn in (2, 3, 6, 7) else x, 1 - y if turn in (3, 4, 7, 8) else y, w, h

    area, size = (
        [fields.get(home + n) for n in names] for home, names in ((_AREA, "xywh"), (_SIZE, "wh"))
    )
    if area[0] and area[1]:
        for node, value in zip(
            area, moved(*(float(_text(n)) if n else 0 for n in area)), strict=True
        ):
            _set_text(node, f"{value:.7g}")
    if all(size):
        sides = [f"{float(_text(node)) * scale:.10g}" for node in size]
        for node, side in zip(size, sides[:: -1 if turn > 4 else 1], strict=True):
            _set_text(node, side)
    if node := fields.get(_RECTANGLE):
        x, y, w, h = map(float, _text(node).split(","))
        x, y, w, h = moved(x + w / 2, y + h / 2, w, h)
        _set_text(node, ", ".join(f"{value:.7g}" for value in (x - w / 2, y - h / 2, w, h)))


def _parse(xmp: bytes) -> Any:
    if b"<!ENTITY" in xmp:
        raise ValueError("XMP may not define entities")
    return minidom.parseString(xmp.strip(b"\0 \r\n"))


def _bytes(document: Any) -> bytes:
    return "".join(node.toxml() for node in document.childNodes).encode()


def _properties(element: Any) -> Iterator[Any]:
    """RDF writes a property as an attribute or as a child."""
    yield from element.attributes.values()
    yield from (node for node in element.childNodes if node.nodeType == node.ELEMENT_NODE)


def _name(node: Any) -> str:
    return f"{node.namespaceURI}{node.localName}"


def _length(node: Any) -> int:
    return len((node.value if isinstance(node, minidom.Attr) else node.toxml()).encode())


def _remove(element: Any, node: Any) -> None:
    (element.removeAttributeNode if isinstance(node, minidom.Attr) else element.removeChild)(node)


def _text(node: Any) -> str:
    return node.firstChild.data


def _set_text(node: Any, text: str) -> None:
    if node:
        (node if isinstance(node, minidom.Attr) else node.firstChild).nodeValue = text
