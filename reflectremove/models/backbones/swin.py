"""The Swin v1 backbone, with optional adapters."""

from typing import Annotated

from einops import rearrange
from pydantic import Field
from torch import Tensor, nn

from ..._utils.configs import Few, Width, checked
from ...layers._maps import Linear, Steps, conv, mlp
from ...layers.mona import Mona
from ...layers.window_attention import WindowAttention
from .base import Backbone, Tuning, side_adapters


@checked
class SwinConfig:
    """A Swin's geometry, and where its ImageNet weights are published."""

    dim: Width
    depths: tuple[Few, Few, Few, Few]
    heads: tuple[Few, Few, Few, Few]
    window: Annotated[int, Field(ge=1, le=32)]
    normalise: bool = True  # subtract ImageNet's mean and divide by its deviation
    shift_last_stage: bool = False  # classifiers do not: one window covers their last stage
    adapter_dim: Width = 64
    repo: str | None = None
    revision: str | None = None
    digest: str | None = None  # `tensor_digest` of the published tensors, under our names


class SwinBlock(nn.Module):
    def __init__(
        self, dim: int, heads: int, window: int, shift: bool, tuning: Tuning, adapter_dim: int
    ) -> None:
        super().__init__()
        self.norm1 = nn.LayerNorm(dim)
        self.attention = WindowAttention(dim, heads, window, shift=shift)
        self.norm2 = nn.LayerNorm(dim)
        self.mlp = mlp(dim, 4 * dim)
        self.adapter1 = Mona(dim, adapter_dim) if tuning == "mona" else nn.Identity()
        self.adapter2 = Mona(dim, adapter_dim) if tuning == "mona" else nn.Identity()
        self.adapters = side_adapters(self, self.attention.qkv, tuning, adapter_dim)

    def forward(self, x: Tensor) -> Tensor:
        x = self.adapter1(x + self.attention(self.norm1(x)))
        return self.adapter2(x + self.mlp(self.norm2(x)))


class PatchMerging(nn.Module):
    def __init__(self, dim: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(4 * dim)
        self.reduction = Linear(4 * dim, 2 * dim, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        return self.reduction(self.norm(rearrange(x, "b (h i) (w j) c -> b h w (j i c)", i=2, j=2)))


class Swin(Backbone):
    """Map a `(B, H, W, 3)` image, sides multiples of 32, to four maps at strides 4 to 32.

    Like the detection Swin that the authors use, and unlike timm's, it pads and then shifts.
    """

    def __init__(self, config: SwinConfig, tuning: Tuning = "mona") -> None:
        super().__init__()
        self.config = config
        self.dims = [config.dim * 2**stage for stage in range(4)]
        embed = Steps(conv(3, config.dim, 4, stride=4), nn.LayerNorm(config.dim))
        self.reductions = nn.ModuleList([embed, *map(PatchMerging, self.dims[:-1])])
        self.stages = nn.ModuleList()
        for dim, depth, heads in zip(self.dims, config.depths, config.heads, strict=True):
            shifts = config.shift_last_stage or dim != self.dims[-1]
            blocks = (
                SwinBlock(
                    dim, heads, config.window, shifts and i % 2 == 1, tuning, config.adapter_dim
                )
                for i in range(depth)
            )
            self.stages.append(nn.Sequential(*blocks))

    def forward(self, x: Tensor) -> list[Tensor]:
        if self.config.normalise:
            x = (x - self.mean) / self.std
        maps = []
        for reduction, stage in zip(self.reductions, self.stages, strict=True):
            x = stage(reduction(x))
            maps.append(x)
        return maps
