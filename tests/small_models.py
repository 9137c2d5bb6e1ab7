"""Shrunken networks and pictures, for tests in which size is not the point."""

from dataclasses import replace

import numpy as np
import torch
from PIL import Image

import reflectremove as rr
from reflectremove.models import GFRRN, GFRRNConfig, Level, SwinConfig
from reflectremove.models.backbones.vit import ViTConfig

LEVEL = Level(8, heads=1, blocks=1, window=4, encoder_blocks=1, tail_blocks=1)
SMALL = GFRRNConfig(
    backbone=SwinConfig(8, depths=(2, 1, 1, 1), heads=(1, 1, 2, 2), window=4, adapter_dim=8),
    levels=(
        replace(LEVEL, agents=4, min_agents=2, attend_to_prior=False),
        replace(LEVEL, dim=16, blocks=0, frequency=False, attend_to_prior=False),
        replace(LEVEL, dim=32, heads=2, frequency=False),
    ),
    head="refine",
    working_size=64,
)
SWIN_T = SwinConfig(96, depths=(2, 2, 6, 2), heads=(3, 6, 12, 24), window=7)
SMALL_VIT = ViTConfig(16, depth=4, heads=2, taps=(1, 2, 3, 4), grid=5, adapter_dim=8)


def shaken(module, spread=0.05):
    """Move every parameter, so that no zero-initialised branch hides."""
    generator = torch.Generator().manual_seed(1)
    with torch.no_grad():
        for parameter in module.parameters():
            parameter.add_(spread * torch.randn(parameter.shape, generator=generator))
    return module.eval()


def small_gfrrn(**options):
    torch.manual_seed(0)
    model = gentle(shaken(GFRRN(replace(SMALL, **options))))
    if model.gate is not None:  # about half open
        model.gate.weight.normal_(std=0.05)
        model.gate.bias.zero_()
    return model


def small_grl(size="tiny", **options):
    torch.manual_seed(0)
    shape = {"dim": 24, "depths": (4,), "window": 4, "stripe": (8, 16), "tile": 128}
    return rr.grl(size, **shape | options)


def gentle(model):
    with torch.no_grad():
        for parameter in model.head.parameters():
            parameter.mul_(0.1)  # stay near the input, so that little is clipped
    return model


def photo(height=40, width=56, channels=3, seed=0):
    """Smooth colours, uint8, with no symmetry."""
    coarse = np.random.default_rng(seed).integers(40, 216, (4, 5, channels), dtype=np.uint8)
    planes = [
        Image.fromarray(c).resize((width, height), Image.BICUBIC) for c in coarse.transpose(2, 0, 1)
    ]
    return np.dstack(planes)


def write_pairs(folder, count=4, names=("blended", "transmission_layer"), size=(40, 56)):
    for name in names:
        (folder / name).mkdir(parents=True)
    for index in range(count):
        clean = photo(*size, seed=index)
        for name in names:
            pixels = clean if name == names[-1] else clean + photo(*size, seed=99 + index) // 12
            Image.fromarray(pixels).save(folder / name / f"{index}.png")
    return folder
