"""Swin V2's attention, as GRL uses it: cosine logits and a continuous position bias."""

import math

import torch
from torch import Tensor, nn

from ._maps import Linear
from ._windows import Size, Windows, window_attention
from .attention import aligned, join_heads, split_heads

_BIAS_CHUNK_ELEMENTS = 2**21


def unit_heads(x: Tensor, heads: int) -> Tensor:
    """`(B, N, C)` to unit vectors, `(B, heads, N, C / heads)`."""
    smallest = max(1e-12, torch.finfo(x.dtype).tiny)
    if x.is_cpu and x.shape[-1] // heads <= 16:
        # So short a last axis is not vectorised: a product gives each channel its head's energy.
        head = torch.arange(x.shape[-1]) // (x.shape[-1] // heads)
        energy = (x * x) @ (head[:, None] == head).to(x.dtype)
        return split_heads(
            x * (energy + max(smallest**2, torch.finfo(x.dtype).tiny)).rsqrt(), heads
        )
    x = x.unflatten(-1, (heads, -1))
    length = torch.linalg.vector_norm(x, dim=-1, keepdim=True).clamp_min(smallest)
    return (x / length).transpose(1, 2)


class CosineAttention(nn.Module):
    """One attention between the tokens of two window grids, which may differ in size."""

    def __init__(self, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.logit_scale = nn.Parameter(torch.full((heads, 1, 1), math.log(10)))
        self.position_mlp = nn.Sequential(Linear(2, 512), nn.ReLU(), Linear(512, heads, bias=False))

    def forward(self, q: Tensor, k: Tensor, v: Tensor, queries: Windows, keys: Windows) -> Tensor:
        """Attend from `unit_heads` queries to `unit_heads` keys; `v` is `(windows, M, C)`."""
        scale = self.logit_scale.clamp(max=math.log(100)).exp().to(k.dtype)
        q, k = (q * scale, k) if q.shape[2] < k.shape[2] else (q, k * scale)
        channels = q.shape[-1]
        q, k, v = (aligned(x) for x in (q, k, split_heads(v, self.heads)))  # once for all rows
        (height, width), (key_height, key_width) = queries.window, keys.window
        bias = self._bias(queries.window, keys.window).to(v.dtype)
        q_regions, k_regions = queries.regions(), keys.regions()

        # A stripe's whole bias can take 200 MB, so it is laid out a few query rows at a time.
        step = height
        if q.is_cpu and not torch.compiler.is_compiling():
            step = max(_BIAS_CHUNK_ELEMENTS // (self.heads * width * key_height * key_width), 1)
            step = max(step, -(-256 // width))  # the kernel slows down on fewer queries
        parts = []
        for top in range(0, height, step):
            rows = slice(top * width, (top + step) * width)
            # Offset y of the table runs down the queries and, reversed, down the keys.
            y = torch.arange(top, min(top + step, height), device=q.device)[:, None]
            y = y + torch.arange(key_height - 1, -1, -1, device=q.device)
            lines = torch.arange(self.heads * width, device=q.device).view(-1, 1, width, 1)
            index = lines * bias.shape[2] + y[:, None]  # (heads, rows, width, key height)
            part = bias.flatten(0, 2).index_select(0, index.flatten())
            part = part.view(self.heads, -1, key_height * key_width)
            regions = (q_regions[:, rows], k_regions)
            out = window_attention(q[:, :, rows], k, v, part, queries, 1, regions)
            parts.append(join_heads(out[..., :channels]))
        return parts[0] if len(parts) == 1 else torch.cat(parts, 1)

    def _bias(self, queries: Size, keys: Size) -> Tensor:
        """The position bias as `(heads, query x, vertical offset, key x)`."""
        like = self.logit_scale
        axes = []
        for sides in zip(queries, keys, strict=True):
            fine, coarse = max(sides), min(sides)
            margin = (fine - coarse) // 2
            offset = torch.arange(fine + coarse - 1, device=like.device) - (coarse - 1) - margin
            z = 8 * offset / max(fine - 1 - margin, 1)
            axes.append((z.sign() * torch.log2(1 + z.abs()) / 3).to(like.dtype))
        with torch.autocast(like.device.type, enabled=False):
            points = torch.stack(torch.meshgrid(*axes, indexing="ij"), -1)
            table = 16 * self.position_mlp(points).sigmoid()
            # Softmax ignores a constant, and 16 bits resolve small numbers better.
            table = table - table.detach().amax((0, 1))
        x = torch.arange(queries[1], device=like.device)[:, None]
        x = x + torch.arange(keys[1] - 1, -1, -1, device=like.device)
        return table[:, x].permute(3, 1, 0, 2).contiguous()
