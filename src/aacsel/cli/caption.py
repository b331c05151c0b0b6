"""`aacsel caption`."""

from pathlib import Path
from typing import Annotated

import typer

from aacsel.cli import flags
from aacsel.cli.output import JsonFlag, deliver_captions


def caption(
    model: Annotated[
        str,
        typer.Argument(
            help="A model folder, a model or ensemble of ensembles.toml, or several models as A,B."
        ),
    ],
    audio: Annotated[list[Path], typer.Argument(help="Audio files or folders.")],
    output: flags.Output = None,
    weights: flags.Weights = None,
    method: flags.Method = None,
    average: flags.Average = None,
    beam_size: Annotated[int | None, typer.Option(help="Default: 3.")] = None,
    max_tokens: Annotated[int | None, typer.Option(help="Default: 30.")] = None,
    min_tokens: Annotated[int | None, typer.Option(help="Default: 1.")] = None,
    length_penalty: Annotated[
        float | None, typer.Option(help="Higher favours longer captions. Default: 1.")
    ] = None,
    batch_size: Annotated[int | None, typer.Option(help="Clips at once. Default: 32.")] = None,
    config: flags.Config = None,
    device: flags.Device = "auto",
    as_json: JsonFlag = False,
) -> None:
    """Caption audio with a model or an ensemble."""
    import aacsel
    from aacsel.workflows.outputs import check_output

    check_output(output, audio, config, captioning=True)
    captions = aacsel.caption(
        model,
        audio,
        weights=flags.parse_weights(weights),
        method=method,
        average=average,
        beam_size=beam_size,
        max_tokens=max_tokens,
        min_tokens=min_tokens,
        length_penalty=length_penalty,
        batch_size=batch_size,
        config=config,
        device=device,
    )
    deliver_captions(captions, output, as_json)
