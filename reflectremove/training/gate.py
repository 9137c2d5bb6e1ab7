"""Fitting a GFRRN's gate."""

from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset

from ..data.pairs import Sample
from ..data.reflection_samples import ReflectionSamples
from ..inference.runner import running
from ..models.gfrrn.gate import ReflectionGate
from .recipe import Recipe

_INERTIA = 60.0  # the old weights count as evidence, so that a few samples move them little
_BIAS_INERTIA = 0.1


def refit_gate(model: nn.Module, recipe: Recipe, samples: Dataset[Sample], step: int) -> None:
    """Fit `model`'s gate, if it has one, to samples like the run's, half of them clean."""
    gate = getattr(model, "gate", None)
    if not isinstance(gate, ReflectionGate) or not recipe.gate_samples:
        return
    assert isinstance(samples, ReflectionSamples)
    # A short run stays short, and the saves along the way cost a few per cent.
    seen = recipe.batch_size * (step if step == recipe.steps else recipe.save_every // 2)
    count, first = min(recipe.gate_samples, seen // 2 + 1), 2**40 + step * recipe.gate_samples
    balanced = replace(recipe, clean_share=0.5, synthetic_share=recipe.synthetic_share / 2)
    stream = ReflectionSamples(balanced, samples.pairs, samples.photos)
    stream.decoded = samples.decoded
    summaries: list[Tensor] = []
    reflects = []
    watching = gate.register_forward_pre_hook(lambda _, inputs: summaries.append(inputs[0]))
    with watching, running(model, recipe.precision) as run:
        for blended, clean, _ in DataLoader(
            stream,
            recipe.batch_size,
            sampler=range(first, first + count),
            num_workers=recipe.workers,
        ):
            run(blended)
            reflects += (blended != clean).flatten(1).any(1).tolist()
    fit_gate(gate, torch.cat(summaries), torch.tensor(reflects))


def fit_gate(gate: ReflectionGate, summaries: Tensor, reflects: Tensor) -> None:
    """Logistic regression from `(N, features)` to `(N,)` truths, drawn towards the old gate."""
    centre = summaries.mean(0)
    # The floor keeps a feature that hardly varies from amplifying rounding errors.
    spread = summaries.std(0, correction=0) + 0.02 * centre.abs() + 1e-4
    features, start = (summaries - centre) / spread, gate(summaries)
    weight, bias = (torch.zeros_like(x, requires_grad=True) for x in (centre, gate.bias))
    optimizer = torch.optim.LBFGS([weight, bias], max_iter=200, line_search_fn="strong_wolfe")

    def cost() -> Tensor:
        optimizer.zero_grad()
        logits = start + features @ weight + bias
        value = F.binary_cross_entropy_with_logits(logits, reflects.to(logits), reduction="sum")
        value = value + _INERTIA * weight.square().sum() + _BIAS_INERTIA * bias.square().sum()
        value.backward()
        return value.detach()

    optimizer.step(cost)
    change = weight.detach() / spread
    gate.weight += change
    gate.bias += bias.detach() - change @ centre
