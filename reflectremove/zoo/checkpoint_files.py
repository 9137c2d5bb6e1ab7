"""Reading the authors' checkpoint files without running anything in them."""

import pickle
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from .._utils.tensors import read_safetensors
from ..errors import WeightsError

_CONTAINERS = ("weights", "state_dict", "params", "model")


class _Inert:
    """Stands in for every class and function that a checkpoint names, and does nothing."""

    def __init__(self, *args: object, **kwargs: object) -> None:
        pass

    def __setstate__(self, state: object) -> None:
        pass


def read_checkpoint(path: Path) -> dict[str, Tensor]:
    """The state dict in a safetensors or `torch.save` file, out of its container."""
    if path.suffix == ".safetensors":
        return read_safetensors(path)
    try:
        content = _load(path)
    except pickle.UnpicklingError as error:  # torch's own text advises turning the guard off
        raise WeightsError(f"{path} is not a checkpoint, or holds code that is not run") from error
    except Exception as error:  # a damaged pickle can raise anything
        raise WeightsError(f"cannot read {path}: {error or 'the file is empty'}") from error
    for key in _CONTAINERS:
        if isinstance(content, Mapping) and isinstance(content.get(key), Mapping):
            content = content[key]
    items = content.items() if isinstance(content, Mapping) else ()
    tensors = {k.removeprefix("module."): v for k, v in items if isinstance(v, Tensor)}
    if not tensors:
        raise WeightsError(f"{path} holds no state dict")
    return tensors


def _load(path: Path) -> Any:
    # A Lightning checkpoint pickles its settings beside the tensors.
    is_zip = zipfile.is_zipfile(path)
    names = torch.serialization.get_unsafe_globals_in_checkpoint(path) if is_zip else []
    with torch.serialization.safe_globals([(_stand_in(name), name) for name in names]):
        return torch.load(path, map_location="cpu", weights_only=True, mmap=is_zip)


def _stand_in(name: str) -> type:
    return _inert_dict if name == "collections.defaultdict" else _Inert  # type: ignore[return-value]


def _inert_dict(*args: object) -> dict[object, object]:
    return {}  # the unpickler sets items only on a true dict
