"""The gate that spares photos with no reflection."""

from collections.abc import Sequence

import torch
from einops import rearrange
from torch import Tensor, nn

from ...layers._maps import at_least_float32, global_mean

_OPEN_LOGIT = 10.0


class ReflectionGate(nn.Module):
    """The log-odds of a reflection: a logistic model of the decoder's maps.

    A network that must learn by itself to leave clean photos alone removes too little from the
    rest. So the gate does not act in train mode, and is fitted afterwards. A new one is open.
    """

    weight: Tensor
    bias: Tensor

    def __init__(self, dims: Sequence[int]) -> None:
        super().__init__()
        self.register_buffer("weight", torch.zeros(4 * sum(dims)))
        self.register_buffer("bias", torch.full((1,), _OPEN_LOGIT))

    @staticmethod
    def summarise(decoded: Sequence[Tensor]) -> Tensor:
        """Each channel's mean and deviation: `(2, B, H, W, C)` maps to `(B, features)`."""
        parts = []
        for x in map(at_least_float32, decoded):
            mean = global_mean(x)
            deviation = (global_mean((x - mean).square()) + 1e-8).sqrt()
            parts.append(rearrange(torch.cat([mean, deviation]), "s b 1 1 c -> b (s c)"))
        return torch.cat(parts, 1)

    def forward(self, summary: Tensor) -> Tensor:
        return (summary * self.weight).sum(-1) + self.bias  # autocast would round a matrix product
