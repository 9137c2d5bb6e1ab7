"""What a GFRRN is built from, and the named sizes."""

from dataclasses import replace
from typing import Annotated, Literal

from pydantic import Field

from ..._utils.configs import Count, Few, Share, Width, checked
from ...layers.dual_stream import AttentionKind
from ..backbones.base import Tuning
from ..backbones.swin import SwinConfig
from ..backbones.vit import ViTConfig


@checked
class Level:
    """One resolution of the encoder and decoder."""

    dim: Width
    heads: Few
    blocks: Count  # dual-stream blocks in the decoder
    agents: Annotated[int, Field(ge=0, le=1024)] = (
        0  # 0 keeps window attention, whatever `GFRRNConfig.attention` says
    )
    min_agents: int = 0
    window: Annotated[int, Field(ge=1, le=32)] = 12
    encoder_blocks: Count = 2  # MuGI blocks
    tail_blocks: Count = 2  # MuGI blocks that end the decoder's level
    frequency: bool = True  # start the decoder's level with a G-AFLB
    attend_to_prior: bool = True  # join the backbone's map by attention, not by a sum


@checked
class GFRRNConfig:
    """A GFRRN. `attention`, `frequency_mask` and `tuning` are the paper's ablations."""

    backbone: SwinConfig | ViTConfig
    levels: tuple[Level, ...]  # finest first, ending at stride 16
    attention: AttentionKind = "dynamic_agent"
    frequency_mask: Literal["gaussian", "hard", "none"] = "gaussian"
    tuning: Tuning = "mona"
    unfrozen: bool = False  # the published weights train too, beside any adapters
    colour: Literal["ycbcr", "rgb"] = "ycbcr"  # what the convolutional encoder reads
    head: Literal["paint", "correct", "refine"] = "paint"  # see heads.py
    gate: bool = False  # scale the correction by how likely a reflection is
    gate_threshold: Annotated[float, Field(ge=0, lt=1)] = 0.0  # below this score, change nothing
    gate_allowance: Share = 0.0  # above it, at least this RMS of correction passes
    working_size: Annotated[int, Field(ge=1, le=2048)] = (
        384  # `restore` separates a copy with this many pixels, squared
    )
    keep_aspect: bool = True  # False: that copy is a square
    second_look: bool = False  # `restore` also separates a larger, mirrored copy, and averages

    def __post_init__(self) -> None:
        if not 3 <= len(self.levels) <= 5:
            raise ValueError(f"a GFRRN has 3 to 5 levels, got {len(self.levels)}")

    @property
    def finest_stride(self) -> int:
        return 32 >> len(self.levels)


LARGE = GFRRNConfig(
    backbone=SwinConfig(
        dim=192,
        depths=(2, 2, 18, 2),
        heads=(6, 12, 24, 48),
        window=12,
        normalise=False,
        shift_last_stage=True,
        repo="timm/swin_large_patch4_window12_384.ms_in22k_ft_in1k",
    ),
    levels=(
        Level(48, heads=1, blocks=2, agents=49, min_agents=25),
        Level(96, heads=2, blocks=2, agents=49, min_agents=25),
        Level(192, heads=4, blocks=4, agents=64, min_agents=36),
        Level(384, heads=8, blocks=8),
        Level(768, heads=8, blocks=12),
    ),
)

DSIT = replace(LARGE, attention="window", frequency_mask="none", tuning="frozen", colour="rgb")

_LIGHT = Level(1, 1, 1, window=14, encoder_blocks=1, tail_blocks=0, attend_to_prior=False)
TINY = GFRRNConfig(
    backbone=ViTConfig(
        dim=384,
        depth=12,
        heads=6,
        taps=(3, 6, 9, 12),
        repo="facebook/dinov2-small",
        revision="ed25f3a31f01632728cabb09d1542f84ab7b0056",
        digest="5714a4f6df1ffa8f681b4a17ed7894972f9f06e7084f5cc9e007dc638242d198",
    ),
    levels=(
        replace(_LIGHT, dim=32, agents=16, min_agents=9, tail_blocks=1, frequency=False),
        replace(_LIGHT, dim=64, heads=2, agents=16, min_agents=9),
        replace(_LIGHT, dim=128, heads=4, blocks=2, window=7),
    ),
    head="refine",
    gate=True,
    gate_threshold=0.5,
    gate_allowance=0.0075,  # 42.5 dB, or two levels in 255
    working_size=224,
    keep_aspect=False,  # at 224x224 no window is padded
    second_look=True,
)

BASE = replace(
    TINY,
    backbone=ViTConfig(
        dim=768,
        depth=12,
        heads=12,
        taps=(3, 6, 9, 12),
        repo="facebook/dinov2-base",
        revision="f9e44c814b77203eaa57a6bdbbd535f21ede1415",
        digest="1f5b9ac46632ad4372733a2fba51aa60c79dc9029a4f0b3ab787a62b0ecc6e5e",
    ),
)

SIZES = {"tiny": TINY, "base": BASE, "large": LARGE, "dsit": DSIT}
