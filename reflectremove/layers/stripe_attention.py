"""Anchored stripe attention, alone and beside window attention."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ._cosine_attention import CosineAttention, unit_heads
from ._maps import Linear, channels_first, channels_last, check_maps, init_linears
from ._windows import Size, Windows, as_size, fit
from .attention import check_heads


class _AnchoredAttention(nn.Module):
    """Anchors summarise each stripe, then every token reads the summaries."""

    def __init__(
        self, dim: int, out_dim: int, heads: int, stripe: Size, factor: int, shift: bool
    ) -> None:
        super().__init__()
        check_heads(out_dim, heads)
        unit = factor * (2 if shift else 1)
        if stripe[0] % unit or stripe[1] % unit:
            raise ValueError(f"the sides of stripe {stripe} must be multiples of {unit}")
        self.heads, self.stripe, self.factor, self.shift = heads, stripe, factor, shift
        self.anchor = Linear(dim, out_dim)
        self.gather = CosineAttention(heads)
        self.spread = CosineAttention(heads)

    def forward(self, x: Tensor, qkv: Tensor) -> Tensor:
        stripes = Windows(x, self.stripe, self.shift)
        pooled = channels_last(F.avg_pool2d(channels_first(x), self.factor, ceil_mode=True), x)
        cell = (self.stripe[0] // self.factor, self.stripe[1] // self.factor)
        cells = Windows(pooled, cell, self.shift)
        anchors = unit_heads(self.anchor(cells.split(pooled)), self.heads)
        q, k, v = _split_qkv(qkv, stripes, self.heads)
        summaries = self.gather(anchors, k, v, cells, stripes)
        return stripes.merge(self.spread(q, anchors, summaries, stripes, cells))


def _split_qkv(qkv: Tensor, windows: Windows, heads: int) -> tuple[Tensor, ...]:
    """Unit queries, unit keys and values, in windows."""
    q, k, v = qkv.chunk(3, -1)
    return *(unit_heads(windows.split(x), heads) for x in (q, k)), windows.split(v)


class AnchoredStripeAttention(nn.Module):
    """Attention over large stripes through pooled anchors: `(B, H, W, C)` to the same shape.

    Args:
        window: the stripe, (height, width).
        anchor_factor: anchors are means over squares of this side.
        shift: move the stripes by half their size.
    """

    def __init__(
        self,
        dim: int,
        heads: int = 1,
        window: int | Size = (32, 64),
        *,
        anchor_factor: int = 4,
        shift: bool = False,
    ) -> None:
        super().__init__()
        self.dim = dim
        self.qkv = Linear(dim, 3 * dim)
        self.stripes = _AnchoredAttention(dim, dim, heads, as_size(window), anchor_factor, shift)
        self.proj = Linear(dim, dim)
        init_linears(self)

    def forward(self, x: Tensor) -> Tensor:
        check_maps(x, self.dim)
        qkv = self.qkv(fit(x, *Windows(x, self.stripes.stripe).padded))
        return self.proj(self.stripes(x, qkv))


class MixedAttention(nn.Module):
    """GRL's attention: half the channels in windows, half in anchored stripes.

    Maps `(B, H, W, C)` to the same shape. `heads` counts the heads of each half.
    """

    def __init__(
        self,
        dim: int,
        heads: int = 1,
        window: int | Size = 16,
        stripe: int | Size = (32, 64),
        *,
        anchor_factor: int = 4,
        shift_window: bool = False,
        shift_stripe: bool = False,
    ) -> None:
        super().__init__()
        check_heads(dim, 2 * heads)
        self.dim, self.heads, self.window = dim, heads, as_size(window)
        self.shift_window = shift_window
        self.qkv = Linear(dim, 3 * dim)  # window q, k, v, then stripe q, k, v
        self.windows = CosineAttention(heads)
        self.stripes = _AnchoredAttention(
            dim, dim // 2, heads, as_size(stripe), anchor_factor, shift_stripe
        )
        self.proj = Linear(dim, dim)
        init_linears(self)

    def forward(self, x: Tensor) -> Tensor:
        check_maps(x, self.dim)
        windows = Windows(x, self.window, self.shift_window)
        size = map(
            torch.sym_max, windows.padded, Windows(x, self.stripes.stripe).padded, strict=True
        )
        near, far = self.qkv(fit(x, *size)).chunk(2, -1)
        near = windows.merge(self.windows(*_split_qkv(near, windows, self.heads), windows, windows))
        return self.proj(torch.cat([near, self.stripes(x, far)], -1))
