"""DINOv2's vision transformer, with optional adapters."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..._utils.configs import Few, Width, checked
from ...layers import Mona
from ...layers._maps import DepthToSpace, Linear, conv, convolve, mlp, small_normal
from ...layers.attention import attention, check_heads, join_heads, split_heads
from .base import Backbone, Tuning, side_adapters


@checked
class ViTConfig:
    """A ViT's geometry, and where its weights are published."""

    dim: Width
    depth: Few
    heads: Few
    taps: tuple[Few, Few, Few, Few]  # the blocks, counted from 1, whose outputs are returned
    patch: Few = 14
    grid: Few = 37  # the side of the learned position table
    adapter_dim: Width = 48
    repo: str | None = None
    revision: str | None = None
    digest: str | None = None  # `tensor_digest` of the published tensors, under our names

    def __post_init__(self) -> None:
        if len(set(self.taps)) < 4 or max(self.taps) > self.depth:
            raise ValueError(f"taps must be four of the {self.depth} blocks, got {self.taps}")


class ViTBlock(nn.Module):
    """`(B, 1 + rows * columns, C)` tokens, the class token first, to the same shape."""

    def __init__(self, dim: int, heads: int, tuning: Tuning, adapter_dim: int) -> None:
        super().__init__()
        check_heads(dim, heads)
        self.heads = heads
        self.norm1 = nn.LayerNorm(dim, eps=1e-6)
        self.qkv = Linear(dim, 3 * dim)
        self.proj = Linear(dim, dim)
        self.attention_scale = nn.Parameter(torch.ones(dim))
        self.norm2 = nn.LayerNorm(dim, eps=1e-6)
        self.mlp = mlp(dim, 4 * dim)
        self.mlp_scale = nn.Parameter(torch.ones(dim))
        self.adapters = side_adapters(self, self.qkv, tuning, adapter_dim)
        self.adapter = Mona(dim, adapter_dim) if tuning == "mona" else None
        if self.adapter is not None:
            nn.init.zeros_(self.adapter.up.weight)

    def forward(self, x: Tensor, grid: tuple[int, int]) -> Tensor:
        q, k, v = (split_heads(y, self.heads) for y in self.qkv(self.norm1(x)).chunk(3, -1))
        x = x + self.attention_scale * self.proj(join_heads(attention(q, k, v)))
        x = x + self.mlp_scale * self.mlp(self.norm2(x))
        if self.adapter is None:
            return x
        # DINOv2's tokens grow fiftyfold with depth, so the adapter works in units of their size.
        patches = x[:, 1:].unflatten(1, grid)
        size = (patches.square().mean(-1, keepdim=True) + 1e-8).sqrt()
        return torch.cat([x[:, :1], (self.adapter(patches / size) * size).flatten(1, 2)], 1)


class ViT(Backbone):
    """Map a `(B, H, W, 3)` image, sides multiples of the patch, to one map for each tap."""

    def __init__(self, config: ViTConfig, tuning: Tuning = "mona") -> None:
        super().__init__()
        self.config = config
        self.dims = [config.dim] * len(config.taps)
        self.embed = conv(3, config.dim, config.patch, config.patch)
        self.class_token = small_normal(1, 1, config.dim)
        self.positions = small_normal(1, 1 + config.grid**2, config.dim)
        self.blocks = nn.ModuleList(
            ViTBlock(config.dim, config.heads, tuning, config.adapter_dim)
            for _ in range(config.depth)
        )

    def forward(self, x: Tensor) -> list[Tensor]:
        x = convolve(self.embed, (x - self.mean) / self.std)
        grid = (x.shape[1], x.shape[2])
        table = self.positions[:, 1:].unflatten(1, (self.config.grid, -1)).permute(0, 3, 1, 2)
        table = F.interpolate(table.float(), grid, mode="bicubic", antialias=True)
        x = x + table.permute(0, 2, 3, 1).to(self.positions.dtype)
        first = (self.class_token + self.positions[:, :1]).expand(len(x), -1, -1)
        x, maps = torch.cat([first, x.flatten(1, 2)], 1), []
        for number, block in enumerate(self.blocks, 1):
            x = block(x, grid)
            if number in self.config.taps:
                maps.append(x[:, 1:].unflatten(1, grid))
        return maps


class TokenPyramid(nn.Module):
    """Turn a ViT's maps, all at stride 16, into four at strides 4 to 32, as a Swin gives."""

    def __init__(self, dims: list[int], out_dims: list[int], hidden_dim: int = 192) -> None:
        super().__init__()
        self.mix = nn.Sequential(Linear(sum(dims), hidden_dim), nn.GELU())
        self.levels = nn.ModuleList(
            nn.Sequential(Linear(hidden_dim, dim * factor**2), DepthToSpace(factor))
            for dim, factor in zip(out_dims, (4, 2, 1), strict=False)
        )
        self.levels.append(conv(hidden_dim, out_dims[-1], 2, 2))

    def forward(self, maps: list[Tensor]) -> list[Tensor]:
        x = self.mix(torch.cat([F.layer_norm(x, x.shape[-1:]) for x in maps], -1))
        return [level(x) for level in list(self.levels)[:-1]] + [convolve(self.levels[-1], x)]
