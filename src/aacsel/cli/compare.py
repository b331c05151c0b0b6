"""`aacsel compare`."""

from inspect import Signature, signature
from pathlib import Path
from typing import Annotated, Any

import typer

from aacsel.cli.output import print_json, show, stderr
from aacsel.cli.score import score

WORSE = 3
_ONLY_OF_SCORE = ("files", "per_clip", "table", "flagged", "errors", "baseline")


def compare(
    a: Annotated[Path, typer.Argument(help="The captions to compare against; - is stdin.")],
    b: Annotated[Path, typer.Argument(help="The new captions. Each difference is B minus A.")],
    fail_below: Annotated[
        float | None,
        typer.Option(metavar="DELTA", help="Exit 3 if B is worse than A by more than this."),
    ] = None,
    clips: Annotated[
        int, typer.Option(metavar="N", help="How many gains and how many losses to list.")
    ] = 5,
    **scoring: Any,
) -> None:
    """Show where two systems differ: by metric, clip and sound."""
    import aacsel
    from aacsel.report.comparison import comparison_view, failure
    from aacsel.report.tables import printable

    as_json = scoring.pop("as_json")
    comparison = aacsel.compare(a, b, fail_below=fail_below, clips=clips, **scoring)
    if as_json:
        print_json(comparison.to_json())
    else:
        show(comparison_view(comparison))
    if comparison.failed:
        stderr().print(f"failed: {printable(failure(comparison))}", style="red")
        raise typer.Exit(WORSE)


# Typer reads a command's flags from its signature, where `scoring` stands for those of `score`.
*_own, _ = signature(compare).parameters.values()
_shared = [flag for name, flag in signature(score).parameters.items() if name not in _ONLY_OF_SCORE]
vars(compare)["__signature__"] = Signature([*_own, *_shared])
