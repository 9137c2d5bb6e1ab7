"""Compiling and checkpointing a network block by block, for the length of a run."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import partial

import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

from ..hub.model import HubModel
from ..layers import DualStreamBlock, DynamicAgentAttention
from .recipe import Recipe


def _blocks(model: nn.Module) -> list[nn.Module]:
    if isinstance(model, HubModel):  # blocks of one shape share their compiled code
        return [module for module in model.modules() if isinstance(module, model.block_classes)]
    return [model]


def _gains_from_compiling(block: nn.Module) -> bool:
    """Compiled for a CPU, the softmax over a few agents makes a block up to four times slower."""
    if isinstance(block, DualStreamBlock) and isinstance(block.within, DynamicAgentAttention):
        return not block.attention_scale.is_cpu
    return True


@contextmanager
def tuned_blocks(model: nn.Module, recipe: Recipe) -> Iterator[None]:
    """Apply the recipe's `compile` and `checkpointing`, and undo them afterwards."""
    blocks = _blocks(model) if recipe.compile or recipe.checkpointing else []
    for block in blocks:
        if recipe.compile and _gains_from_compiling(block):
            block.forward = torch.compile(block.forward, dynamic=False)
        if recipe.checkpointing:
            block.forward = partial(checkpoint, block.forward, use_reentrant=False)
    try:
        with torch.compiler.config.patch(recompile_limit=64) if recipe.compile else nullcontext():  # type: ignore[attr-defined]
            yield
    finally:
        for block in blocks:
            vars(block).pop("forward", None)
