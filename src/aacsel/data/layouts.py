"""Turn a caption file of any layout into one table. Its content decides, not its extension."""

from __future__ import annotations

import io
import logging
import re
import zipfile
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from aacsel.api import AacselError
from aacsel.data.fields import INFERRED, FieldNames, headings_named
from aacsel.data.headings import NAME_KEYS, Role, headed, role, standard_role
from aacsel.data.json_layouts import json_table
from aacsel.data.provenance import Captions
from aacsel.data.records import mapping_table, records_table
from aacsel.data.tables import (
    SEPARATORS,
    Header,
    Table,
    csv_text,
    find_header,
    read_rows,
    split_line,
)
from aacsel.data.texts import Column, Kind, is_file_name, kind_of
from aacsel.support.files import MAX_TEXT_BYTES, STANDARD_STREAM, decode, read_bytes

log = logging.getLogger(__name__)

MAX_CELLS = 20_000_000
_JSON_START = re.compile(r'\s*(\{|\[\s*[\[\]{"])')
_OTHER_FORMATS = {
    rb"\xd0\xcf\x11\xe0": "an old Excel workbook (.xls). Save it as .xlsx or CSV",
    rb"\x1f\x8b": "compressed with gzip. Unpack it first",
    rb"version https://git-lfs": "a Git LFS pointer. Fetch the file with `git lfs pull`",
    rb"\x80[\x02-\x05]": "a pickle, which can run code. Write its captions as CSV or JSON",
}
_GAP = r"(?:[:,]?\s+(?:(?:[-=]+>|[-:=–—→]|\|+)\s+)?|:(?![\\/\d])|$)"
_LONGEST_LINE = 20_000
_ID = re.compile(r"[\d_/]|[a-z][A-Z]|[A-Z]{2}[a-z]|^[A-Z-]{11,12}$")
_LOGGED = re.compile(
    r"\d:\d\d|=|^\[|\b(?:INFO|DEBUG|WARNING)\b|\t|\b(?i:gts?|refs?|references?|target|truth|label):"
)


def read_table(
    source: str | Path | Mapping[str, Any] | Table, fields: FieldNames = INFERRED
) -> Table:
    """`fields` help to find the header."""
    if isinstance(source, Table):
        return source
    if isinstance(source, Captions) and source.n_best:
        return records_table([("a list", row) for row in source.rows()], "the given captions")
    if isinstance(source, Mapping):
        return mapping_table(source, "the given captions")
    label = "standard input" if Path(source) == STANDARD_STREAM else str(source)
    data = read_bytes(Path(source))
    if data.startswith(b"PAR1") and data.endswith(b"PAR1"):
        return _parquet_table(data, label)
    if data.startswith(b"PK\3\4"):
        return _text_table(_sheet_as_csv(data, label, fields), label, fields)
    for start, what in _OTHER_FORMATS.items():
        if re.match(start, data):
            raise AacselError(f"{label}: is {what}.")
    text, encoding = decode(data, label)
    if encoding == "cp1252" and (odd := re.search(r".{0,20}[^\0-\x7f].{0,20}", text)):
        log.warning(
            "%s: is not UTF-8, so it was read as Windows-1252, as in %r. If that looks wrong, save "
            "it as UTF-8.",
            *(label, odd[0].strip()),
        )
    if text.startswith("```"):  # Copied from a chat or a README.
        text = re.sub(r"(?m)^```\w*", "", text)
    return json_table(text, label) if _JSON_START.match(text) else _text_table(text, label, fields)


def _text_table(text: str, source: str, fields: FieldNames) -> Table:
    if not text.strip():
        raise AacselError(f"{source}: is empty.")
    header = _standard_header(text, fields) or _header_by_shape(text)
    if header is None:
        return _plain_table(text, source)
    roles = list(map(standard_role, header.headings))
    captions = [i for i, r in enumerate(roles) if r not in (None, Role.NAME)] or [len(roles) - 1]
    # Rows may stop short of their last references, but not of the name or the first caption.
    needed = [roles.index(r) for r in (Role.NAME, Role.PREDICTION) if r in roles]
    least = max(captions[0], *needed, 0) + 1 if any(header.headings) else 2
    rows = [(f"line {n}", cells) for n, cells in read_rows(text, header, source, least)]
    return Table.of_rows(source, header.headings, rows)


