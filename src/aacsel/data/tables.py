"""Tables, and the one parser of CSV and its kin, as programs and spreadsheets save them."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from typing import Any

from aacsel.api import AacselError
from aacsel.data.folders import folded, is_audio_name
from aacsel.data.texts import Column
from aacsel.support.files import read_text
from aacsel.support.settings import counted

MAX_TITLE_LINES = 50
SEPARATORS = ",\t;|"
_RULE = re.compile(r"[-=_:+*`\s]*")
_LONE_RETURN = re.compile(r"\r(?![\r\n]|$)")


@dataclass(frozen=True)
class Table:
    """The fields of a caption file, whatever its layout."""

    source: str
    columns: Mapping[str, Column]
    places: Sequence[str]
    """Where each row stands in the file, for messages."""
    about: Mapping[str, Any] = field(default_factory=dict)
    """A JSON file's other top-level keys."""
    has_header: bool = True
    """If not, the columns are numbered from 1."""

    @classmethod
    def of_rows(
        cls, source: str, headings: Sequence[str], rows: Sequence[tuple[str, Sequence[Any]]]
    ) -> Table:
        """`rows` are places and their cells. Without `headings`, the columns are numbered."""
        columns: dict[str, Column] = {}
        for index, cells in enumerate(zip(*(row for _, row in rows), strict=False)):
            heading = "".join(headings[index : index + 1]).strip() or str(index + 1)
            columns[f"{heading}.{index}" if heading in columns else heading] = Column(cells)
        return cls(source, columns, [place for place, _ in rows], has_header=any(headings))


@dataclass(frozen=True)
class Header:
    line: int
    """The rows start after so many lines."""
    headings: tuple[str, ...]
    """All are empty where the file has none."""
    separator: str
    spaced: bool
    """Whether spaces follow the separator. If not, a clip's name may start with one."""


def split_line(line: str, separator: str, spaced: bool = False) -> tuple[str, ...]:
    try:
        return tuple(next(csv.reader([line], delimiter=separator, skipinitialspace=spaced)))
    except csv.Error:
        return ()


def find_header(text: str, fits: Callable[[tuple[str, ...]], object]) -> Header | None:
    """The first line whose cells `fits` accepts, with whichever separator."""
    for number, line in enumerate(islice(io.StringIO(text, newline=""), MAX_TITLE_LINES), 1):
        for separator in SEPARATORS:
            spaced = f"{separator} " in line
            if (cells := split_line(line, separator, spaced)) and fits(cells):
                return Header(number, cells, separator, spaced)
    return None


def read_rows(
    text: str, header: Header, source: str, least: int
) -> Iterator[tuple[int, list[str]]]:
    """Each row's line number and cells. A row may stop short, but not of `least` cells."""
    filled = [number for number, heading in enumerate(header.headings, 1) if heading.strip()]
    width = max(filled, default=len(header.headings))
    least = min(least, width)
    if 0 < text.count("\r") - text.count("\r\n") < text.count("\n"):
        text = "\n".join(_unbroken(line, header.separator, least) for line in text.split("\n"))
    lines = islice(io.StringIO(text, newline=""), header.line, None)
    reader = csv.reader(
        (line.rstrip("\r\n").rstrip(" ") + "\n" for line in lines),
        delimiter=header.separator,
        skipinitialspace=header.spaced,
        strict=True,
    )
    line, first = header.line + 1, header.headings[0].lower().strip()
    try:
        for cells in reader:
            start, line = line, header.line + reader.line_num + 1
            if len(cells) == width and cells[0][:1].isalnum() and cells[0].lower().strip() != first:
                yield start, cells
                continue
            if _is_filler(cells, header.headings):
                continue
            if len(cells) < least or any(map(str.strip, cells[width:])):
                raise AacselError(
                    f"{source}, line {start}: has {counted(len(cells), 'cell')} where the header "
                    f"has {width}. Put double quotes around each name or caption that holds "
                    f"{header.separator!r} or a line break, and remove lines that are not clips."
                )
            yield start, cells if len(cells) == width else (cells + [""] * width)[:width]
    except csv.Error as error:
        raise AacselError(
            f'{source}, line {line}: broken quoting ({error}). Close each " and write one '
            'inside a cell as "".'
        ) from error


def _unbroken(line: str, separator: str, least: int) -> str:
    """A carriage return in a line is a break in a caption, unless whole rows lie on both sides."""
    parts = _LONE_RETURN.split(line)
    return line if all(part.count(separator) >= least - 1 for part in parts) else " ".join(parts)


def _is_filler(cells: list[str], headings: tuple[str, ...]) -> bool:
    """An empty row, a ruled line, the header again, or a comment. Clip names may start with #."""
    if not cells or (_RULE.fullmatch(cells[0]) and all(map(_RULE.fullmatch, cells))):
        return True
    if cells[0].startswith("#") and not any(cells[1:]):
        return not is_audio_name(cells[0])
    # Files that were joined end to end keep their byte-order marks.
    if cells[0].strip("\ufeff ").lower() != headings[0].strip().lower():
        return False
    return [folded(cell) for cell in cells if cell] == [folded(h) for h in headings if h]


def _header_with(text: str, columns: Iterable[str]) -> Header | None:
    wanted = set(map(folded, columns))
    return find_header(text, lambda cells: wanted <= set(map(folded, cells)))


def starts_with_columns(path: Path, *columns: str) -> bool:
    try:  # Reading from a pipe would use it up.
        return path.is_file() and _header_with(read_text(path)[:4096], columns) is not None
    except (OSError, AacselError):
        return False


def read_columns(path: Path, *columns: str) -> Iterator[tuple[str, list[str]]]:
    """Each row's place, and its cells under `columns` without the spaces around them."""
    text = read_text(path)
    header = _header_with(text, columns)
    if header is None:
        raise AacselError(f"{path}: has no header with the columns {', '.join(columns)}.")
    positions = [list(map(folded, header.headings)).index(folded(column)) for column in columns]
    for line, cells in read_rows(text, replace(header, spaced=True), str(path), max(positions) + 1):
        yield f"{path}, line {line}", [cells[position].strip() for position in positions]


def csv_text(rows: Iterable[Iterable[object]]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue()
