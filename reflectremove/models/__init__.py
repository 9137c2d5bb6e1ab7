"""The networks, each built from one frozen config."""

from .backbones.swin import SwinConfig
from .gfrrn.config import GFRRNConfig, Level
from .gfrrn.network import GFRRN, Separation
from .grl.config import GRLConfig
from .grl.network import GRL

__all__ = [
    "GFRRN",
    "GRL",
    "GFRRNConfig",
    "GRLConfig",
    "Level",
    "Separation",
    "SwinConfig",
    "ViTConfig",
]
