"""Choosing a device and a precision at run time."""

import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Literal

import torch

from .holding import Shared

Precision = Literal["auto", "float32", "bfloat16"]


def pick_device(device: str | torch.device = "auto") -> torch.device:
    """`"auto"` is the machine's accelerator if it has one, else the CPU."""
    accelerator = (
        torch.accelerator.current_accelerator(check_available=True) if device != "cpu" else None
    )
    if device == "auto":
        return accelerator if accelerator and _computes(accelerator) else torch.device("cpu")
    try:
        chosen = torch.device(device)
    except RuntimeError as error:
        raise ValueError(f"unknown device {device!r}; try auto, cpu or cuda") from error
    if chosen.type != "cpu" and (accelerator is None or accelerator.type != chosen.type):
        raise ValueError(f"device {device!r} is not available on this machine")
    return chosen


def _computes(device: torch.device) -> bool:
    """A build of torch can see a card that it has no kernels for."""
    try:
        return torch.ones(1, device=device).add(1).item() == 2
    except RuntimeError as error:
        cause = str(error).splitlines()[0]
        warnings.warn(f"using the CPU, because {device} fails: {cause}", stacklevel=3)
        return False


def is_out_of_memory(error: RuntimeError) -> bool:
    """Apple's GPUs and the CPU raise a plain `RuntimeError`."""
    words = re.search("out of memory|can't allocate memory", str(error))
    return isinstance(error, torch.OutOfMemoryError) or words is not None


@Shared
@contextmanager
def _exact_convolutions() -> Iterator[None]:
    convolutions = torch.backends.cudnn.conv  # type: ignore[attr-defined]
    before, convolutions.fp32_precision = convolutions.fp32_precision, "ieee"
    try:
        yield
    finally:
        convolutions.fp32_precision = before


@contextmanager
def computing_in(dtype: torch.dtype, device: torch.device) -> Iterator[None]:
    """Autocast to bfloat16, or hold float32 to all its bits: cuDNN would round it to TF32."""
    exact = device.type == "cuda" and dtype == torch.float32
    with (
        _exact_convolutions if exact else nullcontext(),
        torch.autocast(device.type, torch.bfloat16, enabled=dtype == torch.bfloat16),
    ):
        yield


def pick_precision(device: torch.device, precision: str = "auto") -> torch.dtype:
    """`"auto"` is bfloat16 where the hardware computes in it, else float32."""
    if precision == "auto":
        return torch.bfloat16 if _has_bfloat16(device) else torch.float32
    if precision not in ("float32", "bfloat16"):
        raise ValueError(f"precision must be auto, float32 or bfloat16, got {precision!r}")
    return getattr(torch, precision)


def _has_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    return device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))
