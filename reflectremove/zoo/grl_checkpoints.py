"""The official GRL checkpoints' tensor names."""

import re

from torch import Tensor

from .._utils.tensors import rename, under
from ..models import GRL, GRLConfig
from ..models.grl.config import task_config
from . import table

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
