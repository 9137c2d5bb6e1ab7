"""The Mona adapter, which tunes a frozen transformer with a few convolutions."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ._maps import Linear, channels_first, channels_last, check_maps, conv, init_linears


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
        self.conv3 = conv(hidden_dim, hidden_dim, 3, groups=hidden_dim)
        self.conv5 = conv(hidden_dim, hidden_dim, 5, groups=hidden_dim)
        self.conv7 = conv(hidden_dim, hidden_dim, 7, groups=hidden_dim)
        self.mix = Linear(hidden_dim, hidden_dim)
        self.dropout = nn.Dropout(dropout)

    def forward(self, x: Tensor) -> Tensor:
        check_maps(x, len(self.input_scale))
        z = self.down(torch.addcmul(self.norm_scale * self.norm(x), self.input_scale, x))
        planes = channels_first(z)
        z = z + channels_last(self.conv3(planes) + self.conv5(planes) + self.conv7(planes), z) / 3
        return x + self.up(self.dropout(F.gelu(z + self.mix(z))))