def _standard_header(text: str, fields: FieldNames) -> Header | None:
    def is_header(cells: tuple[str, ...]) -> bool:
        roles = [said for said in map(standard_role, cells) if said]
        named = any(headings_named(cells, name) for name in fields.given if not name.isdigit())
        return (len(roles) > 1 and set(roles) != {Role.NAME}) or (named and len(cells) > 1)

    return find_header(text, is_header)


def _header_by_shape(text: str) -> Header | None:
    """A table with headings of its own, or none: lines that one separator divides alike."""
    lines = list(islice(io.StringIO(text, newline=""), 100))
    headers = filter(None, (_shape(lines, separator) for separator in SEPARATORS))
    # Captions and decimal numbers hold commas too, so the reading that starts highest wins.
    return min(headers, key=lambda h: (h.line - any(h.headings), h.separator == ","), default=None)


def _shape(lines: Sequence[str], separator: str) -> Header | None:
    rows = {n: split_line(line, separator) for n, line in enumerate(lines)}
    rows = {n: row for n, row in rows.items() if any(map(str.strip, row))}
    widths = Counter(map(len, reversed(rows.values())))
    if (width := max(widths, key=widths.__getitem__, default=0)) < 2:
        return None
    # A spreadsheet pads a title to the table's width. A clip with an empty caption is no title.
    filled = {n: sum(map(bool, row[1:])) for n, row in rows.items() if len(row) == width}
    start = next(n for n in filled if filled[n] == max(filled.values()) or _is_name(rows[n][0]))
    top, *body = (row for n, row in rows.items() if n >= start)
    if widths[width] < max(0.8 * (len(body) + 1), len(rows) / 3) and not is_file_name(top[0]):
        return None
    if _are_headings(top, body):
        spaced = f"{separator} " in lines[start]
        return Header(start + 1, split_line(lines[start], separator, spaced), separator, spaced)
    # In prose a space follows a comma.
    is_prose = separator in ",;" and top[1].startswith(" ") and not is_file_name(top[0])
    is_plain = is_prose or (separator == "|" and not top[1])  # As in `name ||| caption`.
    if is_plain or _are_logged([row[0] for row in body]):
        return None
    return Header(start, ("",) * width, separator, spaced=False)


def _is_name(cell: str) -> bool:
    return is_file_name(cell) or bool(_ID.search(cell.partition(" ")[0]))


def _are_headings(cells: Sequence[str], rows: Sequence[Sequence[str]]) -> bool:
    if list(cells) == list(map(str, range(len(cells)))):  # pandas numbers unnamed columns.
        return True
    if any(len(c.split()) > 4 or kind_of(c) in (Kind.NUMBERS, Kind.FILE_NAMES) for c in cells):
        return False
    if any(is_file_name(cell) for row in rows for cell in row) or headed(cells, *NAME_KEYS):
        return True
    could_be = (role(cell) or len(re.findall(r"\w\w+", cell)) < 2 for cell in cells)
    return all(could_be) and (not _is_name(cells[0]) or any(map(role, cells[1:])))


