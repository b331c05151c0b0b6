"""`aacsel caption`."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from aacsel.cli import flags
from aacsel.cli.output import JsonFlag, print_captions


def caption(
    model: Annotated[
        str | None,
        typer.Argument(
            help="A model folder, a Hugging Face name, a WavCaps checkpoint, a model or ensemble "
            "of ensembles.toml, or several as A,B. Leave it out for a list of public captioners."
        ),
    ] = None,
    audio: Annotated[list[Path] | None, typer.Argument(help="Audio files or folders.")] = None,
    output: flags.Output = None,
    window: Annotated[
        float | None,
        typer.Option(
            metavar="SECONDS",
            help="Caption long recordings in parts, with times. --output may then be .srt or .vtt.",
        ),
    ] = None,
    prompt: Annotated[
        str | None,
        typer.Option(
            metavar="TEXT", help="A chat model's message, or what Whisper's text follows."
        ),
    ] = None,
    weights: flags.Weights = None,
    method: flags.Method = None,
    average: flags.Average = None,
    beam_size: Annotated[int | None, typer.Option(help="Default: 3.")] = None,
    max_tokens: Annotated[int | None, typer.Option(help="Default: what suits the model.")] = None,
    min_tokens: Annotated[int | None, typer.Option(help="Default: 1.")] = None,
    length_penalty: Annotated[
        float | None, typer.Option(help="Higher favours longer captions. Default: 1.")
    ] = None,
    batch_size: Annotated[
        int | None, typer.Option(help="Clips in one search. Default: 32, or what fits a GPU.")
    ] = None,
    guard: flags.Guard = None,
    n_best: Annotated[
        int | None,
        typer.Option(metavar="N", help="List each clip's N best. In a consensus: each member's."),
    ] = None,
    samples: flags.Samples = None,
    log_probs: Annotated[
        bool, typer.Option("--log-probs", help="Give log-probabilities, as --samples does.")
    ] = False,
    precision: Annotated[
        str | None, typer.Option(metavar="NAME", help="auto, float32, bfloat16 or int8 (CPU).")
    ] = None,
    cache_features: Annotated[
        bool | None,
        typer.Option(
            help="Keep the encoder's features on disk. Default: on, except on CUDA.",
            show_default=False,
        ),
    ] = None,
    provenance: flags.Provenance = None,
    config: flags.Config = None,
    device: flags.Device = "auto",
    scorer: flags.StrategyScorer = "builtin",
    as_json: JsonFlag = False,
) -> None:
    """Caption audio with a model or an ensemble. Repeat the command to resume it."""
    given = dict(locals())
    import aacsel

    del given["as_json"]
    given |= {"model": model or (), "audio": audio or (), "weights": flags.parse_weights(weights)}
    deliver = partial(print_captions, as_json=as_json) if as_json or not output else None
    aacsel.caption(**given, distributed=True, deliver=deliver)
