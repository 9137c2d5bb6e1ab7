"""What a GRL is built from, and the named sizes."""

import math
from typing import Annotated, Any, Literal

from pydantic import Field

from ..._utils.configs import Count, Few, Share, Width, checked, with_options
from ..._utils.tasks import Restoration

_StripeSide = Annotated[int, Field(ge=1, le=256)]


@checked
class GRLConfig:
    """A GRL. Window, stripe and anchor factor shape no tensor, so a file cannot reveal them."""

    dim: Width
    depths: Annotated[tuple[Few, ...], Field(min_length=1, max_length=32)]
    heads: Few  # in each of the two attention branches
    conv_branch: bool = False
    task: Restoration = "denoise"
    in_channels: Few = 3
    out_channels: Few = 3
    scale: int = 1
    head: Literal["plain", "direct", "pixelshuffle", "nearest"] = "plain"
    fold: Few = 1  # a token stands for a square of pixels with this side
    window: Few = 16
    stripe: tuple[_StripeSide, _StripeSide] = (64, 128)
    anchor_factor: Few = 4
    shift_stripes: bool = True
    drop_path: Share = 0.1  # in the last layer; it rises from 0
    tile: Annotated[int, Field(ge=16)] = 384  # `restore` works in tiles of this side
    tile_margin: Count = 16  # neighbouring tiles overlap by twice this

    def __post_init__(self) -> None:
        scales = {"plain": (1,), "nearest": (4,)}.get(self.head, (2, 3, 4))
        if self.scale not in scales:
            raise ValueError(f"the {self.head} head enlarges by {scales}, not by {self.scale}")
        if self.fold > 1 and self.head not in ("plain", "direct"):
            raise ValueError(f"the {self.head} head cannot unfold tokens")
        if self.padding_unit > 1024:
            raise ValueError(
                f"window {self.window} and stripe {self.stripe} share no small multiple"
            )

    @property
    def padding_unit(self) -> int:
        return self.fold * math.lcm(self.window, *self.stripe)


SIZES = {
    "tiny": GRLConfig(dim=64, depths=(4, 4, 4, 4), heads=2),
    "small": GRLConfig(dim=128, depths=(4, 4, 4, 4), heads=2),
    "base": GRLConfig(dim=180, depths=(4, 4, 8, 8, 8, 4, 4), heads=3, conv_branch=True),
}

# The authors' settings for each task. Tiles are theirs where they tile.
_GEOMETRY: dict[str, dict[str, Any]] = {
    "denoise": {"window": 16, "stripe": (64, 128)},
    "sr": {"window": 32, "stripe": (64, 64), "head": "pixelshuffle"},
    "real_sr": {"window": 16, "stripe": (32, 64), "head": "nearest", "tile": 256},
    "jpeg": {"window": 36, "stripe": (72, 144), "tile": 288, "tile_margin": 18},
    "demosaic": {"window": 8, "stripe": (32, 32)},
    "motion_deblur": {"window": 12, "stripe": (48, 96), "tile": 480, "tile_margin": 24},
    "defocus": {"window": 16, "stripe": (48, 96), "tile": 480, "tile_margin": 24},
}
_GEOMETRY["defocus_dual"] = _GEOMETRY["defocus"] | {"in_channels": 6}
_EXCEPTIONS: dict[tuple[str, str], dict[str, Any]] = {
    ("base", "denoise"): {"window": 32, "anchor_factor": 2, "tile": 256},
    ("base", "sr"): {"anchor_factor": 2, "tile": 256},
    ("tiny", "sr"): {"head": "direct"},
}


def task_config(size: str, task: str, channels: int = 3, scale: int | None = None) -> GRLConfig:
    """The config that the authors use for a size and a task."""
    if size not in SIZES:
        raise ValueError(f"unknown GRL size {size!r}; choose from {', '.join(SIZES)}")
    if task not in _GEOMETRY:
        raise ValueError(f"unknown GRL task {task!r}; choose from {', '.join(_GEOMETRY)}")
    if channels not in ((1, 3) if task in ("denoise", "jpeg") else (3,)):
        raise ValueError(f"the {task} task does not take {channels} channels")
    options = {"task": task, "in_channels": channels, "out_channels": channels}
    options["scale"] = scale or (4 if task in ("sr", "real_sr") else 1)
    return with_options(SIZES[size], options | _GEOMETRY[task] | _EXCEPTIONS.get((size, task), {}))
