"""Scoring a model, or another method's outputs, on test sets."""

import dataclasses
import hashlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, get_args

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor, nn

from .._utils.atomic import write_atomically
from .._utils.devices import Precision
from .._utils.tasks import Synthesised
from .._utils.tensors import tensor_digest
from ..data.degradations import Damage, crop_to_multiple
from ..data.operations import quantise
from ..data.pairs import (
    Folder,
    Pair,
    as_paths,
    by_name,
    find_pairs,
    find_photos,
    has_pairs,
    read_image,
    to_tensor,
)
from ..errors import PictureError
from ..inference.api import restore
from ..inference.runner import Runner, running
from ..models.usage import Usage
from ..models.wrapped import usage_of
from ..pictures.picture import Picture, convert
from ..pictures.writing import encode
from .metrics import PROTOCOLS, Protocol, score

# The papers' Average494 weights each test set by its full size.
SET_WEIGHTS = {"real20": 20, "objects50": 200, "postcard40": 199, "wild55": 55, "nature20": 20}
_CAPPED_SETS, _CAPPED_SIDE = ("real20", "nature"), 640
Metric = Callable[[Tensor, Tensor], Any]


def evaluate(
    model: nn.Module | None,
    sets: Folder | Iterable[Folder],
    *,
    outputs: Folder | None = None,
    save_to: Folder | None = None,
    metrics: Mapping[str, Metric] | None = None,
    protocol: Protocol = "stored",
    weights: Sequence[float] | None = None,
    precision: Precision = "auto",
    overwrite: bool = False,
    **damage: Any,
) -> dict[str, Any]:
    """PSNR and SSIM for each picture and set, beside the untouched input's, as JSON-ready values.

    Args:
        model: None scores `outputs`, or the inputs alone.
        sets: folders of pairs, their parent, or folders of clean photos to damage.
        outputs: another method's results under the inputs' names, in a subfolder for each set if
            there are several.
        save_to: a folder for the model's results, as `SET/NAME.png`.
        metrics: further scores, each called with the result and the truth as `(1, C, H, W)` floats.
        weights: of the sets in the average; by default, their sizes.
        damage: `task`, `sigma`, `quality`, `scale` and `channels`; by default, the model's.
    """
    folders = list(find_sets(as_paths(sets)))
    if protocol not in PROTOCOLS:
        raise ValueError(f"the protocol must be one of {', '.join(PROTOCOLS)}, got {protocol!r}")
    if model is not None and outputs is not None:
        raise ValueError("score a model or a folder of outputs, not both")
    if weights is not None and (len(weights) != len(folders) or sum(weights) <= 0):
        raise ValueError(
            f"expected a positive weight for each of the {len(folders)} sets, got {weights}"
        )
    harm = _damage(model, damage)
    files = [
        find_pairs(f) if harm.task == "paired" or has_pairs(f) else find_photos([f])
        for f in folders
    ]

    rows: list[dict[str, Any]] = []
    for folder, pairs in zip(folders, files, strict=True):
        set_name, theirs, pictures = folder.resolve().name, None, []
        if outputs is not None:
            own = Path(outputs) / set_name
            theirs = by_name(own if len(folders) > 1 or own.is_dir() else Path(outputs))
        for pair in pairs:
            name = "/".join(
                pair.target.relative_to(folder).with_suffix("").parts[bool(pair.inputs) :]
            )
            given, truth = _example(pair, set_name, name, harm, protocol)
            results = {
                "input_": F.interpolate(given[None, : len(truth)], truth.shape[1:], mode="bicubic")[
                    0
                ]
            }
            if model is not None:
                results[""] = _run(model, given, protocol, precision)
            elif theirs is not None:
                results[""] = _their_output(theirs, name, truth, protocol)
            scores: dict[str, float] = {}
            for prefix, x in results.items():
                found = dict(
                    zip(
                        ("psnr", "ssim"),
                        score(x.numpy(), truth.numpy(), protocol, harm.scale),
                        strict=True,
                    )
                )
                with torch.no_grad():
                    found |= {
                        key: float(f(x.clamp(0, 1)[None], truth[None]))
                        for key, f in (metrics or {}).items()
                    }
                scores |= {prefix + key: value for key, value in found.items()}
            pictures.append(dict[str, Any]({"name": name, **scores}))
            if save_to is not None and "" in results:
                picture = Picture(convert(results[""].permute(1, 2, 0).numpy(), np.uint8))
                write_atomically(
                    Path(save_to, set_name, f"{name}.png"), encode(picture, "PNG")[0], overwrite
                )
        means = {key: float(np.mean([picture[key] for picture in pictures])) for key in scores}
        rows.append({"set": set_name, "pictures": len(pairs), **means, "scores": pictures})

    shares = weights or [len(pairs) for pairs in files]
    report: dict[str, Any] = {
        "protocol": protocol,
        "method": PROTOCOLS[protocol],
        "damage": vars(harm),
        "model": None,
    }
    if model is not None:
        report["model"] = {
            "class": type(model).__name__,
            "usage": dataclasses.asdict(usage_of(model)),
        }
        report["weights_sha256"], report["ran_on"] = (
            tensor_digest(model.state_dict()),
            str(Runner(model, precision)),
        )
    average = {key: float(np.average([row[key] for row in rows], weights=shares)) for key in means}
    return report | {"sets": rows, "average": average}


