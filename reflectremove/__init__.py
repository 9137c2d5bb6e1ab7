"""GFRRN reflection removal and GRL restoration for PyTorch."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .errors import PictureError as PictureError
    from .errors import WeightsError as WeightsError
    from .hub.card import ModelCard as ModelCard
    from .inference.api import restore as restore
    from .inference.export import export_onnx as export_onnx
    from .losses.labels import unified_label as unified_label
    from .losses.unified import UnifiedLoss as UnifiedLoss
    from .training.loop import train as train
    from .training.recipe import Recipe as Recipe
    from .zoo.factories import gfrrn as gfrrn
    from .zoo.factories import grl as grl
    from .zoo.loading import from_pretrained as from_pretrained
    from .zoo.table import list_pretrained as list_pretrained

__version__ = "0.1.0"

# Loaded on first use, so that importing the package, and `--help`, do not import torch.
_HOMES = {
    "ModelCard": "hub.card",
    "PictureError": "errors",
    "WeightsError": "errors",
    "restore": "inference.api",
    "export_onnx": "inference.export",
    "unified_label": "losses.labels",
    "train": "training.loop",
    "UnifiedLoss": "losses.unified",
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
