"""The `reflectremove` command. Each subcommand imports torch only when it runs."""

import logging
import os
import signal
import sys
import warnings

import typer

from ..errors import WeightsError
from .evaluate import evaluate
from .models import demo, export, list_models, publish
from .options import complain
from .restore import restore
from .train import train

app = typer.Typer(
    help="Remove reflections from photos with GFRRN; denoise, enlarge and deblur them with GRL.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command("list")(list_models)
for command in (restore, train, evaluate, export, publish, demo):
    app.command()(command)


def main() -> None:
    """Run the command; a fault in the input is one line on stderr, not a traceback."""
    # On Linux, torch then takes large tensors as huge pages, and spends far less on page faults.
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # and clean up
    logging.getLogger("tifffile").disabled = True  # it names no file
    warnings.showwarning = lambda message, *_, **__: complain(f"warning: {message}")
    try:
        app(prog_name="reflectremove")
    except (ValueError, OSError, WeightsError, ModuleNotFoundError, FloatingPointError) as error:
        complain(f"error: {error}")
        sys.exit(1)
