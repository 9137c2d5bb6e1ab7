"""The base class that lets a network be saved and published."""

import dataclasses
import json
import re
import tempfile
from os import PathLike
from pathlib import Path
from typing import Any, ClassVar, Generic, Self, TypeVar

import torch
from safetensors.torch import save
from torch import Tensor, nn

from .._utils.atomic import write_atomically
from .._utils.tensors import SkipInitialisation, load_strictly, tensor_digest
from ..errors import WeightsError
from .card import ModelCard
from .manifest import FORMAT_VERSION, read_manifest
from .transport import CARD_FILE, CONFIG_FILE, WEIGHTS_FILE, upload

Config = TypeVar("Config")


class HubModel(nn.Module, Generic[Config]):
    """A network built from one config, which saves and pushes as the Hub's models do."""

    architecture: ClassVar[str]
    config_class: ClassVar[type]
    block_classes: ClassVar[tuple[type[nn.Module], ...]]  # the units to compile or checkpoint

    def __init__(self, config: Config) -> None:
        super().__init__()
        self.config = config
        self.card = ModelCard()

    def borrowed_tensors(self) -> tuple[dict[str, Tensor], str | None]:
        """The tensors that are published elsewhere, and their digest as published."""
        return {}, None

    def save_pretrained(self, folder: str | PathLike[str], *, self_contained: bool = False) -> None:
        """Write `config.json`, `model.safetensors` and `self.card` as `README.md`.

        An unchanged published backbone is left out unless `self_contained`. A `README.md` that
        someone has edited is kept.
        """
        folder = Path(folder)
        borrowed, digest = self.borrowed_tensors()
        omit = not self_contained and digest is not None and tensor_digest(borrowed) == digest
        tensors = {
            name: tensor.cpu().contiguous()
            for name, tensor in self.state_dict().items()
            if not (omit and name in borrowed)
        }
        manifest = {
            "format_version": FORMAT_VERSION,
            "architecture": self.architecture,
            "config": dataclasses.asdict(self.config),  # type: ignore[call-overload]
            "self_contained": not omit,
            "card": dataclasses.asdict(self.card),
        }
        files = {WEIGHTS_FILE: save(tensors), CONFIG_FILE: _to_json(manifest)}
        if not _has_edited_card(folder):
            files[CARD_FILE] = self.card.markdown(self.architecture).encode()
        for name, content in files.items():
            write_atomically(folder / name, content)

    @classmethod
    def from_tensors(cls, config: Config, tensors: dict[str, Tensor], source: object) -> Self:
        """Build the model in eval mode with every tensor taken from `tensors`."""
        # Parameters made under a caller's inference mode could never be used outside it.
        with torch.inference_mode(False), SkipInitialisation():
            model = cls(config)
        load_strictly(model, tensors, source)
        return model.eval()

    def push_to_hub(
        self,
        repo_id: str,
        *,
        private: bool | None = None,
        token: str | bool | None = None,
        self_contained: bool = False,
        **upload_options: Any,
    ) -> str:
        """Publish the model and return the commit's URL. Other options go to `upload_folder`."""
        with tempfile.TemporaryDirectory() as folder:
            self.save_pretrained(folder, self_contained=self_contained)
            return upload(Path(folder), repo_id, private=private, token=token, **upload_options)


def _parsed(card: str) -> list[str]:
    """A card's words: the header's layout and quotes are the YAML library's choice."""
    _, header, body = [*card.split("---", 2), "", ""][:3]
    return [*re.findall(r"\w[\w.-]*", header), body.strip(), card[:3]]


def _to_json(manifest: dict[str, Any]) -> bytes:
    return json.dumps(manifest, indent=2).encode() + b"\n"


def _has_edited_card(folder: Path) -> bool:
    if not (folder / CARD_FILE).exists():
        return False
    try:
        manifest = read_manifest(folder)
        generated = ModelCard(**manifest["card"]).markdown(manifest["architecture"])
    except (WeightsError, KeyError, TypeError):
        return True
    return _parsed((folder / CARD_FILE).read_text("utf-8", "replace")) != _parsed(generated)
