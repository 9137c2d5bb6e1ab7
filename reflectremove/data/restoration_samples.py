"""Restoration training samples: degraded photos, or crops of real pairs."""

from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from numpy.random import Generator
from torch import Tensor
from torch.utils.data import Dataset

from .degradations import Damage
from .noise import any_noise
from .operations import quantise
from .pairs import DecodedPairs, Pair, Sample, pick, to_tensor
from .settings import SampleSettings

_HELD_OUT_SIDE = 128
_GREY_SHARE = 0.04


class RestorationSamples(Dataset[Sample]):
    """An endless stream of (damaged, clean) crops, each fixed by the seed and its index."""

    def __init__(self, settings: SampleSettings, pairs: Sequence[Pair]) -> None:
        self.settings = settings
        self.pairs = [pair for pair in pairs if pair.inputs]
        self.photos = [pair for pair in pairs if not pair.inputs]
        self.decoded = DecodedPairs(settings.channels)

    def __getitem__(self, index: int) -> Sample:
        rng = np.random.default_rng([self.settings.seed, index])
        pool = self.photos or self.pairs
        if self.photos and self.pairs and rng.random() >= self.settings.synthetic_share:
            pool = self.pairs
        pair = pick(rng, pool)
        crops = self._crop(pair, self.settings.crop, rng.random(2))
        # A dual-pixel sensor splits left from right, so its views only flip upside down.
        axes = [axis for axis in ((1,) if len(pair.inputs) == 2 else (1, 2)) if rng.random() < 0.5]
        transpose = len(pair.inputs) < 2 and rng.random() < 0.5
        crops = [(crop.mT if transpose else crop).flip(axes).contiguous() for crop in crops]
        if self.settings.task == "denoise" and rng.random() < _GREY_SHARE:
            # `restore` gives a colour network a grey photo, noise included, three times over.
            grey = self._sample(rng, [crop.mean(0, True) for crop in crops])
            return tuple(x.expand_as(crops[0]) for x in grey)
        return self._sample(rng, crops)

    def whole(self, pair: Pair) -> Sample:
        """The middle of a held-out picture, always damaged in the same way."""
        rng = np.random.default_rng(list(pair.target.name.encode(errors="replace")))
        return self._sample(
            rng, self._crop(pair, max(_HELD_OUT_SIDE, self.settings.crop), np.full(2, 0.5))
        )

    def _sample(self, rng: Generator, crops: list[Tensor]) -> Sample:
        settings, (*inputs, clean) = self.settings, crops
        if inputs:
            return torch.cat(inputs), clean
        sigma, quality = (
            rng.uniform(*settings.sigma),
            rng.integers(*settings.quality, endpoint=True),
        )
        if settings.task == "denoise" and settings.noise == "any":
            noisy = any_noise(rng, clean.expand(3, -1, -1), sigma)
            return quantise(noisy if len(clean) == 3 else noisy[1:2]), clean
        damaged = Damage(settings.task, sigma, int(quality), settings.scale).apply(clean, rng)
        return quantise(damaged) if settings.task == "denoise" else damaged, clean

    def _crop(self, pair: Pair, side: int, place: np.ndarray) -> list[Tensor]:
        """The same square of each file, `side` input pixels wide, at `place` in [0, 1)."""
        images, scale = self.decoded[pair], self.settings.scale
        slack = (np.array(images[-1].shape[:2]) // scale - side).clip(min=0)
        top, left = (place * (slack + 1)).astype(int)
        crops = []
        for image, unit in zip(images, [1] * len(pair.inputs) + [scale], strict=True):
            crop = to_tensor(
                image[top * unit : (top + side) * unit, left * unit : (left + side) * unit]
            )
            missing = (0, side * unit - crop.shape[2], 0, side * unit - crop.shape[1])
            crops.append(F.pad(crop, missing, "replicate") if any(missing) else crop)
        return crops
