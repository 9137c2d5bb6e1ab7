"""Running a batch's jobs."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import torch
from rich.console import Console
from rich.progress import Progress
from torch import nn

from ..hub.model import HubModel
from ..inference.job import run_job
from ..inference.masks import find_mask, read_mask
from ..inference.pipeline import Options
from ..pictures.comparison import rms_change
from .plan import Job
from .report import Report

_FEWEST_PAIRED_JOBS = 4  # an odd one out runs on half the threads
_LARGEST_PAIRED_FILE = 20 * 2**20  # a pair takes twice the memory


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
        stopping = threading.Event()
        with Progress(console=console, disable=not console.is_terminal, transient=True) as progress:
            bar = progress.add_task("Restoring", total=len(todo))

            def attempt(job: Job, targets: dict[str, Path]) -> None:
                done = 0.0

                def advance(share: float) -> None:
                    nonlocal done
                    if stopping.is_set():
                        raise CancelledError
                    progress.advance(bar, share - done)
                    done = share

                try:
                    self._do(job, targets, advance)
                except (ValueError, OSError, RuntimeError, MemoryError) as error:
                    cause = str(error).removeprefix(f"{job.source}: ") or "out of memory"
                    self.report.add(job.source, "failed", cause)
                progress.advance(bar, 1 - done)

            if not self._gains_from_pairing([job for job, _ in todo]):
                for job, targets in todo:
                    attempt(job, targets)
                return
            with _two_workers(stopping) as pool:
                list(pool.map(attempt, *zip(*todo, strict=True)))

    def _gains_from_pairing(self, jobs: Sequence[Job]) -> bool:
        """Codecs use one thread and small maps little more, so two jobs at once waste less."""
        return (
            len(jobs) >= _FEWEST_PAIRED_JOBS
            and torch.get_num_threads() > 1
            # Another network may keep state between its steps.
            and all(isinstance(network, HubModel) for network in self.networks)
            and all(
                job.source.is_file() and job.source.stat().st_size <= _LARGEST_PAIRED_FILE
                for job in jobs
            )
        )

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


@contextmanager
def _two_workers(stopping: threading.Event) -> Iterator[ThreadPoolExecutor]:
    """Each has half of torch's threads. An interrupt drops the jobs that have not begun."""
    threads = torch.get_num_threads()
    pool = ThreadPoolExecutor(2, initializer=torch.set_num_threads, initargs=(threads // 2,))
    try:
        yield pool
    finally:
        stopping.set()
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(threads)
