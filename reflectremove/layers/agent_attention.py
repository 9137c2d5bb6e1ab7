"""Dynamic agent attention (DAA) and its layer-wise form (LDAA)."""

import math
from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor

from ._maps import Linear, bottleneck, check_choice, conv, convolve, init_linears, small_normal
from ._windows import Size, WindowLayer, Windows
from .attention import attention, check_heads, join_heads, split_heads
from .window_importance import WindowImportanceEstimator, init_conv

Weighting = Literal["dynamic", "score", "none"]


class DynamicAgentAttention(WindowLayer):
    """Window attention through a few pooled agents, weighted by the window's importance.

    Maps `(B, H, W, C)` to the same shape.

    Args:
        agents: agents in a window, a square number.
        min_agents: the agents' total weight in a window of importance 0.
        weighting: `"dynamic"` as the authors released it, `"score"` as their paper prints it, or
            `"none"` for plain agent attention.
    """

    stream_count = 1
    pooling: Tensor

    def __init__(
        self,
        dim: int,
        heads: int = 1,
        window: int | Size = 12,
        *,
        agents: int = 49,
        min_agents: int = 25,
        weighting: Weighting = "dynamic",
    ) -> None:
        super().__init__(dim, window, self.stream_count)
        check_choice("weighting", weighting, Weighting)
        check_heads(dim, heads)
        side = math.isqrt(agents)
        if agents < 1 or side * side != agents:
            raise ValueError(f"agents must be a square number, got {agents}")
        self.heads, self.agents, self.min_agents = heads, agents, min(min_agents, agents)
        area = self.window[0] * self.window[1]
        self.qkv = Linear(dim, 3 * dim)
        self.proj = Linear(dim, dim)
        self.local = conv(dim, dim, groups=dim)
        self.window_importance = (
            WindowImportanceEstimator(dim, window) if weighting != "none" else None
        )
        self.agent_importance = bottleneck(dim, 4, 1) if weighting == "dynamic" else None
        self.gather_bias = small_normal(heads, self.streams * agents, self.streams * area)
        self.spread_bias = small_normal(heads, self.streams * area, self.streams * agents)
        init_linears(self)
        init_conv(self.local)
        # Adaptive average pooling as an (agents, area) matrix: faster, and it exports.
        pooling = F.adaptive_avg_pool2d(torch.eye(area).view(area, *self.window), side)
        self.register_buffer("pooling", pooling.flatten(1).T.contiguous(), persistent=False)

    def attend(self, tokens: Tensor, windows: Windows) -> Tensor:
        q, k, v = self.qkv(tokens).chunk(3, -1)
        # (windows, streams, height, width, C)
        q_map, v_map = (x.unflatten(1, (self.streams, *self.window)).contiguous() for x in (q, v))
        agents = (self.pooling @ q_map.flatten(2, 3)).flatten(1, 2)

        weight = None
        if self.window_importance is not None:
            weight = self.window_importance(q_map.flatten(0, 1)).view(-1, self.streams, 1)
            weight = weight.mean(1, keepdim=True)
            if self.agent_importance is not None:
                share = self.agent_importance(agents).sigmoid()  # (windows, agents, 1)
                total = self.min_agents + (self.agents - self.min_agents) * weight
                weight = total * share / (share.sum(1, keepdim=True) + 1e-6)
            weight = weight.to(v.dtype)
            agents = agents * weight

        def weighted(bias: Tensor, agent_axis: int) -> Tensor:
            """One for each window, which is large: so each is made only as it is needed."""
            if weight is None:
                return bias
            return bias.to(weight.dtype) * weight[:, None].transpose(-2, agent_axis)

        q, k, v, agents = (split_heads(x, self.heads) for x in (q, k, v, agents))
        summaries = attention(agents, k, v, weighted(self.gather_bias, -2))
        out = attention(q, agents, summaries, weighted(self.spread_bias, -1))
        return join_heads(out) + convolve(self.local, v_map).flatten(1, 3)


class LayerwiseDynamicAgentAttention(DynamicAgentAttention):
    """`DynamicAgentAttention` across two streams: `(2, B, H, W, C)` to the same shape.

    Each stream brings `agents` agents, and every agent sees the window in both streams.
    """

    stream_count = 2
