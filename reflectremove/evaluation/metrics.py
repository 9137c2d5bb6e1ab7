"""PSNR and SSIM, as each paper computes them."""

from typing import Literal

import numpy as np

from ..errors import needs_extra

with needs_extra("train"):
    from scipy.ndimage import gaussian_filter
    from skimage.metrics import structural_similarity

Protocol = Literal["stored", "gfrrn", "grl"]
PROTOCOLS = {
    "stored": "8-bit output at the stored size; PSNR and 7x7 uniform SSIM per channel",
    "gfrrn": "the GFRRN paper's: both sides resized to multiples of 32 (Real20 and Nature at most "
    "640), the network run whole, output not rounded; PSNR and 7x7 uniform SSIM per channel",
    "grl": "the GRL paper's: 8-bit output; one PSNR over all channels; zero-padded 11x11 Gaussian "
    "SSIM; super-resolution on luma, less a border of the scale; noise not clipped",
}
_PERFECT_MSE = 1e-10  # identical pictures score 100 dB, so that means and JSON stay finite


def score(
    output: np.ndarray, truth: np.ndarray, protocol: Protocol, scale: int = 1
) -> tuple[float, float]:
    """(PSNR, SSIM) of `(C, H, W)` floats in [0, 1]."""
    output, truth = output.astype(np.float64).clip(0, 1), truth.astype(np.float64)
    if protocol != "gfrrn":
        output = (output * 255).round() / 255
    if protocol != "grl":
        ssim = structural_similarity(output, truth, data_range=1, channel_axis=0)
        return float(np.mean(list(map(psnr, output, truth, strict=True)))), float(ssim)
    if scale > 1:
        output, truth = (_luma(x)[:, scale:-scale, scale:-scale] for x in (output, truth))
    return psnr(output, truth), _padded_gaussian_ssim(output, truth)


def psnr(output: np.ndarray, truth: np.ndarray) -> float:
    return float(-10 * np.log10(max(np.mean((output - truth) ** 2), _PERFECT_MSE)))


def _luma(image: np.ndarray) -> np.ndarray:
    if len(image) == 1:
        return image
    return (16 + np.tensordot([65.481, 128.553, 24.966], image, 1)).round()[None] / 255


def _padded_gaussian_ssim(a: np.ndarray, b: np.ndarray) -> float:
    """scikit-image's Gaussian SSIM reflects at the border and then drops it; GRL's does neither."""
    mean_a, mean_b, aa, bb, ab = (
        gaussian_filter(x, 1.5, mode="constant", radius=5, axes=(1, 2))
        for x in (a, b, a * a, b * b, a * b)
    )
    product, squares = mean_a * mean_b, mean_a**2 + mean_b**2
    brightness = (2 * product + 0.01**2) / (squares + 0.01**2)
    structure = (2 * (ab - product) + 0.03**2) / (aa + bb - squares + 0.03**2)
    return float(np.mean(brightness * structure))
