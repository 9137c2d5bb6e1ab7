"""What several subcommands share."""

import sys
from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from ..zoo.table import DEFAULT

MODEL_HELP = (
    f"A zoo name, saved folder, Hub id, authors' checkpoint or file.py:factory. Default: {DEFAULT}."
)
ModelOption = Annotated[str | None, Option("--model", "-m", help=MODEL_HELP)]
ArchitectureOption = Annotated[
    str | None,
    Option(help="For a renamed GRL checkpoint: the official name whose architecture it has."),
]
WeightsOption = Annotated[
    Path | None,
    Option(help="A run's last/ or best/, or a state dict, for a file.py:factory model."),
]
DeviceOption = Annotated[str, Option(help="auto, cpu, cuda, cuda:1, ...")]
PrecisionOption = Annotated[
    Literal["auto", "float32", "bfloat16"],
    Option(help="auto is bfloat16 where the hardware has it."),
]
OverwriteOption = Annotated[bool, Option("--overwrite", help="Replace outputs that exist.")]


def complain(message: str) -> None:
    """Print to stderr. File names stay as typed: no markup, wrapping or terminal codes."""
    print("".join(c if c >= " " or c == "\n" else repr(c)[1:-1] for c in message), file=sys.stderr)
