"""The guard on outputs, and the writing of captions.

An existing file is replaced only by its own kind of output, and never if it is an input. Every
command that writes a file calls `check_outputs` before any work.
"""

from __future__ import annotations

import logging
import os
import re
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import pairwise, permutations
from pathlib import Path

from aacsel.api import AacselError
from aacsel.data import captions as caption_files
from aacsel.data.folders import children, folded
from aacsel.data.provenance import Captions
from aacsel.data.subtitles import is_subtitle_file
from aacsel.project_file import PROJECT_FORMAT, project_path
from aacsel.report.tables import spreadsheet_text
from aacsel.support.files import STANDARD_STREAM, read_text, write_text
from aacsel.support.formats import read_toml
from aacsel.support.settings import counted

log = logging.getLogger(__name__)

Output = str | Path | None
# By kind of output, how a file that aacsel wrote starts.
_STARTS = {
    "captions": rb"file_name,(start,end,)?(rank,)?caption_predicted(,log_prob)?\r?\n"
    rb'|\{\n "format": \d+,\n(?s:.*\n)? "captions": \{',
    "provenance": rb"file_name,caption,kind,members,rank\b",
    "scores by clip": rb"system,file_name,caption,.*,estimated\b",
    "report": rb'<!doctype html>(?s:.{,2000})<meta name="generator" content="aacsel ',
    "plot": rb'<\?xml(?s:.{,2000})<g id="figure_1">|(%PDF|\x89PNG)(?s:.*)Matplotlib',
}
_BYTES_READ, _CAPTIONS_COMPARED = 2**22, 100
_CLOCK = rb"(\d+):(\d\d):(\d\d)[,.](\d{3})"


def check_outputs(
    inputs: object = (),
    config: Output = None,
    *,
    captions: Output = None,
    provenance: Output = None,
    per_clip: Output = None,
    page: Output = None,
    plots: Iterable[Path] = (),
    added_to: Path | None = None,
    models: Sequence[object] = (),
) -> None:
    """`inputs` are paths in any nesting. The files that the project `config` names count too.

    `added_to` is a file that is extended, not replaced. `models` wrote the captions, so a model
    that is alone in it may replace the predictions that the project lists for it.
    """
    given = [(captions, "captions"), (provenance, "provenance"), (per_clip, "scores by clip")]
    given += [(page, "report"), *((plot, "plot") for plot in plots)]
    outputs = [(Path(path), kind) for path, kind in given if path and Path(path) != STANDARD_STREAM]
    for one, other in permutations([*(path for path, _ in outputs), *filter(None, [added_to])], 2):
        is_within = _is_same(one, other) or one.resolve().is_relative_to(other.resolve())
        if is_within and (one.is_file() or not one.exists()):
            raise AacselError(f"{other}: is named for two outputs. Name another file for one.")
    for path, kind in outputs:
        if path.is_dir():
            raise AacselError(f"{path}: is a folder. Name a file to write.")
        if not path.is_file():
            continue
        listed = _project_paths(project_path(config), models)
        if any(_is_same(path, other) for other in (*_paths_in(inputs), *listed)):
            raise AacselError(f"{path}: is also an input, and would be lost. Name another file.")
        _require_own_kind(path, kind)
        if kind == "captions" and _starts_a_glob(path, list(_paths_in(inputs))):
            raise AacselError(
                f"{path}: looks like one more system, as after `-o *{path.suffix}`, and would be "
                "lost. Name another file, or delete this one first."
            )


def _starts_a_glob(output: Path, inputs: Sequence[Path]) -> bool:
    """Whether the inputs follow it in its folder, and it has captions of its own, as they do.

    An earlier output has their captions, since a consensus chooses among those.
    """
    names = sorted((n for n in children(output.parent) if n.endswith(output.suffix)), key=folded)
    if not inputs or (output, inputs[0]) not in pairwise(output.with_name(n) for n in names):
        return False
    theirs = folded("".join(read_text(path) for path in inputs if path.suffix == output.suffix))
    with suppress(AacselError):  # It may be empty.
        own = list(caption_files.read_predictions(output).captions.values())[:_CAPTIONS_COMPARED]
        return sum(folded(text) in theirs for text in own) < len(own) / 2
    return False


def _require_own_kind(path: Path, kind: str) -> None:
    if path != STANDARD_STREAM and path.is_file() and not _holds(path, kind):
        raise AacselError(
            f"{path}: is not aacsel's {kind} file, and would be lost. Name another file, or delete "
            "this one first."
        )


def _is_same(file: Path, other: Path) -> bool:
    with suppress(OSError, ValueError):  # A caption in place of a path may hold anything.
        status = os.fstat(sys.stdin.fileno()) if other == STANDARD_STREAM else other.stat()
        return os.path.samestat(file.stat(), status)
    return False


def _holds(file: Path, kind: str) -> bool:
    """Whether the file is empty, or an earlier output of this kind."""
    try:
        with file.open("rb") as opened:
            start = opened.read(_BYTES_READ)
    except OSError:
        return False
    if kind == "captions" and is_subtitle_file(file) and b" --> " in start:
        # Subtitles that people write have cues of any length. Windows are equal but for the last.
        lengths = []
        for times in re.findall(_CLOCK + b" --> " + _CLOCK, start):
            steps = zip(times[:4], times[4:], (3_600_000, 60_000, 1000, 1), strict=True)
            lengths.append(sum((int(end) - int(begin)) * unit for begin, end, unit in steps))
        return all(abs(length - lengths[0]) <= 1 for length in lengths[:-1])
    return not start or bool(re.match(_STARTS[kind], start))


def _paths_in(value: object) -> Iterator[Path]:
    if isinstance(value, os.PathLike | str):
        yield from (Path(value), Path(os.path.expanduser(value)))  # noqa: PTH111 (Path's may raise)
    elif isinstance(value, Mapping | list | tuple):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _paths_in(item)


def _project_paths(project: Path, writers: Sequence[object]) -> list[Path]:
    """The project's file, and all that any text in it could name."""
    try:
        table = read_toml(project, PROJECT_FORMAT)
    except AacselError:  # A command that needs the file will say what is wrong with it.
        return [project]
    if len(writers) == 1 and isinstance(models := table.get("models"), dict):
        writer = str(writers[0])
        for name, entry in list(models.items()):
            own = (project.parent / path for path in _paths_in(entry))
            if name == writer or any(_is_same(Path(writer), path) for path in own):
                del models[name]
    return [project, *(project.parent / path for path in _paths_in(table))]


def write_predictions(path: str | Path, captions: Mapping[str, str], **about: object) -> None:
    """Write JSON or subtitles if the name ends as theirs do, else the DCASE submission CSV."""
    _require_own_kind(Path(path), "captions")
    caption_files.write_predictions(path, captions, **about)


def write_captions(
    captions: Captions, output: str | Path | None, provenance: str | Path | None
) -> None:
    write_provenance(captions, provenance)
    if output is not None:
        caption_files.write_predictions(output, captions)
        log.info("Wrote %s to %s.", counted(len(captions), "caption"), output)


def write_provenance(captions: Captions, path: str | Path | None) -> None:
    """The DCASE format has no room for it, so it gets a table of its own."""
    if path is not None:
        rows = [
            (clip, captions[clip], origin.kind, "; ".join(origin.members), origin.rank)
            for clip, origin in captions.provenance.items()
        ]
        header = ("file_name", "caption", "kind", "members", "rank")
        write_text(Path(path), spreadsheet_text([header, *rows]))
