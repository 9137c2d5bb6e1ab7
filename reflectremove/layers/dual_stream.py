"""The transformer block of a two-stream decoder."""

from typing import Any, Literal

import torch
from torch import Tensor, nn

from ._bands import BandedLayer
from ._maps import add_scaled, check_choice, check_maps
from ._windows import Size, WindowLayer, as_size
from .agent_attention import DynamicAgentAttention, LayerwiseDynamicAgentAttention, Weighting
from .mugi import DualStreamLocalityBlock
from .window_attention import WindowAttention

AttentionKind = Literal["window", "agent", "scored_agent", "dynamic_agent"]
_WEIGHTINGS: dict[str, Weighting] = {
    "agent": "none",
    "scored_agent": "score",
    "dynamic_agent": "dynamic",
}


class DualStreamBlock(BandedLayer):
    """Attention within and across two streams, then a gated convolution.

    Maps `(2, B, H, W, C)` to the same shape, and starts as the identity.
    """

    def __init__(
        self,
        dim: int,
        heads: int = 1,
        window: int | Size = 12,
        *,
        attention: AttentionKind = "dynamic_agent",
        agents: int = 49,
        min_agents: int = 25,
    ) -> None:
        super().__init__()
        check_choice("attention", attention, AttentionKind)
        self.window = as_size(window)
        self.norm = nn.LayerNorm(dim)
        self.within: WindowLayer
        self.across: WindowLayer
        if attention == "window":
            self.within = WindowAttention(dim, heads, window)
            self.across = WindowAttention(dim, heads, window, streams=2)
        else:
            options: dict[str, Any] = {"agents": agents, "min_agents": min_agents}
            options["weighting"] = _WEIGHTINGS[attention]
            self.within = DynamicAgentAttention(dim, heads, window, **options)
            self.across = LayerwiseDynamicAgentAttention(dim, heads, window, **options)
        self.attention_scale = nn.Parameter(torch.zeros(dim))
        self.locality = DualStreamLocalityBlock(dim)
        self.locality_scale = nn.Parameter(torch.zeros(dim))
        self.note_parts()

    def forward(self, x: Tensor) -> Tensor:
        check_maps(x, len(self.attention_scale), streams=2)
        x = self.in_bands(self._attended, x, unit=self.window[0])
        return self.locality(x, self.locality_scale)

    def _attended(self, x: Tensor) -> Tensor:
        normed = self.norm(x)
        attended = self.within(normed.flatten(0, 1)).unflatten(0, (2, -1)) + self.across(normed)
        return add_scaled(x, attended, self.attention_scale)
