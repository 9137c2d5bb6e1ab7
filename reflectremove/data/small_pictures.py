"""What real small pictures have been through, after BSRGAN (Zhang et al. 2021)."""

import math

import torch.nn.functional as F
from numpy.random import Generator
from torch import Tensor

from .noise import camera_noise
from .operations import blur, compress_jpeg, gaussian, log_uniform, quantise

_UNHARMED_SHARE = 0.25


def degrade_and_shrink(rng: Generator, image: Tensor, scale: int) -> Tensor:
    """Blur, resizing, sensor noise and JPEG in random order, ending `scale` times smaller."""
    height, width = image.shape[1] // scale, image.shape[2] // scale
    if rng.random() < _UNHARMED_SHARE:
        return quantise(_resized(rng, image, (height, width), bicubic_share=0.7))
    severity = rng.uniform(0.15, 1)

    def blurred(x: Tensor) -> Tensor:
        sigma = 0.2 + rng.random() * severity * 1.1 * x.shape[1] / height
        return blur(x, sigma, sigma * rng.uniform(0.5, 1), rng.uniform(0, math.pi))

    def resized(x: Tensor) -> Tensor:
        zoom = log_uniform(rng, 1 - 0.3 * severity, scale)
        return _resized(rng, x, (math.ceil(height * zoom), math.ceil(width * zoom)))

    def noisy(x: Tensor) -> Tensor:
        if rng.random() < 0.4:
            return camera_noise(rng, x, severity**2 * log_uniform(rng, 2e-4, 6e-3))
        planes = 1 if rng.random() < 0.3 else 3
        return x + rng.uniform(1, 25) * severity / 255 * gaussian(rng, planes, *x.shape[1:])

    def compressed(x: Tensor) -> Tensor:
        return compress_jpeg(x, round(96 - 76 * severity * rng.random()), rng.random() < 0.8)

    steps = [(blurred, 0.75), (resized, 0.5), (noisy, 0.4), (compressed, 0.3)]
    for step, share in (steps[index] for index in rng.permutation(len(steps))):
        image = step(image) if rng.random() < share else image
    image = _resized(rng, image, (height, width))
    image = noisy(image) if rng.random() < 0.45 else image
    return compressed(image) if rng.random() < 0.75 else quantise(image)


def _resized(
    rng: Generator, image: Tensor, size: tuple[int, int], bicubic_share: float = 0.5
) -> Tensor:
    """Each of these filters keeps the picture's centre, so the truth stays aligned."""
    if rng.random() < bicubic_share:
        return F.interpolate(image[None], size, mode="bicubic", antialias=True)[0]
    if rng.random() < 0.5 and image.shape[1] % size[0] == image.shape[2] % size[1] == 0:
        return F.interpolate(image[None], size, mode="area")[0]
    return F.interpolate(image[None], size, mode="bilinear", antialias=rng.random() < 0.85)[0]
