"""Mixing a reflection into a clean photo. Images are `(3, H, W)` floats in [0, 1]."""

import math
from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from numpy.random import Generator
from torch import Tensor

from .operations import blur, gaussian, log_uniform

_GAMMA = 2.2


def tint(rng: Generator, spread: float) -> Tensor:
    """Three channel gains near 1, mostly along the warm-to-cool axis, as light varies."""
    gains = rng.normal(0, spread) * np.array([1, 0, -1]) + rng.normal(0, spread / 3, 3)
    return torch.tensor(np.exp(gains), dtype=torch.float32)[:, None, None]


def regrade(rng: Generator, scene: Tensor) -> Tensor:
    """Vary sharpness, colour and tone, so that none of them gives a scene's truth away."""
    if rng.random() < 0.12:
        scene = scene[rng.permutation(3).tolist()]
    if rng.random() < 0.25:
        scene = _reshade_skin(rng, scene)
    soft = F.avg_pool2d(scene, 3, 1, 1, count_include_pad=False)
    scene = torch.lerp(soft, scene, rng.uniform(0.8, 1.9))
    scene = torch.lerp(scene.mean(0), scene, rng.uniform(0.7, 1.2)).clamp(0, 1)
    if rng.random() < 0.15:
        (scene,) = shallow_focus(rng, [scene])
    gain = tint(rng, 0.05) * rng.uniform(0.7, 1.15)
    scene = (scene ** log_uniform(rng, 0.75, 1.5) * gain).clamp(0, 1)
    if rng.random() < 0.15:  # things on display, before a dark wall
        wall = rng.uniform(0, 0.15) * (1 + 0.1 * _field(rng, scene.shape[1:], cells=2))
        shown = _field(rng, scene.shape[1:], cells=int(rng.integers(3, 7))) + rng.uniform(0, 0.6)
        scene = torch.lerp(wall.expand_as(scene), scene, torch.sigmoid(80 * shown))
    elif rng.random() < 0.12:  # an interior, or dusk
        scene = scene * rng.uniform(0.35, 0.75)
    if rng.random() < 0.3:  # prints, film and haze have no true black
        scene = _screen(scene, log_uniform(rng, 0.02, 0.22) * tint(rng, 0.15))
    return scene


def shallow_focus(rng: Generator, layers: Sequence[Tensor]) -> list[Tensor]:
    """Keep the same part of each layer in focus.

    Few of the photos have a shallow focus, so blur alone would mean "reflection".
    """
    size = layers[0].shape[1:]
    sigma = log_uniform(rng, 1.2, 4) * min(size) / 224
    depth = _field(rng, size, cells=int(rng.integers(2, 5)))
    depth = 3 * (depth / depth.std() + rng.uniform(0, 1))  # sharp below 0, softest above 3
    light = torch.cat(list(layers)) ** _GAMMA
    near, far = blur(light, sigma / 2), blur(light, sigma)
    light = light.lerp(near, depth.clamp(0, 1)).lerp(far, (depth / 2 - 0.5).clamp(0, 1))
    return list((light.clamp(0, 1) ** (1 / _GAMMA)).split(3))


def _reshade_skin(rng: Generator, scene: Tensor) -> Tensor:
    """Darken or lighten what has the hue of skin. Few of the photos show dark skin."""
    red, green, blue = F.avg_pool2d(scene, 5, 1, 2, count_include_pad=False) + 0.02
    hue = ((green / red - 0.73) / 0.17) ** 2 + ((blue / green - 0.83) / 0.22) ** 2
    exponent = log_uniform(rng, 0.8, 2.2)  # a power leaves the sheen that dark skin shows
    skin = scene * scene.mean(0) ** (exponent - 1) if exponent > 1 else scene**exponent
    return torch.lerp(scene, skin * min(exponent**-0.5, 1), torch.exp(-(hue**2).clamp(max=20)))


