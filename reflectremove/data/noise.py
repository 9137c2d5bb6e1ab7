"""The noise of real photos. Images are `(3, H, W)` floats in [0, 1]."""

import numpy as np
import torch
import torch.nn.functional as F
from numpy.random import Generator
from torch import Tensor

from ..inference.mosaic import interpolate_mosaic, mosaic
from .operations import blur, compress_jpeg, gaussian, log_uniform

_CLEAN_SHARE, _WHITE_SHARE = 0.08, 0.42


def any_noise(rng: Generator, image: Tensor, sigma: float) -> Tensor:
    """None, white noise of `sigma` grey levels, or a camera's; often saved as a JPEG."""
    kind = rng.random()
    if kind < _CLEAN_SHARE:
        return image
    if kind < _CLEAN_SHARE + _WHITE_SHARE:
        planes = 1 if rng.random() < 0.08 else 3  # film grain has no colour
        image, saved = image + sigma / 255 * gaussian(rng, planes, *image.shape[1:]), 0.25
    else:
        image, saved = camera_noise(rng, image, log_uniform(rng, 5e-5, 1.2e-2)), 0.7
    if rng.random() < saved:
        return compress_jpeg(image, int(rng.integers(60, 99)), half_chroma=rng.random() < 0.7)
    return image


def camera_noise(rng: Generator, image: Tensor, shot: float) -> Tensor:
    """Undo a camera's processing, add its sensor's noise, and process the picture again.

    `shot` is the variance of the noise at the sensor's white.
    """
    gamma, saturation = rng.uniform(1.8, 2.6), rng.uniform(1, 1.7)
    balance = image.new_tensor([rng.uniform(1.3, 2.6), 1, rng.uniform(1.3, 2.6)])[:, None, None]
    toe = log_uniform(rng, 0.02, 0.12)  # tone curves are not infinitely steep at black
    black, white = toe**gamma, (1 + toe) ** gamma
    light = ((image.clamp(0, 1) + toe) ** gamma - black) / (white - black)
    raw = torch.lerp(light.mean(0), light, 1 / saturation) / balance
    deviation = (shot * raw + (shot * log_uniform(rng, 0.3, 3)) ** 2).sqrt()
    # Demosaicking is linear, so the noise can pass through it alone and leave the scene sharp.
    samples = mosaic((deviation * balance)[None]) * gaussian(rng, 1, 1, *image.shape[1:])
    noise = interpolate_mosaic(samples)[0]
    light = light + _processed(rng, torch.lerp(noise.mean(0), noise, saturation))
    return (light.clamp(0, 1) * (white - black) + black) ** (1 / gamma) - toe


def _processed(rng: Generator, noise: Tensor) -> Tensor:
    """What a camera's own denoising, sharpening and zoom leave of noise: grains and blotches."""
    grey = noise.mean(0, keepdim=True)
    colour = noise - grey
    if rng.random() < 0.7:
        radius = log_uniform(rng, 0.5, 4)
        colour = blur(colour, radius) * rng.uniform(0.3, 1) * max(radius, 1)
    if rng.random() < 0.6:
        grey = blur(grey, rng.uniform(0.4, 1.2))
    if rng.random() < 0.4:
        grey = torch.lerp(blur(grey, rng.uniform(0.8, 2)), grey, rng.uniform(1, 2))
    noise = grey + colour
    if rng.random() < 0.25:
        height, width = np.ceil(np.array(noise.shape[1:]) / rng.uniform(1, 2)).astype(int)
        noise = F.interpolate(noise[None, :, :height, :width], noise.shape[1:], mode="bicubic")[0]
    return noise
