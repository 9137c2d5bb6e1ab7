"""Bayer mosaics, and the linear interpolation that GRL's demosaicking starts from."""

import torch
import torch.nn.functional as F
from torch import Tensor

# The filters of Malvar, He and Cutler (2004), times 8, as their top-left quarters.
_GREEN = ((0, 0, -1), (0, 0, 2), (-1, 2, 4))
_ALONG_ROW = ((0, 0, 0.5), (0, -1, 0), (-1, 4, 5))
_DIAGONAL = ((0, 0, -1.5), (0, 2, 0), (-1.5, 0, 6))
# For each site of an RGGB cell, the source of R, G and B: 0 is the measured sample, then the
# green, row, column and diagonal filters.
_SOURCES = ((0, 1, 4), (2, 0, 3), (3, 0, 2), (4, 1, 0))


def mosaic(image: Tensor) -> Tensor:
    """Sample `(B, 3, H, W)` through an RGGB filter, to `(B, 1, H, W)`."""
    y, x = _parities(image)
    return image.gather(1, (y + x).expand_as(image[:, :1]))


def _parities(image: Tensor) -> tuple[Tensor, Tensor]:
    y, x = (torch.arange(side, device=image.device) % 2 for side in image.shape[2:])
    return y[:, None], x


def interpolate_mosaic(bayer: Tensor) -> Tensor:
    """`(B, 1, H, W)` RGGB to `(B, 3, H, W)`, unclipped, keeping the measured samples."""
    mirror = [0, 1, 2, 1, 0]
    green, row, diagonal = bayer.new_tensor([_GREEN, _ALONG_ROW, _DIAGONAL])[:, mirror][..., mirror]
    padded = F.pad(
        bayer, (2,) * 4, "reflect" if bayer.shape[2] > 2 < bayer.shape[3] else "replicate"
    )
    filtered = F.conv2d(padded, torch.stack([green, row, row.T, diagonal])[:, None] / 8)
    y, x = _parities(bayer)
    sources = torch.tensor(_SOURCES, device=bayer.device).T[:, 2 * y + x]
    return torch.cat([bayer, filtered], 1).gather(1, sources.expand(len(bayer), -1, -1, -1))
