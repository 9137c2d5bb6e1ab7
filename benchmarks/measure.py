"""Clocks, memory gauges and tables. The memory gauges need Linux."""

import multiprocessing
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from skimage import data

# A child's `ru_maxrss` starts at its parent's, so the command reports its own peak as it exits.
_COMMAND = (
    "import atexit; atexit.register(lambda: print(open('/proc/self/status').read()));"
    "from reflectremove.cli import main; main()"
)


def seconds(function: Callable[[], object], repeats: int = 3, warm: bool = True) -> float:
    """The median wall time."""
    times = []
    for _ in range(repeats + warm):
        start = time.perf_counter()
        function()
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return statistics.median(times[warm:])


def _peak_gb(status: str) -> float:
    return int(re.findall(r"VmHWM:\s+(\d+)", status)[-1]) * 1024 / 1e9


def peak_gb(device: str = "cpu") -> float:
    """This process's peak memory so far."""
    if device != "cpu":
        return torch.accelerator.max_memory_allocated() / 1e9
    return _peak_gb(Path("/proc/self/status").read_text())


def isolated(function: Callable[..., Any], *arguments: object) -> Any:
    """Call `function` in a new process, so that its peak memory is its own."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def command(*arguments: object) -> tuple[float, float]:
    """(seconds, peak GB) of one cold run of the command."""
    start = time.perf_counter()
    status = subprocess.check_output(
        [sys.executable, "-c", _COMMAND, *map(str, arguments)], text=True
    )
    return time.perf_counter() - start, _peak_gb(status)


def photo(height: int, width: int) -> Image.Image:
    """A photo enlarged to any size, with grain, so that it compresses like a camera's."""
    image = np.array(
        Image.fromarray(data.coffee()).resize((width, height), Image.Resampling.BICUBIC)
    )
    grain = np.random.default_rng(0).integers(0, 12, (61, width, 1), dtype=np.uint8)
    np.minimum(image, 243, out=image)
    image += grain[np.arange(height) % len(grain)]
    return Image.fromarray(image)


def header(title: str, *columns: str) -> None:
    print(f"\n## {title}\n")
    row(*columns)
    print("|---" * len(columns) + "|")


def row(*cells: object) -> None:
    print(
        "|",
        " | ".join(f"{c:.3g}" if isinstance(c, float) else str(c) for c in cells),
        "|",
        flush=True,
    )