def framed(rng: Generator, wall: Tensor, layers: Sequence[Tensor]) -> list[Tensor]:
    """Show each layer through one pane in `wall`: a picture, a display case or a car's window."""
    y, x = (torch.linspace(-1, 1, side) for side in wall.shape[1:])
    y, x = y[:, None] - rng.uniform(-0.25, 0.25), x - rng.uniform(-0.25, 0.25)
    angles = np.arange(4) * math.pi / 2 + rng.normal(0, 0.1) + rng.normal(0, 0.1, 4)
    sides = [x * math.cos(a) + y * math.sin(a) - rng.uniform(0.4, 1) for a in angles]
    outside = torch.stack(sides).amax(0)  # the distance from the pane
    colour = (rng.uniform(0.03, 0.9) * tint(rng, 0.1)).clamp(max=1).expand_as(wall)
    wall = torch.lerp(colour, wall, torch.sigmoid(300 * (outside - rng.uniform(0, 0.12))))
    return [torch.lerp(layer, wall, torch.sigmoid(300 * outside)) for layer in layers]


def pasted_blend(
    rng: Generator, scene: Tensor, blended: Tensor, truth: Tensor
) -> tuple[Tensor, Tensor]:
    """Move the light that a real pair's glass added onto another scene."""
    light = (blended**_GAMMA - truth**_GAMMA).clamp(min=0) / (1.1 - truth**_GAMMA)
    light = F.avg_pool2d(light, 3, 1, 1, count_include_pad=False) * log_uniform(rng, 0.5, 1.5)
    light = (light * tint(rng, 0.1)).clamp(max=1)
    return _screen(scene**_GAMMA, light) ** (1 / _GAMMA), light ** (1 / _GAMMA)


