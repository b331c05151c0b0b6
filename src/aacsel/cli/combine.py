"""`aacsel combine`."""

from pathlib import Path
from typing import Annotated

import typer

from aacsel.cli import flags
from aacsel.cli.output import JsonFlag, deliver_captions


def combine(
    files: Annotated[list[Path], typer.Argument(help="Caption files for the same clips.")],
    output: flags.Output = None,
    weights: flags.Weights = None,
    overlap: flags.Overlap = False,
    as_json: JsonFlag = False,
) -> None:
    """Take the consensus of caption files. It needs no references."""
    import aacsel
    from aacsel.workflows.outputs import check_output

    check_output(output, files, None, captioning=True)
    captions = aacsel.combine(files, weights=flags.parse_weights(weights), overlap=overlap)
    deliver_captions(captions, output, as_json)
