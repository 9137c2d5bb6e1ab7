"""Each task's samples and objective, as a recipe names them."""

import hashlib
import inspect
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import torch.nn.functional as F
from torch import Tensor, nn
from torch.utils.data import Dataset

from ..data.pairs import Sample, find_pairs, find_photos, hold_out
from ..data.reflection_samples import ReflectionSamples
from ..data.restoration_samples import RestorationSamples
from ..losses.unified import UnifiedLoss, charbonnier_loss, rmse_loss
from ..models.usage import Usage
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
    digest: str  # of the files' names, to notice a resume on other data


def load_data(
    recipe: Recipe, pair_folders: Sequence[Path], photo_folders: Sequence[Path]
) -> TrainingData:
    """Check every file, hold some scenes out, and build the task's sample stream."""
    takes_pairs, takes_photos = recipe.task in ("reflection", "paired"), recipe.task != "paired"
    wanted = " or ".join(["pairs"] * takes_pairs + ["photos"] * takes_photos)
    unwanted = (pair_folders and not takes_pairs) or (photo_folders and not takes_photos)
    if unwanted or not (pair_folders or photo_folders):
        raise ValueError(f"the {recipe.task} task trains on folders of {wanted}")
    sets = [find_pairs(folder, recipe.scale) for folder in pair_folders]
    photos = find_photos(photo_folders)
    names = repr([[pair.target.name for pair in files] for files in (*sets, photos)])

    sources = sets if takes_pairs else [photos]
    splits = [hold_out(files, recipe.holdout_share, recipe.scene_pattern) for files in sources]
    samples: ReflectionSamples | RestorationSamples
    if recipe.task == "reflection":
        samples = ReflectionSamples(recipe, [kept for kept, _ in splits], photos)
    else:
        samples = RestorationSamples(recipe, [pair for kept, _ in splits for pair in kept])
    held = [pair for _, pairs in splits for pair in pairs]
    held_out = [samples.whole(pair) for pair in held[:: len(held) // _MOST_HELD_OUT + 1]]
    return TrainingData(samples, held_out, hashlib.sha256(names.encode()).hexdigest())


def objective(recipe: Recipe) -> Callable[..., Tensor]:
    """The loss, called as `loss(outputs, *sample)`."""
    if recipe.task != "reflection":
        pixel_loss = _PIXEL_LOSSES[recipe.pixel_loss]
        return lambda output, _, target: pixel_loss(output.float(), target)
    if unknown := recipe.loss.keys() - inspect.signature(UnifiedLoss).parameters.keys():
        raise ValueError(f"UnifiedLoss has no option {min(unknown)!r}")
    return UnifiedLoss(**recipe.loss)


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
