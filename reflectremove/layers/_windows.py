"""Cutting maps into windows, shifted or not, and attending inside them."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ._maps import check_maps
from .attention import attention

Size = tuple[int, int]

_MASKED = -100.0  # not -inf: trained logits can span 200, and the weights expect this value
_SMALL_WINDOW_LOGITS = 64 * 64


def as_size(size: int | Size) -> Size:
    """A side, or (height, width), as (height, width)."""
    return (size, size) if isinstance(size, int) else (size[0], size[1])


class _Permute(torch.autograd.Function):
    """Reorder rows. The gradient of a permutation is a gather too, not a slow scatter-add."""

    generate_vmap_rule = True

    @staticmethod
    def forward(rows: Tensor, order: Tensor, inverse: Tensor) -> Tensor:
        return rows.index_select(0, order)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Tensor, ...], output: Tensor) -> None:
        ctx.save_for_backward(inputs[2])

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None]:
        return grad.index_select(0, ctx.saved_tensors[0]), None, None


def fit(x: Tensor, height: Any, width: Any) -> Tensor:
    """Crop `(..., H, W, C)`, or pad it with zeros, at the bottom and right."""
    below, right = height - x.shape[-3], width - x.shape[-2]
    if is_symbolic(x):  # asking whether there is anything to do would fix the answer
        spare: list[Any] = [torch.sym_max(gap, 0) + 1 for gap in (right, below)]
        x = F.pad(x, (0, 0, 0, spare[0], 0, spare[1]))
        x = x.index_select(-3, torch.arange(height, device=x.device))
        return x.index_select(-2, torch.arange(width, device=x.device))
    return F.pad(x, (0, 0, 0, right, 0, below)) if below or right else x


def is_symbolic(x: Tensor) -> bool:
    """Whether `x` is being exported with a size that is left open."""
    return any(isinstance(side, torch.SymInt) for side in x.shape)


class Windows:
    """How maps shaped like `x`, `(B, H, W, C)` or `(streams, B, H, W, C)`, cut into windows.

    Maps are padded with zeros at the bottom and right, then shifted by half a window if asked.
    Shift and cut are one gather. A shifted window's kind is 0 inside, 1 at the right edge, 2 at the
    bottom edge and 3 in the corner. They come sorted, because each kind shares one mask.
    """

    def __init__(self, x: Tensor, window: Size, shift: bool = False) -> None:
        self.window, self.shift, self.device = window, shift, x.device
        self.leading, self.size = x.shape[:-3], x.shape[-3:-1]
        self.streams, batch = x.shape[0] if x.ndim == 5 else 1, x.shape[-4]
        rows, columns = ((side + n - 1) // n for side, n in zip(self.size, window, strict=True))
        self.rows, self.columns, self.padded = (
            rows,
            columns,
            (rows * window[0], columns * window[1]),
        )
        self.grid = (self.streams, batch, rows, window[0], columns, window[1])
        self.tokens = self.streams * window[0] * window[1]
        if not shift:
            return
        index = torch.arange(self.tokens * batch * rows * columns, device=x.device)
        cells = index.view(-1, *self.padded).roll((-(window[0] // 2), -(window[1] // 2)), (1, 2))
        cells = self._cut(cells[..., None]).reshape(-1, self.tokens)
        y, z = (torch.arange(count, device=x.device) == count - 1 for count in (rows, columns))
        self.kinds = (2 * y[:, None] + z)[..., None].expand(-1, -1, batch).flatten()
        self.counts = None  # with open sizes, a kind may or may not occur
        if not is_symbolic(x):  # the keys are unique, because ONNX has no stable sort
            by_kind = (self.kinds * len(cells) + index[: len(cells)]).argsort()
            self.kinds, cells = self.kinds[by_kind], cells[by_kind]
            self.counts = [a * b * batch for a in (rows - 1, 1) for b in (columns - 1, 1)]
        self.order = cells.flatten()
        self.inverse = index.scatter(0, self.order, index)

    def _cut(self, x: Tensor) -> Tensor:
        # (rows, columns, B, streams, window height, window width, C)
        return x.reshape(*self.grid, x.shape[-1]).permute(2, 4, 1, 0, 3, 5, 6)

    def split(self, x: Tensor) -> Tensor:
        """Maps to `(windows, streams * tokens, C)`, tokens row by row."""
        x = fit(x, *self.padded)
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
        return fit(x.reshape(*self.leading, *self.padded, channels), *self.size)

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
        apart = torch.arange(4, device=bias.device)[:, None] != of_keys[kind]  # (regions, M)
        return bias + (_MASKED * apart).to(bias.dtype).index_select(0, of_queries[kind])

    if windows.counts is None or bias[0].numel() <= _SMALL_WINDOW_LOGITS:  # one call beats four
        biases = torch.stack([masked(kind) for kind in range(4)]).index_select(0, windows.kinds)
        return attention(q, k, v, biases, scale)
    qs, ks, vs = (x.split(windows.counts) for x in (q, k, v))
    kinds = [kind for kind, count in enumerate(windows.counts) if count]
    parts = [attention(qs[i], ks[i], vs[i], masked(i), scale).transpose(1, 2) for i in kinds]
    return torch.cat(parts).transpose(1, 2)


class WindowLayer(nn.Module):
    """A layer that works inside windows. Subclasses define `attend` and `proj`."""

    proj: nn.Linear

    def __init__(self, dim: int, window: int | Size, streams: int = 1, shift: bool = False) -> None:
        super().__init__()
        self.dim, self.window, self.streams, self.shift = dim, as_size(window), streams, shift

    def forward(self, x: Tensor) -> Tensor:
        check_maps(x, self.dim, self.streams if self.streams > 1 else None)
        windows = Windows(x, self.window, self.shift)
        return windows.merge(self.proj(self.attend(windows.split(x), windows)))

    def attend(self, tokens: Tensor, windows: Windows) -> Tensor:
        """Map `(windows, streams * tokens, C)` to the same shape, up to the output projection."""
        raise NotImplementedError
