"""`reflectremove restore`"""

import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option

from ..zoo.table import DEFAULT
from .options import (
    ArchitectureOption,
    DeviceOption,
    ModelOption,
    OverwriteOption,
    PrecisionOption,
    complain,
)
from .plan import Job, plan

if TYPE_CHECKING:
    from torch import nn


def restore(
    inputs: Annotated[list[Path], Argument(help="Pictures, or folders of them.")],
    output: Annotated[Path, Option("--output", "-o", help="A folder, or a file for one picture.")],
    model: ModelOption = DEFAULT,
    strength: Annotated[float, Option(min=0, max=1, help="0 returns the input.")] = 1.0,
    reflection: Annotated[
        bool, Option("--reflection", help="Also save the removed reflection, as NAME.reflection.")
    ] = False,
    comparison: Annotated[
        bool, Option("--comparison", help="Also save before and after, as NAME.comparison.")
    ] = False,
    strip_metadata: Annotated[
        bool, Option("--strip-metadata", help="Drop EXIF, XMP and the colour profile.")
    ] = False,
    overwrite: OverwriteOption = False,
    right: Annotated[
        Path | None, Option(help="A dual-pixel model's right view, or a folder of them.")
    ] = None,
    tile: Annotated[int | None, Option(help="The side of GRL's tiles.")] = None,
    architecture: ArchitectureOption = None,
    device: DeviceOption = "auto",
    precision: PrecisionOption = "auto",
    verbose: Annotated[
        bool, Option("--verbose", "-v", help="Say which device, precision and kernel run.")
    ] = False,
) -> None:
    """Restore pictures. Outputs that exist are skipped, so a rerun finishes a batch."""
    jobs, faults = plan(inputs, output, reflection=reflection, comparison=comparison, right=right)
    todo = []
    for job in jobs:
        if not overwrite and job.output.exists() and job.output.samefile(job.source):
            faults.append(f"{job.source}: the output is the input; --overwrite would replace it")
        elif not overwrite and all(target.exists() for target in job.targets):
            complain(f"{job.output}: exists, skipped; --overwrite would replace it")
        else:
            todo.append(job)
    for fault in faults:
        complain(fault)

    failed = 0
    if todo:
        from ..inference.api import check_options
        from ..inference.runner import describe, usage_of
        from ..zoo.loading import from_pretrained

        network = from_pretrained(model, device=device, architecture=architecture)
        check_options(usage_of(network), strength, tile, reflection)
        if verbose:
            complain(f"{model}: {describe(network, precision)}")
        options = {
            "strength": strength,
            "strip_metadata": strip_metadata,
            "precision": precision,
            "tile": tile,
        }
        failed = _run(network, todo, overwrite, options)
    print(f"{len(todo) - failed} restored, {failed + len(faults)} failed")
    if failed or faults:
        raise Exit(1)


def _run(network: "nn.Module", jobs: list[Job], overwrite: bool, options: dict[str, Any]) -> int:
    """Do every job that can be done, and count the others."""
    from rich.console import Console
    from rich.progress import Progress

    from ..inference.api import restore

    failed, console = 0, Console(stderr=True, soft_wrap=True)
    with Progress(console=console, disable=not console.is_terminal, transient=True) as progress:
        bar = progress.add_task("Restoring", total=len(jobs))
        for done, job in enumerate(jobs):

            def advance(share: float, done: int = done) -> None:
                progress.update(bar, completed=done + share)

            output, reflection, comparison = (
                path if path and (overwrite or not path.exists()) else None
                for path in (job.output, job.reflection, job.comparison)
            )
            with warnings.catch_warnings(record=True) as notes:
                try:
                    restore(
                        network,
                        job.source,
                        output,
                        reflection=reflection,
                        comparison=comparison,
                        right=job.right,
                        overwrite=overwrite,
                        progress=advance,
                        **options,
                    )
                except (ValueError, OSError, RuntimeError, MemoryError) as error:
                    failed += 1
                    cause = str(error).removeprefix(f"{job.source}: ") or "out of memory"
                    complain(f"{job.source}: {cause}")
            for note in notes:
                complain(f"{job.source}: warning: {note.message}")
            advance(1)
    return failed
