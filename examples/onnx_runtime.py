"""Restore a photo without PyTorch: `python onnx_runtime.py model.onnx photo.jpg out.jpg`.

`reflectremove export -o model.onnx` writes the model.
"""

import sys

import numpy as np
import onnxruntime
from PIL import Image, ImageOps

model, source, output = sys.argv[1:]
photo = ImageOps.exif_transpose(Image.open(source))
image = np.asarray(photo.convert("RGB")).transpose(2, 0, 1)[None] / np.float32(255)

(restored,) = onnxruntime.InferenceSession(model).run(["restored"], {"image": image})

pixels = (255 * restored[0].transpose(1, 2, 0)).round().astype(np.uint8)
profile = photo.info.get("icc_profile") if photo.mode.startswith("RGB") else None
Image.fromarray(pixels).save(output, quality=95, icc_profile=profile)
