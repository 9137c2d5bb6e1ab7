"""Keeping freed memory for the length of a call, where the C library is glibc.

glibc gives each large map back to the system as it is freed, and the next layer faults the same
pages in again, which is slow on a virtual machine.
"""

import ctypes
import os
import platform
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

import torch

from .holding import Shared

_TRIM_THRESHOLD, _MMAP_THRESHOLD, _MMAP_MAX = -1, -3, -4
_KEEPING = {_TRIM_THRESHOLD: 2**31 - 1, _MMAP_MAX: 0}
# Where glibc's own rule settles in a process that frees large blocks.
_USUAL = {_TRIM_THRESHOLD: 2**26, _MMAP_THRESHOLD: 2**25, _MMAP_MAX: 2**16}
_LARGE_MAP_BYTES = 2**24


@Shared
@contextmanager
def keeping_freed_memory() -> Iterator[None]:
    _tune(_KEEPING)
    try:
        yield
    finally:
        _tune(_USUAL)


def reusing_memory(x: torch.Tensor) -> AbstractContextManager[None]:
    """For a network's forward pass on `x`. With gradients, little is freed before its end."""
    return keeping_freed_memory if _plain_inference(x) else nullcontext()


def release_holes(maps: torch.Tensor) -> None:
    """Before work on large `maps`, give the kept memory back.

    glibc often cannot fit an aligned map into the hole that an equal one left, so holes pile up.
    """
    if _plain_inference(maps) and maps.numel() * maps.itemsize > _LARGE_MAP_BYTES:
        _call_glibc("malloc_trim", 0)


def _plain_inference(x: torch.Tensor) -> bool:
    return not torch.compiler.is_compiling() and not torch.is_grad_enabled() and x.is_cpu


def _tune(settings: dict[int, int]) -> None:
    for setting in settings.items():
        _call_glibc("mallopt", *setting)


def _call_glibc(function: str, *arguments: int) -> None:
    """Leaves alone a process whose owner has tuned the allocator."""
    tuned = any(name.startswith(("MALLOC_", "GLIBC_TUNABLES")) for name in os.environ)
    if platform.system() == "Linux" and not tuned and hasattr(libc := ctypes.CDLL(None), function):
        getattr(libc, function)(*arguments)
