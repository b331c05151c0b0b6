"""`aacsel score`."""

from pathlib import Path
from typing import Annotated

import typer

from aacsel.cli import flags
from aacsel.cli.output import JsonFlag, print_json, show

_FLAGGED_SHOWN_FOR_ONE, _FLAGGED_SHOWN_FOR_SEVERAL = 20, 3
_ONLY_HERE = ("files", "table", "flagged", "as_json")
_BY = (
    "What to rank and test by. Default: the first of --metrics, else fidelity for paragraphs, "
    "else FENSE where it is scored, else SPIDEr-FL."
)


def score(
    files: Annotated[
        list[Path], typer.Argument(help="Predictions as a table, JSON or text; - is stdin.")
    ],
    refs: flags.Refs = None,
    metrics: flags.Metrics = None,
    by: Annotated[str | None, typer.Option(metavar="METRIC", help=_BY)] = None,
    scorer: flags.Scorer = "auto",
    sentence_model: flags.SentenceModel = None,
    audio: flags.AudioFolder = None,
    clap_model: flags.ClapModel = None,
    device: flags.Device = "auto",
    per_clip: Annotated[
        Path | None, typer.Option(metavar="CSV", help="Write each clip's scores and details.")
    ] = None,
    table: Annotated[
        str | None,
        typer.Option(metavar="FORM", help="Print a table as markdown, latex, latex-full or csv."),
    ] = None,
    flagged: Annotated[
        int | None,
        typer.Option(min=0, metavar="N", help="Captions to show for each kind of finding."),
    ] = None,
    errors: Annotated[
        bool, typer.Option("--errors", help="Show which sounds each system misses and adds.")
    ] = False,
    baseline: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="The system to test against. Default: the best."),
    ] = None,
    resamples: Annotated[int, typer.Option(help="For intervals and tests; 0 skips them.")] = 2000,
    seed: Annotated[int, typer.Option(help="Of the resampling.")] = 0,
    overlap: flags.Overlap = False,
    name_field: flags.NameField = None,
    caption_field: flags.CaptionField = None,
    reference_field: flags.ReferenceField = None,
    corpus: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="References for CIDEr-D's document frequencies."),
    ] = None,
    config: flags.Config = None,
    as_json: JsonFlag = False,
) -> None:
    """Score captions. Several files are also compared."""
    given = {name: value for name, value in locals().items() if name not in _ONLY_HERE}
    import aacsel
    from aacsel.report import scores as views

    flags.check_table(table)
    flags.check_one_printed({"--table": table, "--json": as_json})
    flags.check_one_printed({"--errors": errors, "--table": table})
    flags.check_one_printed({"--errors": errors, "--per-clip -": str(per_clip) == "-"})
    report = aacsel.score(files, **given)
    if str(per_clip) == "-":
        return
    if as_json:
        print_json(report.to_json())
    elif table:
        print(views.format_scores(report, table), end="")
    else:
        usual = _FLAGGED_SHOWN_FOR_ONE if len(files) == 1 else _FLAGGED_SHOWN_FOR_SEVERAL
        show(views.terminal_view(report, usual if flagged is None else flagged))
