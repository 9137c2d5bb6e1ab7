"""Saving, loading and publishing models as Hub-shaped folders."""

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

from .atomic import write_atomically
from .card import ModelCard
from .configs import from_mapping
from .errors import WeightsError
from .tensors import SkipInitialisation, load_strictly, read_safetensors, tensor_digest

FORMAT_VERSION = 1
CONFIG_FILE, WEIGHTS_FILE, CARD_FILE = "config.json", "model.safetensors", "README.md"

Config = TypeVar("Config")


def download(repo_id: str, filename: str, **hub_options: Any) -> Path:
    """`hf_hub_download`, with one error for every way that it fails."""
    from huggingface_hub import errors, hf_hub_download, try_to_load_from_cache

    # Even for a cached commit, which cannot change, `hf_hub_download` contacts the Hub's telemetry.
    revision = hub_options.get("revision")
    if re.fullmatch("[0-9a-f]{40}", revision or "") and not hub_options.get("force_download"):
        cached = try_to_load_from_cache(repo_id, filename, hub_options.get("cache_dir"), revision)
        if isinstance(cached, str):
            return Path(cached)
    try:
        return Path(hf_hub_download(repo_id, filename, **hub_options))
    except errors.LocalEntryNotFoundError as error:
        raise WeightsError(
            f"{filename} of {repo_id} is not in the cache, and the Hugging Face Hub cannot be "
            "reached. Connect once, or load a folder saved with self_contained=True."
        ) from error
    except Exception as error:  # the Hub's errors and its HTTP client's share no base class
        raise WeightsError(f"cannot fetch {filename} of {repo_id}: {error}") from error


def upload(folder: Path, repo_id: str, *, private: bool | None, token: Any, **options: Any) -> str:
    """Create the repo if need be, commit a saved model to it, and return the commit's URL."""
    from huggingface_hub import HfApi

    api = HfApi(token=token)
    files = [CONFIG_FILE, WEIGHTS_FILE, CARD_FILE]
    try:
        repo_id = api.create_repo(repo_id, private=private, exist_ok=True).repo_id
        commit = api.upload_folder(
            repo_id=repo_id, folder_path=folder, allow_patterns=files, **options
        )
    except Exception as error:  # as in `download`
        raise WeightsError(f"cannot publish {repo_id}: {error}") from error
    return commit.commit_url


def locate(source: str | PathLike[str], filename: str, **hub_options: Any) -> Path:
    """The path of one file of a saved folder or a Hub repo."""
    if Path(source).is_dir():
        if not (path := Path(source) / filename).is_file():
            raise WeightsError(f"{source} is not a saved model: it has no {filename}")
        return path
    return download(str(source), filename, **hub_options)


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


class HubModel(nn.Module, Generic[Config]):
    """A network built from one config, which saves, loads and pushes as the Hub's models do."""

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

    def fetch_borrowed_tensors(self, **hub_options: Any) -> dict[str, Tensor]:
        """Fetch the published values of `borrowed_tensors`."""
        return {}

    def verified_borrowed_tensors(self, **hub_options: Any) -> dict[str, Tensor]:
        """`fetch_borrowed_tensors`, checked against their digest."""
        tensors = self.fetch_borrowed_tensors(**hub_options)
        digest = self.borrowed_tensors()[1]
        if digest is not None and tensor_digest(tensors) != digest:
            raise WeightsError(
                "the backbone's weights do not match their SHA-256: the cached file is damaged. "
                "Load again with force_download=True."
            )
        return tensors

    def save_pretrained(
        self,
        folder: str | PathLike[str],
        *,
        self_contained: bool = False,
    ) -> None:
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
    def _unfilled(cls, config: Config) -> Self:
        # Parameters made under a caller's inference mode could never be used outside it.
        with torch.inference_mode(False), SkipInitialisation():
            return cls(config)

    @classmethod
    def from_tensors(cls, config: Config, tensors: dict[str, Tensor], source: object) -> Self:
        """Build the model in eval mode with every tensor taken from `tensors`."""
        model = cls._unfilled(config)
        load_strictly(model, tensors, source)
        return model.eval()

    @classmethod
    def from_pretrained(
        cls, source: str | PathLike[str], *, revision: str | None = None, **hub_options: Any
    ) -> Self:
        """Load a saved folder or a Hub repo strictly: eval mode, float32, on the CPU."""
        manifest = read_manifest(source, revision=revision, **hub_options)
        if manifest["architecture"] != cls.architecture:
            raise WeightsError(
                f"{source} holds a {manifest['architecture']}, not a {cls.architecture}"
            )
        try:
            model = cls._unfilled(from_mapping(cls.config_class, manifest["config"]))
            model.card = from_mapping(ModelCard, manifest.get("card", {}))
        except ValueError as error:
            raise WeightsError(f"{CONFIG_FILE} of {source} is wrong: {error}") from error
        tensors = read_safetensors(locate(source, WEIGHTS_FILE, revision=revision, **hub_options))
        if not manifest.get("self_contained", True):
            tensors |= model.verified_borrowed_tensors(**hub_options)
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
    return (folder / CARD_FILE).read_bytes() != generated.encode()
