"""Writing ONNX: all that `restore` does, at any size, or the bare network at one."""

import copy
from dataclasses import replace
from os import PathLike
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .._utils.atomic import check_replaceable, write_atomically
from ..errors import needs_extra
from ..models import Separation
from ..models.wrapped import stages_of, usage_of
from ..pictures.resizing import resize
from .restoration import restore_views
from .runner import Runner
from .separation import estimate_from, overview_size
from .transfer import no_larger


class _BareNetwork(nn.Module):
    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, image: Tensor) -> tuple[Tensor, ...]:
        return tuple(stages_of(self.network(image))[-1][:3])


class _Restore(nn.Module):
    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network, self.run = network, Runner(network, "float32")
        self.run.usage = replace(self.run.usage, keep_aspect=False)  # a graph has one working size

    def forward(self, image: Tensor) -> tuple[Tensor, ...]:
        if not self.run.usage.working_size:
            return (restore_views(self.run, image.split(3, 1)).clamp(0, 1),)
        size = image.shape[2:]
        overview = resize(image, *overview_size(self.run.usage, *size))
        correction, score = estimate_from(self.run, overview, (1, 1), force=False, fast=False)
        assert correction is not None
        # As changes, the maps are exactly 0 for a photo that needs none.
        gain, offset = (
            F.interpolate(no_larger(x, *size), size, mode="bilinear")
            for x in (correction.gain - 1, correction.offset)
        )
        restored = (image + gain * image + offset).clamp(0, 1)
        return (restored,) if score is None else (restored, score)


def export_onnx(
    model: nn.Module,
    path: str | PathLike[str],
    size: tuple[int, int] | None = None,
    *,
    overwrite: bool = False,
) -> Path:
    """Write a float32 graph whose input is `image`, `(1, 3, H, W)` in [0, 1].

    With no `size`, it does what `restore` does, at any size, and gives `restored`, then `score` if
    the model has a gate. With a (height, width), it is `model(x)` at that size: GFRRN gives
    `transmission`, `reflection` and `residual`, and GRL `restored`.
    """
    with needs_extra("export"):
        from onnxscript import optimizer

    path = Path(path)
    check_replaceable(path, overwrite)
    if size and min(size) < 1:
        raise ValueError(f"the size must be at least 1x1, got {size}")
    network = copy.deepcopy(model).to("cpu", torch.float32).eval()
    usage, sides = usage_of(network), None
    names: tuple[str, ...]
    with torch.no_grad():
        if size:
            graph: nn.Module = _BareNetwork(network)
            example = torch.zeros(1, usage.in_channels, *size)
            names = Separation._fields if usage.task == "reflection" else ("restored",)
            names = names[: len(graph(example))]
        else:
            graph, sides = _Restore(network), ({2: "height", 3: "width"},)
            # An example of several windows each way fixes none of their counts.
            size = (3 * usage.multiple + 5, 4 * usage.multiple + 7)
            example = torch.zeros(1, max(usage.in_channels, 3), *size)
            names = ("restored", "score") if usage.gate else ("restored",)
        program = torch.onnx.export(
            graph.eval(),
            (example,),
            input_names=["image"],
            output_names=list(names),
            dynamic_shapes=sides,
            dynamo=True,
            optimize=False,  # its rewriting takes minutes; the passes below take seconds
            verbose=False,
        )
    assert program is not None
    optimizer.inline(program.model)
    optimizer.fold_constants(program.model)
    optimizer.remove_unused_nodes(program.model)
    proto = program.model_proto
    for node in proto.graph.node:
        del node.metadata_props[:]  # stack traces, which hold the paths of this computer
    write_atomically(path, proto.SerializeToString(), overwrite)
    return path
