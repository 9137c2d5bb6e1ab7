"""Reading a run's `state.pt`."""

import pickle
import zipfile
from pathlib import Path
from typing import Any

import torch

from ..errors import WeightsError

FORMAT_VERSION = 2


def read_state(path: Path) -> dict[str, Any]:
    try:
        with zipfile.ZipFile(path) as archive:  # torch.load checks no checksum
            if damaged := archive.testzip():
                raise zipfile.BadZipFile(f"{damaged} is damaged")
        content = torch.load(path, map_location="cpu", weights_only=True)
    except (RuntimeError, EOFError, pickle.UnpicklingError, zipfile.BadZipFile) as error:
        raise WeightsError(f"cannot read the training state {path}: {error}") from error
    if content.get("format_version") not in range(1, FORMAT_VERSION + 1):
        raise WeightsError(
            f"{path} is in a format newer than {FORMAT_VERSION}: upgrade reflectremove"
        )
    return content
