"""Working through large maps in bands, so that what lies between steps stays in the CPU's cache."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

_BAND_ELEMENTS = 2**20
_FEWEST_TOKENS = 4096  # each call lays its weights out anew, which only many tokens repay
_ROWS_PER_REACH = 12  # the overlap is computed twice


class BandedLayer(nn.Module):
    """A layer with steps that can run band by band. Its `__init__` ends with `note_parts`."""

    def note_parts(self) -> None:
        self._parts = tuple(self.modules())[1:]

    def _is_as_built(self) -> bool:
        """A hook expects the whole map, and a part that was swapped in may look further."""
        parts = tuple(self.modules())[1:]
        hooked = any(part._forward_hooks or part._forward_pre_hooks for part in parts)
        return parts == self._parts and not hooked

    def in_bands(
        self, function: Callable[..., Tensor], *maps: Tensor, reach: int = 0, unit: int = 1
    ) -> Tensor:
        """`function(*maps)`, from `(..., H, W, C)` maps to one of the same height.

        `function` may look `reach` rows up and down, or anywhere within its group of `unit` rows.
        """
        x = maps[0]
        if torch.compiler.is_compiling() or torch.is_grad_enabled() or not x.is_cpu:
            return function(*maps)
        height = x.shape[-3]
        rows = height * max(_BAND_ELEMENTS, _FEWEST_TOKENS * x.shape[-1]) // max(x.numel(), 1)
        rows = unit * -(-max(rows, _ROWS_PER_REACH * reach, 1) // unit)
        if 2 * rows > height or not self._is_as_built():
            return function(*maps)
        for top in range(0, height, rows):
            above = min(reach, top)
            band = function(*(part[..., top - above : top + rows + reach, :, :] for part in maps))
            if top == 0:
                out = band.new_empty(*band.shape[:-3], height, *band.shape[-2:])
            out[..., top : top + rows, :, :] = band[..., above : above + rows, :, :]
        return out
