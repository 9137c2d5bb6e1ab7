"""GFRRN's heads: the finest streams and the `(B, 3, H, W)` photo to T, R and N of that shape."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ...layers._maps import DepthToSpace, Linear, Steps, channels_first, conv, convolve, resize_maps
from ...layers.mugi import MuGIBlock


class PaintingHead(nn.Module):
    """The paper's head: one convolution draws both layers, and a block draws what is left."""

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.layers = conv(dim, 3)
        self.residual = Steps(MuGIBlock(dim, streams=1), conv(dim, 3))

    def forward(self, streams: Tensor, image: Tensor) -> tuple[Tensor, ...]:
        residual = self.residual(streams[:1] + streams[1:]).tanh()
        layers = torch.cat([convolve(self.layers, streams), residual]).to(image.dtype)
        if layers.shape[2:4] != image.shape[2:]:
            layers = resize_maps(layers, image.shape[2:])
        return layers.movedim(-1, 2).unbind()


class CorrectingHead(nn.Module):
    """T is the input under a predicted gain and offset, so the input's detail costs nothing.

    A finer correction is added: one more offset, or with `refine` a `Refiner`'s.
    """

    def __init__(self, dim: int, refine: bool) -> None:
        super().__init__()
        self.correction = conv(dim, 6)
        self.detail = None if refine else Steps(conv(dim, 12), DepthToSpace(2))
        self.reflection = conv(dim, 6)
        for parameter in self.parameters():
            nn.init.zeros_(parameter)  # start by returning the input
        self.refiner = Refiner(dim) if refine else None

    def forward(self, streams: Tensor, image: Tensor) -> tuple[Tensor, ...]:
        first, second = streams
        gain, offset = _full_size(convolve(self.correction, first), image)
        transmission = image + gain * (image - 0.5) + offset
        if self.detail is not None:
            transmission = transmission + _full_size(self.detail(first), image)[0]
        if self.refiner is not None:
            transmission = transmission + self.refiner(streams, image)
        return transmission, *_full_size(convolve(self.reflection, second), image)


class Refiner(nn.Module):
    """Weights, at twice the streams' resolution, for four terms that are added to the photo.

    The terms are a constant, the photo's shadows, and two bands of its detail. Light that was added
    shows most in shadows, and a weight of -1 on a band erases reflected edges wherever they lie.
    """

    def __init__(self, dim: int, blocks: int = 2) -> None:
        super().__init__()
        wide = 2 * dim
        self.blocks = nn.ModuleList(
            Steps(conv(wide, wide), nn.ReLU(), conv(wide, wide)) for _ in range(blocks)
        )
        self.norm = nn.LayerNorm(wide)
        self.narrow = Linear(wide, dim)
        self.look = conv(3, dim, 6, 2)
        self.weights = Steps(nn.ReLU(), conv(dim, dim), nn.ReLU(), Linear(dim, 12))
        for parameter in self.weights[-1].parameters():
            nn.init.zeros_(parameter)

    def forward(self, streams: Tensor, image: Tensor) -> Tensor:
        x = self.norm(torch.cat(streams.unbind(), -1))
        for block in self.blocks:
            x = x + block(x)
        seen = convolve(self.look, 4 * (image - 0.5).permute(0, 2, 3, 1).contiguous())
        x = seen + resize_maps(self.narrow(x), seen.shape[1:3]).to(seen.dtype)
        offset, shadows, fine, medium = _full_size(self.weights(x), image)
        soft = _blurred(image, 1)
        bands = fine * (image - soft) + medium * (soft - _blurred(soft, 3))
        return offset + shadows * torch.exp(-5 * image.clamp(min=0)) + 4 * bands


def _blurred(x: Tensor, gap: int) -> Tensor:
    """The mean of 3x3 pixels that lie `gap` apart."""
    x = F.pad(x, (gap,) * 4, mode="replicate")
    x = x[..., : -2 * gap, :] + x[..., gap:-gap, :] + x[..., 2 * gap :, :]
    return (x[..., : -2 * gap] + x[..., gap:-gap] + x[..., 2 * gap :]) / 9


def _full_size(maps: Tensor, image: Tensor) -> tuple[Tensor, ...]:
    """`(B, h, w, 3n)` to n maps like `image`."""
    # Planar maps enlarge fastest. The factor keeps an optimiser's first steps small.
    planes = channels_first(0.25 * maps.to(image.dtype))
    return tuple(
        F.interpolate(x.contiguous(), image.shape[2:], mode="bilinear") for x in planes.split(3, 1)
    )
