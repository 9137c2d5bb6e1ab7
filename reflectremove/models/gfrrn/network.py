"""GFRRN: separate a photo into transmission, reflection and residual."""

from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..._utils.heap import release_holes, reusing_memory
from ...hub.model import HubModel
from ...layers._maps import DepthToSpace, Linear, Steps, conv, convolve, resize_maps
from ...layers.aflb import GaussianAFLB
from ...layers.dual_stream import DualStreamBlock
from ...layers.mugi import MuGIBlock
from ..backbones.base import Backbone
from ..backbones.swin import Swin, SwinBlock
from ..backbones.vit import TokenPyramid, ViT, ViTBlock, ViTConfig
from ..usage import GateRule, Usage, check_images
from .config import GFRRNConfig, Level
from .gate import ReflectionGate
from .heads import CorrectingHead, PaintingHead


class Separation(NamedTuple):
    """Three `(B, 3, H, W)` layers, unclipped, that sum to about the input."""

    transmission: Tensor
    reflection: Tensor
    residual: Tensor


def _mugi_blocks(dim: int, count: int) -> list[nn.Module]:
    return [MuGIBlock(dim) for _ in range(count)]


class PriorFusion(nn.Module):
    """Join one of the backbone's maps to each stream; the deepest is also brought up a level."""

    def __init__(self, prior_dim: int, level: Level, deepest: bool = False) -> None:
        super().__init__()
        dim = 2 * level.dim if deepest else level.dim
        self.narrow: nn.Module = nn.Identity()
        if prior_dim != dim:
            self.narrow = nn.Sequential(nn.LayerNorm(prior_dim), Linear(prior_dim, dim))
        self.enlarge = DepthToSpace(2) if deepest else nn.Identity()
        dim = dim // 4 if deepest else dim
        self.block = None
        if level.attend_to_prior:
            self.block = DualStreamBlock(dim, level.heads, level.window, attention="window")
        self.widen = Linear(dim, level.dim) if deepest else nn.Identity()

    def forward(self, prior: Tensor, streams: Tensor) -> Tensor:
        prior, streams = self.enlarge(self.narrow(prior)), self.enlarge(streams)
        if self.block is None:
            return self.widen(prior + streams)
        pairs = torch.stack([prior.expand_as(streams), streams]).flatten(1, 2)  # (2, 2B, H, W, C)
        first, second = self.widen(self.block(pairs))
        return (first + second).unflatten(0, (2, -1))


class DecoderLevel(nn.Module):
    """G-AFLB, dual-stream blocks, and a tail that leads to the next finer level."""

    def __init__(self, config: GFRRNConfig, level: Level, finer: Level | None) -> None:
        super().__init__()
        self.frequency = None
        if level.frequency and config.frequency_mask != "none":
            self.frequency = GaussianAFLB(level.dim, level.heads, config.frequency_mask)
        self.blocks = nn.Sequential()
        for _ in range(level.blocks):
            block = DualStreamBlock(
                level.dim,
                level.heads,
                level.window,
                attention=config.attention if level.agents else "window",
                agents=level.agents,
                min_agents=level.min_agents,
            )
            self.blocks.append(block)
        if finer is None:
            self.tail = nn.Sequential(*_mugi_blocks(level.dim, level.tail_blocks))
        else:
            dim = level.dim // 4
            blocks = _mugi_blocks(dim, level.tail_blocks)
            self.tail = nn.Sequential(DepthToSpace(2), *blocks, Linear(dim, finer.dim))

    def forward(self, streams: Tensor, image: Tensor) -> Tensor:
        release_holes(streams)
        if self.frequency is not None:
            streams = self.frequency(streams, image)
        return self.tail(self.blocks(streams))


