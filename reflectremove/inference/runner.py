"""Calling a network for inference, leaving it and torch as they were."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from .._utils.devices import pick_precision
from ..errors import PictureError
from ..models.usage import Usage

Runner = Callable[[Tensor], Tensor]


def first_output(outputs: Tensor | Sequence[Tensor]) -> Tensor:
    """The restored image, from a network that returns it alone or before other layers."""
    return outputs if isinstance(outputs, Tensor) else outputs[0]


@contextmanager
def evaluating(model: nn.Module) -> Iterator[None]:
    """Put `model` in eval mode, then give each of its modules its own mode back."""
    training = [module for module in model.modules() if module.training]
    for module in training:
        module.training = False
    try:
        yield
    finally:
        for module in training:
            module.training = True


@contextmanager
def running(model: nn.Module, precision: str) -> Iterator[Runner]:
    """Yield a function from float32 CPU images to the network's first output, likewise."""
    like = next(model.parameters())
    reduced = (
        pick_precision(like.device, precision) == torch.bfloat16 and like.dtype == torch.float32
    )

    def run(images: Tensor) -> Tensor:
        with torch.autocast(like.device.type, torch.bfloat16, enabled=reduced, cache_enabled=False):
            outputs = model(images.to(like))
        out = first_output(outputs).to("cpu", torch.float32)
        if not out.isfinite().all():
            raise PictureError("the model's output is not finite; check its weights and precision")
        return out

    with evaluating(model), torch.inference_mode(), torch.autocast("cpu", enabled=False):
        yield run


def describe(model: nn.Module, precision: str) -> str:
    """The device, precision and attention kernel that `running` uses."""
    device = next(model.parameters()).device
    dtype = pick_precision(device, precision)
    return f"{device}, {str(dtype).removeprefix('torch.')}, fused attention"


def usage_of(model: nn.Module) -> Usage:
    if not isinstance(usage := getattr(model, "usage", None), Usage):
        raise TypeError(f"expected a GFRRN or a GRL as the model, got {type(model).__name__}")
    return usage
