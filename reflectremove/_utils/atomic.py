"""Writing a file so that a kill or a full disk leaves the old one, or none."""

import os
import secrets
import time
from contextlib import suppress
from pathlib import Path


def check_replaceable(path: Path, overwrite: bool) -> None:
    """The overwrite rule: a file is replaced only when that was asked for."""
    if not overwrite and os.path.lexists(path):
        raise FileExistsError(f"{path} exists; --overwrite, or overwrite=True, would replace it")


def write_atomically(
    path: Path, content: bytes | memoryview, overwrite: bool = True, modified_ns: int | None = None
) -> None:
    """Write a hidden file beside `path`, then move it into place."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{secrets.token_hex(8)}.partial")
    try:
        with partial.open("xb") as file:
            if path.exists():
                partial.chmod(path.stat().st_mode)  # a private file stays private
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        if modified_ns is not None:
            with suppress(PermissionError):  # some network drives keep the times to themselves
                os.utime(partial, ns=(time.time_ns(), modified_ns))
        if not overwrite:
            try:  # unlike a move, a link fails if another process has just taken the name
                return os.link(partial, path)
            except OSError:  # or the disk has no links, as a camera's card
                check_replaceable(path, overwrite)
                path.touch(exist_ok=False)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
