"""The part of a recipe that decides its samples."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt

from .._utils.configs import Share, checked
from .._utils.tasks import Trained

_Part = Annotated[float, Field(gt=0, le=1)]
_Quality = Annotated[int, Field(ge=1, le=100)]


@checked
class SampleSettings:
    """`docs/training.md` describes each."""

    task: Trained = "reflection"
    seed: NonNegativeInt = 0

    crop: PositiveInt = 224
    coverage: tuple[_Part, _Part] = (0.6, 1.0)  # of the short side, before resizing to `crop`
    stretch: Annotated[float, Field(ge=1)] = 1.5  # the largest change of aspect
    turn_share: Share = 0.2
    synthesis: Literal["glass", "paper"] = "glass"
    synthetic_share: Share = 0.6
    clean_share: Share = 0.05
    metered_share: Share = 0.0  # of synthetic blends: darken them, as a camera's metering does
    vary_pairs: bool = True  # fade real pairs towards their truth, and vary their tone and focus
    match_exposure: bool = False  # darken truths that are brighter than their blends
    noise: Literal["white", "any"] = "white"
    sigma: tuple[NonNegativeFloat, NonNegativeFloat] = (5, 50)
    quality: tuple[_Quality, _Quality] = (10, 40)
    scale: PositiveInt = 1
    channels: Literal[1, 3] = 3

    def __post_init__(self) -> None:
        if self.channels != 3 and (self.task == "real_sr" or self.noise == "any"):
            raise ValueError("camera noise needs channels=3")
        for name in ("coverage", "sigma", "quality"):
            if (span := getattr(self, name))[0] > span[1]:
                raise ValueError(f"{name} must run from low to high, got {span}")
