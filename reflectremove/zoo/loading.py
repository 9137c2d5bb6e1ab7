"""`from_pretrained`: one door for every source of weights."""

import difflib
import re
from os import PathLike
from pathlib import Path
from typing import Any

import torch
from torch import nn

from .._utils.configs import from_mapping
from .._utils.devices import pick_device
from .._utils.tensors import load_strictly
from ..errors import WeightsError
from ..hub.card import ModelCard
from ..hub.folder import EXTERNAL, read_folder
from ..hub.transport import CONFIG_FILE, HUB, WEIGHTS_FILE
from ..models import GFRRN, GRL, GRLConfig
from ..models.usage import Usage
from ..models.wrapped import declare
from . import table
from .backbone_checkpoints import published_tensors
from .checkpoint_files import read_checkpoint
from .gfrrn_checkpoints import is_gfrrn, load_gfrrn
from .grl_checkpoints import is_grl, load_grl, official_config, stored_config
from .grl_downloads import load_official

Model = GFRRN | GRL
_CLASSES: dict[str, type[Model]] = {cls.architecture: cls for cls in (GFRRN, GRL)}
_CHECKPOINT_SUFFIXES = (".pt", ".pth", ".ckpt", ".safetensors")


def from_pretrained(
    source: str | PathLike[str],
    *,
    device: str | torch.device = "cpu",
    architecture: str | GRLConfig | nn.Module | None = None,
    revision: str | None = None,
    token: str | bool | None = None,
    cache_dir: str | Path | None = None,
    local_files_only: bool = False,
    force_download: bool = False,
) -> Any:
    """Load trained weights strictly, in eval mode and float32.

    Args:
        source: a zoo name, a saved folder, a Hub id, or a checkpoint file of the authors of
            GFRRN, DSIT or GRL.
        device: `"auto"` picks the best.
        architecture: for a GRL file that has no official name, the official name whose
            architecture it shares, or a `GRLConfig`. For the folder of a network that is not
            ours, that network, to be filled.
        revision, token, cache_dir, local_files_only, force_download: as in huggingface_hub.
    """
    target, path = pick_device(device), Path(source).expanduser()
    hub: dict[str, Any] = {
        "cache_dir": cache_dir,
        "local_files_only": local_files_only,
        "force_download": force_download,
    }
    folder = path.parent if path.name == WEIGHTS_FILE else path
    model: Any
    if (folder / CONFIG_FILE).is_file() or (path.is_dir() and source not in table.ZOO):
        model = _load_saved(folder, architecture, token=token, **hub)
    elif isinstance(source, str) and source in table.ZOO:
        model = load_named(source, token, **hub)
    elif path.is_file():
        model = _load_checkpoint(path, architecture)
    elif _is_hub_id(source):
        model = _load_saved(source, architecture, revision=revision, token=token, **hub)
    else:
        close = difflib.get_close_matches(str(source), table.ZOO)
        hint = f"Did you mean {' or '.join(close)}?" if close else "See `reflectremove list`."
        raise WeightsError(
            f"{str(source)!r} is not a zoo name, a file, a folder or a Hub id. {hint}"
        )
    return model.to(target)


def load_named(name: str, token: str | bool | None = None, **hub: Any) -> Model:
    """A model of the zoo, whatever folders are here."""
    if isinstance(entry := table.ZOO[name], table.OfficialGRL):
        return load_official(name, **hub)
    source = HUB + entry.repo if entry.repo else table.WEIGHTS / name
    return _load_saved(source, None, revision=entry.revision, token=token, **hub)


def _is_hub_id(source: str | PathLike[str]) -> bool:
    """`account/name`, unless it looks like a mistyped path."""
    if not isinstance(source, str) or not re.fullmatch(rf"({HUB})?\w[\w.-]*/\w[\w.-]*", source):
        return False
    return not source.endswith(_CHECKPOINT_SUFFIXES) and not Path(source).parent.is_dir()


def _load_saved(
    source: str | PathLike[str], network: Any, revision: str | None = None, **hub: Any
) -> Any:
    manifest, tensors = read_folder(source, revision=revision, **hub)
    name = manifest["architecture"]
    if name == EXTERNAL and not isinstance(network, nn.Module):
        raise WeightsError(
            f"{source} holds a network whose code is not ours. Name it, as -m file.py:factory "
            f"--weights {source}, or as from_pretrained(..., architecture=network)."
        )
    if name != EXTERNAL and name not in _CLASSES:
        raise WeightsError(f"{source} holds a {name!r}, which this release does not know")
    try:
        if name == EXTERNAL:
            load_strictly(network, tensors, source)
            return declare(network, from_mapping(Usage, manifest["config"])).eval()
        config: Any = from_mapping(_CLASSES[name].config_class, manifest["config"])
        if not manifest.get("self_contained", True) and hasattr(config, "backbone"):
            tensors |= {
                f"backbone.{k}": x for k, x in published_tensors(config.backbone, **hub).items()
            }
        model = _CLASSES[name].from_tensors(config, tensors, source)
        model.card = from_mapping(ModelCard, manifest.get("card", {}))
    except WeightsError:
        raise
    except (ValueError, TypeError, RuntimeError) as error:
        raise WeightsError(f"{CONFIG_FILE} of {source} is wrong: {error}") from error
    model.card_subject = model.card, model.checksum()
    return model


def _load_checkpoint(path: Path, architecture: Any) -> Model:
    tensors = read_checkpoint(path)
    if is_gfrrn(tensors):
        return load_gfrrn(tensors, path)
    if not is_grl(tensors):
        raise WeightsError(f"{path} is not a checkpoint of GFRRN's, DSIT's or GRL's authors")
    if isinstance(architecture, GRLConfig):
        return load_grl(tensors, architecture, path)
    if (name := architecture or path.stem) not in table.OFFICIAL:
        if architecture is None and (config := stored_config(tensors)):
            return load_grl(tensors, config, path)
        raise WeightsError(
            f"{name!r} is not an official GRL name, and the file does not reveal its "
            'geometry. Name the architecture it shares, as architecture="dn_grl_small_c3s25" '
            "or --architecture dn_grl_small_c3s25."
        )
    return load_grl(tensors, official_config(name), path)
