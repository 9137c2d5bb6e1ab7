"""The one attention function, which picks its kernel on every call."""

import torch
import torch.nn.functional as F
from torch import Tensor

_WIDEST_FUSED_HEAD = 256
_HEAD_ALIGNMENT = 8  # CUDA's fused kernels need it, and the CPU's runs a fifth faster


def attention(
    q: Tensor, k: Tensor, v: Tensor, bias: Tensor | None = None, scale: float | None = None
) -> Tensor:
    """Return `softmax(scale * q @ k.mT + bias) @ v`.

    Args:
        q: `(B, heads, N, d)`.
        k, v: `(B, heads, M, d)`.
        bias: anything that broadcasts to `(B, heads, N, M)`.
        scale: `d ** -0.5` by default.
    """
    width = q.shape[-1]
    scale = width**-0.5 if scale is None else scale
    q, k = q.to(v.dtype), k.to(v.dtype)
    if bias is not None:
        # A bias that is a parameter, or has three axes, silently leaves the fused kernel.
        bias = bias if torch.is_grad_enabled() else bias.detach()
        bias = bias.to(v.dtype)[(None,) * (4 - bias.ndim)]

    if not _fused_is_faster(q, k, v, bias):
        logits = (q * scale) @ k.mT
        return (logits if bias is None else logits + bias).softmax(-1).to(v.dtype) @ v

    q, k, v = (aligned(x) for x in (q, k, v))
    return F.scaled_dot_product_attention(q, k, v, bias, scale=scale)[..., :width]


def aligned(x: Tensor) -> Tensor:
    """Widen heads for the fused kernels, with zeros, which change no dot product."""
    padding = -x.shape[-1] % _HEAD_ALIGNMENT
    return F.pad(x, (0, padding)) if padding else x


def _fused_is_faster(q: Tensor, k: Tensor, v: Tensor, bias: Tensor | None) -> bool:
    if q.shape[-1] > _WIDEST_FUSED_HEAD or q.stride(-1) != 1:
        return False  # no fused kernel takes these
    if not q.is_cpu or not torch.is_grad_enabled():
        return True
    # The fused CPU backward gives no bias gradient, and in 16 bits is ten times slower.
    if bias is not None and bias.requires_grad:
        return False
    return v.dtype.itemsize >= 4 or not (q.requires_grad or k.requires_grad or v.requires_grad)


def split_heads(x: Tensor, heads: int) -> Tensor:
    """`(B, N, C)` to `(B, heads, N, C / heads)`."""
    return x.unflatten(-1, (heads, -1)).transpose(1, 2)


def join_heads(x: Tensor) -> Tensor:
    """`(B, heads, N, d)` to `(B, N, heads * d)`."""
    return x.transpose(1, 2).flatten(2)


def check_heads(dim: int, heads: int) -> None:
    """Refuse a width that the heads cannot share."""
    if heads < 1 or dim % heads:
        raise ValueError(f"{dim} channels cannot be split among {heads} heads")
