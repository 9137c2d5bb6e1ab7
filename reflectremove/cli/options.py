"""What several subcommands share."""

import sys
from typing import Annotated, Literal

from typer import Option

ModelOption = Annotated[
    str,
    Option("--model", "-m", help="A zoo name, a saved folder, a Hub id or an authors' checkpoint."),
]
ArchitectureOption = Annotated[
    str | None,
    Option(help="For a renamed GRL checkpoint: the official name whose architecture it has."),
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
