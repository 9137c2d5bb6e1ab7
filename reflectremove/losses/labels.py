"""The unified label: one reflection target for real and synthetic pairs alike."""

from typing import Literal, get_args

import torch
from torch import Tensor

from ..layers._maps import at_least_float32

LabelKind = Literal["unified", "difference", "source"]
_RADIUS, _SIGMA = 6, 2.3


def unified_label(
    blended: Tensor,
    transmission: Tensor,
    *,
    kind: LabelKind = "unified",
    reflection: Tensor | None = None,
    signed: bool = False,
) -> tuple[Tensor, Tensor]:
    """Return the reflection and residual labels for `(..., C, H, W)` images in [0, 1].

    Args:
        kind: `"unified"` takes the low frequencies of I - T as the reflection. The paper's two
            baselines are `"difference"`, all of I - T, and `"source"`, the `reflection` that a
            synthetic pair was mixed from (I - T for real pairs, which have none).
        signed: do not clip the labels to [0, 1], so that T + R + N = I exactly.
    """
    if kind not in get_args(LabelKind):
        raise ValueError(f"the label must be one of {get_args(LabelKind)}, got {kind!r}")
    if blended.shape != transmission.shape or blended.ndim < 3 or not blended.is_floating_point():
        raise ValueError(
            "expected two float tensors of one shape, (..., C, H, W); got "
            f"{blended.dtype} {tuple(blended.shape)} and {tuple(transmission.shape)}"
        )
    difference = at_least_float32(blended) - at_least_float32(transmission)
    if kind == "unified":
        reflection = _blur_rows(_blur_rows(difference).mT).mT
    elif kind == "difference" or reflection is None:
        reflection = difference
    if signed:
        return reflection, difference - reflection
    reflection = reflection.clamp(0, 1)
    return reflection, (difference - reflection).clamp(0, 1)


def _blur_rows(x: Tensor) -> Tensor:
    """Gaussian blur along the second-last axis, reflecting as often as a short side needs."""
    side = x.shape[-2]
    taps = torch.arange(-_RADIUS, _RADIUS + 1, device=x.device).to(x.dtype)
    kernel = (-0.5 * (taps / _SIGMA) ** 2).softmax(0)
    period = max(2 * side - 2, 1)
    index = torch.arange(-_RADIUS, side + _RADIUS, device=x.device) % period
    padded = x.index_select(-2, torch.minimum(index, period - index))
    blurred = x.new_zeros(x.shape)
    for tap in range(len(taps)):  # not a convolution, which autocast would run in 16 bits
        blurred = torch.addcmul(blurred, padded.narrow(-2, tap, side), kernel[tap])
    return blurred
