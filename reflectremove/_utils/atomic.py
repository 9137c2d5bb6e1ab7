"""Writing a file so that a kill or a full disk leaves the old one, or none."""

import os
import secrets
from pathlib import Path


def check_replaceable(path: Path, overwrite: bool) -> None:
    """The overwrite rule: a file is replaced only when that was asked for."""
    if not overwrite and path.exists():
        raise FileExistsError(f"{path} exists; --overwrite, or overwrite=True, would replace it")


def write_atomically(path: Path, content: bytes | memoryview) -> None:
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
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
