"""What a file says about its picture, less whatever restoring makes untrue."""

import re
from dataclasses import dataclass, field
from typing import Any
from xml.dom import minidom
from xml.parsers.expat import ExpatError

from PIL import Image
from PIL.ExifTags import IFD, Base

from ..errors import PictureError

# Tags that describe how the old file stored its pixels or thumbnail, or that are kept apart.
_STORAGE_TAGS = {
    *range(254, 269), 273, 274, *range(277, 282), 284, 288, 289, 292, 293, 297, 317, 320,
    *range(322, 326), 330, *range(332, 342), 347, *range(512, 522), 529, 530, 532,
    700, 34377, 34675, 37724,
}  # fmt: skip
# XMP properties that announce a gain map, depth map, video or thumbnail, or turn the picture.
_STALE_XMP = re.compile(
    r"http://ns\.adobe\.com/(hdr-gain-map/|xmp/note/HasExtendedXMP|xap/1\.0/Thumbnails"
    r"|tiff/1\.0/Orientation)"
    r"|http://ns\.google\.com/photos/(dd/|1\.0/(container|depthmap|image|audio|focus)/"
    r"|1\.0/camera/(MotionPhoto|MicroVideo))"
    r"|http://ns\.apple\.com/(HDRGainMap|pixeldatainfo|depthData|portraitEffectsMatte)/"
)
_IPTC_RESOURCE = 0x0404


@dataclass(frozen=True)
class Metadata:
    exif: Image.Exif = field(default_factory=Image.Exif)
    xmp: bytes | None = None
    icc_profile: bytes | None = None
    dpi: tuple[float, float] | None = None
    comment: bytes | None = None  # JPEG
    iptc: bytes | None = None  # JPEG
    text: dict[str, str] = field(default_factory=dict)  # PNG
    colour_hints: dict[str, Any] = field(default_factory=dict)  # PNG's gamma and primaries

    @classmethod
    def of(cls, image: Image.Image) -> "Metadata":
        """The metadata that still holds once `image` is upright and stands alone."""
        info, source, exif = image.info, image.getexif(), Image.Exif()
        for tag in source.keys() - _STORAGE_TAGS:
            exif[tag] = dict(source.get_ifd(tag)) if tag in (IFD.Exif, IFD.GPSInfo) else source[tag]
        if IFD.Interop in exif.get(IFD.Exif, ()):
            exif[IFD.Exif][IFD.Interop] = dict(source.get_ifd(IFD.Interop))
        xmp, dpi = info.get("xmp") or info.get("XML:com.adobe.xmp"), info.get("dpi")
        if image.format == "TIFF" and Base.XResolution not in source:
            dpi = None  # Pillow reports 1
        text = getattr(image, "text", {}).items()
        return cls(
            exif=exif,
            xmp=_without_stale_properties(xmp.encode() if isinstance(xmp, str) else bytes(xmp))
            if xmp
            else None,
            icc_profile=info.get("icc_profile") or None,
            dpi=(float(dpi[0]), float(dpi[1])) if dpi and min(dpi) > 0 else None,
            comment=info.get("comment") if image.format in ("JPEG", "MPO") else None,
            iptc=info.get("photoshop", {}).get(_IPTC_RESOURCE),
            text={
                k: v
                for k, v in text
                if not k.startswith(
                    ("XML:com.adobe", "Raw profile type exif", "Raw profile type APP1")
                )
            },
            colour_hints={k: info[k] for k in ("gamma", "chromaticity") if k in info},
        )

    def exif_for(self, height: int, width: int) -> Image.Exif:
        """A copy of the EXIF tags, with any stated size brought up to date."""
        exif = Image.Exif()
        exif.update(self.exif)
        if Base.ExifImageWidth in exif.get(IFD.Exif, ()):
            size = {Base.ExifImageWidth: width, Base.ExifImageHeight: height}
            exif[IFD.Exif] = exif[IFD.Exif] | size
        return exif

    def pillow_info(self, height: int, width: int) -> dict[str, Any]:
        """As keywords of `Image.save`, which are also the keys of `Image.info`."""
        exif = self.exif_for(height, width).tobytes() if self.exif else None
        info = {"exif": exif, "xmp": self.xmp, "icc_profile": self.icc_profile, "dpi": self.dpi}
        return {name: value for name, value in (info | {"comment": self.comment}).items() if value}


def _without_stale_properties(xmp: bytes) -> bytes:
    try:
        document = minidom.parseString(xmp.strip(b"\0 \r\n"))
    except ExpatError as error:
        if re.search(rb"hdrgm|Container|MotionPhoto|MicroVideo|GDepth", xmp):
            raise PictureError(f"its XMP is damaged ({error}); strip the metadata") from error
        return xmp

    def is_stale(node: minidom.Node) -> bool:
        return bool(_STALE_XMP.match(f"{node.namespaceURI}{node.localName}"))

    changed = False
    for element in document.getElementsByTagName("*"):
        for attribute in list(element.attributes.values()):
            if is_stale(attribute) or (
                attribute.prefix == "xmlns" and _STALE_XMP.match(attribute.value)
            ):
                element.removeAttribute(attribute.name)
                changed = True
        if is_stale(element) and element.parentNode:
            element.parentNode.removeChild(element)
            changed = True
    return "".join(node.toxml() for node in document.childNodes).encode() if changed else xmp
