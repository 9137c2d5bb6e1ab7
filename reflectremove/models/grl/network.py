"""GRL: restoration with global, regional and local attention."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..._utils.heap import reusing_memory
from ...hub.model import HubModel
from ...layers._bands import BandedLayer
from ...layers._maps import (
    DepthToSpace,
    Steps,
    bottleneck,
    conv,
    convolve,
    global_mean,
    init_linears,
    mlp,
)
from ...layers._windows import fit
from ...layers.stripe_attention import MixedAttention
from ..usage import Usage, check_images
from .config import GRLConfig

_RGB_MEAN = (0.4488, 0.4371, 0.4040)
_HEAD_DIM = 64


class ChannelAttentionConv(nn.Module):
    """CAB, the local branch of the base size."""

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.convs = Steps(conv(dim, dim // 4), nn.GELU(), conv(dim // 4, dim))
        self.gate = bottleneck(dim, 18, dim)

    def forward(self, x: Tensor) -> Tensor:
        x = self.convs(x)
        return x * self.gate(global_mean(x)).sigmoid()


class GRLBlock(BandedLayer):
    """A post-norm transformer layer. `index`, within its stage, sets its shifts and stripe."""

    def __init__(self, config: GRLConfig, index: int, drop_path: float) -> None:
        super().__init__()
        self.drop_path = drop_path
        self.attention = MixedAttention(
            config.dim,
            config.heads,
            config.window,
            (config.stripe[index % 2], config.stripe[1 - index % 2]),
            anchor_factor=config.anchor_factor,
            shift_window=index % 2 == 0,
            shift_stripe=config.shift_stripes and index % 4 >= 2,
        )
        self.conv = ChannelAttentionConv(config.dim) if config.conv_branch else None
        self.norm1 = nn.LayerNorm(config.dim)
        self.mlp = mlp(config.dim, 2 * config.dim)
        self.norm2 = nn.LayerNorm(config.dim)
        init_linears(self.mlp)
        for norm in (self.norm1, self.norm2):  # as in Swin V2, a block starts near the identity
            nn.init.constant_(norm.weight, 0.1)
        self.note_parts()

    def forward(self, x: Tensor) -> Tensor:
        attended = self.attention(x)
        x = x if self.conv is None else x + self.conv(x)
        x = x + self._drop(self.norm1(attended))
        return x + self._drop(self.in_bands(lambda band: self.norm2(self.mlp(band)), x))

    def _drop(self, branch: Tensor) -> Tensor:
        if not self.training or not self.drop_path:
            return branch
        return branch * F.dropout(branch.new_ones(len(branch), 1, 1, 1), self.drop_path)


class GRL(HubModel[GRLConfig]):
    """Map `(B, C, H, W)` images in [0, 1], of any size, to restored ones, `scale` times larger."""

    architecture = "grl"
    config_class = GRLConfig
    block_classes = (GRLBlock,)
    mean: Tensor

    def __init__(self, config: GRLConfig) -> None:
        super().__init__(config)
        dim = config.dim
        self.stem = conv(config.in_channels * config.fold**2, dim)
        self.norm_start = nn.LayerNorm(dim)
        total = sum(config.depths)
        rates = (config.drop_path * layer / max(total - 1, 1) for layer in range(total))
        self.stages = nn.ModuleList(
            nn.Sequential(*(GRLBlock(config, i, next(rates)) for i in range(depth)))
            for depth in config.depths
        )
        self.stage_convs = nn.ModuleList(conv(dim, dim) for _ in config.depths)
        self.norm_end = nn.LayerNorm(dim)
        self.body_conv = conv(dim, dim)
        self.head = _head(config)
        with torch.no_grad():  # and the network near its input, or near the mean
            for parameter in self.head[0].parameters():
                parameter.mul_(0.1)
        mean = _RGB_MEAN if config.in_channels == 3 else (0.0,)
        self.register_buffer("mean", torch.tensor(mean), persistent=False)

    @property
    def usage(self) -> Usage:
        config = self.config
        return Usage(
            config.task,
            config.in_channels,
            config.out_channels,
            config.scale,
            config.padding_unit,
            tile=config.tile,
            tile_margin=config.tile_margin,
        )

    def forward(self, x: Tensor) -> Tensor:
        config = self.config
        check_images(x, config.in_channels)
        height, width = x.shape[-2:]
        image = _padded(x, config.padding_unit)

        cells = (image - self.mean).unflatten(2, (-1, config.fold)).unflatten(1, (-1, config.fold))
        shallow = convolve(self.stem, cells.transpose(2, 3).flatten(3))
        x = self.norm_start(shallow)
        with reusing_memory(x):
            for stage, stage_conv in zip(self.stages, self.stage_convs, strict=True):
                x = x + convolve(stage_conv, stage(x))
        out = self.head(shallow + convolve(self.body_conv, self.norm_end(x)))
        residual = config.scale == 1 and config.in_channels == config.out_channels
        out = out + (image if residual else self.mean)
        return fit(out, height * config.scale, width * config.scale).permute(0, 3, 1, 2)


def _padded(x: Tensor, unit: int) -> Tensor:
    """Channels last, mirrored up to a multiple of `unit`; with zeros if too small to mirror.

    It gathers, and never branches on the size, so that export can leave the size open.
    """
    y, z = (
        n - 1 - (n - 1 - torch.arange((n + unit - 1) // unit * unit, device=x.device)).abs()
        for n in x.shape[2:]
    )
    image = x.permute(0, 2, 3, 1).index_select(1, y.clamp(min=0)).index_select(2, z.clamp(min=0))
    rows, columns = (torch.arange(i.shape[0], device=x.device) == i for i in (y, z))
    return image * ((rows[:, None] & columns) | ((y[-1] >= 0) & (z[-1] >= 0)))[..., None]


def _head(config: GRLConfig) -> nn.Sequential:
    if config.head in ("plain", "direct"):
        factor = config.scale * config.fold
        return Steps(conv(config.dim, config.out_channels * factor**2), DepthToSpace(factor))
    steps: list[nn.Module] = [conv(config.dim, _HEAD_DIM), nn.LeakyReLU(0.01)]
    for factor in (2, 2) if config.scale == 4 else (config.scale,):
        if config.head == "pixelshuffle":
            steps += [conv(_HEAD_DIM, _HEAD_DIM * factor**2), DepthToSpace(factor)]
        else:
            steps += [nn.Upsample(scale_factor=2), conv(_HEAD_DIM, _HEAD_DIM), nn.LeakyReLU(0.2)]
    if config.head == "nearest":
        steps += [conv(_HEAD_DIM, _HEAD_DIM), nn.LeakyReLU(0.2)]
    return Steps(*steps, conv(_HEAD_DIM, config.out_channels))
