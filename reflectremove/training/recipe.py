"""Everything that decides a training run, apart from the model and the folders."""

import re
import tomllib
from dataclasses import field
from os import PathLike
from pathlib import Path
from typing import Any, Literal

from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from .._utils.configs import Share, checked, from_mapping
from .._utils.devices import Precision
from ..data.settings import SampleSettings
from ..losses.perceptual import VGG19
from .state_file import read_state

PRESETS = Path(__file__).parent / "presets"


@checked
class Recipe(SampleSettings):
    """Training settings. `docs/training.md` describes each."""

    model: str = "gfrrn_tiny"
    model_options: dict[str, Any] = field(default_factory=dict)

    steps: PositiveInt = 1000
    batch_size: PositiveInt = 4  # in each process
    accumulate: PositiveInt = 1  # batches whose gradients make one step
    optimizer: Literal["adamw", "muon", "muon_with_convs"] = "adamw"
    learning_rate: PositiveFloat = 2e-4
    weight_decay: NonNegativeFloat = 0.0
    warmup_steps: NonNegativeInt = 50
    decay_share: Share = 0.6  # the rate falls linearly to 0 over this last share of the steps
    clip_norm: NonNegativeFloat = 1.0  # 0 does not clip
    average_decay: Share = 0.995  # 0 does not average
    loss: dict[str, Any] = field(default_factory=dict)  # `UnifiedLoss` keywords
    pixel_loss: Literal["l1", "charbonnier", "rmse"] = "l1"  # for every task but reflection
    perceptual_weight: NonNegativeFloat = 0.0  # these three too
    features: str = VGG19
    adversarial_weight: NonNegativeFloat = 0.0
    gate_samples: NonNegativeInt = 2400  # the most to refit a GFRRN's gate on; 0 leaves it as it is
    holdout_share: Share = 0.05
    scene_pattern: str = ".*"  # files whose stems start with the same match are held out together

    precision: Precision = "auto"
    compile: bool = False
    checkpointing: bool = False
    workers: NonNegativeInt = 0
    save_every: PositiveInt = 200

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.task == "reflection" and (self.perceptual_weight or self.adversarial_weight):
            raise ValueError("the reflection task takes its weights from the loss table alone")
        if self.adversarial_weight and self.crop * self.scale < 8:
            raise ValueError("the discriminator needs pictures of at least 8 pixels a side")
        try:
            re.compile(self.scene_pattern)
        except re.error as error:
            raise ValueError(f"scene_pattern is not a regular expression: {error}") from error

    @classmethod
    def load(cls, preset: str | Path, **changes: Any) -> Recipe:
        """Read a preset, a TOML file or a run's `state.pt`. Changes to a table merge with it."""
        return from_mapping(cls, _merged(_read(preset), changes))

    def published(self) -> dict[str, Any]:
        """The settings, with each path of this computer cut to its last part."""

        def cut(value: Any) -> Any:
            if isinstance(value, dict):
                return {name: cut(item) for name, item in value.items()}
            if isinstance(value, str | PathLike):
                return re.split(r"[/\\]", str(value).rstrip("/\\"))[-1]
            return type(value).__name__ if callable(value) else value

        return cut(vars(self)) | {"scene_pattern": self.scene_pattern}

    def rate_factor(self, step: int) -> float:
        """The share of `learning_rate` that `step`, counted from 0, uses."""
        rise = (step + 1) / max(self.warmup_steps, 1)
        fall = (self.steps - step) / max(self.decay_share * self.steps, 1)
        return min(rise, fall, 1.0)


def _read(preset: str | Path, *, named_only: bool = False) -> dict[str, Any]:
    """A preset's settings, over those of the named preset that is its `base`."""
    named = {file.stem: file for file in sorted(PRESETS.glob("*.toml"))}
    if not named_only and Path(preset).is_file():
        path = Path(preset)
    elif str(preset) in named:
        path = named[str(preset)]
    else:
        kind = "not" if named_only else "neither a file nor"
        raise ValueError(f"{str(preset)!r} is {kind} a preset ({', '.join(named)})")
    try:
        if path.suffix == ".pt":
            return read_state(path)["recipe"]
        values = tomllib.loads(path.read_text("utf-8-sig"))
    except (ValueError, OSError) as error:
        raise ValueError(f"cannot read the recipe {path}: {error}") from error
    if "base" not in values:
        return values
    return _merged(_read(values.pop("base"), named_only=True), values)


def _merged(values: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    return values | {
        name: old | value
        if isinstance(old := values.get(name), dict) and isinstance(value, dict)
        else value
        for name, value in changes.items()
    }
