"""Fetching and caching the official GRL checkpoints."""

import http.client
import shutil
import tempfile
import urllib.request
from pathlib import Path

import torch
from safetensors.torch import save
from torch import Tensor

from .._utils.atomic import write_atomically
from .._utils.tensors import read_safetensors, under
from ..errors import WeightsError
from ..models.grl.network import GRL
from . import table
from .checkpoint_files import read_checkpoint
from .grl_checkpoints import load_grl, official_config

_TIMEOUT_SECONDS = 30


def cached_files(name: str, cache_dir: str | Path | None = None) -> tuple[Path, Path]:
    """Where our copy of a checkpoint lies, and where a user may put the authors' file."""
    folder = Path(cache_dir or torch.hub.get_dir()) / "reflectremove"
    return folder / f"{name}.safetensors", folder / f"{name}.ckpt"


def load_official(
    name: str,
    cache_dir: str | Path | None = None,
    local_files_only: bool = False,
    force_download: bool = False,
) -> GRL:
    """Load an official checkpoint from the cache, fetching it the first time."""
    from huggingface_hub import constants

    cached, by_hand = cached_files(name, cache_dir)
    config, url = official_config(name), f"{table.RELEASE_URL}/{name}.ckpt"
    if cached.exists() and not force_download:
        return load_grl(read_safetensors(cached), config, cached)
    if by_hand.exists() and not force_download:
        tensors, source = read_checkpoint(by_hand), str(by_hand)
    else:
        advice = f"Download {url} and put it in {cached.parent}"
        if local_files_only or constants.HF_HUB_OFFLINE:
            raise WeightsError(f"{name} is not in the cache, and downloads are off. {advice}")
        try:
            tensors, source = _fetch(url), url
        except (OSError, http.client.HTTPException, WeightsError) as error:
            raise WeightsError(f"cannot fetch {name} ({error}). {advice}") from error
    model = load_grl(tensors, config, source)  # only a file that loads is cached
    # The cache keeps the authors' names, so it outlives changes to ours.
    kept = under("model_g.", tensors) or tensors
    write_atomically(cached, save({key: x.contiguous().clone() for key, x in kept.items()}))
    return model


def _fetch(url: str) -> dict[str, Tensor]:
    from rich.console import Console
    from rich.progress import wrap_file

    with (
        tempfile.TemporaryDirectory() as folder,
        urllib.request.urlopen(url, timeout=_TIMEOUT_SECONDS) as reply,
    ):
        path = Path(folder) / url.rsplit("/", 1)[1]
        size = int(reply.headers.get("Content-Length", 0))
        with (
            wrap_file(reply, size, description=path.name, console=Console(stderr=True)) as body,
            path.open("wb") as file,
        ):
            shutil.copyfileobj(body, file)
        return {name: tensor.clone() for name, tensor in read_checkpoint(path).items()}
