"""`aacsel demo`."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from aacsel.cli import flags
from aacsel.cli.output import JsonFlag, print_json, show


def demo(
    folder: Annotated[
        Path, typer.Argument(metavar="DIR", help="Where to make the project.")
    ] = Path("aacsel-demo"),
    clotho: Annotated[
        Path | None,
        typer.Option(
            metavar="PATH",
            help="The folder of Clotho's captions. Test the paper's claims on them, in an hour.",
        ),
    ] = None,
    keywords: Annotated[
        Path | None,
        typer.Option(
            metavar="PATH",
            help="With --clotho: the folder of keywords that stand in for its audio.",
        ),
    ] = None,
    esc50: Annotated[
        Path | None,
        typer.Option(
            metavar="PATH",
            help="ESC-50's folder. Test the paper's claims on its recordings, in under an hour.",
        ),
    ] = None,
    encoders: Annotated[
        bool,
        typer.Option(
            "--encoders", help="With --esc50: compare a frozen Whisper encoder with CNN14 instead."
        ),
    ] = False,
    device: flags.Device = "auto",
    as_json: JsonFlag = False,
) -> None:
    """Run the paper's experiment on generated sounds, in a few minutes."""
    import aacsel
    from aacsel.examples.study.results import RESULTS_FILE
    from aacsel.examples.views import experiment_view

    result = aacsel.demo(
        folder, device=device, esc50=esc50, encoders=encoders, clotho=clotho, keywords=keywords
    )
    if as_json:
        print_json(result.to_json())
        return
    if result.study:
        report = f", and the report is {result.report}" if result.report else ""
        show([*result.study.summary(), f"The tables are in {folder / RESULTS_FILE}{report}."])
        return
    show(
        [
            *experiment_view(result.models, result.ensembles, result.shuffled_cider_d),
            f"The report is {result.report}.",
            f"Try next, in {shlex.quote(str(folder))}:",
            "  aacsel caption paper-3 test-audio/test-0000.wav",
            "  aacsel score example_models/pairmix-rl-1/preds.json",
            "  aacsel select --strategy rl-ratio --ratio 4:1",
        ]
    )