def paper_blend(rng: Generator, scene: Tensor, source: Tensor) -> tuple[Tensor, Tensor]:
    """The authors' mix, I = aT + bR - abTR. Returns I and the blurred, unscaled R."""
    size = int(rng.choice([5, 7, 9, 11], p=[0.1, 0.2, 0.3, 0.4]))
    taps = (-0.5 * ((torch.arange(size) - size // 2) / rng.uniform(2, 5)) ** 2).softmax(0)
    kernel = torch.outer(taps, taps).expand(3, 1, -1, -1)
    reflection = F.conv2d(source, kernel, padding="same", groups=3)
    return _screen(rng.uniform(0.8, 1) * scene, rng.uniform(0.4, 1) * reflection), reflection


def glass_blend(rng: Generator, scene: Tensor, source: Tensor) -> tuple[Tensor, Tensor]:
    """A pane of glass: the reflection adds as light, defocused, doubled, tinted and uneven.

    Returns the blend and the reflection alone.
    """
    light = source ** (_GAMMA * log_uniform(rng, 0.7, 2))
    if rng.random() < 0.4:  # lamps and sky were brighter than the white they were stored as
        light = light * (1 + rng.uniform(1, 8) * (5 * source.mean(0) - 4).clamp(min=0) ** 2)
    if rng.random() < 0.2:  # at night, or in a museum, only the brightest things show
        level = source.mean(0)
        edge = float(level[::4, ::4].quantile(rng.uniform(0.5, 0.95)))
        light = light * torch.sigmoid(25 * (level - edge))
    light = _defocus_and_ghost(rng, light)
    if rng.random() < 0.2:  # a lit wall or dust reflects as a flat veil
        light = light + rng.uniform(0, 1) * light.mean()
    grey = light.mean(0)
    light = torch.lerp(grey, light, rng.uniform(0.5, 1)) * tint(rng, 0.2)
    if rng.random() < 0.35:
        light = light * _extent(rng, *scene.shape[1:])
    # A bright scene hides a weak reflection, and a sample that shows none would only teach haze.
    strength = log_uniform(rng, 0.03, 0.85) * (0.03 + float(scene.square().mean())) ** 0.6
    light = light * strength / (float(light.square().mean().sqrt()) + 0.01)

    passed = 1.0 if rng.random() < 0.4 else rng.uniform(0.8, 1) * tint(rng, 0.015)
    through = scene**_GAMMA * passed
    reflection = light.clamp(0, 1) ** (1 / _GAMMA)
    style = rng.random()
    if style < 0.3:  # mixed after the tone curve, as phones' local tone mapping can make it look
        return _screen(through ** (1 / _GAMMA), 0.7 * reflection).clamp(0, 1), reflection
    if style < 0.65:  # a film-like shoulder compresses the highlights
        light = (1 - through).clamp(min=0) * (1 - torch.exp(-1.3 * light))
    return (through + light).clamp(0, 1) ** (1 / _GAMMA), reflection


def metered(rng: Generator, blended: Tensor, scene: Tensor) -> Tensor:
    """A camera answers added light by exposing less, by anything up to the whole of it."""
    return blended * (scene.mean() / (blended.mean() + 1e-6)).clamp(max=1) ** rng.random()


def match_exposure(blended: Tensor, truth: Tensor) -> Tensor:
    """Darken a truth that was exposed more brightly than its blend: glass only adds light."""
    before, after = (F.avg_pool2d(x, 8).flatten(1) + 0.05 for x in (blended, truth))
    gain = (before / after).quantile(0.1, 1) / 0.96  # the pane itself takes a little
    return truth * gain.clamp(0.7, 1)[:, None, None]


def _screen(a: Tensor, b: Tensor) -> Tensor:
    return a + b - a * b


def _defocus_and_ghost(rng: Generator, light: Tensor) -> Tensor:
    height, width = light.shape[1:]
    unit = min(height, width) / 224
    radius = (rng.uniform(0.2, 0.9) if rng.random() < 0.55 else log_uniform(rng, 0.9, 6)) * unit
    reach = min(math.ceil(14 * unit), min(height, width) - 1)
    padded = F.pad(light, (reach,) * 4, mode="reflect")
    y, x = (torch.fft.fftfreq(side) * side for side in padded.shape[1:])
    disc = rng.random() < 0.5

    def spot(dy: float, dx: float) -> Tensor:
        distance = torch.hypot(y[:, None] - dy, x - dx)
        if disc:
            return (1.5 * radius + 0.5 - distance).clamp(0, 1)
        return torch.exp((-0.5 * (distance / max(0.8 * radius, 0.3)) ** 2).clamp(min=-20))

    kernel = spot(0, 0)
    if rng.random() < 0.35:  # the pane's second surface
        kernel = kernel + rng.uniform(0.3, 1) * spot(*rng.uniform(-5, 5, 2) * unit)
    spectrum = torch.fft.rfft2(padded) * torch.fft.rfft2(kernel / kernel.sum())
    blurred = torch.fft.irfft2(spectrum, padded.shape[1:])
    return blurred[:, reach : reach + height, reach : reach + width].clamp(min=0)


def _field(rng: Generator, size: tuple[int, ...], cells: int) -> Tensor:
    """Smooth `(1, H, W)` noise with a mean of 0."""
    coarse = gaussian(rng, 1, 1, cells, cells)
    field = F.interpolate(coarse, size, mode="bicubic", align_corners=True)[0]
    return field - field.mean()


def _extent(rng: Generator, height: int, width: int) -> Tensor:
    """Where the reflection shows, from 0 to 1: soft patches, or one side of a straight edge."""
    if rng.random() < 0.65:
        field = _field(rng, (height, width), cells=int(rng.integers(2, 6)))
        return torch.sigmoid((field - rng.uniform(0, 0.8)) * rng.uniform(2, 7))
    angle = rng.integers(4) * math.pi / 2 + rng.normal(0, 0.3)
    y, x = torch.linspace(-1, 1, height)[:, None], torch.linspace(-1, 1, width)
    side = x * math.cos(angle) + y * math.sin(angle) - rng.uniform(-0.5, 0.6)
    return torch.sigmoid(side * log_uniform(rng, 2, 60)).clamp(min=rng.uniform(0, 0.15))
