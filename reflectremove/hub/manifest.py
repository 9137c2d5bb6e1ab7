"""A saved model's `config.json`."""

import json
from os import PathLike
from typing import Any

from ..errors import WeightsError
from .transport import CONFIG_FILE, locate

FORMAT_VERSION = 1


def read_manifest(source: str | PathLike[str], **hub_options: Any) -> dict[str, Any]:
    """Read a saved model's `config.json`, and check its format version."""
    try:
        manifest = json.loads(locate(source, CONFIG_FILE, **hub_options).read_bytes())
        version, _, _ = manifest["format_version"], manifest["architecture"], manifest["config"]
    except (ValueError, KeyError, TypeError) as error:
        raise WeightsError(
            f"{CONFIG_FILE} of {source} is not reflectremove's: {error!r}"
        ) from error
    if version != FORMAT_VERSION:
        raise WeightsError(
            f"{source} has format version {version} and this release reads {FORMAT_VERSION}: "
            "upgrade reflectremove"
        )
    return manifest
