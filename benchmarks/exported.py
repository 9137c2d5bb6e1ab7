"""The exported default model in ONNX Runtime, beside `restore`, both in float32 on a CPU."""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import onnxruntime
import torch
from PIL import Image

import reflectremove as rr

from .measure import command, header, row, seconds

EXAMPLES = Path(__file__).parents[1] / "examples"
SIZES = [(540, 400), (1080, 1920), (4000, 3000)]


def run(_: str) -> None:
    columns = ("Its example, cold", "Our command, cold", "Warm", "`restore`, warm")
    header("ONNX Runtime, in seconds", "Size", *columns, "Largest difference")
    with tempfile.TemporaryDirectory() as scratch:
        file, source, out = (Path(scratch, name) for name in ("model.onnx", "in.jpg", "out.jpg"))
        model = rr.gfrrn(pretrained=True)
        session = onnxruntime.InferenceSession(rr.export_onnx(model, file))
        example = [sys.executable, EXAMPLES / "onnx_runtime.py", file, source, out]
        for size in SIZES:
            Image.open(EXAMPLES / "window.jpg").resize(size).save(source, quality=92)
            image = np.asarray(Image.open(source)).transpose(2, 0, 1)[None] / np.float32(255)
            image = np.ascontiguousarray(image)
            theirs = partial(session.run, ["restored"], {"image": image})
            ours = partial(rr.restore, model, torch.from_numpy(image), precision="float32")
            row(
                "{}x{}".format(*size),
                seconds(partial(subprocess.run, example, check=True), 1, warm=False),
                command("restore", source, "-o", out, "--overwrite", "--precision", "float32")[0],
                seconds(theirs),
                seconds(ours),
                float(np.abs(theirs()[0] - ours().numpy()).max()),
            )
