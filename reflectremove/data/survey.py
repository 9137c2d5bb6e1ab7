"""Reading every training file once: to check it, to know it again, and to hold scenes out."""

import hashlib
import re
import warnings
import zlib
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image

from ..errors import PictureError
from .pairs import Pair, read_image

_SAME_SCENE = 0.95  # the correlation between two truths' thumbnails
_NUMBERED_SHOT = re.compile(r"(.*\d.*)[-_ ]\d{1,3}")  # such as 12-3, but not IMG_123


class Known(NamedTuple):
    pair: Pair
    digest: str  # of its files' bytes
    look: np.ndarray  # the truth's thumbnail, as a unit vector


def survey(pairs: Sequence[Pair], scale: int, faults: list[str]) -> list[Known]:
    """The pairs that can be read; the others get a warning. Wrong sizes go into `faults`."""

    def read(pair: Pair) -> Known | str:
        paths = (*pair.inputs, pair.target)
        try:
            *inputs, truth = map(read_image, paths)
        except PictureError as error:
            return str(error)
        for path, image in zip(paths, inputs, strict=False):
            if image.size != (truth.width // scale, truth.height // scale):
                faults.append(
                    f"{path} is {image.width}x{image.height} "
                    f"but {pair.target} is {truth.width}x{truth.height}"
                )
        look = np.asarray(truth.resize((12, 12), Image.Resampling.BOX), np.float32)
        look = (look - look.mean((0, 1))).ravel()
        digest = hashlib.sha256(b"".join(path.read_bytes() for path in paths)).hexdigest()[:16]
        return Known(pair, digest, look / (np.linalg.norm(look) + 1e-6))

    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        results = list(pool.map(read, pairs))
    known = [result for result in results if isinstance(result, Known)]
    for cause in (result for result in results if isinstance(result, str)):
        if known:
            warnings.warn(f"training goes on without {cause}", stacklevel=2)
        else:
            faults.append(cause)
    return known


def hold_out(known: Sequence[Known], share: float, pattern: str) -> tuple[list[Pair], list[Pair]]:
    """Split into (training, held out) by a hash of each scene's name.

    Files are of one scene if `pattern` matches the same start of their names, if they differ only
    in a shot's number, or if their truths look alike.
    """
    if not share or not known:
        return [item.pair for item in known], []
    names = []
    for item in known:
        match = re.match(pattern, stem := item.pair.target.stem)
        shot = _NUMBERED_SHOT.fullmatch(name := match[0] if match else stem)
        names.append(shot[1] if shot and name == stem else name)
    scenes, looks = np.array(names), np.stack([item.look for item in known])
    for index, look in enumerate(looks):
        if (alike := np.flatnonzero(looks[:index] @ look > _SAME_SCENE)).size:
            scenes[np.isin(scenes, scenes[[index, *alike]])] = scenes[alike[0]]
    training, held = list[Pair](), list[Pair]()
    for item, scene in zip(known, scenes, strict=True):
        chosen = zlib.crc32(scene.encode(errors="surrogateescape")) / 2**32 < share
        (held if chosen else training).append(item.pair)
    return (training, held) if training else (held, [])
