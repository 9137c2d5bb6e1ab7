"""The backbones' published weights: Swin's in timm's layout or the original, and DINOv2's."""

import re
from typing import Any

import torch
from torch import Tensor

from .._utils.tensors import read_safetensors, rename, tensor_digest
from ..errors import WeightsError
from ..hub.transport import download
from ..models.backbones.swin import SwinConfig
from ..models.backbones.vit import ViTConfig

_UNUSED = r"head\..*|norm\d?\..*|.*\.(relative_position_index|attn_mask)"
_RENAMES = (
    (r"^patch_embed\.proj", "reductions.0.0"),
    (r"^patch_embed\.norm", "reductions.0.1"),
    (r"^layers\.(\d)\.blocks", r"stages.\1"),
    (r"\.attn\.", ".attention."),
    ("relative_position_bias_table", "position_table"),
    (r"mlp\.fc1", "mlp.0"),
    (r"mlp\.fc2", "mlp.2"),
)
_DINOV2_RENAMES = (
    (r"^(embeddings\.)?cls_token", "class_token"),
    (r"^embeddings\.position_embeddings|^pos_embed", "positions"),
    (r"^embeddings\.patch_embeddings\.projection|^patch_embed\.proj", "embed"),
    (r"^encoder\.layer", "blocks"),
    (r"attention\.attention\.query|attn\.qkv", "qkv"),
    (r"attention\.output\.dense|attn\.proj", "proj"),
    (r"layer_scale1\.lambda1|ls1\.gamma", "attention_scale"),
    (r"layer_scale2\.lambda1|ls2\.gamma", "mlp_scale"),
    *_RENAMES[-2:],
)


def convert_swin(tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    """Rename a Swin state dict for `Swin`, dropping the classifier and derived buffers."""
    # The original merges patches at the end of a stage, timm at the start of the next.
    late = any(name.startswith("layers.0.downsample") for name in tensors)
    merges = [(rf"^layers\.{i - late}\.downsample", f"reductions.{i}") for i in (1, 2, 3)]
    used = {name: tensor for name, tensor in tensors.items() if not re.fullmatch(_UNUSED, name)}
    return rename(used, (*merges, *_RENAMES))


def convert_dinov2(tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    """Rename a DINOv2 state dict, in the layout of transformers, timm or the authors, for `ViT`."""
    joined = {
        name: torch.cat([tensors[name.replace("query", x)] for x in ("query", "key", "value")])
        if ".query." in name
        else tensor
        for name, tensor in tensors.items()
        if not re.search(r"\.(key|value)\.|mask_token|^(layer)?norm", name)
    }
    return rename(joined, _DINOV2_RENAMES)


def convert_backbone(
    tensors: dict[str, Tensor], config: SwinConfig | ViTConfig
) -> dict[str, Tensor]:
    return convert_swin(tensors) if isinstance(config, SwinConfig) else convert_dinov2(tensors)


def published_tensors(config: SwinConfig | ViTConfig, **hub_options: Any) -> dict[str, Tensor]:
    """Fetch the weights that `config` names, from the cache or the Hub."""
    if config.repo is None:
        raise ValueError("this backbone's config names no published weights")
    path = download(config.repo, "model.safetensors", revision=config.revision, **hub_options)
    tensors = convert_backbone(read_safetensors(path), config)
    if config.digest is not None and tensor_digest(tensors) != config.digest:
        raise WeightsError(
            "the backbone's weights do not match their SHA-256: the cached file is damaged. "
            "Load again with force_download=True."
        )
    return tensors
