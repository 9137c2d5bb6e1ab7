"""GFRRN reflection removal and GRL restoration for PyTorch."""

import lazy_loader

__version__ = "0.2.0"

# The names in `__init__.pyi` load on first use, so that `--help` does not import torch.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
__all__ = [
    name for name in __all__ if name not in ("train", "evaluate")
]  # `import *` must need no extra
