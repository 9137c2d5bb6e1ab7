"""The gate that spares photos with no reflection."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from einops import rearrange
from torch import Tensor, nn

from ...layers._maps import at_least_float32, global_mean
from ..usage import rms

_OPEN_LOGIT = 10.0


class ReflectionGate(nn.Module):
    """The log-odds of a reflection: a logistic model of what the network has computed.

    A network that must learn by itself to leave clean photos alone removes too little from the
    rest. So the gate does not act in train mode, and is fitted afterwards. A new one is open.

    It reads the decoder's maps and, if `token_dims` are given, a ViT's and the correction's size.
    """

    weight: Tensor
    bias: Tensor

    def __init__(self, dims: Sequence[int], token_dims: Sequence[int] = ()) -> None:
        super().__init__()
        self.reads_tokens = bool(token_dims)
        self.register_buffer(
            "weight", torch.zeros(4 * sum(dims) + sum(token_dims) + self.reads_tokens)
        )
        self.register_buffer("bias", torch.full((1,), _OPEN_LOGIT))

    def summarise(
        self, decoded: Sequence[Tensor], prior: Sequence[Tensor], correction: Tensor
    ) -> Tensor:
        """`(B, features)`, led by each channel's mean and deviation in `decoded`."""
        parts = []
        for x in map(at_least_float32, decoded):
            mean = global_mean(x)
            deviation = (global_mean((x - mean).square()) + 1e-8).sqrt()
            parts.append(rearrange(torch.cat([mean, deviation]), "s b 1 1 c -> b (s c)"))
        if self.reads_tokens:
            parts += [F.layer_norm(at_least_float32(x), x.shape[-1:]).mean((1, 2)) for x in prior]
            parts.append(rms(correction).log().flatten(1))
        return torch.cat(parts, 1)

    def forward(self, summary: Tensor) -> Tensor:
        return (summary * self.weight).sum(-1) + self.bias  # autocast would round a matrix product
