"""Each task's samples and objective, as a recipe names them."""

import hashlib
import inspect
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, get_type_hints

import torch
import torch.nn.functional as F
from pydantic import TypeAdapter, ValidationError
from torch import Tensor, nn
from torch.utils.data import Dataset

from .._utils.configs import with_options
from ..data.pairs import Sample, find_pairs, find_photos, has_pairs, refuse
from ..data.reflection_samples import ReflectionSamples
from ..data.restoration_samples import RestorationSamples
from ..data.survey import hold_out, survey
from ..inference.separation import SECOND_LOOK_ZOOM, working_size
from ..losses.perceptual import PerceptualDistance
from ..losses.unified import UnifiedLoss, charbonnier_loss, rmse_loss
from ..models.gfrrn.network import GFRRN
from ..models.grl.network import GRL
from ..models.usage import Usage
from ..models.wrapped import declare, stages_of
from .recipe import Recipe

_MOST_HELD_OUT = 100
_PIXEL_LOSSES: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "l1": F.l1_loss,
    "charbonnier": charbonnier_loss,
    "rmse": rmse_loss,
}


class TrainingData(NamedTuple):
    samples: Dataset[Sample]
    held_out: list[Sample]
    names_digest: str  # how a version 1 state knows its data
    contents: list[list[str]]  # each file's digest, by set


def load_data(
    recipe: Recipe,
    pair_folders: Sequence[Path],
    photo_folders: Sequence[Path],
    validation_folders: Sequence[Path] = (),
) -> TrainingData:
    """Check every file, hold some scenes out, and build the task's sample stream."""
    takes_pairs = recipe.task in ("reflection", "paired", "denoise")
    takes_photos = recipe.task != "paired"
    wanted = " or ".join(["pairs"] * takes_pairs + ["photos"] * takes_photos)
    unwanted = (pair_folders and not takes_pairs) or (photo_folders and not takes_photos)
    if unwanted or not (pair_folders or photo_folders):
        raise ValueError(f"the {recipe.task} task trains on folders of {wanted}")
    faults: list[str] = []
    files = [*(find_pairs(folder, faults) for folder in pair_folders), find_photos(photo_folders)]
    names = repr([[pair.target.name for pair in found] for found in files])
    *sets, photos = known = [survey(found, recipe.scale, faults) for found in files]
    needs_pairs = recipe.task in ("reflection", "paired")
    checks = [
        find_pairs(f, faults) if needs_pairs or has_pairs(f) else find_photos([f])
        for f in validation_folders
    ]
    held = [item.pair for found in checks for item in survey(found, recipe.scale, faults)]
    refuse(faults)

    share = 0 if held else recipe.holdout_share
    splits = [hold_out(x, share, recipe.scene_pattern) for x in (sets if needs_pairs else known)]
    samples: ReflectionSamples | RestorationSamples
    if recipe.task == "reflection":
        samples = ReflectionSamples(recipe, [kept for kept, _ in splits], [x.pair for x in photos])
    else:
        samples = RestorationSamples(recipe, [pair for kept, _ in splits for pair in kept])
    held += [pair for _, pairs in splits for pair in pairs]
    held_out = [samples.whole(pair) for pair in held[:: len(held) // _MOST_HELD_OUT + 1]]
    contents = [[item.digest for item in found] for found in known]
    return TrainingData(samples, held_out, hashlib.sha256(names.encode()).hexdigest(), contents)


def objective(recipe: Recipe) -> Callable[..., Tensor]:
    """The loss, called as `loss(outputs, *sample)`."""
    if recipe.task != "reflection":
        return _restoration_objective(recipe)
    if unknown := recipe.loss.keys() - inspect.signature(UnifiedLoss).parameters.keys():
        raise ValueError(f"UnifiedLoss has no option {min(unknown)!r}")
    hints = get_type_hints(UnifiedLoss.__init__)
    options = dict(recipe.loss)
    for name in options.keys() - {"features"}:
        try:
            options[name] = TypeAdapter(hints[name]).validate_python(options[name])
        except ValidationError as error:
            raise ValueError(f"loss.{name}: {error.errors()[0]['msg']}") from None
    return UnifiedLoss(**options)


def _restoration_objective(recipe: Recipe) -> Callable[..., Tensor]:
    pixel_loss = _PIXEL_LOSSES[recipe.pixel_loss]
    distance = PerceptualDistance(recipe.features) if recipe.perceptual_weight else None

    def loss(outputs: Any, _: Tensor, target: Tensor) -> Tensor:
        results = [stage[0].float() for stage in stages_of(outputs)]
        total = torch.stack([pixel_loss(result, target) for result in results]).mean()
        if distance is None:
            return total
        return total + recipe.perceptual_weight * distance(results[-1], target)

    return loss


def check_task(model: nn.Module, recipe: Recipe) -> None:
    """Refuse a recipe whose samples the network declares that it cannot take."""
    if not isinstance(usage := getattr(model, "usage", None), Usage):
        return
    if (usage.task == "reflection") != (recipe.task == "reflection"):
        raise ValueError(
            f"the model's task is {usage.task} and the recipe's is {recipe.task}: "
            "GFRRN takes the finetune preset, and GRL grl_finetune"
        )
    for name, value in {"scale": usage.scale, "channels": usage.out_channels}.items():
        if getattr(recipe, name) != value:
            raise ValueError(f"the model has {name} {value}, so set {name}={value} in the recipe")


def declare_training(model: nn.Module, recipe: Recipe, dual_pixel: bool) -> None:
    """Make `restore` run `model` on the task, and at the size, that it is trained for."""
    task: Any = "defocus_dual" if dual_pixel else recipe.task
    if isinstance(model, GFRRN):
        looks = (1.0, SECOND_LOOK_ZOOM)[: 1 + model.config.second_look]
        square = replace(model.usage, keep_aspect=False)
        if recipe.crop not in [working_size(square, 1, 1, zoom=zoom)[0] for zoom in looks]:
            model.config = with_options(model.config, {"working_size": recipe.crop})
    elif isinstance(model, GRL):
        # A deblurring or upscaling model that is tuned on pairs keeps its more exact name.
        if task != "paired" or model.config.task in ("denoise", "jpeg", "demosaic"):
            model.config = with_options(model.config, {"task": task})
    else:
        channels, size = recipe.channels, recipe.crop * (task == "reflection")
        declare(
            model,
            Usage(task, channels * (1 + dual_pixel), channels, recipe.scale, working_size=size),
        )
