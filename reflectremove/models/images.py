"""The input contract that both networks share."""

from torch import Tensor


def check_images(x: Tensor, channels: int) -> None:
    """Refuse anything but a `(B, channels, H, W)` float tensor."""
    if x.ndim != 4 or x.shape[1] != channels or not x.is_floating_point() or not x.numel():
        raise ValueError(
            f"expected a float tensor of shape (B, {channels}, H, W) in [0, 1], "
            f"got {x.dtype} {tuple(x.shape)}"
        )
