"""The default GFRRN on large JPEGs, file to file. It is forced: a clean photo is only copied."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from PIL import Image

import reflectremove as rr

from .measure import command, header, photo, row, seconds

SIZES = {12: (3000, 4000), 48: (6000, 8000), 200: (12240, 16320)}


def run(device: str) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder, model = Path(scratch), rr.gfrrn(pretrained=True, device=device)
        out, files = folder / "out.jpg", {size: folder / f"{size}.jpg" for size in SIZES}
        for size, path in files.items():
            photo(*SIZES[size]).save(path, quality=92)

        header("Photos", "Job", "Seconds", "Peak GB")
        row(
            "Pillow's plain decode and encode, 12 MP",
            seconds(lambda: Image.open(files[12]).save(out), 7),
            "",
        )
        for size, path in files.items():
            time = seconds(
                lambda path=path: rr.restore(model, path, out, overwrite=True, force=True),
                7 if size == 12 else 1,
                size == 12,
            )
            row(f"`restore`, {size} MP", time, "")
        row(
            "`import torch`",
            seconds(lambda: subprocess.run([sys.executable, "-c", "import torch"], check=True)),
            "",
        )
        row("`--help`", *command("--help"))
        for size, path in files.items():
            row(
                f"Command, {size} MP",
                *command("restore", path, "-o", out, "--overwrite", "--force", "--device", device),
            )
        for count in (10, 100):
            batch = folder / f"batch{count}"
            batch.mkdir()
            for index in range(count):
                os.link(files[12], batch / f"{index}.jpg")
            row(
                f"Command, {count} photos of 12 MP",
                *command("restore", batch, "-o", batch / "out", "--force", "--device", device),
            )
