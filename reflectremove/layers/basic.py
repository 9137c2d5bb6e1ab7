"""Linear, convolution and resampling steps for channels-last maps, `(..., H, W, C)`."""

from typing import Any

import torch
import torch.nn.functional as F
from einops import rearrange
from torch import Tensor, nn


def channels_first(x: Tensor) -> Tensor:
    """View `(..., H, W, C)` as `(N, C, H, W)`, without a copy."""
    return x.reshape(-1, *x.shape[-3:]).permute(0, 3, 1, 2)


def channels_last(x: Tensor, like: Tensor) -> Tensor:
    """Undo `channels_first(like)`."""
    x = x.permute(0, 2, 3, 1)
    return x.reshape(*like.shape[:-3], *x.shape[1:])


def linear(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """`F.linear` on the faster kernel."""
    plain_cpu = x.is_cpu and x.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
    if not plain_cpu or x.numel() < 2**15 or torch.compiler.is_compiling():
        return F.linear(x, weight, bias)
    # A 1x1 convolution runs on oneDNN, which is two to three times faster than MKL on AMD.
    rows = channels_first(x.reshape(1, -1, 1, x.shape[-1]))
    out = F.conv2d(rows, weight[:, :, None, None], bias)
    return out.permute(0, 2, 3, 1).reshape(*x.shape[:-1], -1)


class Linear(nn.Linear):
    """`nn.Linear`; on a channels-last map it is a 1x1 convolution."""

    def forward(self, x: Tensor) -> Tensor:
        return linear(x, self.weight, self.bias)


class Conv(nn.Conv2d):
    """A convolution of `(..., H, W, C)` maps. With stride 1 it keeps the size."""

    def __init__(
        self, dim: int, out_dim: int, kernel: int = 3, stride: int = 1, **kwargs: Any
    ) -> None:
        super().__init__(dim, out_dim, kernel, stride, (kernel - stride) // 2, **kwargs)

    def forward(self, x: Tensor) -> Tensor:
        return channels_last(super().forward(channels_first(x)), x)


class PixelShuffle(nn.PixelShuffle):
    """`nn.PixelShuffle` for `(..., H, W, C)` maps."""

    def forward(self, x: Tensor) -> Tensor:
        factor = self.upscale_factor
        return rearrange(x, "... h w (c i j) -> ... (h i) (w j) c", i=factor, j=factor)


def mlp(dim: int, hidden_dim: int) -> nn.Sequential:
    """The feed-forward branch of a transformer block."""
    return nn.Sequential(Linear(dim, hidden_dim), nn.GELU(), Linear(hidden_dim, dim))


def bottleneck(dim: int, reduction: int, out_dim: int, bias: bool = True) -> nn.Sequential:
    """Linear down to `dim / reduction`, ReLU, Linear: the body of a learned gate."""
    hidden = max(dim // reduction, 1)
    return nn.Sequential(Linear(dim, hidden, bias), nn.ReLU(), Linear(hidden, out_dim, bias))


def global_mean(x: Tensor) -> Tensor:
    """Average `(..., H, W, C)` to `(..., 1, 1, C)`."""
    return x.mean((-3, -2), keepdim=True)


def resize(x: Tensor, size: tuple[int, ...]) -> Tensor:
    """Resize `(..., H, W, C)` bilinearly, without antialiasing."""
    return channels_last(F.interpolate(channels_first(x), size, mode="bilinear"), x)


def at_least_float32(x: Tensor) -> Tensor:
    return x.to(torch.promote_types(x.dtype, torch.float32))


def small_normal(*shape: int) -> nn.Parameter:
    """A parameter drawn as transformers draw theirs."""
    return nn.Parameter(nn.init.normal_(torch.empty(shape), std=0.02))


def init_linears(module: nn.Module) -> None:
    """Give every linear layer in `module` small normal weights and a zero bias."""
    for layer in module.modules():
        if isinstance(layer, nn.Linear):
            nn.init.normal_(layer.weight, std=0.02)
            if layer.bias is not None:
                nn.init.zeros_(layer.bias)
