"""`aacsel compare`."""

from pathlib import Path
from typing import Annotated

import typer

from aacsel.cli import flags
from aacsel.cli.output import JsonFlag, print_json, show, stderr
from aacsel.cli.score import RankedBy

WORSE = 3


def compare(
    a: Annotated[Path, typer.Argument(help="The captions to compare against; - is stdin.")],
    b: Annotated[Path, typer.Argument(help="The new captions. Each difference is B minus A.")],
    refs: flags.Refs = None,
    by: RankedBy = None,
    fail_below: Annotated[
        float | None,
        typer.Option(metavar="DELTA", help="Exit 3 if B is worse than A by more than this."),
    ] = None,
    clips: Annotated[
        int, typer.Option(metavar="N", help="How many gains and how many losses to list.")
    ] = 5,
    metrics: flags.Metrics = None,
    scorer: flags.Scorer = "auto",
    sentence_model: flags.SentenceModel = None,
    audio: flags.AudioFolder = None,
    clap_model: flags.ClapModel = None,
    device: flags.Device = "auto",
    resamples: flags.Resamples = 2000,
    seed: flags.ResamplingSeed = 0,
    overlap: flags.Overlap = False,
    name_field: flags.NameField = None,
    caption_field: flags.CaptionField = None,
    reference_field: flags.ReferenceField = None,
    corpus: flags.Corpus = None,
    config: flags.Config = None,
    as_json: JsonFlag = False,
) -> None:
    """Show where two systems differ: by metric, clip and sound."""
    given = {name: value for name, value in locals().items() if name != "as_json"}
    import aacsel
    from aacsel.report.comparison import comparison_view, failure
    from aacsel.report.tables import printable

    comparison = aacsel.compare(**given)
    if as_json:
        print_json(comparison.to_json())
    else:
        show(comparison_view(comparison))
    if comparison.failed:
        stderr().print(f"failed: {printable(failure(comparison))}", style="red")
        raise typer.Exit(WORSE)
