"""Using any layer in a channels-first network."""

from typing import Any

from torch import Tensor, nn


class ChannelsFirst(nn.Module):
    """Make `layer` take and give `(..., C, H, W)` maps in place of `(..., H, W, C)` ones."""

    def __init__(self, layer: nn.Module) -> None:
        super().__init__()
        self.layer = layer

    def forward(self, *inputs: Any, **options: Any) -> Any:
        options = {name: _moved(value, -3, -1) for name, value in options.items()}
        return _moved(self.layer(*_moved(inputs, -3, -1), **options), -1, -3)


def _moved(x: Any, source: int, destination: int) -> Any:
    if type(x) is tuple:
        return tuple(_moved(item, source, destination) for item in x)
    return x.movedim(source, destination) if isinstance(x, Tensor) and x.ndim >= 4 else x
