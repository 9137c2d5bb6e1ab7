"""Reading the authors' checkpoint files without running anything in them."""

import pickle
import zipfile
from collections.abc import Mapping
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor

from .._utils.tensors import read_safetensors
from ..errors import WeightsError

_CONTAINERS = ("weights", "state_dict", "model_state_dict", "params_ema", "params", "model")
_BUILDERS = ("_rebuild_tensor", "_rebuild_tensor_v2", "_rebuild_parameter")


class _Inert(dict[Any, Any]):
    """Stands in for any class or function: it takes what it is given, and does nothing."""

    def __init__(self, *args: object, **kwargs: object) -> None:
        pass

    def __call__(self, *args: object, **kwargs: object) -> _Inert:
        return _Inert()

    __setstate__ = append = extend = add = __call__
    __hash__ = object.__hash__  # type: ignore[assignment]


class _Unpickler(pickle.Unpickler):
    """Builds tensors and nothing else. `weights_only` would refuse many ordinary files."""

    def find_class(self, module: str, name: str) -> Any:
        if module == "torch._utils" and name in _BUILDERS:
            builder = super().find_class(module, name)
            return lambda *args: builder(*args)  # a pickle can set attributes of what it is handed
        return type("Inert", (_Inert,), {})


_PICKLE = SimpleNamespace(
    __name__="pickle",
    Unpickler=_Unpickler,
    load=lambda file, **options: _Unpickler(file, **options).load(),
)


def read_checkpoint(path: Path) -> dict[str, Tensor]:
    """The state dict in a safetensors or `torch.save` file, out of its container."""
    if path.suffix == ".safetensors":
        return read_safetensors(path)
    try:
        content = _load(path)
    except pickle.UnpicklingError as error:
        raise WeightsError(f"{path} is not a checkpoint, or holds code that is not run") from error
    except Exception as error:  # a damaged pickle can raise anything
        raise WeightsError(f"cannot read {path}: {error or 'the file is empty'}") from error
    for key in _CONTAINERS:
        if isinstance(content, Mapping) and isinstance(content.get(key), Mapping):
            content = content[key]
    items = content.items() if isinstance(content, Mapping) else ()
    tensors = {
        k.removeprefix("module."): v
        for k, v in items
        if isinstance(k, str) and isinstance(v, Tensor)
    }
    if not tensors:
        raise WeightsError(f"{path} holds no state dict")
    return tensors


def _load(path: Path) -> Any:
    with path.open("rb") as file:
        is_zip = file.read(4) == b"PK\3\4"
    if is_zip:
        with zipfile.ZipFile(path) as archive:  # torch would hand TorchScript to its interpreter
            if any(name.lower().endswith("constants.pkl") for name in archive.namelist()):
                raise pickle.UnpicklingError
    return torch.load(path, "cpu", _PICKLE, weights_only=False, mmap=is_zip)
