"""Linear, convolution and resampling steps for channels-last maps, `(..., H, W, C)`."""

from typing import Any, get_args

import torch
import torch.nn.functional as F
from torch import Tensor, nn

_HAS_ONEDNN = torch.backends.mkldnn.is_available()


def channels_first(x: Tensor) -> Tensor:
    """View `(..., H, W, C)` as `(N, C, H, W)`, without a copy."""
    return x.reshape(-1, *x.shape[-3:]).permute(0, 3, 1, 2)


def channels_last(x: Tensor, like: Tensor) -> Tensor:
    """Undo `channels_first(like)`."""
    x = x.permute(0, 2, 3, 1)
    return x.reshape(*like.shape[:-3], *x.shape[1:])


def check_maps(x: Tensor, dim: int, streams: int | None = None) -> None:
    """Refuse a tensor that is not a batch of `dim`-channel maps, or `streams` such batches."""
    leading = () if streams is None else (streams,)
    if x.ndim < 4 or x.shape[:-4] != leading or x.shape[-1] != dim:
        layout = "(B, H, W, C)" if streams is None else f"({streams}, B, H, W, C)"
        hint = "; for channels-first maps, wrap the layer in ChannelsFirst"
        raise ValueError(
            f"expected a {layout} tensor with C = {dim}, got {tuple(x.shape)}"
            + hint * (x.ndim >= 4 and x.shape[-3] == dim != x.shape[-1])
        )


def check_choice(name: str, value: str, choices: Any) -> None:
    """Refuse a value that the `Literal` type `choices` lacks."""
    if value not in get_args(choices):
        raise ValueError(f"{name} must be one of {get_args(choices)}, got {value!r}")


class Linear(nn.Linear):
    """`nn.Linear`, on the faster kernel."""

    def forward(self, x: Tensor) -> Tensor:
        plain_cpu = x.is_cpu and x.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
        if not (_HAS_ONEDNN and plain_cpu) or torch.compiler.is_compiling() or x.numel() < 2**15:
            return super().forward(x)
        # A 1x1 convolution runs on oneDNN, which is two to three times faster than MKL on AMD.
        # A dilation changes no result and keeps it there on one thread, but slows gradients.
        dilation = 1 if torch.is_grad_enabled() else 2
        rows = channels_first(x.reshape(1, -1, 1, x.shape[-1]))
        out = F.conv2d(rows, self.weight[:, :, None, None], self.bias, dilation=dilation)
        return out.permute(0, 2, 3, 1).reshape(*x.shape[:-1], -1)


def conv(dim: int, out_dim: int, kernel: int = 3, stride: int = 1, **kwargs: Any) -> nn.Conv2d:
    """A convolution that divides the size by its stride."""
    return nn.Conv2d(dim, out_dim, kernel, stride, (kernel - stride) // 2, **kwargs)


def convolve(layer: nn.Module, x: Tensor) -> Tensor:
    """Apply a channels-first layer to `(..., H, W, C)` maps."""
    return channels_last(layer(channels_first(x)), x)


class Steps(nn.Sequential):
    """`nn.Sequential` for `(..., H, W, C)` maps, whose convolutions get a channels-first view."""

    def __init__(self, *steps: Any) -> None:
        super().__init__(*steps)
        # Noted now, because a tool may later put a wrapper in a convolution's place.
        self.planar = {i for i, x in enumerate(self) if isinstance(x, nn.Conv2d | nn.Upsample)}

    def forward(self, x: Tensor) -> Tensor:
        for index, step in enumerate(self):
            x = convolve(step, x) if index in self.planar else step(x)
        return x


class DepthToSpace(nn.Module):
    """A pixel shuffle of `(..., H, W, C)` maps: channels become `factor` times finer pixels."""

    def __init__(self, factor: int) -> None:
        super().__init__()
        self.factor = factor

    def forward(self, x: Tensor) -> Tensor:
        x = x.unflatten(-1, (-1, self.factor, self.factor))  # (..., H, W, C, down, across)
        return x.movedim((-2, -1), (-4, -2)).flatten(-5, -4).flatten(-3, -2)


def mlp(dim: int, hidden_dim: int) -> nn.Sequential:
    """The feed-forward branch of a transformer block."""
    return nn.Sequential(Linear(dim, hidden_dim), nn.GELU(), Linear(hidden_dim, dim))


def bottleneck(dim: int, reduction: int, out_dim: int, bias: bool = True) -> nn.Sequential:
    """Linear down to `dim / reduction`, ReLU, Linear: the body of a learned gate."""
    hidden = max(dim // reduction, 1)
    return nn.Sequential(Linear(dim, hidden, bias), nn.ReLU(), Linear(hidden, out_dim, bias))


def add_scaled(x: Tensor, branch: Tensor, scale: Tensor) -> Tensor:
    """`x + scale * branch` in one pass, in the dtype of `x`."""
    return torch.addcmul(x, branch, scale.to(x.dtype))


def global_mean(x: Tensor) -> Tensor:
    """Average `(..., H, W, C)` to `(..., 1, 1, C)`."""
    return x.mean((-3, -2), keepdim=True)


def resize_maps(x: Tensor, size: tuple[int, ...]) -> Tensor:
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
