"""Make the README's pictures from `window.jpg`: `python examples/make_figures.py examples`."""

import sys
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

import reflectremove as rr

folder, model = Path(sys.argv[1]), rr.gfrrn(pretrained=True)
photo = Image.open(Path(__file__).with_name("window.jpg"))
mask = Image.new("RGB", photo.size)
ImageDraw.Draw(mask).ellipse((60, 170, 340, 420), fill="white")
figures = {
    "before_after.jpg": [photo, rr.restore(model, photo)],
    "masked.jpg": [photo, mask, rr.restore(model, photo, mask=mask)],
}
for name, panels in figures.items():
    Image.fromarray(np.hstack(panels)).save(folder / name, quality=88)
