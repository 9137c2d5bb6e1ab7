"""The rule that fills the authors' networks for the reference numbers in `golden/`."""

import zlib
from pathlib import Path

import numpy as np
import torch

GOLDEN = Path(__file__).parent / "golden"


def uniform(key, shape):
    return np.random.RandomState(zlib.crc32(key.encode())).uniform(-1, 1, shape)


def fill(key, shape):
    u, last = uniform(key, shape), key.rsplit(".", 1)[-1]
    if last == "weight":
        u = u * np.sqrt(2 / np.prod(shape[1:])) if len(shape) > 1 else 1 + u / 4
    elif last == "para2":
        u = 0.7 + u / 4
    elif last in ("bias", "gamma", "gammax"):
        u = u / 4
    elif last == "temperature" or last.endswith(("_bias", "_bias_table")):
        u = 4 * u
    return torch.from_numpy(u).float()
