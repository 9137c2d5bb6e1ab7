"""Each layer as it runs, beside itself with attention computed by the plain formula."""

from contextlib import nullcontext

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

from reflectremove import layers

from .measure import header, row, seconds

DIM, SIDE = 96, 96
MAP, STREAMS, IMAGE = (1, SIDE, SIDE, DIM), (2, 1, SIDE, SIDE, DIM), (1, SIDE, SIDE, 3)
CASES = [
    (layers.WindowAttention, {"heads": 3}, [MAP]),
    (layers.DynamicAgentAttention, {"heads": 3}, [MAP]),
    (layers.LayerwiseDynamicAgentAttention, {"heads": 3}, [STREAMS]),
    (layers.AnchoredStripeAttention, {"heads": 3}, [MAP]),
    (layers.MixedAttention, {"heads": 3}, [MAP]),
    (layers.DualStreamBlock, {"heads": 3}, [STREAMS]),
    (layers.GaussianAFLB, {"heads": 3}, [MAP, IMAGE]),
    (layers.GaussianFMiM, {}, [IMAGE]),
    (layers.WindowImportanceEstimator, {}, [MAP]),
    (layers.MuGIBlock, {}, [STREAMS]),
    (layers.Mona, {}, [MAP]),
]


def _milliseconds(
    layer: torch.nn.Module, inputs: list[torch.Tensor], backward: bool, plain: bool
) -> float:
    def step() -> None:
        out = layer(*inputs)
        if backward:
            (out if isinstance(out, torch.Tensor) else sum(out)).sum().backward()

    with torch.set_grad_enabled(backward), sdpa_kernel(SDPBackend.MATH) if plain else nullcontext():
        return 1000 * seconds(step)


def run(device: str) -> None:
    header(
        f"Layers on a {SIDE}x{SIDE}x{DIM} map, in ms",
        "Layer",
        "Forward",
        "Plain",
        "With backward",
        "Plain",
    )
    for cls, options, shapes in CASES:
        layer, inputs = (
            cls(DIM, **options).to(device),
            [torch.rand(s, device=device) for s in shapes],
        )
        row(
            cls.__name__,
            *(_milliseconds(layer, inputs, b, p) for b in (False, True) for p in (False, True)),
        )
