"""`reflectremove train`"""

import json
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from .options import DeviceOption, WeightsOption


def train(
    output: Annotated[
        Path, Option("--output", "-o", help="The run's folder; an unfinished run in it resumes.")
    ],
    pairs: Annotated[list[Path] | None, Option(help="A folder of real pairs. Repeatable.")] = None,
    photos: Annotated[
        list[Path] | None, Option(help="A folder of clean photos to synthesise from. Repeatable.")
    ] = None,
    validation: Annotated[
        list[Path] | None, Option(help="A folder to score each save on. Repeatable.")
    ] = None,
    preset: Annotated[
        str, Option(help="A named recipe, a TOML file, or a run's state.pt.")
    ] = "finetune",
    model: Annotated[
        str | None,
        Option(
            "--model",
            "-m",
            help="Weights to start from, new:gfrrn_tiny, new:grl_small, or file.py:factory.",
        ),
    ] = None,
    weights: WeightsOption = None,
    steps: Annotated[int | None, Option(help="Short for --set steps=N.")] = None,
    changes: Annotated[
        list[str] | None,
        Option("--set", help="Change the recipe: crop=256, loss.perceptual=0. Repeatable."),
    ] = None,
    device: DeviceOption = "auto",
) -> None:
    """Train or fine-tune a network. By default, fine-tune the shipped GFRRN."""
    import torch

    from .._utils.tensors import tensor_digest
    from ..training.loop import train
    from ..training.recipe import Recipe
    from ..training.run_folder import as_saved
    from ..training.state_file import FORMAT_VERSION, read_state
    from ..zoo.building import build_model

    given = {
        name: value for name, value in {"model": model, "steps": steps}.items() if value is not None
    }
    state = output / "state.pt"
    if (
        state.exists()
        and not Path(preset).is_file()
        and read_state(state)["format_version"] < FORMAT_VERSION
    ):
        preset = str(state)  # presets change between releases, and a run keeps its own recipe
    recipe = Recipe.load(preset, **_parse(changes or []) | given)
    torch.manual_seed(recipe.seed)
    options = recipe.model_options
    if recipe.model.startswith("new:grl") and recipe.task not in ("reflection", "paired"):
        options = {
            "task": recipe.task,
            "channels": recipe.channels,
            "scale": recipe.scale,
        } | options
    network = build_model(recipe.model, options, weights)
    train(
        as_saved(network, output / "last"),
        output,
        recipe,
        pairs=pairs or (),
        photos=photos or (),
        validation=validation or (),
        device=device,
        origin=tensor_digest(network.state_dict()) if weights else None,
    )
    print(f"The averaged weights are in {output / 'last'}")


def _parse(changes: list[str]) -> dict[str, Any]:
    parsed: dict[str, Any] = {}
    for change in changes:
        key, equals, text = change.partition("=")
        if not equals:
            raise ValueError(f"--set takes name=value, got {change!r}")
        try:
            value = json.loads(text.lower() if text in ("True", "False") else text)
        except ValueError:
            value = text  # a bare word
        table, _, name = key.rpartition(".")
        (parsed.setdefault(table, {}) if table else parsed)[name] = value
    return parsed
