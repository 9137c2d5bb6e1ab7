"""Convolutional blocks in which stacked streams, `(streams, B, H, W, C)`, gate each other."""

import torch
from torch import Tensor, nn

from ._bands import BandedLayer
from ._maps import Linear, add_scaled, check_maps, conv, convolve, global_mean


def mutual_gate(x: Tensor) -> Tensor:
    """Multiply half of each stream's channels by the other half of the other stream's."""
    values, gates = x.chunk(2, -1)
    return values * (gates.flip(0) if len(x) > 1 else gates)


class DualStreamLocalityBlock(BandedLayer):
    """DSLP: norm, expand, depthwise convolution, mutual gate, channel attention, project.

    It returns `x + scale * DSLP(x)`.
    """

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(dim, eps=1e-6)
        self.expand = Linear(dim, 2 * dim)
        self.local = conv(2 * dim, 2 * dim, groups=2 * dim)
        self.channel_gate = Linear(dim, dim)
        self.proj = Linear(dim, dim)
        self.note_parts()

    def forward(self, x: Tensor, scale: Tensor) -> Tensor:
        gated = self.in_bands(self._gated, x, reach=1)
        weights = self.channel_gate(global_mean(gated))
        return self.in_bands(lambda x, y: add_scaled(x, self.proj(y * weights), scale), x, gated)

    def _gated(self, x: Tensor) -> Tensor:
        return mutual_gate(convolve(self.local, self.expand(self.norm(x))))


class MuGIBlock(BandedLayer):
    """Mutually gated interactive block: `(streams, B, H, W, C)` to the same shape.

    It starts as the identity. With `streams=1` it is NAFNet's block.
    """

    def __init__(self, dim: int, streams: int = 2) -> None:
        super().__init__()
        self.locality = DualStreamLocalityBlock(dim)
        # The streams share every other weight: these scales are what tells them apart.
        self.stream_scales = nn.ParameterList(torch.zeros(dim) for _ in range(streams))
        self.norm = nn.LayerNorm(dim, eps=1e-6)
        self.expand = Linear(dim, 2 * dim)
        self.proj = Linear(dim, dim)
        self.gate_scale = nn.Parameter(torch.zeros(dim))
        self.note_parts()

    def forward(self, x: Tensor) -> Tensor:
        check_maps(x, len(self.gate_scale), len(self.stream_scales))
        scales = torch.stack(list(self.stream_scales))[:, None, None, None]
        return self.in_bands(self._feed_forward, self.locality(x, scales))

    def _feed_forward(self, x: Tensor) -> Tensor:
        return add_scaled(x, self.proj(mutual_gate(self.expand(self.norm(x)))), self.gate_scale)
