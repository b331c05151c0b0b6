"""Flags that several commands share."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated, Literal

import typer

Config = Annotated[
    Path | None, typer.Option(metavar="FILE", help="An ensembles.toml other than this folder's.")
]
Device = Annotated[str, typer.Option(help="auto takes CUDA, then MPS, then the CPU.")]
Refs = Annotated[Path | None, typer.Option(metavar="FILE", help="The reference captions.")]
Scorer = Annotated[
    str,
    typer.Option(
        metavar="NAME",
        help="builtin, official, or auto: each official part that is set up, else an estimate.",
    ),
]
Metrics = Annotated[
    str | None, typer.Option(metavar="A,B", help="Default: all of DCASE's that can be had.")
]
SentenceModel = Annotated[
    str | None,
    typer.Option(
        metavar="NAME_OR_FOLDER", help="For sbert_sim and fense. Default: FENSE's official one."
    ),
]
AudioFolder = Annotated[
    Path | None, typer.Option(metavar="FOLDER", help="The clips' audio, as clap_sim needs it.")
]
ClapModel = Annotated[
    str | None,
    typer.Option(metavar="NAME_OR_FOLDER", help="For clap_sim. Default: laion/clap-htsat-unfused."),
]
StrategyScorer = Annotated[
    str,
    typer.Option(metavar="NAME", help="For an ensemble that is a strategy's: as for `select`."),
]
NameField = Annotated[
    str | None, typer.Option(metavar="FIELD", help="The field of clip names. Default: inferred.")
]
CaptionField = Annotated[
    str | None, typer.Option(metavar="FIELD", help="The field of predictions. Default: inferred.")
]
ReferenceField = Annotated[
    list[str] | None, typer.Option(metavar="FIELD", help="A field of references; repeatable.")
]
Overlap = Annotated[
    bool, typer.Option("--overlap", help="If the files differ in their clips, use the shared ones.")
]
Partial = Annotated[
    bool, typer.Option("--partial", help="Let a file that lacks some clips join on the others.")
]
Output = Annotated[
    Path | None,
    typer.Option("--output", "-o", metavar="FILE", help="Write captions: .json, else DCASE CSV."),
]
Average = Annotated[
    str | None,
    typer.Option(
        metavar="RULE", help="At token level: the mean of probabilities or log-probabilities."
    ),
]
Method = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="token-level or consensus. Default: the first, if possible."),
]
Weights = Annotated[str | None, typer.Option(metavar="W1,W2", help="A weight for each member.")]
Utility = Annotated[
    str | None,
    typer.Option(metavar="METRIC", help="What a consensus compares captions by. Default: cider_d."),
]
NBest = Annotated[
    int | None,
    typer.Option(
        metavar="N",
        help="In a consensus: each member's N best. Default: all that a file lists, 1 of a model.",
    ),
]
Samples = Annotated[
    int | None, typer.Option(metavar="N", help="Add N sampled captions to each model's list.")
]
Guard = Annotated[
    bool | None,
    typer.Option(help="Keep broken captions out. Default: the ensemble's or strategy's, or on."),
]
Ensemble = Annotated[
    str | None, typer.Option(metavar="NAME", help="One that ensembles.toml defines.")
]
Folds = Annotated[
    int, typer.Option(metavar="N", help="For cross-fitting, without test references. 0: none.")
]
PoolFiles = Annotated[
    list[Path] | None, typer.Argument(help="Caption files. Default: the pool of ensembles.toml.")
]
Provenance = Annotated[
    Path | None, typer.Option(metavar="CSV", help="Write where each caption came from.")
]
Rl = Annotated[
    list[str] | None, typer.Option(metavar="NAME", help="Models that were trained with RL.")
]


def parse_names(given: list[str] | None) -> list[str]:
    """Of a flag that may be repeated, and may hold several names between commas."""
    return [name.strip() for names in given or () for name in names.split(",")]


def check_table(form: str | None) -> None:
    from aacsel.support import settings

    settings.convert(Literal["markdown", "latex", "latex-full", "csv"] | None, form, "--table")


def check_one_printed(printing: dict[str, object]) -> None:
    """`printing` says of each flag whether it is set to print its result."""
    from aacsel.api import AacselError

    if len(given := [flag for flag, prints in printing.items() if prints]) > 1:
        raise AacselError(f"{given[0]} and {given[1]} both print the result. Give one.")


def parse_weights(text: str | None) -> tuple[float, ...] | None:
    from aacsel.support import settings

    weights: tuple[float, ...] | None = settings.convert(
        tuple[float, ...] | None, text, "--weights"
    )
    return weights
