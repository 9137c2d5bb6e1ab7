"""Each layer beside its plain formula, forward and backward."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from tests.plain_layers import cases

from .measure import header, row, seconds

DIM, SIDE = 96, 96


def _milliseconds(function: Callable[..., Tensor], inputs: list[Tensor], backward: bool) -> float:
    def step() -> None:
        out = function(*inputs)
        if backward:
            out = out if isinstance(out, tuple) else (out,)
            torch.autograd.backward(out, [x.detach() for x in out])

    with torch.set_grad_enabled(backward):
        return 1000 * seconds(step, 7)


def run(device: str) -> None:
    title = f"Layers on a {SIDE}x{SIDE}x{DIM} map, in ms"
    header(title, "Layer", "Forward", "Plain", "With backward", "Plain")
    for layer, formula, shapes in cases(DIM, SIDE):
        inputs = [torch.rand(shape, device=device, requires_grad=True) for shape in shapes]
        both = (layer.to(device), partial(formula, layer))
        times = (_milliseconds(f, inputs, backward) for backward in (False, True) for f in both)
        row(type(layer).__name__, *times)
