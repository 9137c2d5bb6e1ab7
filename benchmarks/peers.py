"""Our networks beside spandrel's GRL, with the same weights, each in a process of its own."""

import statistics
import tempfile
from collections.abc import Sequence
from pathlib import Path

import torch

import reflectremove as rr
from reflectremove._utils.devices import pick_precision
from reflectremove.zoo.grl_checkpoints import official_config

from .measure import header, isolated, peak_gb, row, seconds

SIDES = {"tiny": 256, "small": 256, "base": 128}  # spandrel's base takes minutes at 256


def _spandrel(file: Path, device: str) -> tuple[float, float, torch.Tensor]:
    from tests.spandrel_grl import spandrel_grl  # here, so that it adds nothing to our peaks

    imports, config = peak_gb(device), official_config(file.stem)
    size = file.stem.split("_")[2]
    torch.manual_seed(0)
    # With `img_size` set, spandrel builds its masks once, outside the timing.
    model = spandrel_grl(
        size, config.window, config.stripe, config.anchor_factor, img_size=SIDES[size]
    )
    torch.save(model.state_dict(), file)
    time, out = _time_module(
        model.to(device), SIDES[size], device, repeats=0 if device == "cpu" else 3
    )
    return time, peak_gb(device) - imports, out


def _ours(file: Path, device: str) -> tuple[float, float, torch.Tensor, float]:
    imports, model = peak_gb(device), rr.from_pretrained(file, device=device)
    side = SIDES[file.stem.split("_")[2]]
    time, out = _time_module(model, side, device, repeats=0 if device == "cpu" else 3)
    memory, image = peak_gb(device) - imports, torch.rand(3, side, side)
    return time, memory, out, seconds(lambda: rr.restore(model, image), 1, device != "cpu")


@torch.inference_mode()
def _time_module(
    model: torch.nn.Module, side: int, device: str, repeats: int
) -> tuple[float, torch.Tensor]:
    """With no repeats, the first call is timed: on a CPU one call takes up to minutes."""
    x = torch.rand(1, 3, side, side, generator=torch.Generator().manual_seed(0)).to(device)
    outputs = []
    time = seconds(lambda: outputs.append(model(x)[0].cpu()), max(repeats, 1), repeats > 0)
    return time, outputs[-1]


def run_grl(device: str) -> None:
    header(
        "GRL colour denoisers, float32",
        "Size",
        "spandrel s",
        "Ours s",
        "Speed-up",
        "`restore` s",
        "Speed-up",
        "spandrel GB",
        "Ours GB",
        "Largest difference",
    )
    with tempfile.TemporaryDirectory() as scratch:
        for size, side in SIDES.items():
            file = Path(scratch) / f"dn_grl_{size}_c3s25.ckpt"
            theirs, their_memory, expected = isolated(_spandrel, file, device)
            ours, memory, out, restoring = isolated(_ours, file, device)
            difference = (out - expected).abs().max().item()
            row(
                f"{size}, {side}x{side}",
                theirs,
                ours,
                theirs / ours,
                restoring,
                theirs / restoring,
                their_memory,
                memory,
                difference,
            )


def _large(device: str, reduced: bool) -> tuple[float, float]:
    model = rr.gfrrn("large", device=device)
    with torch.autocast(torch.device(device).type, torch.bfloat16, enabled=reduced):
        return _time_module(model, 384, device, repeats=1)[0], peak_gb(device)


def run_large(device: str) -> None:
    header(
        "GFRRN large at 384x384",
        "Network",
        "Median s",
        "Range",
        "Share of spandrel's time",
        "Peak GB, imports included",
    )
    # spandrel's time varies by half from one process to the next, so take turns, three times.
    theirs, ours = [], {"float32": []}
    if pick_precision(torch.device(device)) == torch.bfloat16:
        ours["bfloat16"] = []
    with tempfile.TemporaryDirectory() as scratch:
        for _ in range(3):
            theirs.append(isolated(_spandrel, Path(scratch) / "dn_grl_small_c3s25.ckpt", device)[0])
            for name, runs in ours.items():
                runs.append(isolated(_large, device, name == "bfloat16"))
    yardstick = statistics.median(theirs)
    row("spandrel's GRL small at 256x256", yardstick, _spread(theirs), 1, "")
    for name, runs in ours.items():
        times, memories = zip(*runs, strict=True)
        time = statistics.median(times)
        row(name, time, _spread(times), time / yardstick, max(memories))


def _spread(times: Sequence[float]) -> str:
    return f"{min(times):.3g} to {max(times):.3g}"
