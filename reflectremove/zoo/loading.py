"""`from_pretrained`: one door for every source of weights."""

import difflib
import re
from os import PathLike
from pathlib import Path
from typing import Any

import torch

from .._utils.configs import from_mapping
from .._utils.devices import pick_device
from .._utils.tensors import read_safetensors
from ..errors import WeightsError
from ..hub.card import ModelCard
from ..hub.manifest import read_manifest
from ..hub.transport import CONFIG_FILE, WEIGHTS_FILE, locate
from ..models import GFRRN, GRL, GRLConfig
from . import table
from .backbone_checkpoints import published_tensors
from .checkpoint_files import read_checkpoint
from .gfrrn_checkpoints import is_gfrrn, load_gfrrn
from .grl_checkpoints import is_grl, load_grl, official_config
from .grl_downloads import load_official

Model = GFRRN | GRL
_CLASSES: dict[str, type[Model]] = {cls.architecture: cls for cls in (GFRRN, GRL)}
_CHECKPOINT_SUFFIXES = (".pt", ".pth", ".ckpt", ".safetensors")


def from_pretrained(
    source: str | PathLike[str],
    *,
    device: str | torch.device = "cpu",
    architecture: str | GRLConfig | None = None,
    revision: str | None = None,
    token: str | bool | None = None,
    cache_dir: str | Path | None = None,
    local_files_only: bool = False,
    force_download: bool = False,
) -> Model:
    """Load trained weights strictly, in eval mode and float32.

    Args:
        source: a zoo name, a saved folder, a Hub id, or a checkpoint file of the authors of
            GFRRN, DSIT or GRL.
        device: `"auto"` picks the best.
        architecture: for a GRL file that has no official name, the official name whose
            architecture it shares, or a `GRLConfig`.
        revision, token, cache_dir, local_files_only, force_download: as in huggingface_hub.
    """
    target, path = pick_device(device), Path(source).expanduser()
    cache: dict[str, Any] = {
        "cache_dir": cache_dir,
        "local_files_only": local_files_only,
        "force_download": force_download,
    }
    entry = table.ZOO.get(source) if isinstance(source, str) else None
    if isinstance(entry, table.OfficialGRL):
        model: Model = load_official(str(source), **cache)
    elif entry is not None:
        folder = entry.repo or table.WEIGHTS / str(source)
        model = _load_saved(folder, revision=entry.revision, token=token, **cache)
    elif path.is_dir() or (path.name == WEIGHTS_FILE and path.with_name(CONFIG_FILE).is_file()):
        model = _load_saved(path if path.is_dir() else path.parent, token=token, **cache)
    elif path.is_file():
        model = _load_checkpoint(path, architecture)
    elif _is_hub_id(source):
        model = _load_saved(source, revision=revision, token=token, **cache)
    else:
        close = difflib.get_close_matches(str(source), table.ZOO)
        hint = f"Did you mean {' or '.join(close)}?" if close else "See `reflectremove list`."
        raise WeightsError(
            f"{str(source)!r} is not a zoo name, a file, a folder or a Hub id. {hint}"
        )
    return model.to(target)


def _is_hub_id(source: str | PathLike[str]) -> bool:
    """`account/name`, unless it looks like a mistyped path."""
    if not isinstance(source, str) or not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", source):
        return False
    return not source.endswith(_CHECKPOINT_SUFFIXES)


def _load_saved(source: str | PathLike[str], revision: str | None = None, **hub: Any) -> Model:
    manifest = read_manifest(source, revision=revision, **hub)
    if (cls := _CLASSES.get(name := manifest["architecture"])) is None:
        raise WeightsError(f"{source} holds a {name!r}, which this release does not know")
    try:
        config: Any = from_mapping(cls.config_class, manifest["config"])
        card = from_mapping(ModelCard, manifest.get("card", {}))
    except ValueError as error:
        raise WeightsError(f"{CONFIG_FILE} of {source} is wrong: {error}") from error
    tensors = read_safetensors(locate(source, WEIGHTS_FILE, revision=revision, **hub))
    if not manifest.get("self_contained", True):
        tensors |= {
            f"backbone.{k}": v for k, v in published_tensors(config.backbone, **hub).items()
        }
    model = cls.from_tensors(config, tensors, source)
    model.card = card
    return model


def _load_checkpoint(path: Path, architecture: str | GRLConfig | None) -> Model:
    tensors = read_checkpoint(path)
    if is_gfrrn(tensors):
        return load_gfrrn(tensors, path)
    if not is_grl(tensors):
        raise WeightsError(f"{path} is not a checkpoint of GFRRN's, DSIT's or GRL's authors")
    if isinstance(architecture, GRLConfig):
        return load_grl(tensors, architecture, path)
    if (name := architecture or path.stem) not in table.OFFICIAL:
        raise WeightsError(
            f"{name!r} is not an official GRL name, and a file does not reveal its window and "
            'stripe sizes. Name the architecture it shares, as architecture="dn_grl_small_c3s25" '
            "or --architecture dn_grl_small_c3s25."
        )
    return load_grl(tensors, official_config(name), path)
