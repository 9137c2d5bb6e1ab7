"""Formats by their suffixes, and finding the pictures in a folder."""

import os
from collections.abc import Callable, Iterator
from pathlib import Path

from ..errors import PictureError

FORMATS = {
    **dict.fromkeys((".jpg", ".jpeg", ".jpe", ".jfif", ".mpo"), "JPEG"),
    ".png": "PNG",
    ".webp": "WEBP",
    **dict.fromkeys((".tif", ".tiff"), "TIFF"),
    ".bmp": "BMP",
    ".avif": "AVIF",
    **dict.fromkeys((".heic", ".heif", ".hif"), "HEIF"),
}


def has_picture_suffix(path: Path) -> bool:
    return path.suffix.lower() in FORMATS


def format_of(path: Path) -> str:
    if not has_picture_suffix(path):
        raise PictureError(f"{path}: the name must end in one of {', '.join(FORMATS)}")
    return FORMATS[path.suffix.lower()]


def walk(
    folder: Path,
    on_fault: Callable[[Path, str], None],
    skip: str | None = None,
    above: tuple[str, ...] = (),
) -> Iterator[Path]:
    """The files under `folder`, in order, through links, less hidden ones such as `._name.jpg`."""
    if (real := os.path.realpath(folder)) in above:
        return on_fault(folder, "a link to a folder that holds it")
    if real == skip:
        return None
    try:
        paths = sorted(path for path in folder.iterdir() if not path.name.startswith("."))
    except OSError as error:
        return on_fault(folder, error.strerror or "cannot be read")
    for path in paths:
        yield from walk(path, on_fault, skip, (*above, real)) if os.path.isdir(path) else [path]


def find_pictures(folder: Path) -> list[Path]:
    def refuse(path: Path, cause: str) -> None:
        raise PictureError(f"{path}: {cause}")

    if not folder.is_dir():
        raise FileNotFoundError(f"{folder} is not a folder")
    return list(filter(has_picture_suffix, walk(folder, refuse)))
