"""Calling a network for inference, leaving it and torch as they were."""

import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from .._utils.devices import computing_in, pick_precision
from .._utils.heap import keeping_freed_memory
from ..errors import PictureError
from ..models.wrapped import first_output, usage_of

_LOCK = threading.Lock()
_LENT: Counter[nn.Module] = Counter()  # modules in train mode, by how many calls hold them in eval


@contextmanager
def evaluating(model: nn.Module) -> Iterator[None]:
    """Put `model` in eval mode. Each module gets its own mode back when the last thread leaves."""
    with _LOCK:
        borrowed = [module for module in model.modules() if module.training or module in _LENT]
        _LENT.update(borrowed)
        for module in borrowed:
            module.training = False
    try:
        yield
    finally:
        with _LOCK:
            _LENT.subtract(borrowed)
            for module in borrowed:
                if not _LENT[module]:
                    del _LENT[module]
                    module.training = True


class Runner:
    """Maps float32 CPU images to a network's first output, likewise."""

    def __init__(self, model: nn.Module, precision: str) -> None:
        self.model, self.usage = model, usage_of(model)
        self.like = next(model.parameters(), torch.zeros(()))
        self.dtype = pick_precision(self.like.device, precision)
        if self.like.dtype != torch.float32:
            self.dtype = self.like.dtype

    def __str__(self) -> str:
        return f"{self.like.device}, {str(self.dtype).removeprefix('torch.')}, fused attention"

    def __call__(self, images: Tensor) -> Tensor:
        with computing_in(self.dtype, self.like.device):
            return self._checked(self.model(images.to(self.like)), images)

    def scored(self, images: Tensor) -> tuple[Tensor, Tensor | None]:
        """The output with no gate applied, and the gate's logits if there is one."""
        if self.usage.gate is None:
            return self(images), None
        with computing_in(self.dtype, self.like.device):
            layers, logits = self.model(images.to(self.like), scored=True)
        return self._checked(layers, images), logits.to("cpu", torch.float32)

    def _checked(self, outputs: object, images: Tensor) -> Tensor:
        out = first_output(outputs).to("cpu", torch.float32)
        usage, (height, width) = self.usage, images.shape[2:]
        if out.shape[1:] != (
            expected := (usage.out_channels, height * usage.scale, width * usage.scale)
        ):
            raise ValueError(
                f"the network gave {tuple(out.shape[1:])} where {expected} was expected: "
                "state its task, scale and channels with reflectremove.Wrapped"
            )
        if not torch.compiler.is_exporting() and not out.isfinite().all():
            raise PictureError("the model's output is not finite; check its weights and precision")
        return out


@contextmanager
def running(model: nn.Module, precision: str) -> Iterator[Runner]:
    run = Runner(model, precision)
    with (
        evaluating(model),
        keeping_freed_memory,
        torch.inference_mode(),
        torch.autocast("cpu", enabled=False),
    ):
        yield run
