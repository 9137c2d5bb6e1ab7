"""Removing reflections from a picture of any size."""

import math

import numpy as np
from torch import Tensor

from ..models.usage import Usage
from ..pictures.resizing import resize, shrink
from .runner import Runner
from .transfer import apply_correction, fit_correction

_SIDE_UNIT = 32
_WIDEST_ASPECT = 4
_SECOND_LOOK_ZOOM = 1.3


def working_size(usage: Usage, height: int, width: int, *, zoom: float = 1.0) -> tuple[int, int]:
    """The size that the network sees: about the training area, whatever the picture's."""
    aspect = (
        min(max(width / height, 1 / _WIDEST_ASPECT), _WIDEST_ASPECT) if usage.keep_aspect else 1
    )
    units, root = zoom * usage.working_size / _SIDE_UNIT, math.sqrt(aspect)
    return max(round(units / root), 1) * _SIDE_UNIT, max(round(units * root), 1) * _SIDE_UNIT


def _correction(run: Runner, small: Tensor) -> tuple[Tensor, Tensor]:
    clean = run(small.expand(-1, 3, -1, -1))
    if (small == small[:, :1]).all():  # grey stays grey, also when it is stored as RGB
        clean = clean.mean(1, keepdim=True).expand_as(small)
    return fit_correction(small, clean)


def remove_reflection(run: Runner, usage: Usage, pixels: np.ndarray, strength: float) -> np.ndarray:
    """Separate a small copy of `(H, W, 1 or 3)` pixels, and correct the original to match."""
    gain, offset = _correction(run, shrink(pixels, *working_size(usage, *pixels.shape[:2])))
    if usage.second_look:  # the network errs differently on it, so the errors partly cancel
        size = working_size(usage, *pixels.shape[:2], zoom=_SECOND_LOOK_ZOOM)
        mirrored = _correction(run, shrink(pixels, *size).flip(-1))
        gain, offset = (
            (resize(first, *size) + second.flip(-1)) / 2
            for first, second in zip((gain, offset), mirrored, strict=True)
        )
    return apply_correction(pixels, 1 + strength * (gain - 1), strength * offset)
