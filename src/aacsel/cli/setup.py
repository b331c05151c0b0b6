"""`aacsel setup`."""

from __future__ import annotations

import logging
from pathlib import Path
from typing import Annotated

import typer

from aacsel.api import AacselError
from aacsel.cli.output import JsonFlag, print_json, stdout

logger = logging.getLogger(__name__)

_PARTS = (
    "meteor (70 MB), spice (420 MB), detector (440 MB), sbert (270 MB) or wordnet (11 MB). "
    "Default: all."
)
_FROM = "Take the files, or archives of them, from this folder. Implies --offline."


def setup(
    names: Annotated[list[str] | None, typer.Argument(metavar="PART", help=_PARTS)] = None,
    folder: Annotated[Path | None, typer.Option("--from", metavar="FOLDER", help=_FROM)] = None,
    offline: Annotated[
        bool, typer.Option("--offline", help="Use only copies that are on this machine.")
    ] = False,
    as_json: JsonFlag = False,
) -> None:
    """Get the official METEOR, SPICE and FENSE models, and WordNet for synonyms."""
    from aacsel.scoring.official import sbert
    from aacsel.scoring.official.doctor import examine_java
    from aacsel.scoring.official.install import install
    from aacsel.scoring.official.parts import PARTS, parts_folder
    from aacsel.scoring.official.wordnet import own_copy

    if unknown := [name for name in names or () if name.lower() not in PARTS]:
        raise AacselError(f"There is no part named {unknown[0]!r}. Choose from {', '.join(PARTS)}.")
    chosen = list(dict.fromkeys(PARTS[name.lower()] for name in names or PARTS))
    download = not offline and folder is None
    ready, failures = [], []
    for part in chosen:
        # One part out of reach should not cost the user the others.
        try:
            if part.name == "sbert":
                placed = sbert.install(folder, download=download)
            elif part.name == "wordnet" and own_copy():
                placed = []
            else:
                placed = [file.place for file in install(part, folder, download=download)]
        except AacselError as error:
            # A folder that was made for SPIDEr-FL need not hold these two.
            if part.name in ("sbert", "wordnet") and not (names or download):
                logger.warning("%s", error)
            else:
                failures.append(str(error))
            continue
        ready.append({"name": part.name, "installed": placed})
        if not as_json:
            stdout().print(f"{part.title}: {'installed' if placed else 'already in place'}.")
    if any(part.needs_java for part in chosen) and (problem := examine_java()[0]):
        logger.warning("%s", problem)
    if failures:
        raise AacselError("\n".join(dict.fromkeys(failures)))
    if as_json:
        print_json({"format": 1, "parts_folder": str(parts_folder()), "parts": ready})
