"""The errors that name a fault in what the user gave."""

from collections.abc import Iterator
from contextlib import contextmanager


class WeightsError(RuntimeError):
    """Weights could not be found, fetched or loaded whole."""


class PictureError(ValueError):
    """A picture could not be read, restored or written."""


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Turn a failed import in the block into the command that mends it."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"{error.name} is missing. Install reflectremove with its {extra} extra: "
            f'pip install ".[{extra}]" in its folder',
            name=error.name,
        ) from error
