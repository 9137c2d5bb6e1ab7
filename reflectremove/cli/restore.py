"""`reflectremove restore`"""

import os
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from ..zoo.table import DEFAULT
from .options import (
    MODEL_HELP,
    ArchitectureOption,
    DeviceOption,
    OverwriteOption,
    PrecisionOption,
    WeightsOption,
    complain,
)
from .plan import plan
from .report import Report


def restore(
    inputs: Annotated[list[Path], Argument(help="Pictures, or folders of them.")],
    output: Annotated[Path, Option("--output", "-o", help="A folder, or a file for one picture.")],
    models: Annotated[
        list[str] | None, Option("--model", "-m", help=f"{MODEL_HELP} Several run in order.")
    ] = None,
    strength: Annotated[float, Option(min=0, max=1, help="0 returns the input.")] = 1.0,
    mask: Annotated[
        Path | None,
        Option(help="White is cleaned and black is kept. A picture, or a folder of them."),
    ] = None,
    force: Annotated[
        bool, Option("--force", help="Clean photos that seem to have no reflection too.")
    ] = False,
    fast: Annotated[bool, Option("--fast", help="Take the model's quickest setting.")] = False,
    report_file: Annotated[
        Path | None, Option("--report", help="Write each file's outcome, score and change as JSON.")
    ] = None,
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
    weights: WeightsOption = None,
    architecture: ArchitectureOption = None,
    device: DeviceOption = "auto",
    precision: PrecisionOption = "auto",
    verbose: Annotated[
        bool, Option("--verbose", "-v", help="Say which device, precision and kernel run.")
    ] = False,
) -> None:
    """Restore pictures. Outputs that exist are kept, so a rerun finishes a batch."""
    report, todo = Report(report_file, overwrite), []
    extras = ["reflection"] * reflection + ["comparison"] * comparison
    for job in plan(inputs, output, extras, right, report):
        target = job.targets["output"]
        missing = {
            role: x for role, x in job.targets.items() if overwrite or not os.path.lexists(x)
        }
        if not overwrite and os.path.exists(target) and target.samefile(job.source):
            report.add(
                job.source, "failed", "the output is the input; --overwrite would replace it"
            )
        elif missing:
            todo.append((job, missing))
        else:
            report.add(job.source, "kept", output=target)

    try:
        if todo:
            from ..inference.job import check_models
            from ..inference.masks import read_mask
            from ..inference.pipeline import Options
            from ..inference.runner import Runner
            from ..zoo.building import chosen_model
            from .batch import Batch

            masks = mask if mask and mask.is_dir() else None
            options = Options(
                strength,
                read_mask(mask) if mask and not masks else None,
                force,
                fast,
                precision,
                tile,
            )
            names: list[str | None] = [*models] if models else [None]
            # --weights and --architecture describe the first model.
            networks = [chosen_model(names[0], architecture, weights, device)]
            networks += [chosen_model(name, None, None, device) for name in names[1:]]
            check_models(networks, reflection, mask is not None)
            for name, network in zip(names, networks, strict=True) if verbose else ():
                complain(f"{name or DEFAULT}: {Runner(network, precision)}")
            Batch(networks, options, masks, overwrite, strip_metadata, report).run(todo)
    finally:  # an interrupted batch still says what it did
        if report.rows:
            report.close()
    if report.count("failed"):
        raise Exit(1)
