"""The window-based importance estimator (WIE)."""

from torch import Tensor, nn

from ._maps import Linear, check_maps, conv, convolve, init_linears
from ._windows import Size, Windows, as_size


class WindowImportanceEstimator(nn.Module):
    """Score each window from 0 to 1: `(B, H, W, C)` to `(B, window rows, window columns)`."""

    def __init__(self, dim: int, window: int | Size = 12) -> None:
        super().__init__()
        hidden = max(dim // 8, 1)
        self.dim, self.window = dim, as_size(window)
        self.conv = conv(dim, hidden)
        self.score = Linear(hidden, 1)
        init_linears(self)
        init_conv(self.conv)

    def forward(self, x: Tensor) -> Tensor:
        check_maps(x, self.dim)
        windows = Windows(x, self.window)
        maps = convolve(self.conv, windows.split(x).unflatten(1, self.window))
        scores = self.score(maps.relu().mean((1, 2))).sigmoid()
        return scores.view(windows.rows, windows.columns, -1).permute(2, 0, 1)


def init_conv(conv: nn.Conv2d) -> None:
    """He initialisation by the fan-out of one group, with a zero bias."""
    fan_out = conv.kernel_size[0] * conv.kernel_size[1] * conv.out_channels / conv.groups
    nn.init.normal_(conv.weight, std=(2 / fan_out) ** 0.5)
    if conv.bias is not None:
        nn.init.zeros_(conv.bias)
