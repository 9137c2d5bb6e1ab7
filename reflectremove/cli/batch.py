"""Running a batch's jobs, one after another."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from rich.console import Console
from rich.progress import Progress
from torch import nn

from ..inference.job import run_job
from ..inference.masks import find_mask, read_mask
from ..inference.pipeline import Options
from ..pictures.comparison import rms_change
from .plan import Job
from .report import Report


@dataclass(frozen=True)
class Batch:
    networks: Sequence[nn.Module]
    options: Options
    masks: Path | None  # a folder
    overwrite: bool
    strip_metadata: bool
    report: Report

    def run(self, todo: Sequence[tuple[Job, dict[str, Path]]]) -> None:
        """Write each job's missing targets, and report those that cannot be done."""
        console = Console(stderr=True, soft_wrap=True)
        with Progress(console=console, disable=not console.is_terminal, transient=True) as progress:
            bar = progress.add_task("Restoring", total=len(todo))
            for done, (job, targets) in enumerate(todo):

                def advance(share: float, done: int = done) -> None:
                    progress.update(bar, completed=done + share)

                try:
                    self._do(job, targets, advance)
                except (ValueError, OSError, RuntimeError, MemoryError) as error:
                    cause = str(error).removeprefix(f"{job.source}: ") or "out of memory"
                    self.report.add(job.source, "failed", cause)

    def _do(self, job: Job, targets: dict[str, Path], advance: Callable[[float], None]) -> None:
        mask = read_mask(find_mask(self.masks, job.name)) if self.masks else self.options.mask
        _, given, (result, score, _), notes = run_job(
            self.networks,
            job.source,
            targets,
            replace(self.options, mask=mask, progress=advance),
            right=job.right,
            overwrite=self.overwrite,
            strip_metadata=self.strip_metadata,
        )
        self.report.add(
            job.source,
            "kept" if "output" not in targets else "unchanged" if result is given else "cleaned",
            "".join(f"warning: {note}" for note in notes),
            job.targets["output"],
            score=score,
            change=rms_change(given, result) if self.report.path else None,
        )
