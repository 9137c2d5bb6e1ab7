"""Compiling and checkpointing a network block by block, for the length of a run."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

from ..hub import HubModel
from .recipe import Recipe


def _blocks(model: nn.Module) -> list[nn.Module]:
    if isinstance(model, HubModel):  # blocks of one shape share their compiled code
        return [module for module in model.modules() if isinstance(module, model.block_classes)]
    return [model]


@contextmanager
def tuned_blocks(model: nn.Module, recipe: Recipe) -> Iterator[None]:
    """Apply the recipe's `compile` and `checkpointing`, and undo them afterwards."""
    blocks = _blocks(model) if recipe.compile or recipe.checkpointing else []
    for block in blocks:
        if recipe.compile:
            block.forward = torch.compile(block.forward, dynamic=False)
        if recipe.checkpointing:
            block.forward = partial(checkpoint, block.forward, use_reentrant=False)
    try:
        with torch._dynamo.config.patch(recompile_limit=64):
            yield
    finally:
        for block in blocks:
            del block.forward
