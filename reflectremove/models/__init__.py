"""The networks, each built from one frozen config."""

from .gfrrn import GFRRN, Separation
from .gfrrn_config import GFRRNConfig, Level
from .grl import GRL
from .grl_config import GRLConfig
from .swin import SwinConfig

__all__ = ["GFRRN", "GRL", "GFRRNConfig", "GRLConfig", "Level", "Separation", "SwinConfig"]
