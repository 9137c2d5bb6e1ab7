"""Reusable layers. Maps are channels-last, `(B, H, W, C)`; two streams are `(2, B, H, W, C)`."""

from .aflb import GaussianAFLB
from .agent_attention import DynamicAgentAttention, LayerwiseDynamicAgentAttention
from .attention import attention
from .dual_stream import DualStreamBlock
from .fmim import GaussianFMiM
from .layout import ChannelsFirst
from .mona import Mona
from .mugi import MuGIBlock
from .stripe_attention import AnchoredStripeAttention, MixedAttention
from .timm_adapters import add_mona
from .window_attention import WindowAttention
from .window_importance import WindowImportanceEstimator

__all__ = [
    "AnchoredStripeAttention",
    "ChannelsFirst",
    "DualStreamBlock",
    "DynamicAgentAttention",
    "GaussianAFLB",
    "GaussianFMiM",
    "LayerwiseDynamicAgentAttention",
    "MixedAttention",
    "Mona",
    "MuGIBlock",
    "WindowAttention",
    "WindowImportanceEstimator",
    "add_mona",
    "attention",
]
