"""What the backbones share: published weights that stay frozen, and the ways to tune them."""

from collections.abc import Sequence
from typing import Any, Literal

import torch
from torch import Tensor, nn

from ...layers._maps import Linear

Tuning = Literal["mona", "lora", "adaptformer", "bitfit", "frozen", "full"]
IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_LORA_RANK, _ADAPTFORMER_SCALE = 8, 0.1


class Backbone(nn.Module):
    """Maps a `(B, H, W, 3)` image in [0, 1] to four maps of `dims` channels."""

    dims: list[int]
    mean: Tensor
    std: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("mean", torch.tensor(IMAGENET_MEAN), persistent=False)
        self.register_buffer("std", torch.tensor(IMAGENET_STD), persistent=False)

    def published_parameters(self) -> dict[str, nn.Parameter]:
        """The parameters that the published weights fill: all but the adapters."""
        return {name: p for name, p in self.named_parameters() if ".adapter" not in name}


class _Branch(nn.Module):
    """A bottleneck beside a frozen module, which starts at zero."""

    def __init__(self, beside: nn.Module, dims: Sequence[int], linear: bool) -> None:
        super().__init__()
        self.down, self.up = (
            Linear(dims[0], dims[1], not linear),
            Linear(dims[1], dims[2], not linear),
        )
        self.linear = linear
        for parameter in self.up.parameters():
            nn.init.zeros_(parameter)
        beside.register_forward_hook(self.add_to)

    def add_to(self, module: nn.Module, inputs: tuple[Tensor], output: Tensor) -> Tensor:
        hidden = self.down(inputs[0])
        return output + self.up(hidden if self.linear else _ADAPTFORMER_SCALE * hidden.relu())


class _Shift(nn.Module):
    """A change to a frozen module's bias, kept apart so that only the change is saved."""

    def __init__(self, beside: Any) -> None:
        super().__init__()
        self.shift = nn.Parameter(torch.zeros_like(beside.bias))
        beside.register_forward_hook(self.add_to)

    def add_to(self, module: nn.Module, inputs: tuple[Tensor], output: Tensor) -> Tensor:
        return output + self.shift.to(output.dtype)


def side_adapters(block: Any, qkv: nn.Linear, tuning: Tuning, hidden_dim: int) -> nn.ModuleList:
    """Attach LoRA, AdaptFormer or BitFit to a transformer block that has an `mlp`."""
    dim, adapters = qkv.in_features, nn.ModuleList()
    if tuning == "lora":
        adapters.append(_Branch(qkv, (dim, _LORA_RANK, 3 * dim), linear=True))
    elif tuning == "adaptformer":
        adapters.append(_Branch(block.mlp, (dim, hidden_dim, dim), linear=False))
    elif tuning == "bitfit":
        adapters += [_Shift(x) for x in block.modules() if isinstance(x, nn.Linear | nn.LayerNorm)]
    return adapters
