"""The look that all plots share, and their form as a file or as part of the page."""

from __future__ import annotations

import io
import re
import warnings
from collections.abc import Callable, Collection, Iterable
from pathlib import Path
from typing import Any

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from aacsel.report.tables import ESTIMATE_MARK, marked, printable
from aacsel.scoring.catalog import label
from aacsel.support.files import replacing

WIDTH = 5.6
"""Inches. Its text is still legible at the width of a paper's column."""
INK = "#1c2330"
MUTED = "#5a6578"
RULE = "#dde2ea"
PAPER = "#ffffff"
BLUE = "#2166ac"
ORANGE = "#c8500a"
GREEN = "#0b7f61"
PURPLE = "#9c4f96"
YELLOW = "#d9a400"
SKY = "#56b4e9"
SERIES: tuple[str, ...] = (BLUE, ORANGE, GREEN, PURPLE, YELLOW, SKY)
# In the page each colour becomes the style sheet's variable, which follows the theme.
_NAMES = ("ink", "muted", "rule", "card", "blue", "orange", "green", "purple", "yellow", "sky")
_COLOURS = (INK, MUTED, RULE, PAPER, *SERIES)
_VARIABLES = {colour: f"var(--{name})" for colour, name in zip(_COLOURS, _NAMES, strict=True)}
INLINE = "inline"
_UNDATED: dict[str, dict[str, Any]] = {
    "svg": {"Date": None, "Creator": None, "Format": None, "Type": None},
    "pdf": {"CreationDate": None},
    "png": {},
}
_LONGEST_NAME = 30
_STYLE: dict[Any, Any] = {
    "text.parse_math": False,
    "font.size": 9,
    "text.color": INK,
    "axes.labelcolor": INK,
    "axes.edgecolor": MUTED,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": RULE,
    "grid.linewidth": 0.6,
    **{f"{axis}tick.color": MUTED for axis in "xy"},
    **{f"{axis}tick.labelcolor": INK for axis in "xy"},
    **{f"{axis}tick.labelsize": 8 for axis in "xy"},
    "legend.frameon": False,
    "legend.fontsize": 8,
    "legend.handletextpad": 0.4,
    "legend.columnspacing": 1.2,
    "lines.linewidth": 1.4,
    "pdf.fonttype": 42,  # Publishers refuse Type 3 fonts.
    "svg.hashsalt": "aacsel",
}

Drawing = Callable[[], Figure]


def new_plot(height: float, note: str = "", width: float = WIDTH) -> tuple[Figure, Axes]:
    """`note` goes under the plot, so that a saved file still says what its figures are."""
    figure = Figure((width, height), layout="constrained")
    FigureCanvasAgg(figure)
    if note:
        figure.supxlabel(note, x=0.01, ha="left", fontsize=7, color=MUTED)
    return figure, figure.add_subplot()


def legend_above(figure: Figure, columns: int = 4) -> Figure:
    figure.legend(loc="outside upper center", ncols=columns)
    return figure


def short_name(name: str) -> str:
    """Names often differ only at the end, so the middle goes."""
    text, half = printable(name), _LONGEST_NAME // 2
    return text if len(text) <= _LONGEST_NAME else f"{text[: half - 1]}…{text[-half:]}"


def metric_label(metric: str, estimated: Collection[str]) -> str:
    return marked(short_name(label(metric)), metric in estimated)


def footnote(text: str, metrics: Iterable[str], estimated: Collection[str]) -> str:
    if any(metric in estimated for metric in metrics):
        return f"{text}\n{ESTIMATE_MARK} is an estimate, not an official score.".lstrip()
    return text


def render(draw: Drawing, forms: Iterable[str]) -> dict[str, bytes]:
    """The plot as each of svg, pdf, png and `INLINE`. The same numbers give the same bytes."""
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        figure = draw()
        freeze_layout(figure)
        return {form: _as_bytes(figure, form) for form in forms}


def freeze_layout(figure: Figure) -> None:
    """Lay the figure out once and for all, so that what is placed by eye stays in place."""
    if engine := figure.get_layout_engine():
        engine.execute(figure)
        figure.set_layout_engine(None)


def _as_bytes(figure: Figure, form: str) -> bytes:
    file, kind = io.BytesIO(), "svg" if form == INLINE else form
    with matplotlib.rc_context({"svg.fonttype": "none" if form == INLINE else "path"}):
        figure.savefig(
            file, format=kind, dpi=200, metadata=_UNDATED[kind], transparent=form == INLINE
        )
    return file.getvalue()


def for_page(svg: bytes, name: str) -> str:
    """An `INLINE` rendering as an element that follows the theme, and shares no id with another."""

    def adapted(tag: re.Match[str]) -> str:
        text = re.sub(r'(id="|url\(#|href="#)', rf"\g<1>{name}-", tag[0])
        return re.sub(r"(?<=: )#[0-9a-f]{6}", lambda one: _VARIABLES.get(one[0], one[0]), text)

    text = svg.decode()
    element = re.sub(r"<style.*?</style>", "", text[text.index("<svg") :], flags=re.DOTALL)
    sized = re.search(r'viewBox="[^"]*"', element)
    opening = f'<svg {sized[0] if sized else ""} aria-hidden="true">'
    # Users' text holds no `<` by now, so only markup is rewritten.
    return opening + re.sub(r"<[^>]*>", adapted, element.partition(">")[2])


def save(draw: Drawing, path: Path) -> None:
    """As svg, pdf or png, by the name's ending."""
    (content,) = render(draw, [path.suffix[1:]]).values()
    with replacing(path) as scratch:
        scratch.write_bytes(content)
