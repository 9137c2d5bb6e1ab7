"""The adversarial loss, with Real-ESRGAN's U-Net discriminator (Wang et al. 2021)."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils.parametrizations import spectral_norm


def _normalised(dim: int, out_dim: int, kernel: int = 3, stride: int = 1) -> nn.Module:
    convolution = spectral_norm(nn.Conv2d(dim, out_dim, kernel, stride, 1, bias=False))
    return nn.Sequential(convolution, nn.LeakyReLU(0.2))


class UNetDiscriminator(nn.Module):
    """`(B, C, H, W)` images, at least 8 pixels a side, to each pixel's log-odds of being real."""

    def __init__(self, channels: int = 3, dim: int = 64) -> None:
        super().__init__()
        dims = [dim, 2 * dim, 4 * dim]
        self.stem = nn.Sequential(nn.Conv2d(channels, dim, 3, padding=1), nn.LeakyReLU(0.2))
        self.down = nn.ModuleList(_normalised(x, 2 * x, 4, 2) for x in dims)
        self.up = nn.ModuleList(_normalised(2 * x, x) for x in reversed(dims))
        self.head = nn.Sequential(
            _normalised(dim, dim), _normalised(dim, dim), nn.Conv2d(dim, 1, 3, padding=1)
        )

    def forward(self, images: Tensor) -> Tensor:
        x, skips = self.stem(images), []
        for down in self.down:
            skips.append(x)
            x = down(x)
        for up, skip in zip(self.up, reversed(skips), strict=True):
            x = skip + up(F.interpolate(x, skip.shape[2:], mode="bilinear"))
        return self.head(x).float()


def adversarial_loss(discriminator: nn.Module, output: Tensor, target: Tensor) -> Tensor:
    """The generator's loss. Its backward pass also gives the discriminator its own gradients."""
    fixed = {name: p.detach() for name, p in discriminator.named_parameters()}
    fooled = F.softplus(-torch.func.functional_call(discriminator, fixed, output)).mean()
    real, fake = discriminator(torch.cat([target, output.detach()])).chunk(2)
    judged = F.softplus(-real).mean() + F.softplus(fake).mean()
    return fooled + (judged - judged.detach())
