"""Damage files' metadata at random: `python tests/pictures/fuzz.py SECONDS`, with exiftool.

Damage inside a block must never cost or change the picture. Damage anywhere must give a picture or
a `PictureError`, quickly.
"""

import itertools
import logging
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image

from reflectremove.errors import PictureError
from reflectremove.pictures.formats import jpeg
from reflectremove.pictures.picture import Picture
from reflectremove.pictures.reading import codec, decode
from reflectremove.pictures.writing import encode

FORMATS = ["JPEG", "PNG", "TIFF", "WEBP", "AVIF", "HEIF"]
AREA = "{Type=Face,Area={X=0.2,Y=0.3,W=0.1,H=0.2}}"
TAGS = [
    *[
        "-EXIF:Orientation#=6",
        "-Artist=Zoë",
        "-ExifImageWidth=9",
        "-GPSLatitude=4",
        "-IPTC:Keywords=a",
    ],
    f"-XMP-mwg-rs:RegionInfo={{AppliedToDimensions={{W=24,H=16}},RegionList=[{AREA}]}}",
    "-XMP-GCamera:MicroVideo=1",
]


def seeds():
    """Pictures as stored, with blocks in each byte order."""
    pixels = np.random.default_rng(0).integers(0, 256, (16, 24, 3), np.uint8)
    with tempfile.TemporaryDirectory() as folder:
        for order, extra in (("II", []), ("MM", []), ("II", ["-XMP:History=" + "ab" * 34000])):
            Image.fromarray(pixels).save(path := Path(folder, "a.jpg"))
            settings = [*TAGS, *extra, f"-ExifByteOrder={order}", f"-ThumbnailImage<={path}"]
            subprocess.run(
                ["exiftool", "-q", "-m", "-overwrite_original", *settings, path], check=True
            )
            yield Picture(pixels, metadata=jpeg.decode(path.read_bytes()).metadata)


def damaged(rng, data):
    data = bytearray(data)
    for _ in range(rng.integers(1, 8)):
        at = int(len(data) * rng.random() ** 2)
        new = [rng.bytes(1), b"\xff" * 4, bytes(4), b"\0\0\0\x08", b"\x08\0", b""][rng.integers(6)]
        data[at : at + (len(new) or rng.integers(20))] = new
    return bytes(data[: rng.integers(len(data) + 1)] if rng.random() < 0.1 else data)


def turns(pixels):
    return [np.rot90(x, k) for x in (pixels, pixels[::-1]) for k in range(4)]


def fuzz(rounds):
    pictures = list(seeds())
    for seed in rounds:
        rng, started = np.random.default_rng(seed), time.process_time()
        sound = replace(
            pictures[rng.choice(3, p=[0.48, 0.48, 0.04])], format=str(rng.choice(FORMATS))
        )
        file = bytes(codec(sound.format).encode(sound))
        if rng.random() < 0.5:
            try:
                picture = decode(damaged(rng, file))
            except PictureError:
                continue
        else:
            name = rng.choice(["exif", "exif", "xmp", "photoshop"])
            block = getattr(sound.metadata, name)[:60000]
            if block not in file:  # a TIFF's blocks, and an extended packet, lie in pieces
                continue
            picture = decode(
                file.replace(block, damaged(rng, block).ljust(len(block))[: len(block)])
            )
            assert any(np.array_equal(picture.colour, x) for x in turns(decode(file).colour)), seed
        if picture.colour.size < 10**5:
            target = str(rng.choice(FORMATS))
            out, lost = encode(picture, target)
            assert decode(out).size == picture.size, seed
            if target in ("PNG", "TIFF") and "converted to sRGB" not in str(lost):
                assert np.array_equal(decode(out).colour, picture.colour), seed
        assert time.process_time() - started < 10, seed


if __name__ == "__main__":
    logging.disable(logging.CRITICAL)
    end, first = time.time() + float(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else 0
    counter = itertools.count(first)
    fuzz(itertools.takewhile(lambda _: time.time() < end, counter))
    print(next(counter) - first, "rounds")
