"""Scoring a model, or another method's outputs, on test sets."""

import hashlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor, nn

from .._utils.devices import Precision
from ..data.degradations import Damage, crop_to_multiple, quantise
from ..data.pairs import Pair, by_name, find_pairs, find_photos, has_pairs, read_image, to_tensor
from ..errors import PictureError
from ..inference.api import restore
from ..inference.runner import running
from .metrics import PROTOCOLS, Protocol, score

# The papers' Average494 weights each test set by its full size.
SET_WEIGHTS = {"real20": 20, "objects50": 200, "postcard40": 199, "wild55": 55, "nature20": 20}
_CAPPED_SETS, _CAPPED_SIDE = ("real20", "nature"), 640
_COLUMNS = ("input_psnr", "input_ssim", "psnr", "ssim")


def evaluate(
    sets: Sequence[Path],
    *,
    model: nn.Module | None = None,
    outputs: Path | None = None,
    protocol: Protocol = "stored",
    damage: Damage | None = None,
    weights: Sequence[float] | None = None,
    precision: Precision = "auto",
) -> dict[str, Any]:
    """PSNR and SSIM for each set, beside the untouched input's, as JSON-ready values.

    `sets` are folders of pairs, or of clean photos to `damage`. `outputs` holds another method's
    results under the inputs' names, in a subfolder for each set if there are several. The
    average is weighted by `weights`, or by the number of pictures.
    """
    if protocol not in PROTOCOLS:
        raise ValueError(f"the protocol must be one of {', '.join(PROTOCOLS)}, got {protocol!r}")
    if model is not None and outputs is not None:
        raise ValueError("score a model or a folder of outputs, not both")
    if weights is not None and (len(weights) != len(sets) or sum(weights) <= 0):
        raise ValueError(
            f"expected a positive weight for each of the {len(sets)} sets, got {weights}"
        )
    damage = damage or Damage()
    paired = damage.task == "paired"
    files = [
        find_pairs(f, damage.scale) if paired or has_pairs(f) else find_photos([f]) for f in sets
    ]

    rows = []
    for folder, pairs in zip(sets, files, strict=True):
        name, theirs = folder.resolve().name, None
        if outputs is not None:
            theirs = by_name(
                outputs / name if len(sets) > 1 or (outputs / name).is_dir() else outputs
            )
        scores = []
        for pair in pairs:
            given, truth = _example(pair, name, damage, protocol)
            untouched = F.interpolate(given[None, : len(truth)], truth.shape[1:], mode="bicubic")[0]
            results = [untouched]
            if model is not None:
                results.append(_run(model, given, protocol, precision))
            elif theirs is not None:
                results.append(_their_output(theirs, pair, folder, truth, protocol))
            scores.append(
                np.ravel([score(x.numpy(), truth.numpy(), protocol, damage.scale) for x in results])
            )
        means = dict(zip(_COLUMNS, np.mean(scores, 0).tolist(), strict=False))
        rows.append({"set": name, "pictures": len(pairs), **means})

    shares = weights or [len(pairs) for pairs in files]
    average = {
        c: float(np.average([row[c] for row in rows], weights=shares))
        for c in _COLUMNS
        if c in rows[0]
    }
    return {"protocol": protocol, "method": PROTOCOLS[protocol], "sets": rows, "average": average}


def find_sets(folders: Sequence[Path]) -> Iterator[Path]:
    """Each folder, or its subfolders if those hold the pairs."""
    for folder in folders:
        inner = [] if has_pairs(folder) else sorted(filter(has_pairs, folder.glob("*/")))
        yield from inner or [folder]


def _example(
    pair: Pair, set_name: str, damage: Damage, protocol: Protocol
) -> tuple[Tensor, Tensor]:
    """(input, truth)"""
    images = [read_image(path, damage.channels) for path in (*pair.inputs, pair.target)]
    if protocol == "gfrrn":
        size = np.array(images[0].size)
        if set_name.lower().startswith(_CAPPED_SETS) and size.max() > _CAPPED_SIDE:
            size = size * _CAPPED_SIDE // size.max()
        images = [
            x.resize(tuple(np.maximum(size // 32, 1) * 32), Image.Resampling.BICUBIC)
            for x in images
        ]
    *inputs, truth = map(to_tensor, images)
    truth = crop_to_multiple(truth, damage.scale)
    if inputs:
        return torch.cat(inputs), truth
    if damage.task in ("denoise", "demosaic"):
        truth = crop_to_multiple(truth, 8)
    key = f"{set_name}/{pair.target.name}".split("_")[0]  # the authors' seed
    seed = np.frombuffer(hashlib.sha256(key.encode(errors="replace")).digest(), np.uint32)
    damaged = damage.apply(truth, np.random.RandomState(seed))
    return quantise(damaged) if damage.task == "denoise" and protocol != "grl" else damaged, truth


def _run(model: nn.Module, given: Tensor, protocol: Protocol, precision: Precision) -> Tensor:
    usage = getattr(model, "usage", None)
    if usage is None or protocol == "gfrrn" or (usage.task, protocol) == ("denoise", "grl"):
        with running(model, precision) as run:
            return run(given[None])[0]
    left, *right = given.clamp(0, 1).split(3)
    return restore(model, left, right=right[0] if right else None, precision=precision)


def _their_output(
    theirs: dict[str, Path], pair: Pair, folder: Path, truth: Tensor, protocol: Protocol
) -> Tensor:
    parts = pair.target.relative_to(folder).with_suffix("").parts
    name = "/".join(parts[1:] if pair.inputs else parts)
    if name not in theirs:
        raise PictureError(f"the outputs hold no picture named {name}, for {pair.target}")
    image, size = read_image(theirs[name], len(truth)), (truth.shape[2], truth.shape[1])
    if image.size != size and protocol != "gfrrn":
        raise PictureError(
            f"{theirs[name]} is {image.width}x{image.height}, but its truth is {size[0]}x{size[1]}"
        )
    return to_tensor(image.resize(size, Image.Resampling.BICUBIC))
