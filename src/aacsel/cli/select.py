"""`aacsel select`. Each option of each installed strategy is one of its flags."""

import dataclasses
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from aacsel.cli import flags
from aacsel.cli.output import JsonFlag, print_json, show


def select(
    files: Annotated[
        list[Path] | None,
        typer.Argument(help="Caption files. Default: the pool of ensembles.toml."),
    ] = None,
    strategy: Annotated[
        str | None, typer.Option(metavar="NAME", help="One of those listed above.")
    ] = None,
    by: Annotated[
        list[str] | None,
        typer.Option(metavar="METRIC", help="What to rank by. exclude-lowest takes several."),
    ] = None,
    ensemble: Annotated[
        str | None, typer.Option(metavar="NAME", help="One that ensembles.toml defines.")
    ] = None,
    refs: flags.Refs = None,
    rl: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Models that were trained with RL.")
    ] = None,
    scorer: flags.Scorer = "builtin",
    method: flags.Method = None,
    average: flags.Average = None,
    overlap: flags.Overlap = False,
    save: Annotated[
        str | None, typer.Option(metavar="NAME", help="Add the ensemble to ensembles.toml.")
    ] = None,
    output: flags.Output = None,
    config: flags.Config = None,
    device: flags.Device = "auto",
    as_json: JsonFlag = False,
) -> None:
    """Choose an ensemble, say why each other model is left out, and score it."""
    _select(locals(), {})


def _select(given: dict[str, Any], options: dict[str, str]) -> None:
    import aacsel
    from aacsel.report.selections import selection_view
    from aacsel.scoring.catalog import known_name
    from aacsel.workflows.outputs import check_output

    files, as_json = given.pop("files") or [], given.pop("as_json")
    check_output(given["output"], [*files, given["refs"]], given["config"])
    for key in ("by", "rl"):
        given[key] = [name.strip() for names in given[key] or () for name in names.split(",")]
    selection = aacsel.select(files, options=options, **given)
    if str(given["output"]) == "-":
        return
    if as_json:
        print_json(selection.to_json())
    else:
        show(selection_view(selection, [known_name(name) or name for name in given["by"]]))


def with_strategy_flags() -> Callable[..., None]:
    """`select`, with a further flag for each strategy option."""
    from rich.markup import escape

    from aacsel.plugins import registry

    strategies = registry.components("strategy")
    signature = inspect.signature(select)
    helps: dict[str, list[str]] = {}
    for strategy in strategies:
        for field in dataclasses.fields(strategy.options) if strategy.options else ():
            if field.name not in signature.parameters:
                has_default = field.default is not dataclasses.MISSING
                default = f" Default: {field.default}." if has_default else ""
                text = f"{strategy.name}: {field.metadata.get('help', '')}{default}"
                helps.setdefault(field.name, []).append(escape(text))

    def command(**given: Any) -> None:
        options = {name: given.pop(name) for name in helps}
        _select(given, {name: value for name, value in options.items() if value is not None})

    parameters = list(signature.parameters.values())
    for name, texts in helps.items():
        flag = typer.Option(
            metavar="VALUE", help=" ".join(texts), rich_help_panel="Strategy options"
        )
        kind = inspect.Parameter.KEYWORD_ONLY
        parameters.append(
            inspect.Parameter(name, kind, default=None, annotation=Annotated[str | None, flag])
        )
    listing = "\n".join(escape(f"{entry.name:<16}{entry.summary}") for entry in strategies)
    command.__name__, command.__doc__ = "select", f"{select.__doc__}\n\n\b\n{listing}"
    command.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return command
