"""Process-wide settings that several threads need at once."""

import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack


class Shared:
    """A context that the first thread to come enters, and the last one to go leaves."""

    def __init__(self, context: Callable[[], AbstractContextManager[None]]) -> None:
        self.context, self.holders = context, 0
        self.lock, self.stack = threading.Lock(), ExitStack()

    def __enter__(self) -> None:
        with self.lock:
            if not self.holders:
                self.stack.enter_context(self.context())
            self.holders += 1

    def __exit__(self, *_: object) -> None:
        with self.lock:
            self.holders -= 1
            if not self.holders:
                self.stack.close()
