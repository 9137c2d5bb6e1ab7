"""Other people's networks: their outputs, and a wrapper that states how to run them."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .._utils.configs import from_mapping
from .usage import Usage

_NAMES = (("transmission", "restored", "t"), ("reflection", "r"), ("residual", "n"))


def stages_of(outputs: Any) -> list[tuple[Tensor, ...]]:
    """A tensor, a tuple, a dict, or a list of such stages, as (T, R, N) for each stage.

    R and N may be missing. A list of up to three tensors of one shape is taken as layers.
    """
    if isinstance(outputs, list) and len(outputs) <= 3:
        shapes = {getattr(item, "shape", None) for item in outputs}
        outputs = tuple(outputs) if len(shapes) == 1 and None not in shapes else outputs
    if isinstance(outputs, list) and outputs:
        return [stage for item in outputs for stage in stages_of(item)]
    if isinstance(outputs, Mapping):
        by_name = {str(name).lower(): layer for name, layer in outputs.items()}
        found = [next((by_name[n] for n in names if n in by_name), None) for names in _NAMES]
        if found[0] is None:
            raise ValueError(
                f"the output has no 'transmission' or 'restored', only {list(outputs)}"
            )
        outputs = tuple(itertools.takewhile(lambda layer: layer is not None, found))
    layers = (outputs,) if isinstance(outputs, Tensor) else outputs
    if not (isinstance(layers, tuple) and layers and isinstance(layers[0], Tensor)):
        raise ValueError(
            f"expected a tensor, tuple, dict or list of stages, got {type(outputs).__name__}"
        )
    return [layers]


def first_output(outputs: Any) -> Tensor:
    """The restored image."""
    return stages_of(outputs)[-1][0]


def usage_of(model: nn.Module) -> Usage:
    """A network that declares nothing is taken to remove reflections, at about 224 pixels."""
    if not isinstance(model, nn.Module):
        raise TypeError(f"expected an nn.Module as the model, got {type(model).__name__}")
    usage = getattr(model, "usage", None)
    return usage if isinstance(usage, Usage) else Usage(working_size=224)


def declare(model: nn.Module, usage: Usage) -> nn.Module:
    """Give `model` this usage, unless it states its own."""
    if not hasattr(model, "usage"):
        model.usage = usage  # type: ignore[assignment]
    return model


class Wrapped(nn.Module):
    """Make a network take images in [0, 1] of any size, and tell `restore` how to run it.

    Args:
        mean, std: the network takes `(image - mean) / std`, and gives its layers likewise.
        multiple: it needs sides that are multiples of this.
        working_size: `restore` shows it a copy with this many pixels, squared. With 0, it works on
            tiles of the picture itself.
        usage: other fields of `Usage`, such as `task`, `scale` and `tile`.
    """

    mean: Tensor
    std: Tensor

    def __init__(
        self,
        network: nn.Module,
        *,
        mean: float | Sequence[float] = 0.0,
        std: float | Sequence[float] = 1.0,
        multiple: int = 1,
        working_size: int | None = None,
        **usage: Any,
    ) -> None:
        super().__init__()
        if working_size is None:
            working_size = 224 if usage.get("task", "reflection") == "reflection" else 0
        self.network = network
        self.usage = from_mapping(
            Usage, {"multiple": multiple, "working_size": working_size} | usage
        )
        for name, value in {"mean": mean, "std": std}.items():
            self.register_buffer(name, torch.tensor(value).float().view(-1, 1, 1), persistent=False)

    def forward(self, x: Tensor) -> Any:
        (height, width), unit, scale = x.shape[-2:], self.usage.multiple, self.usage.scale
        x = F.pad(x, (0, -width % unit, 0, -height % unit), mode="replicate")
        stages = [
            tuple((y * self.std + self.mean)[..., : height * scale, : width * scale] for y in stage)
            for stage in stages_of(self.network((x - self.mean) / self.std))
        ]
        return stages if len(stages) > 1 else stages[0] if len(stages[0]) > 1 else stages[0][0]
