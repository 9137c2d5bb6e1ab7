"""Files to and from the Hugging Face Hub."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any

from ..errors import WeightsError

CONFIG_FILE, WEIGHTS_FILE, CARD_FILE = "config.json", "model.safetensors", "README.md"
HUB = "hf://"  # says that a name is a Hub id, whatever folders are here


def download(repo_id: str, filename: str, **hub_options: Any) -> Path:
    """`hf_hub_download`, with one error for every way that it fails."""
    from huggingface_hub import constants, errors, hf_hub_download, try_to_load_from_cache

    # Even for a cached commit, which cannot change, `hf_hub_download` contacts the Hub's telemetry.
    revision = hub_options.get("revision")
    if re.fullmatch("[0-9a-f]{40}", revision or "") and not hub_options.get("force_download"):
        cached = try_to_load_from_cache(repo_id, filename, hub_options.get("cache_dir"), revision)
        if isinstance(cached, str):
            return Path(cached)
    try:
        return Path(hf_hub_download(repo_id, filename, **hub_options))
    except errors.LocalEntryNotFoundError as error:
        if isinstance(cause := error.__cause__, errors.HfHubHTTPError):
            raise WeightsError(f"the Hub refuses {filename} of {repo_id}: {cause}") from error
        raise WeightsError(
            f"{filename} of {repo_id} is not in the cache, and the Hugging Face Hub cannot be "
            "reached. Connect once, or copy the cache from a computer that has: "
            f"{hub_options.get('cache_dir') or constants.HF_HUB_CACHE}"
        ) from error
    except Exception as error:  # the Hub's errors and its HTTP client's share no base class
        raise WeightsError(f"cannot fetch {filename} of {repo_id}: {error}") from error


@contextmanager
def _publishing(repo_id: str, token: Any) -> Iterator[Any]:
    from huggingface_hub import HfApi

    try:
        yield HfApi(token=token)
    except Exception as error:  # as in `download`
        raise WeightsError(f"cannot publish {repo_id}: {error}") from error


def create_repo(repo_id: str, private: bool | None, token: Any) -> str:
    """Create the repo if need be, and return its full id."""
    with _publishing(repo_id, token) as api:
        repo_id = api.create_repo(repo_id, private=private, exist_ok=True).repo_id
        if private and not api.model_info(repo_id).private:
            raise ValueError("it exists and is public. Make it private, or choose another name")
    return repo_id


def upload(folder: Path, repo_id: str, files: list[str], token: Any, **options: Any) -> str:
    """Commit files, and return the commit's URL."""
    with _publishing(repo_id, token) as api:
        return api.upload_folder(
            repo_id=repo_id, folder_path=folder, allow_patterns=files, **options
        ).commit_url


def locate(source: str | PathLike[str], filename: str, **hub_options: Any) -> Path:
    """The path of one file of a saved folder or a Hub repo."""
    if isinstance(source, PathLike) or Path(source).is_dir():
        if not (path := Path(source) / filename).is_file():
            raise WeightsError(f"{source} is not a saved model: it has no {filename}")
        return path
    return download(str(source).removeprefix(HUB), filename, **hub_options)
