"""What a run needs in order to go on: weights, their average, the optimiser and the step."""

import dataclasses
import io
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch
from timm.utils import ModelEmaV3
from torch import Tensor, nn
from torch.optim.lr_scheduler import LambdaLR

from .._utils.atomic import write_atomically
from .._utils.tensors import check_fit, tensor_digest
from ..losses.adversarial import UNetDiscriminator
from .optimizers import build_optimizer
from .recipe import Recipe
from .state_file import FORMAT_VERSION, read_state
from .tasks import TrainingData

if TYPE_CHECKING:
    from accelerate import Accelerator

_MAY_CHANGE = {"steps", "save_every", "workers", "compile", "checkpointing", "precision"}


def _changing_tensors(model: nn.Module) -> dict[str, Tensor]:
    """Trainable parameters and saved buffers: frozen weights need no saving or averaging."""
    tensors = model.state_dict(keep_vars=True).items()
    return {k: v for k, v in tensors if v.requires_grad or not isinstance(v, nn.Parameter)}


class TrainingState:
    """The model in training, its moving average, and the optimiser that move them."""

    def __init__(
        self, model: nn.Module, recipe: Recipe, data: TrainingData, origin: str | None
    ) -> None:
        self.recipe, self.data, self.origin = recipe, data, origin
        frozen = {name: p for name, p in model.named_parameters() if not p.requires_grad}
        self.frozen_digest = tensor_digest(frozen)  # these are not saved, so they must come again
        self.step, self.best_score = 0, -float("inf")
        self.parameters = [p for p in model.parameters() if p.requires_grad]
        if not self.parameters:
            raise ValueError("the model has no trainable parameter")
        self.discriminator = None
        if recipe.adversarial_weight:
            with torch.random.fork_rng([]):  # the same in every process
                torch.default_generator.manual_seed(recipe.seed)
                self.discriminator = UNetDiscriminator(recipe.channels).to(
                    self.parameters[0].device
                )
            self.parameters += self.discriminator.parameters()
        self.model, self.optimizer = model, build_optimizer(self.parameters, recipe)
        # The decay is at most step / (step + 9), so that the average forgets its start.
        self.averaging = ModelEmaV3(
            model,
            recipe.average_decay,
            update_after_step=-1,
            use_warmup=True,
            warmup_gamma=9,
            warmup_power=1,
            exclude_buffers=True,
        )
        self.average = self.averaging.module
        self.tensors = {
            "model": _changing_tensors(model),
            "average": _changing_tensors(self.average),
        }
        if self.discriminator is not None:
            self.tensors["discriminator"] = _changing_tensors(self.discriminator)

    def updater(self, accelerator: Accelerator) -> Callable[[], bool]:
        """A function that applies the gradients, if all are finite, and counts the step."""
        recipe, first = self.recipe, self.step
        schedule = LambdaLR(self.optimizer, lambda done: recipe.rate_factor(first + done))
        optimizer = accelerator.prepare(self.optimizer)

        def update() -> bool:
            if self.discriminator is not None:  # Accelerate shares only the model's gradients
                for parameter in self.discriminator.parameters():
                    parameter.grad = accelerator.reduce(parameter.grad, "mean")
            norm = accelerator.clip_grad_norm_(self.parameters, recipe.clip_norm or 1e30)
            if not (finite := bool(norm.isfinite())) and accelerator.scaler is None:
                optimizer.zero_grad()  # the step then moves nothing; a scaler sees to that itself
            optimizer.step()
            optimizer.zero_grad()
            schedule.step()
            self.step += 1
            self.averaging.update(self.model, self.step)
            return finite

        return update

    def is_finite(self) -> bool:
        return all(x.isfinite().all() for group in self.tensors.values() for x in group.values())

    def save(self, path: Path) -> None:
        content: dict[str, Any] = {
            "format_version": FORMAT_VERSION,
            "recipe": dataclasses.asdict(self.recipe),
            "contents": self.data.contents,
            "origin": self.origin,
            "frozen_digest": self.frozen_digest,
            "step": self.step,
            "best_score": self.best_score,
            "optimizers": [{"state": self.optimizer.state_dict()["state"]}],
        }
        for group, tensors in self.tensors.items():
            content[group] = {name: tensor.detach() for name, tensor in tensors.items()}
        file = io.BytesIO()
        torch.save(content, file)
        write_atomically(path, file.getbuffer())

    @torch.no_grad()
    def load(self, path: Path) -> None:
        """Go on from a saved state, which must be of this same run."""
        content = read_state(path)
        now = dataclasses.asdict(self.recipe)
        changed = [  # a setting that an older state lacks had today's default
            k
            for k, v in (dataclasses.asdict(Recipe()) | content["recipe"]).items()
            if k not in _MAY_CHANGE and now[k] != v
        ]
        changed += ["data"] * (not self._has_the_data_of(content))
        changed += ["starting weights"] * (
            content["frozen_digest"] != self.frozen_digest
            or self.origin not in (None, content.get("origin", self.origin))
        )
        if changed:
            raise ValueError(
                f"{path.parent} holds a run with other settings ({', '.join(changed)}): "
                "repeat them to resume it, or choose another output folder"
            )
        for group, tensors in self.tensors.items():
            check_fit(content[group], tensors, path)
            for name, tensor in tensors.items():
                tensor.copy_(content[group][name])
        self.optimizer.load_state_dict(self._optimizer_state(content["optimizers"]))
        self.step, self.best_score = content["step"], content["best_score"]
        self.origin = content.get("origin", self.origin)

    def _has_the_data_of(self, saved: dict[str, Any]) -> bool:
        """A few files may have been damaged or deleted since, but none added or changed."""
        if "contents" not in saved:  # version 1
            return saved["data_digest"] == self.data.names_digest
        return len(saved["contents"]) == len(self.data.contents) and all(
            set(now) <= set(then) and len(now) >= 0.9 * len(then) - 1
            for now, then in zip(self.data.contents, saved["contents"], strict=True)
        )

    def _optimizer_state(self, saved: list[dict[str, Any]]) -> dict[str, Any]:
        """Version 1 kept Muon's moments in a second optimiser, flattened and numbered from 0."""
        state, groups = saved[0]["state"], self.optimizer.state_dict()["param_groups"]
        for muon in saved[1:]:
            for index, moments in muon["state"].items():
                shape = self.optimizer.param_groups[-1]["params"][index].shape
                state[groups[-1]["params"][index]] = {k: v.view(shape) for k, v in moments.items()}
        return {"state": state, "param_groups": groups}
