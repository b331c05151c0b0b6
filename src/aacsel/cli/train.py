"""`aacsel train`."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from aacsel.api import AacselError
from aacsel.cli import flags
from aacsel.cli.output import JsonFlag, is_first_process, print_json, show

if TYPE_CHECKING:
    from aacsel.report.tables import Block
    from aacsel.training.dry_run import TrainingPlan


def _recipe_flag(help: str, *names: str, metavar: str | None = None) -> Any:
    return typer.Option(
        *names, help=help, metavar=metavar, rich_help_panel="In place of the recipes' values"
    )


def _machine_flag(help: str, metavar: str | None = None, *names: str) -> Any:
    return typer.Option(*names, help=help, metavar=metavar, rich_help_panel="Using the machine")


def train(
    targets: Annotated[
        list[str] | None,
        typer.Argument(
            help="A manifest or data set, recipes, or models of ensembles.toml. "
            "Default: each model with a recipe and no weights."
        ),
    ] = None,
    init: Annotated[
        str | None,
        typer.Option(metavar="MODEL", help="A model's folder or Hugging Face name to start from."),
    ] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="DIR", help="The model's folder.")
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace trained weights.")] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Check the data, and estimate time and memory.")
    ] = False,
    epochs: Annotated[float | None, _recipe_flag("For every stage.")] = None,
    steps: Annotated[int | None, _recipe_flag("For every stage, in place of epochs.")] = None,
    batch_size: Annotated[int | None, _recipe_flag("Per step, over all processes.")] = None,
    learning_rate: Annotated[float | None, _recipe_flag("For every stage.")] = None,
    seed: Annotated[int | None, _recipe_flag("For weights, batches and augmentations.")] = None,
    prompt: Annotated[str | None, _recipe_flag("For a Hugging Face model.")] = None,
    values: Annotated[
        list[str] | None,
        _recipe_flag("Any other, as finetune.epochs=3. Repeatable.", "--set", metavar="KEY=VALUE"),
    ] = None,
    precision: Annotated[
        str | None, _machine_flag("float32 (the default), bfloat16 or float16.", "TYPE")
    ] = None,
    accumulate: Annotated[
        int | None, _machine_flag("Split each batch into this many passes, to save memory.")
    ] = None,
    gradient_checkpointing: Annotated[
        bool,
        _machine_flag("Save memory by computing layers twice.", None, "--gradient-checkpointing"),
    ] = False,
    workers: Annotated[
        int | None, _machine_flag("Threads that read audio. Default: all cores but one.")
    ] = None,
    checkpoint_minutes: Annotated[
        float | None, _machine_flag("Save a checkpoint this often. Default: 10.")
    ] = None,
    checkpoint_steps: Annotated[int | None, _machine_flag("And after so many steps.")] = None,
    config: flags.Config = None,
    device: flags.Device = "auto",
    as_json: JsonFlag = False,
) -> None:
    """Train on a data set, or by recipes. The same command goes on after an interruption."""
    import aacsel

    common: dict[str, Any] = {"epochs": epochs, "steps": steps, "batch_size": batch_size}
    common |= {"learning_rate": learning_rate, "seed": seed, "options.prompt": prompt}
    overrides = {key: value for key, value in common.items() if value is not None}
    arguments: dict[str, Any] = {
        "init": init,
        "output": output,
        "force": force,
        "config": config,
        "device": device,
        "overrides": overrides | dict(map(_key_and_value, values or ())),
        "precision": precision,
        "accumulate": accumulate,
        "gradient_checkpointing": gradient_checkpointing,
        "workers": workers,
        "checkpoint_minutes": checkpoint_minutes,
        "checkpoint_steps": checkpoint_steps,
    }
    if dry_run:
        plan = aacsel.plan_training(targets or (), **arguments)
        print_json(plan.to_json()) if as_json else show(_plan_blocks(plan))
        return
    trained = aacsel.train(targets or (), **arguments)
    if not is_first_process():
        return
    if as_json:
        models = [{"name": m.name, "path": str(m.path), "rl": m.rl} for m in trained]
        print_json({"format": 1, "models": models})
    elif trained:
        show(f"Trained {model.path}" for model in trained)
    else:
        show(["Every model with a recipe has weights already. --force trains them again."])


def _key_and_value(text: str) -> tuple[str, Any]:
    from aacsel.support.settings import toml_value

    key, equals, value = text.partition("=")
    if not equals:
        raise AacselError(f"--set {text}: write it as KEY=VALUE, such as finetune.epochs=3.")
    return key, toml_value(value.strip())


def _plan_blocks(plan: TrainingPlan) -> Iterator[Block]:
    from aacsel.report.tables import Table

    if not plan.stages:
        yield "There is nothing to time. --force includes the models that have weights."
        return
    data = [
        [d.source, f"{d.clips:,}", f"{d.hours:,.1f}", f"{len(d.unusable):,}", f"{len(d.overlap):,}"]
        for d in plan.data
    ]
    yield Table(["Data", "Clips", "Hours", "Unusable", "Also held out"], data)
    stages = [
        [
            *(s.model, s.stage, *(f"{n:,}" for n in (s.clips, s.steps, s.steps_left))),
            *(_time(s.seconds), f"{s.memory_bytes / 2**30:.2f} GiB"),
        ]
        for s in plan.stages
    ]
    header = ["Model", "Stage", "Clips", "Steps", "Steps left", "Time", "Memory"]
    yield Table(header, stages, text_columns=(0, 1))
    if any(stage.seconds is None for stage in plan.stages):
        yield (
            f"A model is too large to time on {plan.device}, so its memory is a rough estimate "
            "from its shapes. --accumulate and --gradient-checkpointing lower it."
        )
        return
    yield (
        f"About {_time(plan.seconds)} on {plan.device}, judged from a few steps of each stage. "
        "Nothing was trained."
    )


def _time(seconds: float | None) -> str:
    if seconds is None:
        return "-"
    for unit, length in (("days", 86_400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:.1f} {unit}"
    return f"{seconds:.0f} s"
