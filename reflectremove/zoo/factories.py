"""`gfrrn` and `grl`: a network by size, trained or fresh."""

from os import PathLike
from pathlib import Path
from typing import Any, cast

import torch

from .._utils.configs import with_options
from .._utils.devices import pick_device
from .._utils.tensors import check_fit, under
from ..errors import WeightsError
from ..models import GFRRN, GRL
from ..models.gfrrn import config as gfrrn_config
from ..models.grl.config import task_config
from . import table
from .backbone_checkpoints import convert_backbone, published_tensors
from .checkpoint_files import read_checkpoint
from .loading import Model, load_named

DSIT_HOME = "https://github.com/mingcv/DSIT"


def gfrrn(
    size: str = "tiny",
    *,
    pretrained: bool = False,
    backbone: bool | str | PathLike[str] = False,
    device: str | torch.device = "cpu",
    **options: Any,
) -> GFRRN:
    """Build a GFRRN, in eval mode.

    Args:
        size: `"tiny"`, `"base"`, the paper's `"large"`, or its forerunner `"dsit"`.
        pretrained: load the shipped weights.
        backbone: for training from scratch: True loads the backbone's published weights, and a path
            loads a file of timm's or of the authors'. The rest stays random.
        options: fields of `GFRRNConfig`, such as `attention`, `frequency_mask` and `gate`.
    """
    if size not in gfrrn_config.SIZES:
        raise ValueError(
            f"unknown GFRRN size {size!r}; choose from {', '.join(gfrrn_config.SIZES)}"
        )
    if pretrained:
        if f"gfrrn_{size}" not in table.ZOO:
            raise WeightsError(
                f"no weights of GFRRN {size} are published by us or by GFRRN's authors. DSIT's "
                f'are: download one from {DSIT_HOME} and call from_pretrained("that_file.pt").'
            )
        if backbone:
            raise ValueError("pretrained weights bring their own backbone")
        trained = reconfigured(load_named(f"gfrrn_{size}"), options)
        return cast(GFRRN, trained.to(pick_device(device)))

    model = GFRRN(with_options(gfrrn_config.SIZES[size], options))
    if backbone:
        if backbone is True:
            tensors = published_tensors(model.config.backbone)
        else:
            tensors = read_checkpoint(Path(backbone))
            tensors = convert_backbone(
                under("backbone.", tensors) or tensors, model.config.backbone
            )
        check_fit(tensors, model.backbone.published_parameters(), "the backbone")
        model.backbone.load_state_dict(model.backbone.state_dict() | tensors)
    return model.to(pick_device(device)).eval()


def grl(
    size: str = "tiny",
    *,
    task: str = "denoise",
    pretrained: bool = False,
    channels: int = 3,
    scale: int | None = None,
    sigma: int | None = None,
    quality: int | None = None,
    dataset: str | None = None,
    device: str | torch.device = "cpu",
    **options: Any,
) -> GRL:
    """Build a GRL with the authors' geometry for a task, in eval mode.

    Args:
        size: `"tiny"`, `"small"` or `"base"`.
        task: `"denoise"`, `"sr"`, `"real_sr"`, `"jpeg"`, `"demosaic"`, `"motion_deblur"`,
            `"defocus"` or `"defocus_dual"`.
        pretrained: load the official weights that `channels`, `scale`, `sigma`, `quality` and
            `dataset` select. Tiny `denoise` with none of these, and tiny `real_sr`, are shipped.
        options: fields of `GRLConfig`, such as `window` and `stripe`.
    """
    config = task_config(size, task, channels, scale)
    if not pretrained:
        return GRL(with_options(config, options)).to(pick_device(device)).eval()

    dataset = dataset or ("gopro" if task == "motion_deblur" else None)
    given = {"sigma": sigma, "quality": quality, "dataset": dataset}
    defaults = {"channels": 3, "scale": 1} | dict.fromkeys(given)
    wanted = given | {"channels": channels, "scale": config.scale}
    of_task = {name: entry for name, entry in table.OFFICIAL.items() if entry.task == task}
    names = [n for n, e in of_task.items() if (e.size, defaults | e.choice) == (size, wanted)]
    shipped = {"denoise": ("grl_tiny_denoise", 1), "real_sr": ("grl_tiny_upscale", 4)}
    if size == "tiny" and task in shipped and wanted == defaults | {"scale": shipped[task][1]}:
        names = [shipped[task][0]]
    if not names:
        choices = "; ".join(entry.summary for entry in of_task.values())
        raise WeightsError(f"no GRL {size} weights for {task} match {wanted}. There are: {choices}")
    return cast(GRL, reconfigured(load_named(names[0]), options).to(pick_device(device)))


def reconfigured(model: Model, options: dict[str, Any]) -> Model:
    """`model`'s weights under a changed config, which they must still fit."""
    if not options:
        return model
    if isinstance(model, GFRRN) and options.get("tuning") == "full":
        options = options | {"tuning": model.config.tuning, "unfrozen": True}  # keep any adapters
    config, tensors = with_options(model.config, options), model.state_dict()
    if isinstance(model, GFRRN) and not config.gate:
        tensors = {name: x for name, x in tensors.items() if not name.startswith("gate.")}
    changed = type(model).from_tensors(config, tensors, "the trained model")
    changed.card, changed.card_subject = model.card, model.card_subject
    return changed
