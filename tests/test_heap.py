import os
import platform
from pathlib import Path

import pytest
import torch

from reflectremove._utils.heap import keeping_freed_memory, release_holes


def resident_mb():
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="needs glibc")
@torch.no_grad()
def test_kept_memory_goes_back_beside_large_maps_only(monkeypatch):
    monkeypatch.setattr(os, "environ", {})
    with keeping_freed_memory:
        maps = [torch.ones(10_000_000) for _ in range(6)]  # 40 MB each
        full = resident_mb()
        del maps[:-1]
        release_holes(torch.ones(1000))
        assert resident_mb() > full - 40
        release_holes(maps[0])
        assert resident_mb() < full - 160
