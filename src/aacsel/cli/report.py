"""`aacsel report`."""

from pathlib import Path
from typing import Annotated

import typer

from aacsel.cli import flags
from aacsel.cli.output import JsonFlag, print_json, show


def report(
    files: flags.PoolFiles = None,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE", help="The page to write.")
    ] = Path("report.html"),
    title: Annotated[str, typer.Option(help="The page's heading.")] = "Audio captioning report",
    plots: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Also save each plot in this folder.")
    ] = None,
    plot_format: Annotated[
        list[str] | None,
        typer.Option(metavar="A,B", help="Of those files: svg (the default), pdf or png."),
    ] = None,
    audio: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The clips' audio, if it is not found.")
    ] = None,
    audio_mb: Annotated[
        float, typer.Option(metavar="MB", help="How much audio to embed; 0 is none.")
    ] = 10,
    search: Annotated[
        bool, typer.Option(help="Add a greedy search and the ratio sweep, if there are none.")
    ] = True,
    refs: flags.Refs = None,
    rl: flags.Rl = None,
    scorer: flags.Scorer = "builtin",
    metrics: flags.Metrics = None,
    sentence_model: flags.SentenceModel = None,
    folds: flags.Folds = 5,
    overlap: flags.Overlap = False,
    name_field: flags.NameField = None,
    caption_field: flags.CaptionField = None,
    reference_field: flags.ReferenceField = None,
    config: flags.Config = None,
    device: flags.Device = "auto",
    as_json: JsonFlag = False,
) -> None:
    """Write one offline page on the pool and its ensembles."""
    given = {name: value for name, value in locals().items() if name not in ("files", "as_json")}
    from aacsel.workflows.write_report import write_report

    printed = str(output) == "-"
    flags.check_one_printed({"-o -": printed, "--json": as_json})
    given |= {"plot_format": plot_format or "svg", "rl": flags.parse_names(rl)}
    written = write_report(files, **given)
    if as_json:
        print_json(written.to_json())
    elif not printed:
        saved = f", and {len(written.plots)} plots in {plots}" if plots else ""
        show([f"Wrote {output}{saved}."])
