"""Swin's window attention, over one stream or across stacked streams."""

import torch
from torch import Tensor

from ._maps import Linear, init_linears, small_normal
from ._windows import Size, WindowLayer, Windows, window_attention
from .attention import check_heads, join_heads, split_heads


class WindowAttention(WindowLayer):
    """Multi-head attention in windows, with a learned relative position bias.

    Maps `(B, H, W, C)` to the same shape. With `streams=2` it maps `(2, B, H, W, C)`, and each
    token sees its window in both streams.
    """

    position_index: Tensor

    def __init__(
        self,
        dim: int,
        heads: int = 1,
        window: int | Size = 12,
        *,
        shift: bool = False,
        streams: int = 1,
    ) -> None:
        super().__init__(dim, window, streams, shift)
        check_heads(dim, heads)
        self.heads = heads
        self.qkv = Linear(dim, 3 * dim)
        self.proj = Linear(dim, dim)
        init_linears(self)

        index, rows = torch.zeros(1, 1, dtype=torch.long), 1
        for side in (streams, *self.window):  # one table row for each (stream, y, x) offset
            offset = torch.arange(side)[:, None] - torch.arange(side) + side - 1
            index = index[:, None, :, None] * (2 * side - 1) + offset[:, None]
            index, rows = index.flatten(2).flatten(0, 1), rows * (2 * side - 1)
        self.position_table = small_normal(rows, heads)
        self.register_buffer("position_index", index, persistent=False)

    def attend(self, tokens: Tensor, windows: Windows) -> Tensor:
        q, k, v = (split_heads(x, self.heads) for x in self.qkv(tokens).chunk(3, -1))
        index = self.position_index.flatten().expand(self.heads, -1)
        bias = self.position_table.T.contiguous().gather(1, index)
        bias = bias.view(self.heads, *self.position_index.shape)
        return join_heads(window_attention(q, k, v, bias, windows))
