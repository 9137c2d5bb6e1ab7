"""The Gaussian adaptive frequency learning block (G-AFLB)."""

import torch
from torch import Tensor, nn

from .attention import attention, check_heads
from .basic import Conv, Linear, bottleneck, global_mean
from .fmim import GaussianFMiM, Mask
from .strips import in_strips


class ChannelCrossAttention(nn.Module):
    """Attention over channels, from `query` to `context`, both `(..., H, W, C)`."""

    def __init__(self, dim: int, heads: int = 1) -> None:
        super().__init__()
        check_heads(dim, heads)
        self.heads = heads
        self.temperature = nn.Parameter(torch.ones(heads, 1, 1))
        self.q, self.kv = (
            nn.Sequential(Linear(dim, out, bias=False), Conv(out, out, groups=out, bias=False))
            for out in (dim, 2 * dim)
        )
        self.proj = Linear(dim, dim, bias=False)

    def forward(self, query: Tensor, context: Tensor) -> Tensor:
        k, v = in_strips(self.kv, context, halo=1).chunk(2, -1)
        q = in_strips(self.q, query, halo=1)
        q = in_strips(_inverse_length(q).mul, q).expand_as(k)
        # Dividing the few logits by the keys' lengths spares a pass over the keys.
        q, k, v, k_scale = (self._channels_as_tokens(x) for x in (q, k, v, _inverse_length(k)))
        out = attention(q, k, v, scale=self.temperature * k_scale.mT)
        return in_strips(self.proj, out.permute(0, 3, 1, 2).reshape(context.shape))

    def _channels_as_tokens(self, x: Tensor) -> Tensor:
        # (..., H, W, C) to (N, heads, C / heads, H * W)
        x = x.reshape(-1, x.shape[-3] * x.shape[-2], self.heads, x.shape[-1] // self.heads)
        return x.permute(0, 2, 3, 1)


def _inverse_length(x: Tensor) -> Tensor:
    """One over each channel's L2 norm across the pixels, `(..., 1, 1, C)`."""
    exact = torch.promote_types(x.dtype, torch.float32)
    rows = in_strips(lambda x: x.to(exact).square().sum(-2, keepdim=True), x)
    smallest = max(1e-12, torch.finfo(x.dtype).tiny)
    return rows.sum(-3, keepdim=True).clamp_min(smallest**2).rsqrt().to(x.dtype)


class FrequencyModulation(nn.Module):
    """FMoM: each band gates the other, high to low by place and low to high by channel."""

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.spatial_gate = Conv(2, 1, 7, bias=False)
        self.channel_gate = bottleneck(dim, 16, dim, bias=False)
        self.proj = Linear(dim, dim)

    def forward(self, low: Tensor, high: Tensor) -> Tensor:
        place = self.spatial_gate(torch.stack([high.amax(-1), high.mean(-1)], -1))
        peak = low.amax((-3, -2), keepdim=True)
        channel = self.channel_gate(global_mean(low)) + self.channel_gate(peak)

        def merge(low: Tensor, high: Tensor, place: Tensor) -> Tensor:
            return self.proj(torch.addcmul(low * place.sigmoid(), high, channel.sigmoid()))

        return in_strips(merge, low, high, place)


class GaussianAFLB(nn.Module):
    """Refine features with the low and high frequencies of the image they came from.

    Takes `x`, `(B, H, W, C)` or `(streams, B, H, W, C)`, and a `(B, any, any, 3)` RGB image.
    Returns the shape of `x`, and starts as the identity.
    """

    def __init__(self, dim: int, heads: int = 1, mask: Mask = "gaussian") -> None:
        super().__init__()
        self.mining = GaussianFMiM(dim, mask)
        self.low_attention = ChannelCrossAttention(dim, heads)
        self.high_attention = ChannelCrossAttention(dim, heads)
        self.modulation = FrequencyModulation(dim)
        self.merge_attention = ChannelCrossAttention(dim, heads)
        self.branch_scale = nn.Parameter(torch.zeros(dim))
        self.input_scale = nn.Parameter(torch.ones(dim))

    def forward(self, x: Tensor, image: Tensor) -> Tensor:
        low, high = self.mining(image, x.shape[-3:-1])  # once for all streams
        low, high = self.low_attention(low, x), self.high_attention(high, x)
        branch = self.merge_attention(x, self.modulation(low, high))
        kept, added = self.input_scale.to(x.dtype), self.branch_scale.to(x.dtype)
        return in_strips(lambda x, y: torch.addcmul(x * kept, y, added), x, branch)
