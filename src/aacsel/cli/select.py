"""`aacsel select`. Each option of each installed strategy is one of its flags."""

import inspect
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

from aacsel.cli import flags
from aacsel.cli.output import JsonFlag, print_json, show


def _strategies(incomplete: str) -> list[str]:
    from aacsel.plugins import registry

    return [one.name for one in registry.components("strategy") if one.name.startswith(incomplete)]


def select(
    files: Annotated[
        list[Path] | None,
        typer.Argument(help="Caption files. Default: the pool of ensembles.toml."),
    ] = None,
    strategy: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help="As listed above. Default: greedy.", autocompletion=_strategies
        ),
    ] = None,
    by: Annotated[
        list[str] | None,
        typer.Option(
            metavar="METRIC", help="What to rank by. greedy and exclude-lowest take several."
        ),
    ] = None,
    ensemble: Annotated[
        str | None, typer.Option(metavar="NAME", help="One that ensembles.toml defines.")
    ] = None,
    refs: flags.Refs = None,
    rl: flags.Rl = None,
    scorer: flags.Scorer = "builtin",
    metrics: flags.Metrics = None,
    sentence_model: flags.SentenceModel = None,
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
    guard: Annotated[
        bool | None,
        typer.Option(
            help="Keep broken captions out. Default: on for greedy, exhaustive and pareto.",
            show_default=False,
        ),
    ] = None,
    utility: flags.Utility = None,
    n_best: flags.NBest = None,
    samples: Annotated[
        int | None, typer.Option(metavar="N", help="In a consensus: add N samples of each model.")
    ] = None,
    folds: Annotated[
        int, typer.Option(metavar="N", help="For cross-fitting, without test references. 0: none.")
    ] = 5,
    fold_seed: Annotated[int, typer.Option(metavar="N", help="For drawing the folds.")] = 0,
    provenance: flags.Provenance = None,
    cache: Annotated[bool, typer.Option(help="Keep and reuse evaluations on disk.")] = True,
    table: Annotated[
        str | None,
        typer.Option(
            metavar="FORM",
            help="Print the held-out ensemble beside the models. The forms are as for `score`.",
        ),
    ] = None,
    verbose: Annotated[bool, typer.Option("--verbose", help="List the search's steps.")] = False,
    name_field: flags.NameField = None,
    caption_field: flags.CaptionField = None,
    reference_field: flags.ReferenceField = None,
    partial: flags.Partial = False,
    shortlist: Annotated[
        int | None,
        typer.Option(metavar="N", help="In a consensus: keep the best N of each model's list."),
    ] = None,
    **options: object,
) -> None:
    """Choose an ensemble, say why each other model is left out, and score it."""
    given = dict(locals())
    import aacsel
    from aacsel.report.selections import selection_view
    from aacsel.scoring.catalog import known_name, score_names

    for own in ("files", "as_json", "table", "verbose"):
        del given[own]
    flags.check_table(table)
    printing = {"-o -": str(output) == "-", "--provenance -": str(provenance) == "-"}
    if table:
        flags.check_one_printed({"--table": table, "--json": as_json, **printing})
    for key in ("by", "rl"):
        given[key] = flags.parse_names(given[key])
    given["options"] = {name: value for name, value in options.items() if value is not None}
    selection = aacsel.select(files or [], compare=bool(table), **given)
    if any(printing.values()):
        return
    if table and selection.comparison:
        print(aacsel.format_scores(selection.comparison, table), end="")
    elif as_json:
        print_json(selection.to_json())
    else:
        shown = [known_name(name) or name for name in given["by"]]
        shown += filter(None, [selection.by])
        shown += score_names(metrics) if metrics else []
        show(selection_view(selection, shown, verbose))


def with_strategy_flags(arguments: Sequence[str] = ()) -> Callable[..., None]:
    """`select`, with a further flag for each strategy option."""
    from rich.markup import escape

    from aacsel.cli import strategy_flags
    from aacsel.plugins import registry

    chosen = strategy_flags.named_strategy(arguments)
    signature = inspect.signature(select)
    *own, _ = signature.parameters.values()
    parameters = [*own, *strategy_flags.strategy_parameters(chosen, signature.parameters)]

    def command(**given: Any) -> None:
        select(**given)

    strategies = [chosen] if chosen else registry.components("strategy")
    lines = [f"{entry.name:<15} {entry.summary}" for entry in strategies]
    for field in strategy_flags.options_of(chosen) if chosen else ():
        if field.name == "by":  # The command's own --by stands for it.
            lines.append(f"{'--by':<15} {strategy_flags.help_of(field)}")
    listing = escape("\n".join(lines))
    command.__name__, command.__doc__ = "select", f"{select.__doc__}\n\n\b\n{listing}"
    command.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return command
