"""The model that a name in a recipe or on the command line stands for."""

import re
import runpy
from collections.abc import Sequence
from importlib import import_module
from itertools import zip_longest
from pathlib import Path
from typing import Any

import torch
from torch import nn

from .._utils.configs import with_options
from .._utils.devices import pick_device
from .._utils.tensors import load_strictly
from ..hub.folder import EXTERNAL, read_manifest
from ..hub.transport import CONFIG_FILE, WEIGHTS_FILE
from ..models import GRL
from ..zoo.checkpoint_files import read_checkpoint
from ..zoo.factories import gfrrn, grl, reconfigured
from ..zoo.loading import from_pretrained
from . import table
from .loading import load_named


def build_model(source: str, options: dict[str, Any], weights: Path | None = None) -> nn.Module:
    """Build `new:gfrrn_SIZE`, `new:grl_SIZE`, `file.py:factory`, `module:factory`, or load weights.

    `options` are the factory's keywords, and `weights` a state dict to load afterwards.
    """
    home, _, name = source.rpartition(":")
    if home == "new":
        family, _, size = name.partition("_")
        if family not in ("gfrrn", "grl"):
            raise ValueError(f"unknown model {source!r}; after new: comes gfrrn_SIZE or grl_SIZE")
        fresh: dict[str, Any] = {"backbone": True} | options
        model: Any = gfrrn(size, **fresh) if family == "gfrrn" else grl(size, **options)
    elif home and name.isidentifier() and not Path(source).exists():
        factory = (runpy.run_path(home) if home.endswith(".py") else vars(import_module(home))).get(
            name
        )
        model = factory(**options) if callable(factory) else None
        if not isinstance(model, nn.Module):
            raise ValueError(f"{source} must name a class or function that gives an nn.Module")
    else:
        options = dict(options)
        model = from_pretrained(source, architecture=options.pop("architecture", None))
        if isinstance(model, GRL) and "depths" in options:
            model = deepened(model, options["depths"])
        model = reconfigured(model, options)
    if weights is not None:
        folder = weights.parent if weights.name == WEIGHTS_FILE else weights
        if (folder / CONFIG_FILE).is_file() and read_manifest(folder)["architecture"] == EXTERNAL:
            from_pretrained(folder, architecture=model)
        else:
            load_strictly(
                model,
                read_checkpoint(weights / WEIGHTS_FILE if weights.is_dir() else weights),
                weights,
            )
    return model


def chosen_model(
    source: str | None, architecture: str | None, weights: Path | None, device: str
) -> nn.Module:
    """The model that a command's options name, in eval mode."""
    target, options = pick_device(device), {"architecture": architecture} if architecture else {}
    if source is None and weights is not None:
        raise ValueError("--weights needs --model, to say which network they fill")
    model = load_named(table.DEFAULT) if source is None else build_model(source, options, weights)
    return model.to(target).eval()


def deepened(model: GRL, depths: Sequence[int]) -> GRL:
    """The same function with more blocks or stages: the new ones start as the identity."""
    if any(new < old for old, new in zip_longest(model.config.depths, depths, fillvalue=0)):
        raise ValueError(
            f"depths {list(depths)} would drop trained blocks; "
            f"set model_options.depths to {list(model.config.depths)} or more"
        )
    deeper = GRL(with_options(model.config, {"depths": depths}))
    fresh = {
        name: torch.zeros_like(tensor)
        if re.search(r"\.(norm\d|conv\.convs\.2)\.|^stage_convs", name)
        else tensor
        for name, tensor in deeper.state_dict().items()
    }
    load_strictly(deeper, fresh | model.state_dict(), "the shallower model")
    deeper.card, deeper.card_subject = model.card, model.card_subject
    return deeper.eval()
