"""The tensor names in the checkpoints of GFRRN's and DSIT's authors."""

import re

from torch import Tensor

from .._utils.tensors import rename, under
from ..models import GFRRN
from ..models.gfrrn.config import DSIT, LARGE, GFRRNConfig
from .backbone_checkpoints import convert_swin

_UNUSED = r"fre\d\.(conv|score_gen)\..*|.*\.relative_position_index"
_LOCALITY = {
    "0.0": "norm",
    "0.1": "expand",
    "0.2": "local",
    "2.0.ca.1": "channel_gate",
    "3.0": "proj",
}
_PARTS = {
    # Mona
    "my_module_1": "adapter1",
    "my_module_2": "adapter2",
    "gamma": "norm_scale",
    "gammax": "input_scale",
    "project1": "down",
    "project2": "up",
    "adapter_conv.conv1": "conv3",
    "adapter_conv.conv2": "conv5",
    "adapter_conv.conv3": "conv7",
    "adapter_conv.projector": "mix",
    # The residual head's one-stream block
    "lrm.0.block1.0": "lrm.0.locality.norm",
    "lrm.0.block1.1": "lrm.0.locality.expand",
    "lrm.0.block1.2": "lrm.0.locality.local",
    "lrm.0.block1.4.ca.1": "lrm.0.locality.channel_gate",
    "lrm.0.block1.5": "lrm.0.locality.proj",
    "lrm.0.block2.0": "lrm.0.norm",
    "lrm.0.block2.1": "lrm.0.expand",
    "lrm.0.block2.3": "lrm.0.proj",
    "lrm.0.a": "lrm.0.stream_scales.0",
    # MuGI and dual-stream blocks
    **{f"block1.{old}": f"locality.{new}" for old, new in _LOCALITY.items()},
    **{f"feedforward.{old}": f"locality.{new}" for old, new in _LOCALITY.items()},
    "block2.0.0": "norm",
    "block2.0.1": "expand",
    "block2.2.0": "proj",
    "a_l": "stream_scales.0",
    "a_r": "stream_scales.1",
    "a": "attention_scale",
    "norm1.0": "norm",
    "dsia_sa": "within",
    "dsia_ca": "across",
    "relative_position_bias_table": "position_table",
    "dwc": "local",
    "complexity_predictor.0": "window_importance.conv",
    "complexity_predictor.4": "window_importance.score",
    "agent_importance_predictor": "agent_importance",
    "agent_token_bias": "gather_bias",
    "token_agent_bias": "spread_bias",
    # G-AFLB. The release's "h" attention takes the low band, and its "l" the high.
    "conv1": "mining.embed",
    "sigma_generator.1": "mining.cutoff.0",
    "sigma_generator.3": "mining.cutoff.2",
    "channel_cross_h": "low_attention",
    "channel_cross_l": "high_attention",
    "channel_cross_agg": "merge_attention",
    "q": "q.0",
    "q_dwconv": "q.1",
    "kv": "kv.0",
    "kv_dwconv": "kv.1",
    "project_out": "proj",
    "frequency_refine": "modulation",
    "SpatialGate.spatial": "spatial_gate",
    "ChannelGate.mlp": "channel_gate",
    "para1": "branch_scale",
    "para2": "input_scale",
}


def convert_layers(tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    """Rename what is inside each layer; 1x1 kernels become matrices and scales vectors."""
    parts = [(rf"(?<![^.]){re.escape(old)}(?![^.])", new) for old, new in _PARTS.items()]
    renamed = rename(tensors, [(r"\.seq\.", "."), *parts])
    converted = {}
    for name, tensor in renamed.items():
        if re.search(r"(^|\.)b$", name):  # both kinds of block call their second scale "b"
            dual = f"{name[:-1]}attention_scale" in renamed
            name = name[:-1] + ("locality_scale" if dual else "gate_scale")
        if "_scale" in name:
            tensor = tensor.flatten()
        converted[name] = tensor.flatten(1) if tensor.shape[2:] == (1, 1) else tensor
    return converted


def _places(config: GFRRNConfig) -> list[tuple[str, str]]:
    """Where each of the release's layers sits in `GFRRN`."""
    places = {"conv_prior.stem.seq.0": "stem", "out.seq.0": "head.layers"}
    places |= {"aib5.1": "fusions.3.block", "aib5.2.seq.0": "fusions.3.widen"}
    places |= {f"aib{i + 2}.0": f"fusions.{i}.block" for i in range(3)}
    for i, level in enumerate(config.levels):
        places[f"conv_prior.block{i + 1}.2.seq.0"] = f"encoder.{i}.2"
        places[f"conv_prior.block{i + 1}"] = f"encoder.{i}"
        places[f"fre{i}"] = f"decoder.{i}.frequency"
        places[f"lib{i}.{level.blocks + 3}.seq.0"] = f"decoder.{i}.tail.3"
        places |= {f"lib{i}.{j}": f"decoder.{i}.blocks.{j}" for j in range(level.blocks)}
        places |= {f"lib{i}.{level.blocks + j}": f"decoder.{i}.tail.{j}" for j in range(3)}
    return [(rf"^{re.escape(old)}\.", f"{new}.") for old, new in places.items()]


def is_gfrrn(tensors: dict[str, Tensor]) -> bool:
    """Whether these are the tensors of the authors' GFRRN or DSIT."""
    return any(name.startswith(("swin_prior.", "conv_prior.")) for name in tensors)


def load_gfrrn(tensors: dict[str, Tensor], source: object) -> GFRRN:
    """Build the authors' GFRRN, or DSIT, from their state dict."""
    config = (
        LARGE if any(name.startswith("fre") or "my_module" in name for name in tensors) else DSIT
    )
    rest = {
        name: tensor
        for name, tensor in tensors.items()
        if not name.startswith("swin_prior.") and not re.fullmatch(_UNUSED, name)
    }
    backbone = convert_swin(under("swin_prior.", tensors))
    placed = rename(rest, _places(config)) | {f"backbone.{k}": v for k, v in backbone.items()}
    converted = rename(convert_layers(placed), [(r"^lrm\.", "head.residual.")])
    return GFRRN.from_tensors(config, converted, source)
