"""The perceptual distance, on VGG-19 or any feature network."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..errors import WeightsError
from ..models.backbones.base import IMAGENET_MEAN, IMAGENET_STD

VGG19 = "vgg19.tv_in1k"
_VGG_LAYERS = (1, 6, 11, 20, 29)  # relu1_1 to relu5_1
_VGG_WEIGHTS = (1 / 2.6, 1 / 4.8, 1 / 3.7, 1 / 5.6, 10 / 1.5)
_SMALLEST_SIDE = 32  # five halvings


class _VGGFeatures(nn.Module):
    def __init__(self, layers: nn.Sequential) -> None:
        super().__init__()
        self.layers = layers[: _VGG_LAYERS[-1] + 1]

    def forward(self, x: Tensor) -> list[Tensor]:
        maps = []
        for index, layer in enumerate(self.layers):
            x = layer(x)
            if index in _VGG_LAYERS:
                maps.append(x)
        return maps


def _load(name: str) -> nn.Module:
    import timm

    try:
        if name == VGG19:
            return _VGGFeatures(timm.create_model(name, pretrained=True).features)  # type: ignore[arg-type]
        return timm.create_model(name, pretrained=True, features_only=True)
    except Exception as error:  # timm passes on whatever the Hub's client raises
        raise WeightsError(
            f"cannot load the feature network {name!r} ({error}). "
            "Pass another as features=, or set perceptual=0."
        ) from error


class PerceptualDistance(nn.Module):
    """L1 between frozen features of two images.

    `features` is a timm model's name, or a module from ImageNet-normalised images to a feature
    map or a list of them.
    """

    def __init__(
        self, features: str | nn.Module = VGG19, weights: Sequence[float] | None = None
    ) -> None:
        super().__init__()
        self.weights = _VGG_WEIGHTS if weights is None and features == VGG19 else weights
        self.features = _load(features) if isinstance(features, str) else features
        self.features.requires_grad_(False).eval()

    def forward(self, output: Tensor, target: Tensor) -> Tensor:
        self.features.eval()  # also when a parent module was put in training mode
        if any(parameter.device != output.device for parameter in self.features.parameters()):
            self.features.to(output.device)
        with torch.no_grad():
            wanted = self._extract(target)
        weights = self.weights or [1.0] * len(wanted)
        terms = zip(weights, self._extract(output), wanted, strict=True)
        return torch.stack([w * F.l1_loss(a.float(), b.float()) for w, a, b in terms]).sum()

    def _extract(self, x: Tensor) -> list[Tensor]:
        mean, std = (x.new_tensor(v)[:, None, None] for v in (IMAGENET_MEAN, IMAGENET_STD))
        below, right = (max(_SMALLEST_SIDE - side, 0) for side in x.shape[-2:])
        x = F.pad((x - mean) / std, (0, right, 0, below))
        maps = self.features(x.to(next(self.features.parameters(), x).dtype))
        if isinstance(maps, dict):
            return list(maps.values())
        return [maps] if isinstance(maps, Tensor) else list(maps)
