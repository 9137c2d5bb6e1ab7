"""The optimiser that a recipe names."""

from typing import Any

import torch
from timm.optim import Muon
from torch import Tensor, nn

from .recipe import Recipe

_SMALLEST_MUON_SIDE = 16


def build_optimizer(parameters: list[nn.Parameter], recipe: Recipe) -> torch.optim.Optimizer:
    """AdamW, with Muon for the matrices if the recipe asks. Vectors get no weight decay."""
    muon_ranks = {"adamw": (), "muon": (2,), "muon_with_convs": (2, 4)}[recipe.optimizer]

    def uses_muon(p: Tensor) -> bool:
        fits = p.ndim in muon_ranks and p.is_contiguous()
        return fits and min(len(p), p[0].numel()) >= _SMALLEST_MUON_SIDE

    rate, decay = recipe.learning_rate, recipe.weight_decay
    groups: list[dict[str, Any]] = [
        {"params": [p for p in parameters if p.ndim > 1 and not uses_muon(p)]},
        {"params": [p for p in parameters if p.ndim <= 1], "weight_decay": 0.0},
    ]
    if not (matrices := list(filter(uses_muon, parameters))):
        return torch.optim.AdamW(groups, rate, weight_decay=decay, fused=True)
    groups = [group | {"use_muon": False, "eps": 1e-8} for group in groups]
    groups.append({"params": matrices, "use_muon": True, "nesterov": True})
    return Muon(
        groups, rate, decay, betas=(0.9, 0.999), ns_coefficients="original", normalize_spatial=False
    )
