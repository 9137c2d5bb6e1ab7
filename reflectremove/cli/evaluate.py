"""`reflectremove evaluate`"""

import json
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

from .._utils.atomic import write_atomically
from .._utils.tasks import Synthesised
from ..zoo.table import DEFAULT
from .options import (
    ArchitectureOption,
    DeviceOption,
    ModelOption,
    OverwriteOption,
    PrecisionOption,
    WeightsOption,
)


def evaluate(
    sets: Annotated[
        list[Path], Argument(help="Folders of pairs, their parent, or folders of clean photos.")
    ],
    model: ModelOption = None,
    weights: WeightsOption = None,
    outputs: Annotated[
        Path | None, Option(help="Score this folder of another method's results instead.")
    ] = None,
    save_to: Annotated[Path | None, Option(help="Also save the results here.")] = None,
    protocol: Annotated[
        Literal["stored", "gfrrn", "grl"], Option(help="Ours, or a paper's.")
    ] = "stored",
    task: Annotated[
        Synthesised | None, Option(help="How to degrade clean photos. Default: the model's task.")
    ] = None,
    sigma: Annotated[float, Option(min=0, help="The noise, in grey levels.")] = 25,
    quality: Annotated[int, Option(min=1, max=100, help="The JPEG quality.")] = 10,
    scale: Annotated[int | None, Option(min=1, help="Default: the model's.")] = None,
    grey: Annotated[bool, Option("--grey", help="Read the pictures as grey.")] = False,
    set_weights: Annotated[
        str | None, Option(help="Each set's weight in the average, as 20,200,199.")
    ] = None,
    json_file: Annotated[
        Path | None, Option("--json", help="Also write each picture's scores here.")
    ] = None,
    architecture: ArchitectureOption = None,
    device: DeviceOption = "auto",
    precision: PrecisionOption = "auto",
    overwrite: OverwriteOption = False,
) -> None:
    """Give PSNR and SSIM for each set, beside the untouched input's."""
    from ..evaluation.protocols import evaluate
    from ..zoo.building import chosen_model

    network = chosen_model(model, architecture, weights, device) if model or not outputs else None
    damage: dict[str, Any] = {"task": task, "scale": scale, "channels": 1 if grey else None}
    report = evaluate(
        network,
        sets,
        outputs=outputs,
        save_to=save_to,
        protocol=protocol,
        weights=[float(weight) for weight in set_weights.split(",")] if set_weights else None,
        precision=precision,
        overwrite=overwrite,
        sigma=sigma,
        quality=quality,
        **{name: value for name, value in damage.items() if value},
    )
    if network is not None:
        report["model"]["name"] = Path(model or DEFAULT).name
    _print_table(report)
    if json_file:
        write_atomically(json_file, json.dumps(report, indent=2).encode() + b"\n")


def _print_table(report: dict[str, Any]) -> None:
    from rich.console import Console
    from rich.table import Column, Table

    headers = ("Pictures", "Input PSNR", "Input SSIM", "PSNR", "SSIM")
    table = Table(
        Column("Set", overflow="fold"), *(Column(header, justify="right") for header in headers)
    )
    average = report["average"] | {
        "set": "Average",
        "pictures": sum(row["pictures"] for row in report["sets"]),
    }
    for row in (*report["sets"], average):
        scores = (f"{row[name]:.{2 if 'psnr' in name else 4}f}" for name in report["average"])
        table.add_row(row["set"], str(row["pictures"]), *scores)
    Console(markup=False, emoji=False, highlight=False).print(table)
    print(f"Protocol {report['protocol']}: {report['method']}.")
