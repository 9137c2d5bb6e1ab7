"""GFRRN reflection removal and GRL restoration for PyTorch."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .card import ModelCard as ModelCard
    from .errors import PictureError as PictureError
    from .errors import WeightsError as WeightsError
    from .inference.api import restore as restore
    from .inference.export import export_onnx as export_onnx
    from .training.labels import unified_label as unified_label
    from .training.loop import train as train
    from .training.losses import UnifiedLoss as UnifiedLoss
    from .training.recipe import Recipe as Recipe
    from .zoo.factories import gfrrn as gfrrn
    from .zoo.factories import grl as grl
    from .zoo.loading import from_pretrained as from_pretrained
    from .zoo.table import list_pretrained as list_pretrained

__version__ = "0.1.0"

# Loaded on first use, so that importing the package, and `--help`, do not import torch.
_HOMES = {
    "ModelCard": "card",
    "PictureError": "errors",
    "WeightsError": "errors",
    "restore": "inference.api",
    "export_onnx": "inference.export",
    "unified_label": "training.labels",
    "train": "training.loop",
    "UnifiedLoss": "training.losses",
    "Recipe": "training.recipe",
    "gfrrn": "zoo.factories",
    "grl": "zoo.factories",
    "from_pretrained": "zoo.loading",
    "list_pretrained": "zoo.table",
}
__all__ = [name for name in _HOMES if name != "train"]  # `import *` must need no extra


def __getattr__(name: str) -> Any:
    if name in ("layers", "models"):
        return import_module(f".{name}", __name__)
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_HOMES[name]}", __name__), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *_HOMES})
