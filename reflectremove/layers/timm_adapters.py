"""Putting Mona adapters into timm's Swins, ViTs and ConvNeXts."""

from typing import Any

import torch
from torch import Tensor, nn

from .layout import ChannelsFirst
from .mona import Mona


def add_mona(network: nn.Module, hidden_dim: int = 64) -> nn.Module:
    """Add `Mona` after each residual sum of a timm Swin v1, ViT or ConvNeXt, and freeze the rest.

    Changes `network` in place and returns it. Unfreeze a new classifier head yourself.
    """
    if any(isinstance(module, Mona) for module in network.modules()):
        raise ValueError("this network already has Mona adapters")
    frozen, adapted = list(network.parameters()), dict[nn.Module, nn.Module]()
    part: Any
    for part in network.modules():
        kind = f"{type(part).__module__}.{type(part).__name__}".removeprefix("timm.models.")
        if kind == "convnext.ConvNeXtBlock":
            adapter = Mona(part.conv_dw.out_channels, hidden_dim).to(part.conv_dw.weight)
            adapted[part] = nn.Sequential(part, ChannelsFirst(adapter))
        elif kind == "swin_transformer.SwinTransformerBlock":
            adapted[part] = _AdaptedBlock(part, hidden_dim)
        elif kind == "vision_transformer.VisionTransformer":
            for block in part.blocks:
                adapted[block] = wrapper = _AdaptedBlock(block, hidden_dim)
                part.patch_embed.proj.register_forward_hook(wrapper.note_grid)
    if not adapted:
        raise ValueError(f"{type(network).__name__} is not a timm Swin v1, ViT or ConvNeXt")
    for parameter in frozen:
        parameter.requires_grad_(False)
    for parent in list(network.modules()):
        for name, child in parent.named_children():
            if child in adapted:
                setattr(parent, name, adapted[child].train(child.training))
    return network


class _AdaptedBlock(nn.Module):
    """A transformer block with two adapters. Tokens before the patches pass through them."""

    def __init__(self, block: Any, hidden_dim: int) -> None:
        super().__init__()
        like = block.norm1.weight
        self.block, self.grid = block, (0, 0)
        self.attention_adapter = Mona(len(like), hidden_dim).to(like)
        self.mlp_adapter = Mona(len(like), hidden_dim).to(like)
        block.norm2.register_forward_pre_hook(self.adapt_first_sum)

    def note_grid(self, embedding: nn.Module, inputs: object, patches: Tensor) -> None:
        self.grid = (patches.shape[2], patches.shape[3])

    def adapt_first_sum(self, norm: nn.Module, inputs: tuple[Tensor]) -> None:
        """In place, since the block goes on to add its MLP's branch to this same tensor."""
        inputs[0].copy_(self._on_patches(self.attention_adapter, inputs[0].clone()))

    def _on_patches(self, adapter: nn.Module, x: Tensor) -> Tensor:
        tokens, count = x.flatten(1, -2), self.grid[0] * self.grid[1]
        patches = adapter(tokens[:, -count:].unflatten(1, self.grid)).flatten(1, 2)
        return torch.cat([tokens[:, :-count], patches], 1).view(x.shape)

    def forward(self, x: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        if x.ndim == 4:
            self.grid = (x.shape[1], x.shape[2])
        return self._on_patches(self.mlp_adapter, self.block(x, *args, **kwargs))

    def set_input_size(self, *args: Any, **kwargs: Any) -> None:
        self.block.set_input_size(*args, **kwargs)