def _plain_table(text: str, source: str) -> Table:
    """`name caption` or a caption alone, on each line. An empty line is an empty caption."""
    lines = [(f"line {n}", line.strip()) for n, line in enumerate(re.split(r"\r\n?|\n", text), 1)]
    filled = [index for index, (_, line) in enumerate(lines) if line]
    top = lines[filled[0]][1]
    has_header = len(filled) > 1 and len(top.split()) < 3 and all(map(standard_role, top.split()))
    lines = lines[filled[0] + has_header : filled[-1] + 1]
    for name, is_name in ((r".+?\.[A-Za-z]\w{1,3}", is_file_name), (r"\S+?", _ID.search)):
        pattern = re.compile(f"({name}){_GAP}(.*)")
        found = {place: pattern.fullmatch(line[:_LONGEST_LINE]) for place, line in lines if line}
        rows = [(place, match.groups("")) for place, match in found.items() if match]
        names, captions = ([cells[i] for _, cells in rows] for i in (0, 1))
        are_named = sum(map(bool, map(is_name, names))) >= 0.8 * len(found) and not _are_logged(
            names
        )
        if len(rows) == len(found) and are_named and _are_captions(captions):
            return Table.of_rows(source, (), rows)
    rows = [(place, split_line(line, ",") if line[:1] == '"' else (line,)) for place, line in lines]
    captions = [",".join(cells) for _, cells in rows]
    if not _are_captions(captions) or any(is_file_name(w) for c in captions for w in c.split()):
        raise AacselError(
            f"{source}: starts with {top[:40]!r}, so it is neither JSON, nor a table, nor a "
            "caption on each line. If it is a log, have its program write a CSV with the columns "
            "file_name and caption_predicted."
        )
    return Table(source, {"1": Column(captions)}, [place for place, _ in rows], has_header=False)


def _are_captions(lines: Sequence[str]) -> bool:
    return Column(lines).kind in (Kind.SENTENCES, Kind.FAILURES) and not _are_logged(lines)


def _are_logged(lines: Sequence[str]) -> bool:
    return sum(bool(_LOGGED.search(line[:1000])) for line in lines) > len(lines) / 10


def _sheet_as_csv(data: bytes, source: str, fields: FieldNames) -> str:
    import openpyxl

    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            _require_small(sum(entry.file_size for entry in archive.infolist()), 0, source)
        book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)
        sheets, cells = {}, 0
        for sheet in book.worksheets:
            sheet.reset_dimensions()  # Some programs state them wrongly.
            rows = []
            for row in sheet.iter_rows(values_only=True):
                _require_small(0, cells := cells + len(row), source)
                rows.append(row)
            width = max(map(len, rows), default=0)
            _require_small(0, width * len(rows), source)
            if any(map(any, rows)):
                sheets[sheet.title] = csv_text([*row, *[""] * (width - len(row))] for row in rows)
    except AacselError:
        raise
    except Exception as error:  # The library has no error of its own for a damaged file.
        raise AacselError(
            f"{source}: is a binary archive, but no Excel workbook that can be read ({error}). "
            "Unpack it, or save it as CSV."
        ) from error
    fitting = [title for title, text in sheets.items() if _standard_header(text, fields)]
    if len(titles := fitting or list(sheets)) > 1:
        raise AacselError(
            f"{source}: the Excel sheets {', '.join(map(repr, titles))} could each hold the "
            "captions. Save the right one as CSV."
        )
    return sheets[titles[0]] if titles else ""


def _parquet_table(data: bytes, source: str) -> Table:
    try:
        import pyarrow
        from pyarrow import parquet
    except ImportError as error:
        raise AacselError(
            f"{source}: is a Parquet table. Run `pip install pyarrow`, or save it as CSV."
        ) from error
    try:
        file = parquet.ParquetFile(io.BytesIO(data))
        about = file.metadata
        size = sum(about.row_group(i).total_byte_size for i in range(about.num_row_groups))
        _require_small(size, about.num_rows * about.num_columns, source)
        records = file.read(use_threads=False).to_pylist()
    except (pyarrow.ArrowException, OSError, ValueError) as error:
        raise AacselError(f"{source}: is a damaged Parquet table ({error}).") from error
    return records_table([(f"row {n}", record) for n, record in enumerate(records, 1)], source)


def _require_small(size: int, cells: int, source: str) -> None:
    if size > MAX_TEXT_BYTES or cells > MAX_CELLS:
        raise AacselError(
            f"{source}: unpacks to more than the limit of {MAX_TEXT_BYTES // 2**20} MiB or "
            f"{MAX_CELLS:,} cells. Save only its names and captions, as CSV."
        )
