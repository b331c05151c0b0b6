"""A table of text cells, and its form in a terminal, Markdown, LaTeX and CSV."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from rich.cells import cell_len

from aacsel.data.tables import csv_text

ESTIMATE_MARK = "≈"
NO_STAR = "\u2007"
"""A space as wide as a star, so that numbers line up."""
_BREAK = "\u200b"
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")
_NOTE_WIDTH = 120
_LONG_NAME = 15  # From this many characters, a name may wrap.
_NAME_BREAK = re.compile(r"[^-_/ ]{12}(?=[^-_/ ]{3})|[_/]")
_LATEX = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
    ESTIMATE_MARK: r"$\approx$",
    "±": r"$\pm$",
    _BREAK: r"\allowbreak{}",
    NO_STAR: r"\phantom{*}",
}


def printable(text: str) -> str:
    """Users' text without the control characters that a terminal would obey."""
    return _UNPRINTABLE.sub(" ", text)


def markdown_text(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&~$])", r"\\\1", printable(text))


def latex_text(text: str) -> str:
    return printable(text).translate(str.maketrans(_LATEX))


def marked(text: str, estimated: bool) -> str:
    return ESTIMATE_MARK + text if estimated else text


def number(value: float | None, estimated: bool = False, sign: str = "") -> str:
    return "-" if value is None else marked(f"{value:{sign}.3f}", estimated)


def difference_size(difference: float) -> str:
    """For a sentence, in which "better by 0.000" would make no sense."""
    size = abs(difference)
    return number(size) if size >= 0.0005 else f"{size:.1g}"


def interval_text(ends: tuple[float, float] | None, estimated: bool, sign: str = "") -> str:
    return marked(f"[{ends[0]:{sign}.3f}, {ends[1]:{sign}.3f}]", estimated) if ends else "-"


def spreadsheet_text(rows: Sequence[Sequence[object]]) -> str:
    """CSV in which an apostrophe keeps a spreadsheet from running text as a formula."""

    def cell(one: object) -> object:
        return re.sub(r"^(?=\s*[-+=@])", "'", printable(one)) if isinstance(one, str) else one

    return csv_text([list(map(cell, row)) for row in rows])


@dataclass(frozen=True)
class Table:
    headers: Sequence[str]
    rows: Sequence[Sequence[str]]
    text_columns: Sequence[int] = (0,)
    """These are aligned left, and the others right."""

    def _cells(self, escaped: Callable[[str], str] = printable) -> list[list[str]]:
        return [list(map(escaped, row)) for row in (self.headers, *self.rows)]

    def plain(self, max_width: int | None = None) -> Iterator[list[str]]:
        """Blocks of lines, header first. Columns past `max_width` go into a further block."""
        cells = self._cells()
        widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
        blocks = [[0]]
        for column in range(1, len(widths)):
            used = sum(widths[index] + 2 for index in blocks[-1])
            if max_width and len(blocks[-1]) > 1 and used + widths[column] > max_width:
                blocks.append([0])
            blocks[-1].append(column)

        def padded(cell: str, column: int) -> str:
            space = " " * (widths[column] - cell_len(cell))
            return cell + space if column in self.text_columns else space + cell

        for block in blocks:
            yield ["  ".join(padded(row[i], i) for i in block).rstrip() for row in cells]

    def markdown(self) -> str:
        header, *rows = self._cells(markdown_text)
        rule = [":--" if i in self.text_columns else "--:" for i in range(len(header))]
        return "".join(f"| {' | '.join(row)} |\n" for row in (header, rule, *rows))

    def _alignments(self) -> str:
        return "".join("l" if i in self.text_columns else "r" for i in range(len(self.headers)))

    def latex(self, notes: Sequence[str] = ()) -> str:
        """A bare tabular, as wide as it comes, with the notes as its last rows."""
        span = f"\\multicolumn{{{len(self.headers)}}}{{l}}"
        lines = [line for note in notes for line in textwrap.wrap(printable(note), _NOTE_WIDTH)]
        foot = "".join(f"{span}{{\\footnotesize {latex_text(line)}}} \\\\\n" for line in lines)
        return _tabular(self._alignments(), self._cells(latex_text), foot)

    def latex_for_page(self, notes: Sequence[str]) -> str:
        """In small type, with long names wrapped and the notes below. It needs no package."""
        columns, rows = self._alignments(), self._cells(latex_text)
        for cells, (name, *_) in zip(rows[1:], self.rows, strict=True):
            if len(name) >= _LONG_NAME:
                columns = "p{9.5em}" + self._alignments()[1:]
                cells[0] = "\\raggedright " + latex_text(_NAME_BREAK.sub(rf"\g<0>{_BREAK}", name))
        return (
            "\\noindent\\begin{minipage}{\\linewidth}\n"
            "\\centering\\footnotesize\\setlength{\\tabcolsep}{3pt}\n"
            f"{_tabular(f'@{{}}{columns}@{{}}', rows)}"
            f"\\par\\smallskip\n{latex_text(' '.join(notes))}\n\\end{{minipage}}\n"
        )


def _tabular(columns: str, cells: Sequence[Sequence[str]], foot: str = "") -> str:
    header, *rows = (" & ".join(row) + " \\\\\n" for row in cells)
    return (
        f"\\begin{{tabular}}{{{columns}}}\n\\hline\n{header}\\hline\n"
        f"{''.join(rows)}\\hline\n{foot}\\end{{tabular}}\n"
    )


Block = str | Table
"""A paragraph or a table. A view is a list of them."""
