"""`aacsel train`."""

from pathlib import Path
from typing import Annotated

import typer

from aacsel.cli import flags
from aacsel.cli.output import JsonFlag, print_json, show


def train(
    targets: Annotated[
        list[str] | None,
        typer.Argument(
            help="Recipes, or models of ensembles.toml. Default: each with a recipe and no weights."
        ),
    ] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="DIR", help="The model's folder.")
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace trained weights.")] = False,
    config: flags.Config = None,
    device: flags.Device = "auto",
    as_json: JsonFlag = False,
) -> None:
    """Train CNN14-BART models from TOML recipes."""
    import aacsel

    trained = aacsel.train(targets or (), output=output, force=force, config=config, device=device)
    if as_json:
        models = [{"name": m.name, "path": str(m.path), "rl": m.rl} for m in trained]
        print_json({"format": 1, "models": models})
    elif trained:
        show(f"Trained {model.path}" for model in trained)
    else:
        show(["Every model with a recipe has weights already. --force trains them again."])
