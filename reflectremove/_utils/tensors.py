"""Reading, renaming, checking and strictly loading state dicts."""

import hashlib
import re
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from ..errors import WeightsError


def read_safetensors(path: Path) -> dict[str, Tensor]:
    """Read a safetensors file, or say why it cannot be read."""
    try:
        return load_file(path)
    except (OSError, SafetensorError) as error:
        raise WeightsError(f"cannot read {path}: {error}") from error


def rename(tensors: Mapping[str, Tensor], rules: Iterable[tuple[str, str]]) -> dict[str, Tensor]:
    """Apply each (pattern, replacement), in order, to every key."""
    compiled = [(re.compile(pattern), replacement) for pattern, replacement in rules]
    renamed = {}
    for name, tensor in tensors.items():
        for pattern, replacement in compiled:
            name = pattern.sub(replacement, name)
        renamed[name] = tensor
    return renamed


def under(prefix: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """The tensors whose keys start with `prefix`, without it."""
    return {k.removeprefix(prefix): v for k, v in tensors.items() if k.startswith(prefix)}


def tensor_digest(tensors: Mapping[str, Tensor]) -> str:
    """SHA-256 of the tensors' float32 values, in the order of their names."""
    digest = hashlib.sha256()
    for name in sorted(tensors):
        digest.update(tensors[name].detach().to("cpu", torch.float32).contiguous().numpy().data)
    return digest.hexdigest()


def check_fit(
    tensors: Mapping[str, Tensor], expected: Mapping[str, Tensor], source: object
) -> None:
    """Raise one error that lists what is missing, unknown or misshapen in `tensors`."""
    faults = {
        "missing": [name for name in expected if name not in tensors],
        "unknown": [name for name in tensors if name not in expected],
        "misshapen": [
            f"{name} is {tuple(tensor.shape)}, not {tuple(expected[name].shape)}"
            for name, tensor in tensors.items()
            if name in expected and tensor.shape != expected[name].shape
        ],
    }
    found = [
        f"{len(names)} {kind} ({'; '.join(names[:3])}{'; ...' * (len(names) > 3)})"
        for kind, names in faults.items()
        if names
    ]
    if found:
        raise WeightsError(f"the tensors of {source} do not fit the model: {', '.join(found)}")


def load_strictly(model: nn.Module, tensors: Mapping[str, Tensor], source: object) -> None:
    """Fill every tensor of `model`, or none. Values are copied: the file may change later."""
    check_fit(tensors, model.state_dict(), source)
    model.load_state_dict(tensors)


class SkipInitialisation(TorchFunctionMode):
    """Build modules without drawing random weights, for a strict load to fill."""

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if getattr(func, "__name__", "") in ("uniform_", "normal_", "kaiming_uniform_"):
            return args[0] if args else kwargs["tensor"]
        return func(*args, **(kwargs or {}))
