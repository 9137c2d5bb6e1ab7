"""The window-based importance estimator (WIE)."""

from torch import Tensor, nn

from .basic import Conv, Linear, init_linears
from .windows import Size, Windows, as_size, check_maps


class WindowImportanceEstimator(nn.Module):
    """Score each window from 0 to 1: `(B, H, W, C)` to `(B, window rows, window columns)`."""

    def __init__(self, dim: int, window: int | Size = 12) -> None:
        super().__init__()
        hidden = max(dim // 8, 1)
        self.window = as_size(window)
        self.conv = Conv(dim, hidden)
        self.score = Linear(hidden, 1)
        init_linears(self)
        init_conv(self.conv)

    def forward(self, x: Tensor) -> Tensor:
        check_maps(x)
        windows = Windows(x, self.window)
        scores = self.score_windows(windows.split(x).unflatten(1, self.window))
        return scores.view(windows.grid[2], windows.grid[4], -1).permute(2, 0, 1)

    def score_windows(self, windows: Tensor) -> Tensor:
        """`(..., window height, window width, C)` to `(..., 1)`."""
        return self.score(self.conv(windows).relu().mean((-3, -2))).sigmoid()


def init_conv(conv: nn.Conv2d) -> None:
    """He initialisation by the fan-out of one group, with a zero bias."""
    fan_out = conv.kernel_size[0] * conv.kernel_size[1] * conv.out_channels / conv.groups
    nn.init.normal_(conv.weight, std=(2 / fan_out) ** 0.5)
    if conv.bias is not None:
        nn.init.zeros_(conv.bias)
