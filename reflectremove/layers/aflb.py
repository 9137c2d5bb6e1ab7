"""The Gaussian adaptive frequency learning block (G-AFLB)."""

from typing import cast

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .attention import check_heads
from .basic import (
    Conv,
    Linear,
    at_least_float32,
    bottleneck,
    channels_first,
    channels_last,
    global_mean,
    linear,
)
from .fmim import GaussianFMiM, Mask
from .strips import each_strip, in_strips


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
        # Attention over channels is one matrix for the whole map: q, k and v are never held whole.
        weights = self._weights(query, context)  # (..., heads, d, d)
        proj = self.proj.weight.unflatten(1, (self.heads, -1)).transpose(0, 1)  # (heads, C, d)
        mixing = (proj @ weights.to(proj.dtype)).mT.flatten(-3, -2)  # (..., C, C)

        def attend(context: Tensor) -> Tensor:
            v = self._half_of_kv(context, 1)
            return (v.flatten(-3, -2) @ mixing).view(v.shape)

        return in_strips(attend, context, halo=1)

    def _weights(self, query: Tensor, context: Tensor) -> Tensor:
        """The softmax of the cosines between the channels of q and k, across the pixels."""

        def project(context: Tensor, query: Tensor) -> Tensor:
            k = self._half_of_kv(context, 0)
            return torch.stack([self.q(query).expand_as(k), k])

        products = squares = torch.zeros((), device=context.device)
        for strip in each_strip(project, context, query, halo=1):
            with torch.autocast(context.device.type, enabled=False):
                pixels = at_least_float32(strip).flatten(-3, -2)  # sums overflow 16 bits
                q, k = pixels.unflatten(-1, (self.heads, -1)).transpose(-3, -2)
                products, squares = products + q.mT @ k, squares + pixels.square().sum(-2)
        q_scale, k_scale = squares.clamp_min(1e-24).rsqrt().unflatten(-1, (self.heads, -1, 1))
        return (self.temperature * q_scale * products * k_scale.mT).softmax(-1)

    def _half_of_kv(self, x: Tensor, half: int) -> Tensor:
        point, local = (cast(Tensor, step.weight).chunk(2)[half] for step in self.kv)
        x = linear(x, point, None)
        return channels_last(F.conv2d(channels_first(x), local, padding=1, groups=len(local)), x)


class FrequencyModulation(nn.Module):
    """FMoM: each band gates the other, high to low by place and low to high by channel.

    It may overwrite `low`.
    """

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

        return in_strips(merge, low, high, place, spare=low)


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
        low = self.low_attention(low, x)
        high = self.high_attention(high, x)
        branch = self.modulation(low, high)
        del low, high  # each is as large as x
        branch = self.merge_attention(x, branch)
        kept, added = self.input_scale.to(x.dtype), self.branch_scale.to(x.dtype)
        return in_strips(lambda x, y: torch.addcmul(x * kept, y, added), x, branch, spare=branch)
