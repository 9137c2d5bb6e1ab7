"""A saved model's folder: its tensors, its manifest and its card."""

import dataclasses
import json
import re
from os import PathLike
from pathlib import Path
from typing import Any

from safetensors import safe_open
from safetensors.torch import save
from torch import Tensor

from .._utils.atomic import write_atomically
from .._utils.tensors import read_safetensors, tensor_digest
from ..errors import WeightsError
from .card import ModelCard
from .transport import CARD_FILE, CONFIG_FILE, WEIGHTS_FILE, locate

# Version 2 adds `digest`, and config fields whose defaults give version 1's network.
FORMAT_VERSION = 2
EXTERNAL = "external"  # the architecture of a network whose code is not ours


def write_folder(folder: Path, tensors: dict[str, Tensor], card: ModelCard, **fields: Any) -> None:
    """The weights go first and hold a copy of the manifest, so a kill leaves one whole model."""
    tensors = {name: x.to("cpu", copy=True).contiguous() for name, x in tensors.items()}
    manifest = {"format_version": FORMAT_VERSION, **fields, "digest": tensor_digest(tensors)}
    text = json.dumps(manifest | {"card": dataclasses.asdict(card)}, indent=2) + "\n"
    files = {WEIGHTS_FILE: save(tensors, {CONFIG_FILE: text}), CONFIG_FILE: text.encode()}
    if not has_edited_card(folder):
        files[CARD_FILE] = card.markdown(fields["architecture"]).encode()
    for name, content in files.items():
        write_atomically(folder / name, content)


def read_manifest(source: str | PathLike[str], **hub_options: Any) -> dict[str, Any]:
    return _manifest(locate(source, CONFIG_FILE, **hub_options).read_bytes(), source)


def _manifest(text: str | bytes, source: object) -> dict[str, Any]:
    try:
        manifest = json.loads(text)
        version = manifest["format_version"]
        if not isinstance(manifest["architecture"], str) or not isinstance(
            manifest["config"], dict
        ):
            raise TypeError("the architecture must be a name, and the config a table")
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise WeightsError(
            f"{CONFIG_FILE} of {source} is not reflectremove's: {error!r}"
        ) from error
    if version not in range(1, FORMAT_VERSION + 1):
        raise WeightsError(
            f"{source} has format version {version} and this release reads up to {FORMAT_VERSION}: "
            "upgrade reflectremove"
        )
    return manifest


def read_folder(
    source: str | PathLike[str], **hub_options: Any
) -> tuple[dict[str, Any], dict[str, Tensor]]:
    """The manifest, and the tensors that belong to it."""
    manifest, path = (
        read_manifest(source, **hub_options),
        locate(source, WEIGHTS_FILE, **hub_options),
    )
    tensors = read_safetensors(path)
    with safe_open(path, "pt") as file:
        inner = (file.metadata() or {}).get(CONFIG_FILE)
    if inner and (own := _manifest(inner, source))["digest"] != manifest.get("digest"):
        manifest = own  # the save was cut off between the two files
    if "digest" in manifest:
        damaged = tensor_digest(tensors) != manifest["digest"]
    else:  # a copy that was cut short can leave zeros to the file's full length
        content = path.read_bytes()
        damaged = len(content) > 2**16 and not content[-len(content) // 4 :].strip(b"\0")
    if damaged:
        raise WeightsError(f"{path} is damaged, or was edited: it does not match its {CONFIG_FILE}")
    return manifest, tensors


def has_edited_card(source: str | PathLike[str], **hub_options: Any) -> bool:
    """Whether `README.md` is there, and says anything but what the manifest's card gives."""
    try:
        card = locate(source, CARD_FILE, **hub_options).read_text("utf-8", "replace")
    except WeightsError as error:
        # On the Hub, only a 404 shows that there is no card to lose.
        reply = getattr(error.__cause__, "response", None)
        return error.__cause__ is not None and getattr(reply, "status_code", None) != 404
    try:
        manifest = read_manifest(source, **hub_options)
        return _words(card) != _words(
            ModelCard(**manifest["card"]).markdown(manifest["architecture"])
        )
    except WeightsError, KeyError, TypeError, ValueError:
        return True


def _words(card: str) -> list[str]:
    """The header's layout and quotes are the YAML library's choice."""
    before, header, body = [*card.split("---", 2), "", ""][:3]
    return [before, *re.findall(r"\w[\w.-]*", header), body.strip()]
