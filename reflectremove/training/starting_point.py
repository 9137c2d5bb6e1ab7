"""The model that a name in a recipe or on the command line stands for."""

import pkgutil
import re
import runpy
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch import nn

from ..configs import from_mapping, with_options
from ..hub import CONFIG_FILE, HubModel, read_manifest
from ..models import GRL, GFRRNConfig, GRLConfig, gfrrn_config, grl_config
from ..tensors import load_strictly
from ..zoo.checkpoint_files import read_checkpoint
from ..zoo.factories import gfrrn, grl, reconfigured
from ..zoo.loading import from_pretrained
from .recipe import Recipe


def build_model(source: str, options: dict[str, Any], weights: Path | None = None) -> nn.Module:
    """Build `new:gfrrn_SIZE`, `new:grl_SIZE`, `file.py:factory`, `module:factory`, or load weights.

    `options` are the factory's keywords, and `weights` a state dict to load afterwards.
    """
    home, _, name = source.rpartition(":")
    if home == "new":
        family, _, size = name.partition("_")
        if family not in ("gfrrn", "grl"):
            sizes = [f"gfrrn_{s}" for s in gfrrn_config.SIZES] + [
                f"grl_{s}" for s in grl_config.SIZES
            ]
            raise ValueError(
                f"unknown model {source!r}; after new: comes one of {', '.join(sizes)}"
            )
        model: Any = (
            gfrrn(size, **dict[str, Any](backbone=True) | options)
            if family == "gfrrn"
            else grl(size, **options)
        )
    elif home and name.isidentifier() and not Path(source).exists():
        factory = runpy.run_path(home).get(name) if home.endswith(".py") else _resolve(source)
        model = factory(**options) if callable(factory) else None
        if not isinstance(model, nn.Module):
            raise ValueError(f"{source} must name a class or function that gives an nn.Module")
    else:
        options = dict(options)
        model = from_pretrained(source, architecture=options.pop("architecture", None))
        if (
            isinstance(model, GRL)
            and tuple(options.get("depths", model.config.depths)) != model.config.depths
        ):
            model = deepened(model, options["depths"])
        model = reconfigured(model, options)
    if weights is not None:
        load_strictly(model, read_checkpoint(weights), weights)
    return model


def as_saved(model: nn.Module, saved: Path) -> nn.Module:
    """`model`, or the one in `saved` if that is laid out differently.

    The network behind a name such as `gfrrn_tiny` can change before a run is resumed.
    """
    if not isinstance(model, HubModel) or not (saved / CONFIG_FILE).exists():
        return model
    manifest = read_manifest(saved)
    if manifest["architecture"] != model.architecture:
        return model  # another run's folder, which the trainer refuses
    same = from_mapping(model.config_class, manifest["config"]) == model.config
    return model if same else model.from_pretrained(saved)


def deepened(model: GRL, depths: Sequence[int]) -> GRL:
    """The same function with more blocks in each stage: the new ones start as the identity."""
    deeper = GRL(with_options(model.config, {"depths": depths}))
    fresh = {
        name: torch.zeros_like(tensor)
        if re.search(r"\.(norm\d|conv\.convs\.2)\.", name)
        else tensor
        for name, tensor in deeper.state_dict().items()
    }
    load_strictly(deeper, fresh | model.state_dict(), "the shallower model")
    deeper.card = model.card
    return deeper.eval()


def _resolve(source: str) -> Any:
    try:
        return pkgutil.resolve_name(source)
    except AttributeError:
        return None


def check_task(model: nn.Module, recipe: Recipe) -> None:
    """Refuse one of our networks with a recipe whose samples it could not take."""
    config = getattr(model, "config", None)
    if isinstance(config, GFRRNConfig) and recipe.task != "reflection":
        raise ValueError(f"a GFRRN trains on the reflection task, not on {recipe.task}")
    if isinstance(config, GRLConfig):
        wanted = {"scale": config.scale, "channels": config.out_channels}
        if recipe.task == "reflection":
            raise ValueError("a GRL needs a recipe for its task, such as the grl_finetune preset")
        for name, value in wanted.items():
            if getattr(recipe, name) != value:
                raise ValueError(
                    f"the model has {name} {value}, so set {name}={value} in the recipe"
                )
