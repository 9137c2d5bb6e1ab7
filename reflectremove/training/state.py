"""What a run needs in order to go on: weights, their average, the optimisers and the step."""

import copy
import dataclasses
import io
import pickle
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from ..atomic import write_atomically
from ..errors import WeightsError
from ..tensors import check_fit, tensor_digest
from .optimizers import build_optimizers
from .recipe import Recipe

FORMAT_VERSION = 1
_MAY_CHANGE = {"steps", "save_every", "workers", "compile", "checkpointing", "precision"}


def _changing_tensors(model: nn.Module) -> dict[str, Tensor]:
    """Trainable parameters and saved buffers: frozen weights need no saving or averaging."""
    tensors = model.state_dict(keep_vars=True).items()
    return {k: v for k, v in tensors if v.requires_grad or not isinstance(v, nn.Parameter)}


class TrainingState:
    """The model in training, its moving average, and the optimisers that move them."""

    def __init__(self, model: nn.Module, recipe: Recipe, data_digest: str) -> None:
        self.recipe, self.data_digest = recipe, data_digest
        frozen = {name: p for name, p in model.named_parameters() if not p.requires_grad}
        self.frozen_digest = tensor_digest(frozen)  # these are not saved, so they must come again
        self.step, self.best_score = 0, -float("inf")
        self.parameters = [p for p in model.parameters() if p.requires_grad]
        if not self.parameters:
            raise ValueError("the model has no trainable parameter")
        self.optimizers = build_optimizers(self.parameters, recipe)
        self.average = copy.deepcopy(model).eval()
        self.tensors = {
            "model": _changing_tensors(model),
            "average": _changing_tensors(self.average),
        }

    @torch.no_grad()
    def update(self) -> bool:
        """Apply the gradients, unless one is not finite, and count the step."""
        norm = nn.utils.clip_grad_norm_(
            self.parameters, self.recipe.clip_norm or 1e30, foreach=True
        )
        finite = bool(norm.isfinite())
        for optimizer in self.optimizers:
            for group in optimizer.param_groups:
                group["lr"] = self.recipe.learning_rate * self.recipe.rate_factor(self.step)
            if finite:
                optimizer.step()
        for parameter in self.parameters:
            parameter.grad = None
        self.step += 1
        decay = min(self.recipe.average_decay, self.step / (self.step + 9))  # forget the start
        for name, average in self.tensors["average"].items():
            if average.requires_grad:
                average.lerp_(self.tensors["model"][name], 1 - decay)
            else:
                average.copy_(self.tensors["model"][name])
        return finite

    def is_finite(self) -> bool:
        return all(x.isfinite().all() for group in self.tensors.values() for x in group.values())

    def save(self, path: Path) -> None:
        content: dict[str, Any] = {
            "format_version": FORMAT_VERSION,
            "recipe": dataclasses.asdict(self.recipe),
            "data_digest": self.data_digest,
            "frozen_digest": self.frozen_digest,
            "step": self.step,
            "best_score": self.best_score,
            "optimizers": [optimizer.state_dict() for optimizer in self.optimizers],
        }
        for group, tensors in self.tensors.items():
            content[group] = {name: tensor.detach() for name, tensor in tensors.items()}
        file = io.BytesIO()
        torch.save(content, file)
        write_atomically(path, file.getbuffer())

    @torch.no_grad()
    def load(self, path: Path) -> None:
        """Go on from a saved state, which must be of this same run."""
        try:
            content = torch.load(path, map_location="cpu", weights_only=True)
        except (RuntimeError, EOFError, pickle.UnpicklingError) as error:
            raise WeightsError(f"cannot read the training state {path}: {error}") from error
        if content.get("format_version") != FORMAT_VERSION:
            raise WeightsError(
                f"{path} is not in format version {FORMAT_VERSION}: upgrade reflectremove"
            )
        now = dataclasses.asdict(self.recipe)
        changed = [k for k, v in content["recipe"].items() if k not in _MAY_CHANGE and now[k] != v]
        changed += ["data"] * (content["data_digest"] != self.data_digest)
        changed += ["starting weights"] * (content["frozen_digest"] != self.frozen_digest)
        if changed:
            raise ValueError(
                f"{path.parent} holds a run with other settings ({', '.join(changed)}): "
                "repeat them to resume it, or choose another output folder"
            )
        for group, tensors in self.tensors.items():
            check_fit(content[group], tensors, path)
            for name, tensor in tensors.items():
                tensor.copy_(content[group][name])
        for optimizer, saved in zip(self.optimizers, content["optimizers"], strict=True):
            optimizer.load_state_dict(saved)
        self.step, self.best_score = content["step"], content["best_score"]
