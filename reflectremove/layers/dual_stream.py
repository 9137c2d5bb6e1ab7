"""The transformer block of a two-stream decoder."""

from typing import Any, Literal

import torch
from torch import Tensor, nn

from .agent_attention import DynamicAgentAttention, LayerwiseDynamicAgentAttention, Weighting
from .basic import linear
from .mugi import DualStreamLocalityBlock, add_scaled
from .strips import in_strips
from .window_attention import WindowAttention
from .windows import Size, WindowLayer, Windows, as_size, check_maps

AttentionKind = Literal["window", "agent", "scored_agent", "dynamic_agent"]
_WEIGHTINGS: dict[str, Weighting] = {
    "agent": "none",
    "scored_agent": "score",
    "dynamic_agent": "dynamic",
}


class DualStreamBlock(nn.Module):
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

    def forward(self, x: Tensor) -> Tensor:
        check_maps(x, streams=2)
        return self.locality(in_strips(self._attend, x, unit=self.window[0]), self.locality_scale)

    def _attend(self, x: Tensor) -> Tensor:
        windows = Windows(x, self.window)
        both = windows.split(self.norm(x))  # (windows, 2 * tokens, C)
        each = both.reshape(-1, both.shape[1] // 2, both.shape[2])
        within = self.within.attend(each, windows).reshape(both.shape)
        # The sum of two output projections is one wider projection.
        weight = torch.cat([self.within.proj.weight, self.across.proj.weight], 1)
        bias = self.within.proj.bias + self.across.proj.bias
        attended = linear(torch.cat([within, self.across.attend(both, windows)], -1), weight, bias)
        return add_scaled(x, windows.merge(attended), self.attention_scale)
