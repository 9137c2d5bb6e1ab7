"""Choosing a device and a precision at run time."""

from typing import Literal

import torch

Precision = Literal["auto", "float32", "bfloat16"]


def pick_device(device: str | torch.device = "auto") -> torch.device:
    """`"auto"` is the machine's accelerator if it has one, else the CPU."""
    accelerator = (
        torch.accelerator.current_accelerator(check_available=True) if device != "cpu" else None
    )
    if device == "auto":
        return accelerator or torch.device("cpu")
    try:
        chosen = torch.device(device)
    except RuntimeError as error:
        raise ValueError(f"unknown device {device!r}; try auto, cpu or cuda") from error
    if chosen.type != "cpu" and (accelerator is None or accelerator.type != chosen.type):
        raise ValueError(f"device {device!r} is not available on this machine")
    return chosen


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
