"""Finding the pictures in a folder."""

from pathlib import Path

FORMATS = {
    ".jpg": "JPEG",
    ".jpeg": "JPEG",
    ".jpe": "JPEG",
    ".jfif": "JPEG",
    ".png": "PNG",
    ".webp": "WEBP",
    ".tif": "TIFF",
    ".tiff": "TIFF",
    ".bmp": "BMP",
    ".avif": "AVIF",
    ".heic": "HEIF",
    ".heif": "HEIF",
}


def has_picture_suffix(path: Path) -> bool:
    return path.suffix.lower() in FORMATS


def find_pictures(folder: Path) -> list[Path]:
    """The pictures under `folder`, sorted, without hidden files such as macOS's `._name.jpg`."""
    if not folder.is_dir():
        raise FileNotFoundError(f"{folder} is not a folder")
    return sorted(
        path
        for path in folder.rglob("*")
        if has_picture_suffix(path)
        and not path.is_dir()
        and not any(part.startswith(".") for part in path.relative_to(folder).parts)
    )
