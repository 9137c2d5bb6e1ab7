"""`reflectremove train`"""

import json
from pathlib import Path
from typing import Annotated, Any

from typer import Option


def train(
    output: Annotated[
        Path, Option("--output", "-o", help="The run's folder; an unfinished run in it resumes.")
    ],
    pairs: Annotated[list[Path] | None, Option(help="A folder of real pairs. Repeatable.")] = None,
    photos: Annotated[
        list[Path] | None, Option(help="A folder of clean photos to synthesise from. Repeatable.")
    ] = None,
    preset: Annotated[str, Option(help="A named recipe, or a TOML file.")] = "finetune",
    model: Annotated[
        str | None,
        Option(
            "--model",
            "-m",
            help="Weights to start from, new:gfrrn_tiny, new:grl_small, or file.py:factory.",
        ),
    ] = None,
    weights: Annotated[
        Path | None, Option(help="A state dict to load into a file.py:factory model.")
    ] = None,
    steps: Annotated[int | None, Option(help="Short for --set steps=N.")] = None,
    changes: Annotated[
        list[str] | None,
        Option("--set", help="Change the recipe: crop=256, loss.perceptual=0. Repeatable."),
    ] = None,
) -> None:
    """Train or fine-tune a network. By default, fine-tune the shipped GFRRN."""
    import torch

    from ..training.loop import train
    from ..training.recipe import Recipe
    from ..training.run_folder import as_saved
    from ..zoo.building import build_model

    given = {
        name: value for name, value in {"model": model, "steps": steps}.items() if value is not None
    }
    recipe = Recipe.load(preset, **_parse(changes or []) | given)
    torch.manual_seed(recipe.seed)
    network = as_saved(build_model(recipe.model, recipe.model_options, weights), output / "last")
    train(network, output, recipe, pairs=pairs or (), photos=photos or ())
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
