"""What a GFRRN is built from, and the named sizes."""

from dataclasses import replace
from typing import Literal

from ..._utils.configs import Share, checked
from ...layers.dual_stream import AttentionKind
from ..backbones.swin import SwinConfig, Tuning


@checked
class Level:
    """One resolution of the encoder and decoder."""

    dim: int
    heads: int
    blocks: int  # dual-stream blocks in the decoder
    agents: int = 0  # 0 keeps window attention, whatever `GFRRNConfig.attention` says
    min_agents: int = 0
    window: int = 12
    encoder_blocks: int = 2  # MuGI blocks
    tail_blocks: int = 2  # MuGI blocks that end the decoder's level
    frequency: bool = True  # start the decoder's level with a G-AFLB
    attend_to_prior: bool = True  # join the backbone's map by attention, not by a sum


@checked
class GFRRNConfig:
    """A GFRRN. `attention`, `frequency_mask` and `tuning` are the paper's ablations."""

    backbone: SwinConfig
    levels: tuple[Level, ...]  # finest first, ending at stride 16
    attention: AttentionKind = "dynamic_agent"
    frequency_mask: Literal["gaussian", "hard", "none"] = "gaussian"
    tuning: Tuning = "mona"
    colour: Literal["ycbcr", "rgb"] = "ycbcr"  # what the convolutional encoder reads
    head: Literal["paint", "correct", "refine"] = "paint"  # see gfrrn_heads.py
    gate: bool = False  # scale the correction by how likely a reflection is
    gate_allowance: Share = 0.0  # the RMS of correction that even a shut gate lets through
    working_size: int = 384  # `restore` separates a copy with this many pixels, squared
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

_LIGHT = Level(0, 1, 1, window=14, encoder_blocks=1, tail_blocks=0, attend_to_prior=False)
TINY = GFRRNConfig(
    backbone=SwinConfig(
        dim=96,
        depths=(2, 2, 6, 2),
        heads=(3, 6, 12, 24),
        window=7,
        adapter_dim=32,
        repo="timm/swin_tiny_patch4_window7_224.ms_in1k",
        revision="4cc3a7275b50b53a7bec45f32c236ebe64227cff",
        digest="1edb7953bd6734845a8f8eec18b96961f56ad75bb3c657b8a575ae1565efe2fa",
    ),
    levels=(
        replace(_LIGHT, dim=32, agents=16, min_agents=9, tail_blocks=1, frequency=False),
        replace(_LIGHT, dim=64, heads=2, agents=16, min_agents=9),
        replace(_LIGHT, dim=128, heads=4, blocks=2, window=7),
    ),
    head="refine",
    gate=True,
    gate_allowance=0.0075,  # 42.5 dB, or two levels in 255
    working_size=224,
    keep_aspect=False,  # at 224x224 no window is padded, and the backbone is at its own size
    second_look=True,
)

SIZES = {"tiny": TINY, "large": LARGE, "dsit": DSIT}
