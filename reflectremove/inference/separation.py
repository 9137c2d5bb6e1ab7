"""Removing reflections from a picture of any size."""

import math
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ..models.usage import Usage
from ..pictures.resizing import resize, shrink, smaller
from .runner import Runner
from .transfer import fit_correction

_SIDE_UNIT = 32
_WIDEST_ASPECT = 4
SECOND_LOOK_ZOOM = 1.3
_OVERVIEW_ZOOM = 2 * SECOND_LOOK_ZOOM
_DECISIVE = 0.02  # a closer look that removes this much more light takes over entirely


def working_size(usage: Usage, height: int, width: int, *, zoom: float = 1.0) -> tuple[int, int]:
    """The size that the network sees: about the training area, whatever the picture's."""
    aspect = (
        min(max(width / height, 1 / _WIDEST_ASPECT), _WIDEST_ASPECT) if usage.keep_aspect else 1
    )
    units, root = zoom * usage.working_size / _SIDE_UNIT, math.sqrt(aspect)
    return max(round(units / root), 1) * _SIDE_UNIT, max(round(units * root), 1) * _SIDE_UNIT


class Correction(NamedTuple):
    """`(1, C, h, w)` maps such that the clean picture is `gain * picture + offset`."""

    gain: Tensor
    offset: Tensor

    def scaled(self, share: float | Tensor) -> Correction:
        return Correction(1 + share * (self.gain - 1), share * self.offset)


class Estimate(NamedTuple):
    correction: Correction | None  # None if the picture needs none
    score: Tensor | None  # `(1,)`, if the network has a gate


def overview_size(usage: Usage, height: int, width: int) -> tuple[int, int]:
    """The copy that both looks are made from, so that a large picture is read only once."""
    return smaller((height, width), working_size(usage, height, width, zoom=_OVERVIEW_ZOOM))


def _look(run: Runner, small: Tensor) -> tuple[Tensor, Tensor | None]:
    """The clean copy, and the chance that there was a reflection."""
    clean, logit = run.scored(small.expand(-1, 3, -1, -1))
    grey = (small - small[:, :1]).abs().max() == 0  # it stays grey, also when stored as RGB
    clean = torch.where(grey, clean.mean(1, keepdim=True), clean[:, : small.shape[1]])
    return clean, None if logit is None else logit.sigmoid()


def estimate(run: Runner, pixels: np.ndarray, force: bool, fast: bool) -> Estimate:
    """For `(H, W, 1 or 3)` pixels."""
    overview = shrink(pixels, *overview_size(run.usage, *pixels.shape[:2]))
    return estimate_from(run, overview, pixels.shape[:2], force, fast)


def estimate_from(
    run: Runner, overview: Tensor, shape: tuple[int, ...], force: bool, fast: bool
) -> Estimate:
    """For the overview of a picture of `shape`. Export traces this."""
    usage, rule = run.usage, None if force else run.usage.gate
    small = resize(overview, *working_size(usage, *shape))
    clean, score = _look(run, small)
    if rule and score is not None and not torch.compiler.is_exporting() and score < rule.threshold:
        return Estimate(None, score)
    maps = fit_correction(small, clean)
    if usage.second_look and not fast:  # the network errs differently, so the errors partly cancel
        size = working_size(usage, *shape, zoom=SECOND_LOOK_ZOOM)
        mirrored = resize(overview, *size).flip(-1)
        pairs = zip(maps, fit_correction(mirrored, _look(run, mirrored)[0]), strict=True)
        gain, offset = ((resize(first, *size) + second.flip(-1)) / 2 for first, second in pairs)
        maps = gain, offset
    share = rule.share(score, clean - small) if rule and score is not None else 1.0
    return Estimate(Correction(*maps).scaled(share), score)


def closer_look(run: Runner, pixels: np.ndarray, cleaned: np.ndarray, fast: bool) -> Correction:
    """For a crop that the whole-photo run made `cleaned`: whichever look removes more, by place."""
    close, _ = estimate(run, pixels, True, fast)
    assert close is not None
    small, far = (shrink(x, *close.gain.shape[2:]) for x in (pixels, cleaned))
    near = close.gain * small + close.offset
    lead = F.avg_pool2d((far - near).mean(1, keepdim=True), 9, 1, 4, count_include_pad=False)
    return Correction(*fit_correction(small, torch.lerp(far, near, (lead / _DECISIVE).clamp(0, 1))))
