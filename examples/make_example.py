"""Make `window.jpg`, a composite of two public-domain photos that scikit-image ships.

The scene is `coffee` (Rachel Michetti, CC0) and the reflection is `astronaut` (NASA).

    python examples/make_example.py examples/window.jpg
"""

import sys

import numpy as np
from PIL import Image, ImageFilter
from skimage import data

scene = Image.fromarray(data.coffee())
source = Image.fromarray(data.astronaut()).crop((0, 0, 512, 341)).resize(scene.size)
source = source.transpose(Image.Transpose.FLIP_LEFT_RIGHT).filter(ImageFilter.GaussianBlur(5))
through, reflected = ((np.asarray(image) / 255) ** 2.2 for image in (scene, source))
light = 0.92 * through + 0.2 * reflected * (0.85, 1, 1.2)  # light adds linearly
blended = (light.clip(0, 1) ** (1 / 2.2) * 255).round().astype(np.uint8)
Image.fromarray(blended).save(sys.argv[1], quality=92)
