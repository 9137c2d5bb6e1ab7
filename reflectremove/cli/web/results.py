"""Finished photos, held so that the strength can change without the network running again."""

import tempfile
from dataclasses import replace
from pathlib import PurePosixPath

import numpy as np

from ...inference.pipeline import Restored
from ...pictures.comparison import side_by_side
from ...pictures.picture import Picture, mixed
from ...pictures.reading import decode
from ...pictures.writing import encode


class Result:
    """Its pixels lie in a file with no name, which the system deletes however the demo ends."""

    def __init__(self, name: str, file: bytes, given: Picture, restored: Restored) -> None:
        path, after = PurePosixPath(name.replace("\\", "/")), restored.picture
        self.name, self.file = f"{path.stem}.restored{path.suffix}", file
        self.changed = after is not given
        self.after = replace(after, colour=_on_disk(after.colour)) if self.changed else None
        both = side_by_side(given, after)
        halves = (replace(both, colour=half) for half in np.hsplit(both.colour, 2))
        self.previews = dict(
            zip(("before", "after"), (encode(x, "JPEG")[0] for x in halves), strict=True)
        )

    def encoded(self, strength: float) -> tuple[bytes, list[str]]:
        """The file, and what it lacks of the upload."""
        if (after := self.after) is None:
            return self.file, []
        if strength < 1 and (before := decode(self.file).colour).shape == after.colour.shape:
            after = replace(after, colour=mixed(before, after.colour, lambda _: strength))
        return encode(after, after.format or "PNG")


def _on_disk(pixels: np.ndarray) -> np.ndarray:
    with tempfile.TemporaryFile() as file:
        file.write(np.ascontiguousarray(pixels).data)  # not through the map: a full disk must raise
        file.flush()
        return np.memmap(file, pixels.dtype, "r", shape=pixels.shape)
