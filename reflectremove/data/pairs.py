"""Folders of pairs and photos: finding, checking, holding out and reading them."""

import re
import zlib
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np
import torch
from PIL import ExifTags, Image
from torch import Tensor

from ..errors import PictureError
from ..pictures.folders import find_pictures
from ..pictures.reading import open_picture, read_picture

Sample = tuple[Tensor, ...]  # the input, the truth, then whatever else the loss takes
Item = TypeVar("Item")

# The folders of the inputs, then that of the truth.
LAYOUTS = (("blended", "transmission_layer"), ("input", "target"), ("left", "right", "target"))


class Pair(NamedTuple):
    """One example's files: its input (two for dual pixel, none for a clean photo) and truth."""

    inputs: tuple[Path, ...]
    target: Path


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


def find_pairs(folder: Path, scale: int = 1) -> list[Pair]:
    """Match a folder's files by name. One error names missing partners and size mismatches."""
    layout = next((names for names in LAYOUTS if all((folder / n).is_dir() for n in names)), None)
    if layout is None:
        choices = ", or ".join(" and ".join(f"{name}/" for name in names) for names in LAYOUTS)
        raise PictureError(f"{folder} holds no pairs: it needs {choices}")
    sides = {side: by_name(folder / side) for side in layout}
    pairs, faults = [], []
    for name in sorted(set().union(*sides.values())):
        *inputs, target = paths = [files[name] for files in sides.values() if name in files]
        if absent := [side for side, files in sides.items() if name not in files]:
            faults.append(f"{paths[0]} has no partner in {absent[0]}/")
            continue
        size = upright_size(target)
        for path in inputs:
            if (found := upright_size(path)) != (size[0] // scale, size[1] // scale):
                faults.append(
                    f"{path} is {found[0]}x{found[1]} but {target} is {size[0]}x{size[1]}"
                )
        pairs.append(Pair(tuple(inputs), target))
    if faults or not pairs:
        more = [f"and {len(faults) - 20} more"] if len(faults) > 20 else []
        raise PictureError("\n".join(faults[:20] + more) or f"{folder} holds no pictures")
    return pairs


def find_photos(folders: Iterable[Path]) -> list[Pair]:
    """The clean photos under `folders`, each checked to be a picture."""
    photos = []
    for folder in folders:
        if not (paths := find_pictures(folder)):
            raise PictureError(f"{folder} holds no pictures")
        photos += [Pair((), path) for path in paths if upright_size(path)]
    return photos


def upright_size(path: Path) -> tuple[int, int]:
    """(width, height) as shown."""
    with open_picture(path) as image:
        turned = image.format != "TIFF" and image.getexif().get(ExifTags.Base.Orientation, 1) > 4
        return (image.height, image.width) if turned else image.size


def hold_out(pairs: Sequence[Pair], share: float, pattern: str) -> tuple[list[Pair], list[Pair]]:
    """Split into (training, held out) by a hash of the scene's name, so new files move no scene."""
    training, held = [], []
    for pair in pairs:
        match = re.match(pattern, pair.target.stem)
        scene = match[0] if match else pair.target.stem
        if zlib.crc32(scene.encode(errors="surrogateescape")) / 2**32 < share:
            held.append(pair)
        else:
            training.append(pair)
    return (training, held) if training else (held, [])


def pick(rng: np.random.Generator, items: Sequence[Item]) -> Item:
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
