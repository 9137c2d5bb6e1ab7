"""The gate that spares photos with no reflection."""

from collections.abc import Sequence

import torch
from einops import rearrange
from torch import Tensor, nn

from ...layers._maps import at_least_float32, global_mean

_OPEN_LOGIT = 10.0


class ReflectionGate(nn.Module):
    """How much of the correction to make, from 0 to 1: a logistic model of the decoder's maps.

    A network that must also learn to leave clean photos alone removes too little from the rest.
    So the gate is open in train mode, and fitted afterwards. A new one is open.

    A faint reflection is the hardest to detect, and removing one wrongly does the least harm. So a
    further `allowance` of the correction, as an RMS in [0, 1] units, passes whatever the odds.
    """

    weight: Tensor
    bias: Tensor

    def __init__(self, dims: Sequence[int], allowance: float = 0.0) -> None:
        super().__init__()
        self.allowance = allowance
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

    def logit(self, summary: Tensor) -> Tensor:
        return (summary * self.weight).sum(-1) + self.bias  # autocast would round a matrix product

    def forward(
        self, layers: Sequence[Tensor], photo: Tensor, decoded: Sequence[Tensor]
    ) -> Sequence[Tensor]:
        """Draw T towards the photo, and R and N towards zero."""
        if self.training:
            return layers
        correction = layers[0] - photo
        size = (at_least_float32(correction).square().mean((1, 2, 3)) + 1e-10).sqrt()
        share = self.logit(self.summarise(decoded)).sigmoid() + self.allowance / size
        share = share.clamp(max=1).to(photo.dtype)[:, None, None, None]
        return photo + share * correction, share * layers[1], share * layers[2]
