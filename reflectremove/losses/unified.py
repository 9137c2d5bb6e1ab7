"""GFRRN's four losses, for any network that separates reflections."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..layers._maps import at_least_float32
from ..models.wrapped import stages_of
from .labels import LabelKind, unified_label
from .perceptual import VGG19, PerceptualDistance


def _differences(x: Tensor) -> list[Tensor]:
    """Forward differences along each axis that has any."""
    return [x.diff(dim=axis) for axis in (-2, -1) if x.shape[axis] > 1]


def gradient_loss(output: Tensor, target: Tensor) -> Tensor:
    """L1 between vertical differences, plus the same horizontally."""
    return sum((d.abs().mean() for d in _differences(output - target)), output.new_zeros(()))


def exclusion_loss(transmission: Tensor, reflection: Tensor) -> Tensor:
    """Penalise edges that the two layers share, at three scales."""
    total = transmission.new_zeros(())
    for scale in range(3):
        if scale:
            if min(transmission.shape[-2:]) < 2:
                break
            transmission, reflection = F.avg_pool2d(transmission, 2), F.avg_pool2d(reflection, 2)
        for t, r in zip(_differences(transmission), _differences(reflection), strict=True):
            balance = 2 * t.abs().mean() / (r.abs().mean() + 1e-6)
            shared = (torch.tanh(t / 2) * torch.tanh(balance * r / 2)).square().mean()
            total = total + (shared + 1e-6) ** 0.25
    return total / 6


def rmse_loss(output: Tensor, target: Tensor) -> Tensor:
    """The mean of each image's RMSE: as in mean PSNR, hard images do not drown easy ones."""
    return ((output - target).square().flatten(1).mean(1) + 1e-6).sqrt().mean()


def edge_loss(output: Tensor, target: Tensor) -> Tensor:
    """RMSE between edges at a half and an eighth of the size, where reflected shapes show.

    Most of the plain error is overall brightness, which no network can know; this term ignores it.
    """
    errors = (F.avg_pool2d(output - target, step, ceil_mode=True) for step in (2, 8))
    edges = (d for error in errors for d in _differences(error))
    return sum((rmse_loss(d, d.new_zeros(())) for d in edges), output.new_zeros(()))


def charbonnier_loss(output: Tensor, target: Tensor) -> Tensor:
    """L1, smoothed at zero."""
    return ((output - target).square() + 1e-6).sqrt().mean()


class UnifiedLoss(nn.Module):
    """The content, exclusion, perceptual and reconstruction losses, against the unified label.

    Call it as `loss(outputs, blended, transmission)`, where `outputs` is T, (T,), (T, R) or
    (T, R, N), a dict of them, or a list of stages, whose losses are averaged.
    Terms whose outputs are missing drop out. The defaults are the authors'.

    Args:
        mse, gradient, rmse, edges: the content loss's parts.
        auxiliary: the weight of R's and N's content losses, beside T's.
        exclusion, perceptual, reconstruction: the other terms; `perceptual=0` loads no network.
        label, signed: as in `unified_label`.
        features, feature_weights: the perceptual term's network and a weight for each of its maps.
    """

    def __init__(
        self,
        *,
        mse: float = 0.3,
        gradient: float = 0.6,
        rmse: float = 0.0,
        edges: float = 0.0,
        auxiliary: float = 1.0,
        exclusion: float = 1.0,
        perceptual: float = 0.01,
        reconstruction: float = 0.2,
        label: LabelKind = "unified",
        signed: bool = False,
        features: str | nn.Module = VGG19,
        feature_weights: Sequence[float] | None = None,
    ) -> None:
        super().__init__()
        self.mse, self.gradient, self.rmse, self.edges = mse, gradient, rmse, edges
        self.auxiliary = auxiliary
        self.exclusion, self.perceptual, self.reconstruction = exclusion, perceptual, reconstruction
        self.label, self.signed = label, signed
        self.distance = PerceptualDistance(features, feature_weights) if perceptual else None

    def forward(
        self, outputs: Any, blended: Tensor, transmission: Tensor, reflection: Tensor | None = None
    ) -> Tensor:
        """Return a scalar. `reflection` is read only by `label="source"`."""
        stages = stages_of(outputs)
        return torch.stack(
            [self._stage(x, blended, transmission, reflection) for x in stages]
        ).mean()

    def _stage(
        self,
        layers: Sequence[Tensor],
        blended: Tensor,
        transmission: Tensor,
        reflection: Tensor | None,
    ) -> Tensor:
        if not 1 <= len(layers) <= 3 or any(x.shape != transmission.shape for x in layers):
            raise ValueError(
                f"expected T, (T, R) or (T, R, N), each of shape {tuple(transmission.shape)}; "
                f"got {[tuple(x.shape) for x in layers]}"
            )
        t, *others = map(at_least_float32, layers)
        transmission = at_least_float32(transmission)
        total = self._content(t, transmission) + self._structure(t, transmission)
        if self.distance is not None:
            total = total + self.perceptual * self.distance(t, transmission)
        if not others:
            return total

        r_label, n_label = unified_label(
            blended, transmission, kind=self.label, reflection=reflection, signed=self.signed
        )
        r, n = others[0], n_label
        total = total + self.auxiliary * (self._content(r, r_label) + self._structure(r, r_label))
        if len(others) == 2:
            n = others[1]
            total = total + self.auxiliary * self._content(n, n_label)
        if self.exclusion:
            total = total + self.exclusion * exclusion_loss(t, r)
        return total + self.reconstruction * (t + r + n - blended).abs().mean()

    def _content(self, output: Tensor, target: Tensor) -> Tensor:
        total = self.mse * (output - target).square().mean()
        return total + self.rmse * rmse_loss(output, target) if self.rmse else total

    def _structure(self, output: Tensor, target: Tensor) -> Tensor:
        total = self.gradient * gradient_loss(output, target)
        return total + self.edges * edge_loss(output, target) if self.edges else total
