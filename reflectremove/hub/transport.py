"""Files to and from the Hugging Face Hub."""

import re
from os import PathLike
from pathlib import Path
from typing import Any

from ..errors import WeightsError

CONFIG_FILE, WEIGHTS_FILE, CARD_FILE = "config.json", "model.safetensors", "README.md"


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
