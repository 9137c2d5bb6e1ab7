"""The short subcommands: `list`, `export`, `publish` and `demo`."""

import re
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from ..zoo.table import WEIGHTS, ZOO, list_pretrained
from .options import ArchitectureOption, DeviceOption, ModelOption, OverwriteOption, WeightsOption


def list_models(pattern: Annotated[str, Argument(help="Such as 'sr_*'.")] = "*") -> None:
    """List the named weights."""
    for name in list_pretrained(pattern):
        print(f"{name:34}{ZOO[name].summary}")


def export(
    output: Annotated[Path, Option("--output", "-o", help="The .onnx file to write.")],
    model: ModelOption = None,
    weights: WeightsOption = None,
    size: Annotated[
        str | None, Option(help="Write the bare network, for one HEIGHTxWIDTH or one side.")
    ] = None,
    architecture: ArchitectureOption = None,
    overwrite: OverwriteOption = False,
) -> None:
    """Write what restore does as ONNX, for pictures of any size."""
    match = re.fullmatch(r"(\d+)(?:x(\d+))?", size or "")
    if size is not None and not match:
        raise ValueError(f"the size must look like 224x320, got {size!r}")
    from ..inference.export import export_onnx
    from ..zoo.building import chosen_model

    sides = (int(match[1]), int(match[2] or match[1])) if match else None
    network = chosen_model(model, architecture, weights, "cpu")
    export_onnx(network, output, sides, overwrite=overwrite)
    inputs = "inputs {} high and {} wide".format(*sides) if sides else "pictures of any size"
    print(f"Wrote {output}, for {inputs}")


def publish(
    account: Annotated[
        str, Argument(help="A Hugging Face user or organisation that you can write to.")
    ],
    private: Annotated[bool, Option("--private", help="Create private repos.")] = False,
) -> None:
    """Publish every shipped model to the Hugging Face Hub, as ACCOUNT/NAME."""
    from ..hub.model import publish_folder
    from ..hub.transport import CONFIG_FILE

    for config in sorted(WEIGHTS.glob(f"*/{CONFIG_FILE}")):
        print(publish_folder(config.parent, f"{account}/{config.parent.name}", private, None))


def demo(
    port: Annotated[int | None, Option(help="Default: 7860, or any free one.")] = None,
    device: DeviceOption = "auto",
) -> None:
    """Try the models in a browser, on this computer only."""
    from .web.server import serve

    serve(port, device)
