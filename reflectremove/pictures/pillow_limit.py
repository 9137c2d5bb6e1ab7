"""Our pixel limit in place of Pillow's, which warns at 89 MP and is one global for the process."""

import threading

from PIL import Image

from .picture import MAX_PIXELS


class _RaisedLimit:
    """Raises Pillow's limit while any thread is inside, and puts it back after the last."""

    def __init__(self) -> None:
        self.lock, self.readers = threading.Lock(), 0

    def __enter__(self) -> None:
        with self.lock:
            if not self.readers:
                self.before = Image.MAX_IMAGE_PIXELS
                # Twice ours, because Pillow's AVIF decoder allows itself half.
                Image.MAX_IMAGE_PIXELS = self.before and max(self.before, 2 * MAX_PIXELS)
            self.readers += 1

    def __exit__(self, *_: object) -> None:
        with self.lock:
            self.readers -= 1
            if not self.readers:
                Image.MAX_IMAGE_PIXELS = self.before


raised_limit = _RaisedLimit()
