"""The Mona adapter, which tunes a frozen transformer with a few convolutions."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .basic import Conv, Linear, channels_first, channels_last, init_linears


class Mona(nn.Module):
    """Multi-cognitive visual adapter, residual included: `(B, H, W, C)` to the same shape."""

    def __init__(self, dim: int, hidden_dim: int = 64, dropout: float = 0.0) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(dim)
        self.norm_scale = nn.Parameter(torch.full((dim,), 1e-6))
        self.input_scale = nn.Parameter(torch.ones(dim))
        self.down = Linear(dim, hidden_dim)
        self.up = Linear(hidden_dim, dim)
        init_linears(self)
        self.conv3 = Conv(hidden_dim, hidden_dim, 3, groups=hidden_dim)
        self.conv5 = Conv(hidden_dim, hidden_dim, 5, groups=hidden_dim)
        self.conv7 = Conv(hidden_dim, hidden_dim, 7, groups=hidden_dim)
        self.mix = Linear(hidden_dim, hidden_dim)
        self.dropout = nn.Dropout(dropout)

    def forward(self, x: Tensor) -> Tensor:
        z = self.down(torch.addcmul(self.norm_scale * self.norm(x), self.input_scale, x))
        # The mean of three convolutions is one convolution with the mean kernel.
        convs = (self.conv3, self.conv5, self.conv7)
        kernel = torch.stack([F.pad(c.weight, ((7 - c.kernel_size[0]) // 2,) * 4) for c in convs])
        bias = torch.stack([c.bias for c in convs if c.bias is not None]).mean(0)
        local = F.conv2d(channels_first(z), kernel.mean(0), bias, padding=3, groups=len(bias))
        z = z + channels_last(local, z)
        return x + self.up(self.dropout(F.gelu(z + self.mix(z))))


def add_mona(swin: nn.Module, hidden_dim: int = 64) -> nn.Module:
    """Add two `Mona` adapters to each block of a timm Swin v1, and freeze everything else.

    Changes `swin` in place and returns it. Unfreeze a new classifier head yourself.
    """
    blocks = [m for m in swin.modules() if type(m).__name__ == "SwinTransformerBlock"]
    if not blocks:
        raise ValueError(f"{type(swin).__name__} is not a timm Swin v1")
    if any(isinstance(module, Mona) for module in swin.modules()):
        raise ValueError("this Swin already has Mona adapters")
    swin.requires_grad_(False)
    for parent in list(swin.modules()):
        for name, child in parent.named_children():
            if child in blocks:
                setattr(parent, name, _AdaptedTimmBlock(child, hidden_dim).train(child.training))
    return swin


class _AdaptedTimmBlock(nn.Module):
    def __init__(self, block: nn.Module, hidden_dim: int) -> None:
        super().__init__()
        like = block.get_parameter("norm1.weight")
        self.block = block
        self.attention_adapter = Mona(len(like), hidden_dim).to(like)
        self.mlp_adapter = Mona(len(like), hidden_dim).to(like)

    def forward(self, x: Tensor) -> Tensor:
        block: Any = self.block
        x = self.attention_adapter(x + block.drop_path1(block._attn(block.norm1(x))))
        return self.mlp_adapter(x + block.drop_path2(block.mlp(block.norm2(x))))

    def set_input_size(self, *args: Any, **kwargs: Any) -> None:
        block: Any = self.block
        block.set_input_size(*args, **kwargs)
