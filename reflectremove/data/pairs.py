"""Folders of pairs and photos: finding and reading them."""

from collections.abc import Iterable, Sequence
from os import PathLike
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from ..errors import PictureError
from ..pictures.folders import find_pictures
from ..pictures.reading import read_picture

Folder = str | PathLike[str]
Sample = tuple[Tensor, ...]  # the input, the truth, then whatever else the loss takes

# The folders of the inputs, then that of the truth.
LAYOUTS = (("blended", "transmission_layer"), ("input", "target"), ("left", "right", "target"))


class Pair(NamedTuple):
    """One example's files: its input (two for dual pixel, none for a clean photo) and truth."""

    inputs: tuple[Path, ...]
    target: Path


def as_paths(folders: Folder | Iterable[Folder]) -> list[Path]:
    return [Path(folders)] if isinstance(folders, str | PathLike) else list(map(Path, folders))


def has_pairs(folder: Path) -> bool:
    return any((folder / name).is_dir() for layout in LAYOUTS for name in layout)


def by_name(folder: Path) -> dict[str, Path]:
    """A folder's pictures by their relative names, less the suffix."""
    found: dict[str, Path] = {}
    for path in find_pictures(folder):
        name = path.relative_to(folder).with_suffix("").as_posix()
        if found.setdefault(name, path) != path:
            raise PictureError(f"{found[name]} and {path} differ only in suffix: keep one")
    return found


def find_pairs(folder: Path, faults: list[str] | None = None) -> list[Pair]:
    """Match a folder's files by name. Missing partners go into `faults`, or raise one error."""
    layout = next((names for names in LAYOUTS if all((folder / n).is_dir() for n in names)), None)
    if layout is None:
        choices = ", or ".join(" and ".join(f"{name}/" for name in names) for names in LAYOUTS)
        raise PictureError(f"{folder} holds no pairs: it needs {choices}")
    sides = {side: by_name(folder / side) for side in layout}
    pairs, found = [], [] if faults is None else faults
    for name in sorted(set().union(*sides.values())):
        *inputs, target = paths = [files[name] for files in sides.values() if name in files]
        if absent := [side for side, files in sides.items() if name not in files]:
            found.append(f"{paths[0]} has no partner in {absent[0]}/")
        else:
            pairs.append(Pair(tuple(inputs), target))
    if not pairs and not found:
        raise PictureError(f"{folder} holds no pictures")
    refuse(found if faults is None else [])
    return pairs


def find_photos(folders: Iterable[Path]) -> list[Pair]:
    photos = []
    for folder in folders:
        if not (paths := find_pictures(folder)):
            raise PictureError(f"{folder} holds no pictures")
        photos += [Pair((), path) for path in paths]
    return photos


def refuse(faults: list[str]) -> None:
    """Raise one error that names the faults, if there are any."""
    if faults:
        more = [f"and {len(faults) - 20} more"] if len(faults) > 20 else []
        raise PictureError("\n".join(faults[:20] + more))


def pick[Item](rng: np.random.Generator, items: Sequence[Item]) -> Item:
    return items[int(rng.integers(len(items)))]


def read_image(path: Path, channels: int = 3) -> Image.Image:
    """Read a picture upright, as 8-bit RGB or grey."""
    return read_picture(path, strip_metadata=True).to_pil().convert("RGB" if channels == 3 else "L")


class DecodedPairs:
    """Reads pairs as uint8 arrays, and keeps the first 2 GiB: decoding costs more than a crop."""

    def __init__(self, channels: int = 3) -> None:
        self.channels, self.room = channels, 2**31
        self.kept: dict[Path, np.ndarray] = {}

    def __getitem__(self, pair: Pair) -> list[np.ndarray]:
        return [self._read(path) for path in (*pair.inputs, pair.target)]

    def _read(self, path: Path) -> np.ndarray:
        if (pixels := self.kept.get(path)) is None:
            pixels = np.asarray(read_image(path, self.channels))
            if pixels.nbytes <= self.room:
                self.kept[path], self.room = pixels, self.room - pixels.nbytes
        return pixels


def to_tensor(image: Image.Image | np.ndarray) -> Tensor:
    """An 8-bit image as `(C, H, W)` floats in [0, 1]."""
    return torch.from_numpy(np.atleast_3d(np.array(image))).permute(2, 0, 1).contiguous() / 255