def _damage(model: nn.Module | None, given: dict[str, Any]) -> Damage:
    usage = (
        Usage(scale=4 if given.get("task") in ("sr", "real_sr") else 1)
        if model is None
        else usage_of(model)
    )
    settings: dict[str, Any] = {
        "task": usage.task,
        "scale": usage.scale,
        "channels": usage.out_channels,
    } | given
    if settings["task"] not in get_args(Synthesised):
        settings["task"] = "paired"
    return Damage(**settings)


def find_sets(folders: Sequence[Path]) -> Iterator[Path]:
    """Each folder, or its subfolders if those hold the pairs."""
    for folder in folders:
        inner = [] if has_pairs(folder) else sorted(filter(has_pairs, folder.glob("*/")))
        yield from inner or [folder]


def _example(
    pair: Pair, set_name: str, name: str, damage: Damage, protocol: Protocol
) -> tuple[Tensor, Tensor]:
    """(input, truth)"""
    images = [read_image(path, damage.channels) for path in (*pair.inputs, pair.target)]
    if protocol == "gfrrn" and len({image.size for image in images}) == 1:
        size = np.array(images[0].size)
        if set_name.lower().startswith(_CAPPED_SETS) and size.max() > _CAPPED_SIDE:
            size = size * _CAPPED_SIDE // size.max()
        images = [
            x.resize(tuple(np.maximum(size // 32, 1) * 32), Image.Resampling.BICUBIC)
            for x in images
        ]
    *inputs, truth = map(to_tensor, images)
    truth = crop_to_multiple(truth, damage.scale)
    if any(
        x.shape[1:] != (truth.shape[1] // damage.scale, truth.shape[2] // damage.scale)
        for x in inputs
    ):
        raise PictureError(f"{pair.inputs[0]} and {pair.target} do not fit each other's size")
    if inputs:
        return torch.cat(inputs), truth
    if damage.task in ("denoise", "demosaic"):
        truth = crop_to_multiple(truth, 8)
    key = f"{set_name}/{name}{pair.target.suffix}"  # the authors' seed, which they cut at any "_"
    seed = np.frombuffer(hashlib.sha256(key.encode(errors="replace")).digest(), np.uint32)
    damaged = damage.apply(truth, np.random.RandomState(seed))
    return quantise(damaged) if damage.task == "denoise" and protocol != "grl" else damaged, truth


def _run(model: nn.Module, given: Tensor, protocol: Protocol, precision: Precision) -> Tensor:
    if protocol == "gfrrn" or (usage_of(model).task, protocol) == ("denoise", "grl"):
        with running(model, precision) as run:
            return run(given[None])[0]
    left, *right = given.clamp(0, 1).split(3)
    return restore(model, left, right=right[0] if right else None, precision=precision)


def _their_output(theirs: dict[str, Path], name: str, truth: Tensor, protocol: Protocol) -> Tensor:
    if name not in theirs:
        raise PictureError(f"the outputs hold no picture named {name}")
    image, size = read_image(theirs[name], len(truth)), (truth.shape[2], truth.shape[1])
    if image.size != size and protocol != "gfrrn":
        raise PictureError(
            f"{theirs[name]} is {image.width}x{image.height}, but its truth is {size[0]}x{size[1]}"
        )
    return to_tensor(image.resize(size, Image.Resampling.BICUBIC))
