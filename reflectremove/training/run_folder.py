"""A run's folder: its state, its weights, and its TensorBoard curves and pictures."""

import dataclasses
import json
import statistics
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .._utils.atomic import write_atomically
from .._utils.configs import from_mapping
from ..data.pairs import Sample
from ..errors import needs_extra
from ..evaluation.metrics import psnr
from ..hub.card import ModelCard
from ..hub.folder import EXTERNAL, read_manifest, write_folder
from ..hub.model import HubModel
from ..hub.transport import CONFIG_FILE
from ..models.wrapped import first_output, usage_of
from ..zoo.loading import from_pretrained
from .state import TrainingState

with needs_extra("train"):
    from torch.utils.tensorboard import SummaryWriter


class RunFolder:
    """Writes `state.pt`, `last/`, `best/` and `logs/`. Only one process `writes`."""

    def __init__(
        self, path: Path, state: TrainingState, held_out: Sequence[Sample], writes: bool
    ) -> None:
        self.path, self.state, self.held_out, self.writes = path, state, held_out, writes
        self.state_file = path / "state.pt"
        self.losses: list[float] = []
        self.seconds: list[float] = []
        self.inherited = state.average.card if isinstance(state.average, HubModel) else ModelCard()
        if not self.state_file.exists() and any(
            (path / name).exists() for name in ("last", "best")
        ):
            raise FileExistsError(f"{path} holds weights but no state.pt: choose another folder")

    def __enter__(self) -> Self:
        if self.writes:
            self.board = SummaryWriter(self.path / "logs", purge_step=self.state.step + 1)
        return self

    def __exit__(self, *_: object) -> None:
        if self.writes:
            self.board.close()

    def log_step(self, loss: float, seconds: float) -> None:
        if self.writes:
            self.losses.append(loss)
            self.seconds.append(seconds)
            self.board.add_scalar("train/loss", loss, self.state.step)
            factor = self.state.recipe.rate_factor(self.state.step - 1)
            self.board.add_scalar("train/rate_factor", factor, self.state.step)

    def save(self, batch: Sequence[Tensor]) -> str | None:
        """Score, draw and save the averaged model, and return a line that sums it up."""
        if not self.writes:
            return None
        state = self.state
        summary = f"step {state.step}: loss {statistics.fmean(self.losses):.4f}"
        summary += f", {statistics.median(self.seconds):.2f} s a step"
        self.losses, self.seconds = [], []
        self._draw(batch[0][:4], batch[1][:4])
        score = self._score(batch[0].device) if self.held_out else None
        improved = score is not None and score > state.best_score
        if score is not None:
            state.best_score = max(score, state.best_score)
            self.board.add_scalar("held_out/psnr", score, state.step)
            summary += f", held-out PSNR {score:.2f} dB"
        if not self.state_file.exists():
            state.save(self.state_file)  # weights with no state beside them would look foreign
        for name in ("last", "best") if improved else ("last",):
            self._save_weights(self.path / name, score)
        state.save(self.state_file)
        self.board.flush()
        return summary

    @torch.no_grad()
    def _predict(self, inputs: Tensor) -> Tensor:
        return first_output(self.state.average(inputs)).clamp(0, 1)

    def _score(self, device: torch.device) -> float:
        return statistics.fmean(
            psnr(self._predict(given[None].to(device))[0].cpu().numpy(), truth.numpy())
            for given, truth, *_ in self.held_out
        )

    def _draw(self, inputs: Tensor, targets: Tensor) -> None:
        shown = F.interpolate(inputs[:, : targets.shape[1]], targets.shape[2:]).clamp(0, 1)
        rows = torch.cat([shown, self._predict(inputs), targets], -1)
        self.board.add_image("input, output, truth", torch.cat(list(rows), 1), self.state.step)

    def _save_weights(self, folder: Path, score: float | None) -> None:
        model: nn.Module = self.state.average
        settings = json.dumps(self.state.recipe.published(), indent=2)
        # The starting weights' terms still bind; their scores and data no longer describe these.
        card = ModelCard(
            licence=self.inherited.licence,
            licence_id=self.inherited.licence_id,
            recipe=f"{self.state.step} steps of:\n\n```json\n{settings}\n```",
        )
        if score is not None:
            card = replace(
                card, scores=f"{score:.2f} dB PSNR on {len(self.held_out)} held-out pictures."
            )
        write_atomically(folder / "recipe.json", settings.encode() + b"\n")
        if isinstance(model, HubModel):
            model.card, model.card_subject = card, (card, model.checksum())
            model.save_pretrained(folder)
        else:
            usage = dataclasses.asdict(usage_of(model))
            write_folder(folder, model.state_dict(), card, architecture=EXTERNAL, config=usage)


def as_saved(model: nn.Module, saved: Path) -> nn.Module:
    """`model`, or the one in `saved` if that is laid out differently.

    The network behind a name such as `gfrrn_tiny` can change before a run is resumed.
    """
    if not isinstance(model, HubModel) or not (saved / CONFIG_FILE).exists():
        return model
    manifest = read_manifest(saved)
    if manifest["architecture"] != model.architecture:
        return model  # another run's folder, which the trainer refuses
    same = from_mapping(model.config_class, manifest["config"]) == model.config
    return model if same else from_pretrained(saved)