class GFRRN(HubModel[GFRRNConfig]):
    """Map `(B, 3, H, W)` photos in [0, 1], of any size, to a `Separation`."""

    architecture = "gfrrn"
    config_class = GFRRNConfig
    block_classes = (SwinBlock, ViTBlock, MuGIBlock, DualStreamBlock, GaussianAFLB, CorrectingHead)

    def __init__(self, config: GFRRNConfig) -> None:
        super().__init__(config)
        levels, stride = config.levels, config.finest_stride
        self.backbone: Backbone
        if isinstance(config.backbone, ViTConfig):
            self.backbone = ViT(config.backbone, config.tuning)
            prior_dims = [*(level.dim for level in levels[-3:]), 2 * levels[-1].dim]
            self.pyramid: nn.Module = TokenPyramid(self.backbone.dims, prior_dims)
        else:
            self.backbone = Swin(config.backbone, config.tuning)
            self.pyramid, prior_dims = nn.Identity(), self.backbone.dims
        for parameter in self.backbone.published_parameters().values():
            parameter.requires_grad_(config.tuning == "full" or config.unfrozen)
        self.stem = conv(3, levels[0].dim, stride + 2, stride)
        next_dims = [level.dim for level in levels[1:]] + [2 * levels[-1].dim]
        self.encoder = nn.ModuleList(
            Steps(*_mugi_blocks(level.dim, level.encoder_blocks), conv(level.dim, dim, 2, 2))
            for level, dim in zip(levels, next_dims, strict=True)
        )
        self.fusions = nn.ModuleList(map(PriorFusion, prior_dims[:-1], levels[-3:], strict=True))
        self.fusions.append(PriorFusion(prior_dims[-1], levels[-1], deepest=True))
        self.decoder = nn.ModuleList(
            DecoderLevel(config, level, finer)
            for level, finer in zip(levels, (None, *levels), strict=False)
        )
        dim, refine = levels[0].dim, config.head == "refine"
        self.head = PaintingHead(dim) if config.head == "paint" else CorrectingHead(dim, refine)
        decoded_dims = [dim, *(level.dim for level in levels[:-1])]
        self.gate = ReflectionGate(decoded_dims) if config.gate else None

    @property
    def usage(self) -> Usage:
        config = self.config
        return Usage(
            working_size=config.working_size,
            keep_aspect=config.keep_aspect,
            second_look=config.second_look,
            gate=GateRule(config.gate_threshold, config.gate_allowance) if config.gate else None,
        )

    def _prior(self, image: Tensor) -> list[Tensor]:
        if isinstance(vit := self.config.backbone, ViTConfig):  # one patch for 16x16 pixels
            image = resize_maps(image, tuple(side // 16 * vit.patch for side in image.shape[1:3]))
        return self.pyramid(self.backbone(image))

    def _encode(self, image: Tensor) -> list[Tensor]:
        """Both streams at each level, finest first, joined to the backbone's maps."""
        priors = self._prior(image)
        stem = convolve(self.stem, _ycbcr(image) if self.config.colour == "ycbcr" else image)
        skips = [torch.stack([stem, stem])]  # (2, B, H, W, C): transmission, reflection
        for stage in self.encoder:
            skips.append(stage(skips[-1]))
        for index, fusion, prior in zip(range(-4, 0), self.fusions, priors, strict=True):
            skips[index] = fusion(prior, skips[index])
        return skips

    def _decode(self, skips: list[Tensor], image: Tensor) -> list[Tensor]:
        """Both streams after each level, coarsest first."""
        decoded = [skips.pop()]
        for level in reversed(self.decoder):
            decoded.append(level(decoded[-1] + skips.pop(), image))
        return decoded[1:]

    def forward(self, x: Tensor, *, scored: bool = False) -> Any:
        """With `scored`, return the ungated layers and the gate's `(B,)` logits, for `restore`."""
        check_images(x, channels=3)
        height, width = x.shape[-2:]
        x = F.pad(x, (0, -width % 32, 0, -height % 32), mode="replicate")
        image = x.permute(0, 2, 3, 1).contiguous()
        with reusing_memory(x):
            decoded = self._decode(self._encode(image), image)
            t, r, n = self.head(decoded[-1], x)  # heads take and give (B, 3, H, W)
        logits = None
        if self.gate is not None and (scored or not self.training):
            logits = self.gate(self.gate.summarise(decoded))
            if not scored:
                rule = GateRule(self.config.gate_threshold, self.config.gate_allowance)
                share = rule.share(logits.sigmoid(), t - x).to(x.dtype)
                t, r, n = x + share * (t - x), share * r, share * n
        layers = Separation(*(layer[..., :height, :width] for layer in (t, r, n)))
        return (layers, logits) if scored else layers

    def borrowed_tensors(self) -> tuple[dict[str, Tensor], str | None]:
        tensors = self.backbone.published_parameters()
        return {f"backbone.{k}": v for k, v in tensors.items()}, self.config.backbone.digest


def _ycbcr(image: Tensor) -> Tensor:
    red, green, blue = image.unbind(-1)
    luma = 0.299 * red + 0.587 * green + 0.114 * blue
    return torch.stack([luma, 0.564 * (blue - luma) + 0.5, 0.713 * (red - luma) + 0.5], -1)
