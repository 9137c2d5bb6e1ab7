"""The default GFRRN on large JPEGs, file to file. It is forced: a clean photo is only copied."""

import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from PIL import Image

import reflectremove as rr

from .measure import command, header, photo, row, seconds

SIZES = {12: (3000, 4000), 48: (6000, 8000), 200: (12240, 16320)}
_SETTINGS = {"": {}, " with `fast`": {"fast": True}, " in float32": {"precision": "float32"}}
_BATCHES = (10, 50)


def _batch(file: Path, count: int, device: str) -> tuple[float, float]:
    (folder := file.with_name(f"batch{count}")).mkdir()
    for index in range(count):
        os.link(file, folder / f"{index}.jpg")
    return command("restore", folder, "-o", folder / "out", "--force", "--device", device)


def run(device: str) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder, model = Path(scratch), rr.gfrrn(pretrained=True, device=device)
        out, files = folder / "out.jpg", {size: folder / f"{size}.jpg" for size in SIZES}
        for size, path in files.items():
            photo(*SIZES[size]).save(path, quality=92)
        restore = partial(rr.restore, model, output=out, overwrite=True, force=True)

        header("Photos", "Job", "Seconds", "Peak GB")
        plain = seconds(lambda: Image.open(files[12]).save(out), 7)
        row("Pillow's plain decode and encode, 12 MP", plain, "")
        for name, options in _SETTINGS.items():
            row(f"`restore`{name}, 12 MP", seconds(partial(restore, files[12], **options), 7), "")
        (few, _), (many, memory) = (_batch(files[12], count, device) for count in _BATCHES)
        each = (many - few) / (_BATCHES[1] - _BATCHES[0])
        row("Command, each further 12 MP photo of a folder", each, memory)
        importing = partial(subprocess.run, [sys.executable, "-c", "import torch"], check=True)
        row("`import torch`", seconds(importing), "")
        row("`--help`", *command("--help"))
        for size, path in files.items():
            arguments = (path, "-o", out, "--overwrite", "--force", "--device", device)
            row(f"Command, {size} MP", *command("restore", *arguments))
