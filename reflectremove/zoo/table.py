"""The table of named weights."""

from dataclasses import dataclass, field
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

_PACKAGE = Path(__file__).parents[1]
# Inside the package once installed; beside it in a checkout.
WEIGHTS = _PACKAGE / "weights" if (_PACKAGE / "weights").is_dir() else _PACKAGE.parent / "weights"
RELEASE_URL = "https://github.com/ofsoundof/GRL-Image-Restoration/releases/download/v1.0.0"
DEFAULT = "gfrrn_tiny"


@dataclass(frozen=True)
class OurWeights:
    """A Hub-shaped folder: shipped in `weights/`, or in a Hub repo once one is named."""

    summary: str
    repo: str | None = None
    revision: str | None = None


@dataclass(frozen=True)
class OfficialGRL:
    """A checkpoint of GRL's authors, with the geometry that its tensors do not reveal."""

    size: str
    task: str
    choice: dict[str, Any] = field(default_factory=dict)  # keywords of `grl` that select it

    @property
    def summary(self) -> str:
        return ", ".join(
            [f"GRL {self.size}", self.task, *(f"{k} {v}" for k, v in self.choice.items())]
        )


def _official() -> dict[str, OfficialGRL]:
    table = {}
    for size in ("tiny", "small", "base"):
        for channels in (1, 3):
            for sigma in (15, 25, 50):
                entry = OfficialGRL(size, "denoise", {"channels": channels, "sigma": sigma})
                table[f"dn_grl_{size}_c{channels}s{sigma}"] = entry
        for scale in (2, 3, 4):
            table[f"sr_grl_{size}_c3x{scale}"] = OfficialGRL(size, "sr", {"scale": scale})
    for channels in (1, 3):
        for quality in (10, 20, 30, 40):
            entry = OfficialGRL("small", "jpeg", {"channels": channels, "quality": quality})
            table[f"jpeg_grl_small_c{channels}q{quality}"] = entry
    for dataset in ("gopro", "realblur_j", "realblur_r"):
        table[f"db_motion_grl_base_{dataset}"] = OfficialGRL(
            "base", "motion_deblur", {"dataset": dataset}
        )
    return table | {
        "dm_grl_small": OfficialGRL("small", "demosaic"),
        "bsr_grl_base": OfficialGRL("base", "real_sr", {"scale": 4}),
        "db_defocus_single_pixel_grl_base": OfficialGRL("base", "defocus"),
        "db_defocus_dual_pixel_grl_base": OfficialGRL("base", "defocus_dual"),
    }


OFFICIAL = _official()
ZOO: dict[str, OurWeights | OfficialGRL] = {
    "gfrrn_tiny": OurWeights("GFRRN tiny, removes reflections (the default)"),
    "gfrrn_base": OurWeights("GFRRN base, removes reflections; slower"),
    "grl_tiny_denoise": OurWeights("GRL tiny, removes camera or white noise of any level"),
    "grl_tiny_upscale": OurWeights("GRL tiny, enlarges small pictures 4 times, clean or not"),
    **OFFICIAL,
}


def list_pretrained(pattern: str = "*") -> list[str]:
    """The names that `from_pretrained` knows, filtered by a shell-style pattern."""
    return [name for name in ZOO if fnmatch(name, pattern)]
