"""Reflection training samples: real pairs and synthetic ones, drawn on the fly."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.random import Generator
from PIL import Image
from torch import Tensor
from torch.utils.data import Dataset

from .operations import log_uniform, quantise
from .pairs import DecodedPairs, Pair, Sample, pick, to_tensor
from .settings import SampleSettings
from .synthesis import (
    framed,
    glass_blend,
    match_exposure,
    metered,
    paper_blend,
    pasted_blend,
    regrade,
    shallow_focus,
    tint,
)

_PAIR_SCENE_SHARE, _FRAMED_SHARE, _PASTED_SHARE = 0.25, 0.12, 0.1
_SHALLOW_PAIR_SHARE = 0.2


class ReflectionSamples(Dataset[Sample]):
    """An endless stream of (blended, transmission, reflection) crops.

    A sample depends only on the seed and its index, so resuming needs no data state.
    Each set of real pairs is drawn equally often.
    """

    def __init__(
        self, settings: SampleSettings, pairs: Sequence[Sequence[Pair]], photos: Sequence[Pair]
    ) -> None:
        self.settings, self.pairs, self.photos = settings, pairs, photos
        self.decoded = DecodedPairs()

    def __getitem__(self, index: int) -> Sample:
        settings = self.settings
        rng = np.random.default_rng([settings.seed, index])
        draw = rng.random()
        if draw < settings.clean_share:  # teaches the network to leave good photos alone
            clean = self._scene(rng)
            if self._varies(rng, _FRAMED_SHARE):
                (clean,) = framed(rng, self._scene(rng), [clean])
            return clean, clean, torch.zeros_like(clean)
        if self.photos and (
            draw < settings.clean_share + settings.synthetic_share or not self.pairs
        ):
            return self._synthetic(rng)
        return self._real(rng)

    def _varies(self, rng: Generator, share: float) -> bool:
        return self.settings.synthesis == "glass" and rng.random() < share

    def _scene(self, rng: Generator) -> Tensor:
        """A photo with no reflection."""
        varied = self.settings.synthesis == "glass"
        # Were real pairs' scenes seen only behind glass, their look alone would mean "reflection".
        borrowed = not self.photos or (varied and self.pairs and rng.random() < _PAIR_SCENE_SHARE)
        pool = pick(rng, self.pairs) if borrowed else self.photos
        scene = self._crop(rng, Pair((), pick(rng, pool).target))[0]
        return regrade(rng, scene) if varied else scene

    def _synthetic(self, rng: Generator) -> Sample:
        scene = self._scene(rng)
        if self.pairs and self._varies(rng, _PASTED_SHARE):
            blended, clean = self._crop(rng, pick(rng, pick(rng, self.pairs)))
            blended, reflection = pasted_blend(rng, scene, blended, match_exposure(blended, clean))
        else:
            source = self._crop(rng, pick(rng, self.photos))[0]
            blend = paper_blend if self.settings.synthesis == "paper" else glass_blend
            blended, reflection = blend(rng, scene, source)
        if self.settings.metered_share and rng.random() < self.settings.metered_share:
            blended = metered(rng, blended, scene)
        if self._varies(rng, _FRAMED_SHARE):
            blended, scene = framed(rng, self._scene(rng), [blended, scene])
            reflection = reflection * (blended != scene)
        return quantise(blended), scene, reflection

    def _real(self, rng: Generator) -> Sample:
        pool = pick(rng, self.pairs)
        blended, clean = self._crop(rng, pick(rng, pool))
        if self.settings.match_exposure:
            clean = match_exposure(blended, clean)
        if self.settings.vary_pairs:
            if rng.random() < 0.4:
                blended = torch.lerp(clean, blended, rng.uniform(0.3, 1))
            gain, gamma = tint(rng, 0.06) * rng.uniform(0.75, 1.15), log_uniform(rng, 0.8, 1.25)
            blended, clean = ((x**gamma * gain).clamp(0, 1) for x in (blended, clean))
            if rng.random() < _SHALLOW_PAIR_SHARE:
                blended, clean = shallow_focus(rng, [blended, clean])
        return blended, clean, (blended - clean).clamp(0, 1)

    def _crop(self, rng: Generator, pair: Pair) -> list[Tensor]:
        """The same random crop, flip and turn of each file, resized to a square."""
        settings = self.settings
        images = list(map(Image.fromarray, self.decoded[pair]))
        size = np.array(images[0].size)
        aspect = log_uniform(rng, 1 / settings.stretch, settings.stretch)
        shape = np.array([max(aspect, 1), max(1 / aspect, 1)])
        extent = np.minimum(shape * size.min() * rng.uniform(*settings.coverage), size)
        corner = rng.random(2) * (size - extent)
        box = (*corner, *np.minimum(corner + extent, size))
        flip, turns = (
            rng.random() < 0.5,
            int(rng.integers(1, 4)) * (rng.random() < settings.turn_share),
        )
        crops = [
            to_tensor(x.resize((settings.crop,) * 2, Image.Resampling.BILINEAR, box))
            for x in images
        ]
        return [(x.flip(-1) if flip else x).rot90(turns, (1, 2)).contiguous() for x in crops]

    def whole(self, pair: Pair) -> Sample:
        """A held-out pair, resized to the training size and otherwise unchanged."""
        size = (self.settings.crop,) * 2
        images = map(Image.fromarray, self.decoded[pair])
        return tuple(to_tensor(image.resize(size, Image.Resampling.BILINEAR)) for image in images)
