"""Reading picture files and Pillow images."""

import io
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageCms, ImageOps, JpegImagePlugin, TiffImagePlugin
from PIL.ExifTags import Base

from ..errors import PictureError, needs_extra
from .folders import FORMATS
from .metadata import Metadata
from .picture import MAX_PIXELS, Picture, check_size, strips
from .pillow_limit import raised_limit

_PLAIN_MODES = {"L", "LA", "RGB", "RGBA", "I;16", "I;16L", "I;16B"}


class _Tiff(TiffImagePlugin.TiffImageFile):
    """Also opens 16-bit layouts that Pillow has no mode for: only their tags are read with it."""

    def _setup(self) -> None:
        try:
            super()._setup()
        except SyntaxError:
            if np.max(self.tag_v2.get(Base.BitsPerSample, 1)) != 16:
                raise
            self._mode = "LA"
            self.info["icc_profile"] = self.tag_v2.get(Base.InterColorProfile)


def enable_heif() -> None:
    try:
        with needs_extra("heic"):
            import pillow_heif
    except ModuleNotFoundError as error:
        raise PictureError(f"HEIC pictures need a codec: {error}") from error
    pillow_heif.register_heif_opener()


@contextmanager
def open_picture(path: Path) -> Iterator[Image.Image]:
    """Open a still picture without decoding it. Every failure, in the block too, names the file."""
    try:
        with raised_limit, path.open("rb") as file:
            image = _identify(file)
            check_size(image.height, image.width)
            _check_single_frame(image)
            yield image
    except MemoryError:
        raise
    except Image.DecompressionBombError as error:
        raise PictureError(f"{path} is above the limit of {MAX_PIXELS / 1e6:.0f} MP") from error
    except Exception as error:  # each decoder has errors of its own
        cause = getattr(error, "strerror", None) or " ".join(str(error).split())
        raise PictureError(f"{path}: {cause}") from error


def _identify(file: io.BufferedReader) -> Image.Image:
    # As `Image.open`, which cannot be given `_Tiff`.
    if not (prefix := file.read(16)):
        raise PictureError("the file is empty")
    file.seek(0)
    if prefix[4:10] in (b"ftyphe", b"ftypmi"):
        enable_heif()
    for load_plugins in (Image.preinit, Image.init):
        load_plugins()
        for name in dict.fromkeys(FORMATS.values()):
            factory, accepts = Image.OPEN.get(name, (None, None))
            if factory and accepts and accepts(prefix) is True:
                return (_Tiff if name == "TIFF" else factory)(file, "")
    raise PictureError("not a JPEG, PNG, WebP, TIFF, BMP, AVIF or HEIC picture")


def _check_single_frame(image: Image.Image) -> None:
    frames = getattr(image, "n_frames", 1)
    if frames == 1 or image.format == "MPO":  # a phone's preview, depth or gain map
        return
    if image.format == "TIFF":
        for page in range(1, frames):
            image.seek(page)
            frames -= image.getexif().get(Base.NewSubfileType, 0) & 1  # a thumbnail
        image.seek(0)
    if frames > 1:
        raise PictureError(
            f"animated or multi-page ({frames} frames); only single pictures are restored"
        )


def read_picture(path: Path, strip_metadata: bool = False) -> Picture:
    """Decode a file. Without its metadata it has no profile, so it is then converted to sRGB."""
    with open_picture(path) as image:
        if _needs_vips(image):
            picture = _decode_with_vips(path, image, strip_metadata)
        else:
            picture = from_pil(image, strip_metadata, in_place=True)
        return replace(
            picture,
            format="JPEG" if image.format == "MPO" else image.format,
            lossless=image.format in ("PNG", "TIFF", "BMP")
            or (image.format == "WEBP" and b"VP8L" in path.read_bytes()),
            half_chroma=JpegImagePlugin.get_sampling(image) == 2,
        )


def _needs_vips(image: Any) -> bool:
    """Pillow cuts 16-bit colour to 8 bits."""
    if image.format == "PNG":
        return ";16" in image.tile[0].args
    return image.format == "TIFF" and np.max(image.tag_v2.get(Base.BitsPerSample, 1)) == 16


def _decode_with_vips(path: Path, image: Image.Image, strip_metadata: bool) -> Picture:
    import pyvips

    metadata = Metadata() if strip_metadata else Metadata.of(image)
    decoded = pyvips.Image.new_from_buffer(path.read_bytes(), "", fail_on="error").autorot()
    if decoded.format not in ("uchar", "ushort"):
        raise PictureError(f"its samples are of type {decoded.format}; save it with 8 or 16 bits")
    is_cmyk = decoded.interpretation == "cmyk"
    if is_cmyk or (strip_metadata and decoded.bands > 2 and image.info.get("icc_profile")):
        decoded = decoded.icc_transform(
            "srgb", embedded=True, depth=16 if decoded.format == "ushort" else 8
        )
        metadata = replace(metadata, icc_profile=None if strip_metadata else _srgb().tobytes())
    if decoded.bands > 4:
        raise PictureError(f"it has {decoded.bands} channels; at most colour and alpha are read")
    pixels = decoded.numpy().reshape(decoded.height, decoded.width, decoded.bands)
    return replace(Picture.from_array(pixels), metadata=metadata)


def from_pil(image: Image.Image, strip_metadata: bool = False, in_place: bool = False) -> Picture:
    """Turn a Pillow image upright, and bring its mode to grey or RGB, with or without alpha."""
    check_size(image.height, image.width)
    if image.mode in ("I", "F"):
        raise PictureError("its samples have 32 bits; convert it to 8 or 16")
    metadata = Metadata() if strip_metadata else Metadata.of(image)
    if image.getexif().get(Base.Orientation, 1) != 1:
        image = ImageOps.exif_transpose(image, in_place=in_place) or image  # type: ignore[call-overload]

    profile, source_mode = image.info.get("icc_profile"), image.mode
    if image.mode != "CMYK" and (image.mode not in _PLAIN_MODES or "transparency" in image.info):
        base = "L" if image.mode in ("1", "L", "La") else "RGB"
        image = image.convert(base + "A" * image.has_transparency_data)
    converted = None
    if profile and (image.mode == "CMYK" or (strip_metadata and image.mode in ("RGB", "RGBA"))):
        mode = "RGBA" if image.mode == "RGBA" else "RGB"
        with suppress(ImageCms.PyCMSError):  # viewers ignore a broken profile too
            converted = ImageCms.profileToProfile(
                image, io.BytesIO(profile), _srgb(), outputMode=mode
            )
    image = converted or (image.convert("RGB") if image.mode == "CMYK" else image)
    if source_mode in ("CMYK", "LAB") and metadata.icc_profile:
        metadata = replace(metadata, icc_profile=_srgb().tobytes())
    return replace(Picture.from_array(_to_array(image)), metadata=metadata)


def _to_array(image: Image.Image) -> np.ndarray:
    """`np.asarray`, which would hold two more copies of a large picture, a strip at a time."""
    runs = strips(image.height, image.width)
    strip = Image.new(image.mode, (image.width, runs[0].stop))
    like = np.asarray(strip)
    pixels = np.empty((image.height, *like.shape[1:]), like.dtype)
    for rows in runs:
        strip.paste(image, (0, -rows.start))
        pixels[rows] = np.asarray(strip)[: rows.stop - rows.start]
    return pixels


def _srgb() -> ImageCms.ImageCmsProfile:
    return ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB"))
