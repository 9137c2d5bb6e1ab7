"""Writing a network as ONNX."""

import copy
from os import PathLike
from pathlib import Path

import torch
from torch import Tensor, nn

from .._utils.atomic import check_replaceable, write_atomically
from ..errors import needs_extra
from ..models import Separation
from ..models.wrapped import stages_of, usage_of


class _LastStage(nn.Module):
    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, image: Tensor) -> tuple[Tensor, ...]:
        return tuple(stages_of(self.network(image))[-1][:3])


def export_onnx(
    model: nn.Module, path: str | PathLike[str], size: tuple[int, int], *, overwrite: bool = False
) -> Path:
    """Write `model(x)`, in float32, for one image of `size`, (height, width).

    The input is `image`. GFRRN's outputs are `transmission`, `reflection` and `residual`, and
    GRL's is `restored`.
    """
    with needs_extra("export"):
        import onnxscript  # noqa: F401

    usage, path = usage_of(model), Path(path)
    check_replaceable(path, overwrite)
    if min(size) < 1:
        raise ValueError(f"the size must be at least 1x1, got {size}")
    network = _LastStage(copy.deepcopy(model)).to("cpu", torch.float32).eval()
    example = torch.zeros(1, usage.in_channels, *size)
    with torch.no_grad():
        names = (Separation._fields if usage.task == "reflection" else ("restored",))[
            : len(network(example))
        ]
        program = torch.onnx.export(
            network,
            (example,),
            input_names=["image"],
            output_names=list(names),
            dynamo=True,
            optimize=False,  # runtimes fold constants as they load
            verbose=False,
        )
    assert program is not None
    proto = program.model_proto
    for node in proto.graph.node:
        del node.metadata_props[:]  # stack traces, which hold the paths of this computer
    write_atomically(path, proto.SerializeToString(), overwrite)
    return path
