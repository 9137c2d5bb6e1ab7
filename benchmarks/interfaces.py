"""The shipped models through the module, `restore` and the command, small and large."""

import tempfile
from functools import partial
from pathlib import Path

import torch

import reflectremove as rr

from .measure import command, header, photo, row, seconds

JOBS = {
    "gfrrn_tiny": [(400, 540), (1080, 1920)],
    "gfrrn_base": [(400, 540)],
    "grl_tiny_denoise": [(321, 481), (1080, 1920), (3000, 4000)],
    "grl_tiny_upscale": [(240, 320), (750, 1000)],
}
_LARGEST_WHOLE_GRL = 500_000  # pixels; the module does not tile


def _time(name: str, height: int, width: int, device: str) -> None:
    model, image = rr.from_pretrained(name, device=device), photo(height, width)
    quick = name.startswith("gfrrn") or height * width <= _LARGEST_WHOLE_GRL
    x = torch.rand(1, 3, height, width, device=device)
    with torch.inference_mode():
        module = seconds(lambda: model(x), 3) if quick else ""
    restoring = seconds(lambda: rr.restore(model, image, force=True), 3) if quick else ""
    with tempfile.TemporaryDirectory() as scratch:
        source, out = Path(scratch) / "in.jpg", Path(scratch) / "out.jpg"
        image.save(source)
        row(
            name,
            f"{width}x{height}",
            module,
            restoring,
            *command("restore", source, "-o", out, "-m", name, "--force", "--device", device),
        )


def run(device: str) -> None:
    header(
        "Each interface",
        "Model",
        "Size",
        "Module s, float32",
        "`restore` s",
        "Command s",
        "Command GB",
    )
    for name, sizes in JOBS.items():
        for height, width in sizes:
            _time(name, height, width, device)


def run_denoiser(device: str) -> None:
    """What folding and fewer blocks give, beside the paper's depth with the same small windows."""
    header("Denoising 12 MP through `restore`", "Network", "Seconds")
    unfolded = rr.grl(window=8, stripe=(16, 16), tile=256, tile_margin=8, device=device)
    models = {"GRL tiny, 16 blocks": unfolded, "Shipped": rr.grl(pretrained=True, device=device)}
    for name, model in models.items():
        row(name, seconds(partial(rr.restore, model, photo(3000, 4000)), 1, warm=False))
