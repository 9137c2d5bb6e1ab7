"""The Gaussian adaptive frequency learning block (G-AFLB)."""

import torch
from torch import Tensor, nn

from ._bands import BandedLayer
from ._maps import (
    Linear,
    Steps,
    add_scaled,
    at_least_float32,
    bottleneck,
    check_maps,
    conv,
    convolve,
    global_mean,
)
from .attention import check_heads
from .fmim import GaussianFMiM, Mask


class ChannelCrossAttention(BandedLayer):
    """Attention over channels, from `query` to `context`, both `(..., H, W, C)`."""

    def __init__(self, dim: int, heads: int = 1) -> None:
        super().__init__()
        check_heads(dim, heads)
        self.heads = heads
        self.temperature = nn.Parameter(torch.ones(heads, 1, 1))
        self.q, self.kv = (
            Steps(Linear(dim, out, bias=False), conv(out, out, groups=out, bias=False))
            for out in (dim, 2 * dim)
        )
        self.proj = Linear(dim, dim, bias=False)
        self.note_parts()

    def forward(self, query: Tensor, context: Tensor) -> Tensor:
        k, v = self.in_bands(self.kv, context, reach=1).chunk(2, -1)
        q, k = at_least_float32(self.in_bands(self.q, query, reach=1)), at_least_float32(k)
        with torch.autocast(context.device.type, enabled=False):  # the sums overflow 16 bits
            q_scale, k_scale = map(self._inverse_length, (q, k))
            q, k, q_scale, k_scale = map(self._by_head, (q, k, q_scale, k_scale))
            weights = (self.temperature * q_scale.mT * (q.mT @ k) * k_scale).softmax(-1)

        def mix(v: Tensor) -> Tensor:
            out = self._by_head(v) @ weights.mT.to(v.dtype)
            return self.proj(out.transpose(-3, -2).reshape(v.shape))

        return self.in_bands(mix, v)

    def _by_head(self, x: Tensor) -> Tensor:
        """`(..., H, W, C)` to `(..., heads, pixels, C / heads)`."""
        return x.flatten(-3, -2).unflatten(-1, (self.heads, -1)).transpose(-3, -2)

    def _inverse_length(self, x: Tensor) -> Tensor:
        """Of each channel of `(..., H, W, C)`, as `(..., 1, 1, C)`."""
        rows = self.in_bands(lambda band: band.square().sum(-2, True), x)
        return rows.sum(-3, True).clamp_min(1e-24).rsqrt()


class FrequencyModulation(BandedLayer):
    """FMoM: each band gates the other, high to low by place and low to high by channel."""

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.spatial_gate = conv(2, 1, 7, bias=False)
        self.channel_gate = bottleneck(dim, 16, dim, bias=False)
        self.proj = Linear(dim, dim)
        self.note_parts()

    def forward(self, low: Tensor, high: Tensor) -> Tensor:
        place = convolve(self.spatial_gate, torch.stack([high.amax(-1), high.mean(-1)], -1))
        pooled = torch.stack([global_mean(low), low.amax((-3, -2), keepdim=True)])
        channel = self.channel_gate(pooled).sum(0).sigmoid()

        def mix(low: Tensor, high: Tensor, place: Tensor) -> Tensor:
            return self.proj(torch.addcmul(low * place.sigmoid(), high, channel))

        return self.in_bands(mix, low, high, place)


class GaussianAFLB(BandedLayer):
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
        self.note_parts()

    def forward(self, x: Tensor, image: Tensor) -> Tensor:
        check_maps(x, len(self.input_scale), len(x) if x.ndim == 5 else None)
        low, high = self.mining(image, x.shape[-3:-1])  # once for all streams
        if len(low) != x.shape[-4]:
            raise ValueError(f"expected an image for each of {x.shape[-4]} maps, got {len(low)}")
        branch = self.modulation(self.low_attention(low, x), self.high_attention(high, x))
        del low, high
        return self.in_bands(self._joined, x, self.merge_attention(x, branch))

    def _joined(self, x: Tensor, branch: Tensor) -> Tensor:
        return add_scaled(x * self.input_scale.to(x.dtype), branch, self.branch_scale)
