"""The official GRL checkpoints: their tensor names, and their download."""

import http.client
import re
import shutil
import tempfile
import urllib.request
from pathlib import Path

import torch
from safetensors.torch import save
from torch import Tensor

from ..atomic import write_atomically
from ..errors import WeightsError
from ..models import GRL, GRLConfig
from ..models.grl_config import task_config
from ..tensors import read_safetensors, rename, under
from . import table
from .checkpoint_files import read_checkpoint

_TIMEOUT_SECONDS = 30
_UNUSED = (
    r"(table|index|mask)_(w|sh|sv)(_a2w|_w2a)?|current_val_metric|best_val_metric|best_iter"
    r"|.*(relative_coords_table|relative_position_index|attn_mask).*"
)
_RENAMES = (
    (r"^conv_first", "stem"),
    (r"^conv_after_body", "body_conv"),
    (r"^layers\.(\d+)\.conv", r"stage_convs.\1"),
    (r"^layers\.(\d+)\.blocks", r"stages.\1"),
    (r"\.attn\.", ".attention."),
    (r"qkv\.body", "qkv"),
    (r"anchor\.body\.0\.reduction", "stripes.anchor"),
    (r"window_attn\.attn_transform", "windows"),
    (r"stripe_attn\.attn_transform1", "stripes.gather"),
    (r"stripe_attn\.attn_transform2", "stripes.spread"),
    ("cpb_mlp", "position_mlp"),
    (r"mlp\.fc1", "mlp.0"),
    (r"mlp\.fc2", "mlp.2"),
    (r"cab\.3\.attention\.1", "gate.0"),
    (r"cab\.3\.attention\.3", "gate.2"),
    (r"cab\.", "convs."),
)
# The convolutions of each head, in order, and their places in ours.
_HEADS = {
    "plain": {"conv_last": 0},
    "direct": {"upsample.up.0": 0},
    "pixelshuffle": {
        "conv_before_upsample.0": 0,
        "upsample.up.0": 2,
        "upsample.up.2": 4,
        "conv_last": 4,
    },
    "nearest": {
        "conv_before_upsample.0": 0,
        "conv_up1": 3,
        "conv_up2": 6,
        "conv_hr": 8,
        "conv_last": 10,
    },
}


def is_grl(tensors: dict[str, Tensor]) -> bool:
    """Whether these are the tensors of the authors' GRL."""
    return any(".stripe_attn." in name for name in tensors)


def convert_grl(tensors: dict[str, Tensor], config: GRLConfig) -> dict[str, Tensor]:
    """Rename the authors' state dict for `GRL`."""
    tensors = under("model_g.", tensors) or under("model.", tensors) or tensors
    head = _HEADS[config.head] | (
        {"conv_last": 6} if (config.head, config.scale) == ("pixelshuffle", 4) else {}
    )
    rules = [*_RENAMES, *((f"^{re.escape(old)}", f"head.{index}") for old, index in head.items())]
    used = rename({k: v for k, v in tensors.items() if not re.fullmatch(_UNUSED, k)}, rules)
    return {
        name: tensor.flatten(1) if ".gate." in name and tensor.ndim == 4 else tensor
        for name, tensor in used.items()
    }


def official_config(name: str) -> GRLConfig:
    entry = table.OFFICIAL[name]
    return task_config(
        entry.size, entry.task, entry.choice.get("channels", 3), entry.choice.get("scale")
    )


def load_grl(tensors: dict[str, Tensor], config: GRLConfig, source: object) -> GRL:
    return GRL.from_tensors(config, convert_grl(tensors, config), source)


def load_official(
    name: str,
    cache_dir: str | Path | None = None,
    local_files_only: bool = False,
    force_download: bool = False,
) -> GRL:
    """Load an official checkpoint from the cache, fetching it the first time."""
    from huggingface_hub import constants

    folder = Path(cache_dir or torch.hub.get_dir()) / "reflectremove"
    cached, by_hand = folder / f"{name}.safetensors", folder / f"{name}.ckpt"
    config, url = official_config(name), f"{table.RELEASE_URL}/{name}.ckpt"
    if cached.exists() and not force_download:
        return load_grl(read_safetensors(cached), config, cached)
    if by_hand.exists() and not force_download:
        tensors, source = read_checkpoint(by_hand), str(by_hand)
    else:
        advice = f"Download {url} and put it in {folder}"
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
