"""The official GRL checkpoints' tensor names."""

import math
import re
from collections import Counter
from typing import Any

from torch import Tensor

from .._utils.configs import from_mapping, with_options
from .._utils.tensors import rename, under
from ..errors import WeightsError
from ..models import GRL, GRLConfig
from ..models.grl.config import task_config
from . import table

_UNUSED = (
    r"(table|index|mask)_(w|sh|sv)(_a2w|_w2a)?|current_val_metric|best_val_metric|best_iter"
    r"|.*(relative_coords_table|relative_position_index|attn_mask).*"
)
_FIRST_SCALE = "layers.0.blocks.0.attn.window_attn.attn_transform.logit_scale"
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


def _generator(tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    return under("model_g.", tensors) or under("model.", tensors) or tensors


def stored_geometry(tensors: dict[str, Tensor]) -> dict[str, Any]:
    """The window, stripe and anchor factor, if the file kept the tables that reveal them."""
    shapes = {name: x.shape for name, x in _generator(tensors).items()}
    if not {"table_w", "table_sh", "index_sh_a2w"} <= shapes.keys():
        return {}
    factor = math.isqrt(max(shapes["index_sh_a2w"]) // min(shapes["index_sh_a2w"]))
    # A table has a row for each offset between a token and an anchor: side + side / factor - 1.
    stripe = tuple((rows + 1) * factor // (factor + 1) for rows in shapes["table_sh"][1:3])
    return {"window": (shapes["table_w"][1] + 1) // 2, "stripe": stripe, "anchor_factor": factor}


def stored_config(tensors: dict[str, Tensor]) -> GRLConfig | None:
    """The config that a file reveals, or None if any of it would be a guess."""
    geometry, shapes = (
        stored_geometry(tensors),
        {k: x.shape for k, x in _generator(tensors).items()},
    )
    if not geometry or not {"conv_first.weight", _FIRST_SCALE} <= shapes.keys():
        return None
    dim, channels = shapes["conv_first.weight"][:2]
    ups = [
        shape for name, shape in shapes.items() if re.fullmatch(r"upsample\.up\.\d\.weight", name)
    ]
    if "conv_up2.weight" in shapes:
        head, scale = "nearest", 4
    elif ups and "conv_last.weight" not in shapes:
        head, scale = "direct", math.isqrt(ups[0][0] // channels)
    else:
        head, scale = (
            "pixelshuffle" if ups else "plain",
            math.prod(math.isqrt(x[0] // x[1]) for x in ups),
        )
    blocks = Counter(
        m[1] for name in shapes if (m := re.fullmatch(r"layers\.(\d+)\..*norm1\.bias", name))
    )
    found = geometry | {
        "dim": dim,
        "depths": [blocks[str(i)] for i in range(len(blocks))],
        "head": head,
    }
    found |= {
        "heads": shapes[_FIRST_SCALE][0],
        "conv_branch": any(".cab." in k for k in shapes),
        "scale": scale,
    }
    found |= {"in_channels": channels, "out_channels": min(channels, 3)}
    # No tensor shows whether stripes shift. All the authors' geometries do. Their class does not by
    # default, so a network that kept its default stripe, as APISR's, is taken not to.
    if geometry["stripe"] == (8, 8):
        return from_mapping(
            GRLConfig, found | {"task": "sr" if scale > 1 else "paired", "shift_stripes": False}
        )
    for like in map(official_config, table.OFFICIAL):
        if all(getattr(like, name) == found[name] for name in (*geometry, "scale", "in_channels")):
            return with_options(like, found)
    return None


def convert_grl(tensors: dict[str, Tensor], config: GRLConfig) -> dict[str, Tensor]:
    """Rename the authors' state dict for `GRL`."""
    tensors = _generator(tensors)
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
    for name, value in stored_geometry(tensors).items():
        if getattr(config, name) != value:
            raise WeightsError(
                f"{source} has {name} {value}, but the architecture has {getattr(config, name)}"
            )
    return GRL.from_tensors(config, convert_grl(tensors, config), source)
