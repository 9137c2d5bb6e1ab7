"""The optimisers that a recipe names."""

import torch
from torch import Tensor, nn

from .recipe import Recipe

_SMALLEST_MUON_SIDE = 16


def build_optimizers(parameters: list[nn.Parameter], recipe: Recipe) -> list[torch.optim.Optimizer]:
    """AdamW, and Muon for the matrices if the recipe asks. Vectors get no weight decay."""
    muon_ranks = {"adamw": (), "muon": (2,), "muon_with_convs": (2, 4)}[recipe.optimizer]

    def uses_muon(p: Tensor) -> bool:
        fits = p.ndim in muon_ranks and p.is_contiguous()
        return fits and min(len(p), p[0].numel()) >= _SMALLEST_MUON_SIDE

    rate, decay = recipe.learning_rate, recipe.weight_decay
    groups = [
        {
            "params": [p for p in parameters if p.ndim > 1 and not uses_muon(p)],
            "weight_decay": decay,
        },
        {"params": [p for p in parameters if p.ndim <= 1], "weight_decay": 0.0},
    ]
    adam = torch.optim.AdamW(groups, rate, fused=True)
    if not (matrices := list(filter(uses_muon, parameters))):
        return [adam]

    # torch's Muon takes only matrices, so it steps flat views of the kernels.
    views = [p.detach().flatten(1) for p in matrices]
    muon = torch.optim.Muon(views, rate, decay, adjust_lr_fn="match_rms_adamw")

    def share_gradients(*_: object) -> None:
        for view, p in zip(views, matrices, strict=True):
            view.grad = None if p.grad is None else p.grad.flatten(1)

    muon.register_step_pre_hook(share_gradients)
    return [adam, muon]
