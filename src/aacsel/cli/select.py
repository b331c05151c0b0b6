"""`aacsel select`. Each option of each installed strategy is one of its flags."""

from typing import Annotated

import typer

from aacsel.cli import flags
from aacsel.cli.output import JsonFlag, print_json, show


def _strategies(incomplete: str) -> list[str]:
    from aacsel.plugins import registry

    return [one.name for one in registry.components("strategy") if one.name.startswith(incomplete)]


def select(
    files: flags.PoolFiles = None,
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
    ensemble: flags.Ensemble = None,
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
    guard: flags.Guard = None,
    utility: flags.Utility = None,
    n_best: flags.NBest = None,
    samples: flags.Samples = None,
    folds: flags.Folds = 5,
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
