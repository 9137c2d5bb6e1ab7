"""The base class that lets a network be saved and published."""

import dataclasses
import tempfile
from os import PathLike
from pathlib import Path
from typing import Any, ClassVar, Self

import torch
from torch import Tensor, nn

from .._utils.tensors import SkipInitialisation, load_strictly, tensor_digest
from .card import ModelCard
from .folder import has_edited_card, write_folder
from .transport import CARD_FILE, CONFIG_FILE, HUB, WEIGHTS_FILE, create_repo, upload


class HubModel[Config](nn.Module):
    """A network built from one config, which saves and pushes as the Hub's models do."""

    architecture: ClassVar[str]
    config_class: ClassVar[type]
    block_classes: ClassVar[tuple[type[nn.Module], ...]]  # the units to compile or checkpoint

    def __init__(self, config: Config) -> None:
        super().__init__()
        self.config, self.card = config, ModelCard()
        self.card_subject: tuple[ModelCard, float] | None = None  # a loaded card, and `checksum`

    def borrowed_tensors(self) -> tuple[dict[str, Tensor], str | None]:
        """The tensors that are published elsewhere, and their digest as published."""
        return {}, None

    def checksum(self) -> float:
        """Enough to notice that weights have been trained since."""
        return sum(
            p.detach().flatten()[:64].cpu().double().abs().sum().item() for p in self.parameters()
        )

    def save_pretrained(self, folder: str | PathLike[str], *, self_contained: bool = False) -> None:
        """Write `config.json`, `model.safetensors` and `self.card` as `README.md`.

        An unchanged published backbone is left out unless `self_contained`. A `README.md` that
        someone has edited is kept.
        """
        borrowed, digest = self.borrowed_tensors()
        omit = not self_contained and digest is not None and tensor_digest(borrowed) == digest
        tensors = {k: x for k, x in self.state_dict().items() if not (omit and k in borrowed)}
        card = self.card
        if self.card_subject and self.card_subject[1] != self.checksum():
            card = card.without(self.card_subject[0])
        config = dataclasses.asdict(self.config)  # type: ignore[call-overload]
        write_folder(
            Path(folder),
            tensors,
            card,
            architecture=self.architecture,
            config=config,
            self_contained=not omit,
        )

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
            return publish_folder(Path(folder), repo_id, private, token, **upload_options)


def publish_folder(
    folder: Path, repo_id: str, private: bool | None, token: Any, **options: Any
) -> str:
    """Commit a saved model. A card that was edited on the Hub is kept."""
    repo_id = create_repo(repo_id, private, token)
    with tempfile.TemporaryDirectory() as cache:
        edited = has_edited_card(
            HUB + repo_id, token=token, cache_dir=cache, revision=options.get("revision")
        )
    return upload(
        folder, repo_id, [CONFIG_FILE, WEIGHTS_FILE] + [CARD_FILE] * (not edited), token, **options
    )
