"""Cutting maps into windows, shifted or not, and attending inside them."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .attention import attention

Size = tuple[int, int]

_MASKED = -100.0  # not -inf: trained logits can span 200, and the weights expect this value
_SMALL_WINDOW_LOGITS = 64 * 64


def as_size(size: int | Size) -> Size:
    """A side, or (height, width), as (height, width)."""
    return (size, size) if isinstance(size, int) else (size[0], size[1])


class _Permute(torch.autograd.Function):
    """Reorder rows. The gradient of a permutation is a gather too, not a slow scatter-add."""

    @staticmethod
    def forward(ctx: Any, rows: Tensor, order: Tensor, inverse: Tensor) -> Tensor:
        ctx.save_for_backward(inverse)
        return rows.index_select(0, order)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None]:
        return grad.index_select(0, ctx.saved_tensors[0]), None, None


class Windows:
    """How maps shaped like `x`, `(B, H, W, C)` or `(streams, B, H, W, C)`, cut into windows.

    Maps are padded with zeros at the bottom and right, then shifted by half a window if asked.
    Shift and cut are one gather. Shifted windows come sorted into inner ones, the right edge, the
    bottom edge and the corner, because each kind shares one mask and inner ones need none.
    """

    def __init__(self, x: Tensor, window: Size, shift: bool = False) -> None:
        self.window, self.shift, self.device = window, shift, x.device
        self.leading, (self.height, self.width) = x.shape[:-3], x.shape[-3:-1]
        self.streams = x.shape[0] if x.ndim == 5 else 1
        batch = x.shape[-4]
        rows, columns = -(-self.height // window[0]), -(-self.width // window[1])
        self.padded = (rows * window[0], columns * window[1])
        self.grid = (self.streams, batch, rows, window[0], columns, window[1])
        self.tokens = self.streams * window[0] * window[1]
        if not shift:
            return
        index = torch.arange(self.tokens * batch * rows * columns, device=x.device)
        cells = index.view(-1, *self.padded).roll((-(window[0] // 2), -(window[1] // 2)), (1, 2))
        cells = self._cut(cells[..., None])
        kinds = (cells[:-1, :-1], cells[:-1, -1:], cells[-1:, :-1], cells[-1:, -1:])
        self.counts = [kind.shape[0] * kind.shape[1] * batch for kind in kinds]
        self.order = torch.cat([kind.flatten() for kind in kinds])
        self.inverse = index.scatter(0, self.order, index)

    def _cut(self, x: Tensor) -> Tensor:
        # (rows, columns, B, streams, window height, window width, C)
        return x.reshape(*self.grid, x.shape[-1]).permute(2, 4, 1, 0, 3, 5, 6)

    def split(self, x: Tensor) -> Tensor:
        """Maps to `(windows, streams * tokens, C)`, tokens row by row."""
        if self.padded != (self.height, self.width):
            x = F.pad(x, (0, 0, 0, self.padded[1] - self.width, 0, self.padded[0] - self.height))
        if self.shift:
            cut = _Permute.apply(x.reshape(-1, x.shape[-1]), self.order, self.inverse)
        else:
            cut = self._cut(x)
        return cut.reshape(-1, self.tokens, x.shape[-1])

    def merge(self, x: Tensor) -> Tensor:
        """Undo `split`."""
        channels = x.shape[-1]
        if self.shift:
            x = _Permute.apply(x.reshape(-1, channels), self.inverse, self.order)
        else:
            streams, batch, rows, height, columns, width = self.grid
            x = x.reshape(rows, columns, batch, streams, height, width, channels)
            x = x.permute(3, 2, 0, 4, 1, 5, 6)
        return x.reshape(*self.leading, *self.padded, channels)[..., : self.height, : self.width, :]

    def regions(self) -> Tensor:
        """`(4, tokens)`: for each kind of shifted window, which side of the wrap a token is on."""
        y, x = (torch.arange(side, device=self.device) >= side - side // 2 for side in self.window)
        y, x = torch.broadcast_tensors(2 * y[:, None], 1 * x)
        return torch.stack([0 * x, x, y, x + y]).flatten(1).repeat(1, self.streams)


def window_attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    bias: Tensor,
    windows: Windows,
    scale: float | None = None,
    regions: tuple[Tensor, Tensor] | None = None,
) -> Tensor:
    """`attention` over `windows.split` tokens, which keeps wrapped-around tokens apart.

    `bias` is `(heads, N, M)`. `regions` gives the queries' and the keys' `Windows.regions`
    where they are not both those of `windows`.
    """
    if not windows.shift:
        return attention(q, k, v, bias, scale)
    of_queries, of_keys = regions or (windows.regions(),) * 2
    bias = bias.to(v.dtype)

    def masked(kind: int) -> Tensor:
        if kind == 0:
            return bias
        return bias.add((of_queries[kind, :, None] != of_keys[kind]).to(bias.dtype), alpha=_MASKED)

    kinds = [(kind, count) for kind, count in enumerate(windows.counts) if count]
    if bias[0].numel() <= _SMALL_WINDOW_LOGITS:  # one call beats four
        biases = torch.cat([masked(kind).expand(count, -1, -1, -1) for kind, count in kinds])
        return attention(q, k, v, biases, scale)
    qs, ks, vs = (x.split(windows.counts) for x in (q, k, v))
    parts = [attention(qs[i], ks[i], vs[i], masked(i), scale).transpose(1, 2) for i, _ in kinds]
    return torch.cat(parts).transpose(1, 2)


class WindowLayer(nn.Module):
    """A layer that works inside windows. Subclasses define `attend` and `proj`."""

    proj: nn.Linear

    def __init__(self, window: int | Size, streams: int = 1, shift: bool = False) -> None:
        super().__init__()
        self.window, self.streams, self.shift = as_size(window), streams, shift

    def forward(self, x: Tensor) -> Tensor:
        check_maps(x, self.streams)
        windows = Windows(x, self.window, self.shift)
        return windows.merge(self.proj(self.attend(windows.split(x), windows)))

    def attend(self, tokens: Tensor, windows: Windows) -> Tensor:
        """Map `(windows, streams * tokens, C)` to the same shape, up to the output projection."""
        raise NotImplementedError


def check_maps(x: Tensor, streams: int = 1) -> None:
    """Refuse a tensor that is not one map, or `streams` stacked maps."""
    if x.ndim < 4 or x.shape[:-4] != (() if streams == 1 else (streams,)):
        layout = "(B, H, W, C)" if streams == 1 else f"({streams}, B, H, W, C)"
        raise ValueError(f"expected a {layout} tensor, got {tuple(x.shape)}")
