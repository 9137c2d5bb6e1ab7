"""HEIC, through the optional pillow-heif."""

import io
from dataclasses import replace
from typing import Any

import numpy as np

from ...errors import PictureError, needs_extra
from ..metadata import Metadata
from ..picture import Picture, check_size

_LIGHT_LEVELS = (
    "content_light_level",
    "mastering_display_colour_volume",
    "ambient_viewing_environment",
)


def codec() -> Any:
    try:
        with needs_extra("heic"):
            import pillow_heif
    except ModuleNotFoundError as error:
        raise PictureError(f"HEIC pictures need a codec: {error}") from error
    return pillow_heif


def decode(data: bytes) -> Picture:
    file = codec().open_heif(io.BytesIO(data), convert_hdr_to_8bit=False, hdr_to_16bit=False)
    check_size(*file.size[::-1])
    info, tags = file.info, file.info.get("nclx_profile")
    lost = {
        "further pictures": len(file) > 1,
        "depth map": info["depth_images"],
        "gain map": b"tmap" in data[:64] or any("gainmap" in kind for kind in info.get("aux", ())),
        "motion clip": b"mpvd" in data,
    }
    levels = {key: info[key] for key in _LIGHT_LEVELS if key in info}
    metadata = Metadata(
        exif=(info["exif"] or b"").removeprefix(b"Exif\0\0"),
        xmp=info.get("xmp", b""),
        icc_profile=info.get("icc_profile", b""),
        cicp=(tags["color_primaries"], tags["transfer_characteristics"]) if tags else None,
        native={"HEIF": levels} if levels else {},
        lost=tuple(what for what, present in lost.items() if present),
    )
    picture = Picture.from_array(np.array(file), info["bit_depth"])
    return replace(picture, metadata=metadata, lossless=False, turn=1)  # libheif has turned it


def encode(picture: Picture) -> bytes:
    pixels, metadata = picture.pixels(16 if picture.is_deep else 8), picture.metadata
    channels = np.atleast_3d(pixels).shape[2]
    options = metadata.pillow_info() | metadata.native.get("HEIF", {})
    if channels == 2:  # the encoder takes no grey with alpha
        pixels, options["icc_profile"] = pixels[..., [0, 0, 0, 1]], None
    mode = {1: "L", 3: "RGB"}.get(channels, "RGBA") + ";16" * picture.is_deep
    if metadata.cicp:
        primaries, transfer = metadata.cicp
        options |= {"color_primaries": primaries, "transfer_characteristics": transfer}
        options |= {"matrix_coefficients": 9 if primaries == 9 else 6, "full_range_flag": 1}
    quality = 80 if picture.alpha is None else -1  # alpha shares it, and must not change
    file = io.BytesIO()
    codec().from_bytes(mode, picture.size[::-1], pixels.tobytes()).save(
        file, quality=quality, **options
    )
    return file.getvalue()
