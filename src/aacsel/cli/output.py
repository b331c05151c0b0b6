"""Where the commands print. Users' text is never read as terminal markup."""

from __future__ import annotations

import json
from functools import cache
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from rich.console import Console

JsonFlag = Annotated[bool, typer.Option("--json", help="Print one JSON document on stdout.")]


@cache
def _console(*, errors: bool) -> Console:
    from rich.console import Console

    return Console(stderr=errors, markup=False, emoji=False, highlight=False, soft_wrap=True)


def stdout() -> Console:
    return _console(errors=False)


def stderr() -> Console:
    return _console(errors=True)


def print_json(document: object) -> None:
    print(json.dumps(document, indent=2, allow_nan=False))
