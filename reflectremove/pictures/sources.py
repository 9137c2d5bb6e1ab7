"""Taking pictures from paths, bytes, Pillow, NumPy or torch, and giving the same kind back."""

import warnings
from collections.abc import Callable
from os import PathLike
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from ..errors import PictureError
from .formats.pillow import from_pil
from .picture import Picture, check_size
from .reading import decode, naming, prepared
from .tones import in_srgb, needs_tags

Source = str | PathLike[str] | bytes | BinaryIO | Image.Image | np.ndarray | Tensor
_RANGE_SLACK = 1e-3  # for rounding in the caller's arithmetic


class Unpacked(NamedTuple):
    pictures: list[Picture]
    pack: Callable[[list[Picture]], Any] | None  # gives results the input's kind; None for bytes
    file: bytes | None = None  # the encoded input


def unpack(image: Source, strip_metadata: bool = False) -> Unpacked:
    if isinstance(image, str | PathLike):
        with naming(Path(image)):
            data = Path(image).read_bytes()
            return Unpacked([decode(data, strip_metadata)], to_pil, data)
    if isinstance(image, Image.Image):
        return Unpacked([prepared(from_pil(image), strip_metadata)], to_pil)
    if isinstance(image, np.ndarray):
        if not (image.ndim == 2 or (image.ndim == 3 and image.shape[2] <= 4)):
            raise PictureError(
                f"expected an array of shape (H, W) or (H, W, 1 to 4), got {image.shape}"
            )
        return Unpacked([_checked(image)], lambda results: _like(results[0].to_array(), image))
    if isinstance(image, Tensor):
        return _unpack_tensor(image)
    content = image.read() if hasattr(image, "read") else image
    if not isinstance(content, bytes | bytearray | memoryview):
        raise TypeError(
            "expected a path, bytes, a binary file, a PIL image, a NumPy array or a tensor, "
            f"got {type(image).__name__}"
        )
    return Unpacked([decode(data := bytes(content), strip_metadata)], None, data)


def check_fits_pillow(picture: Picture, gains_colour: bool) -> None:
    """Refuse a picture whose depth would be lost in the Pillow image that it is returned as."""
    plain_grey = picture.colour.shape[2] == 1 and picture.alpha is None and not gains_colour
    if picture.is_deep and not plain_grey and not picture.depth:
        raise PictureError(
            "Pillow cannot hold 16-bit colour, so give an output path, bytes or an array"
        )


def to_pil(results: list[Picture]) -> Image.Image:
    picture = in_srgb(results[0]) if needs_tags(results[0].metadata) else results[0]
    if picture.depth:
        warnings.warn(
            f"Pillow holds 8 bits of the {picture.depth}; an output path keeps all", stacklevel=3
        )
    image = picture.to_pil(16 if picture.is_deep and not picture.depth else 8)
    image.info.update(picture.metadata.pillow_info().items())
    return image


def _like(pixels: np.ndarray, given: np.ndarray) -> np.ndarray:
    pixels = pixels.copy() if np.may_share_memory(pixels, given) else pixels  # it was unchanged
    return pixels[..., 0] if given.ndim == 2 and pixels.shape[2] == 1 else pixels


def _unpack_tensor(image: Tensor) -> Unpacked:
    if (
        not (image.ndim == 2 or (image.ndim in (3, 4) and image.shape[-3] <= 4))
        or not image.numel()
    ):
        raise PictureError(
            "expected a tensor of shape (C, H, W) or (B, C, H, W) with 1 to 4 channels, "
            f"got {tuple(image.shape)}"
        )
    batch = image.detach().cpu()[(None,) * (4 - image.ndim)].permute(0, 2, 3, 1)
    batch = batch.float() if batch.dtype == torch.bfloat16 else batch

    def rebuild(results: list[Picture]) -> Tensor:
        out = torch.from_numpy(np.stack([result.to_array() for result in results]))
        out = out.permute(0, 3, 1, 2).to(image.device, image.dtype).contiguous()
        return out.squeeze(tuple(range(4 - image.ndim))) if image.ndim < 4 else out

    return Unpacked([_checked(pixels) for pixels in batch.numpy()], rebuild)


def _checked(pixels: np.ndarray) -> Picture:
    if not pixels.size:
        raise PictureError(f"expected at least one pixel, got shape {pixels.shape}")
    check_size(*pixels.shape[:2])
    if pixels.dtype.kind == "f":
        low, high = pixels.min(), pixels.max()
        if not -_RANGE_SLACK <= low <= high <= 1 + _RANGE_SLACK:
            found = "NaN" if np.isnan(low) else f"{low:g} to {high:g}"
            raise PictureError(f"expected floats in [0, 1], got {found}")
    elif pixels.dtype.kind != "u" or pixels.dtype.itemsize > 2:
        raise PictureError(f"expected uint8, uint16 or floats in [0, 1], got {pixels.dtype}")
    return Picture.from_array(pixels)
