"""The part of a recipe that decides its samples."""

from typing import Literal

from pydantic import PositiveInt

from .._utils.configs import Share, checked
from .._utils.tasks import Trained


@checked
class SampleSettings:
    """`docs/training.md` describes each."""

    task: Trained = "reflection"
    seed: int = 0

    crop: PositiveInt = 224
    coverage: tuple[float, float] = (0.6, 1.0)  # of the short side, before resizing to `crop`
    stretch: float = 1.5  # the largest change of aspect
    turn_share: Share = 0.2
    synthesis: Literal["glass", "paper"] = "glass"
    synthetic_share: Share = 0.6
    clean_share: Share = 0.05
    vary_pairs: bool = True  # fade real pairs towards their truth, and shift their tone
    match_exposure: bool = False  # darken truths that are brighter than their blends
    sigma: tuple[float, float] = (5, 50)
    quality: tuple[int, int] = (10, 40)
    scale: PositiveInt = 1
    channels: Literal[1, 3] = 3
