"""The plots. Importing this imports matplotlib."""

from __future__ import annotations

import io
import textwrap
from collections.abc import Collection, Mapping, Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import textalloc
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import CenteredNorm, ListedColormap, Normalize, to_rgba
from matplotlib.figure import Figure
from numpy.typing import NDArray

from aacsel.api import Trial
from aacsel.report import canvas
from aacsel.report.canvas import BLUE, GREEN, INK, MUTED, PAPER
from aacsel.report.tables import printable
from aacsel.selection.leaderboards import Entry

MOST_NAMED, NAMED_OF_MORE = 32, 12
_MARKERS = {
    "model": ("Model", "o", 6.5, BLUE),
    "rl": ("Model trained with RL", "^", 7.5, canvas.ORANGE),
    "ensemble": ("Ensemble", "D", 6, GREEN),
    "in-sample": ("Ensemble, in-sample", "D", 6, PAPER),
}
"""The legend, shape, size and colour of each kind of system."""
# Those that stand for a kind of system in the other plots come last.
_FAULT_COLOURS = (canvas.PURPLE, canvas.SKY, canvas.YELLOW, MUTED, *canvas.SERIES[:3])
_ROW_INCHES, _CELL_INCHES = 0.155, 0.13
_MOST_WITH_NUMBERS, _UPRIGHT_LABELS = 24, 14
_DEVIATIONS, _TITLE_WIDTH = 3, 110
_MARKER_PIXELS, _LABEL_ATTEMPTS = 4, 6
_LABEL_STYLE: dict[str, Any] = {
    "margin": 0.006,  # This and the distances are shares of the axes.
    "min_distance": 0.02,
    "max_distance": 0.5,
    "nbr_candidates": 1500,
    "draw_all": False,
    "textsize": 7.5,
    "textcolor": INK,
    "bbox": {"facecolor": PAPER, "linewidth": 0, "pad": 0.3},
    "zorder": 1.5,
    "plot_kwargs": {"c": MUTED, "linewidth": 0.5, "zorder": 2},
}


class Point(NamedTuple):
    name: str
    kind: str
    x: float
    y: float


def _mark(axes: Axes, kind: str, places: Sequence[tuple[float, float]], **further: Any) -> None:
    legend, shape, size, colour = _MARKERS[kind]
    edge = GREEN if colour == PAPER else PAPER
    # An ensemble of one model has that model's scores, and must not hide it.
    layer = 3 if shape == "D" else 4
    style: dict[str, Any] = {"label": legend, "ms": size, "zorder": layer, "ls": "none", **further}
    if places:
        axes.plot(*zip(*places, strict=True), marker=shape, mfc=colour, mec=edge, mew=0.8, **style)


def _mark_points(axes: Axes, points: Sequence[Point]) -> None:
    for kind in _MARKERS:
        _mark(axes, kind, [(point.x, point.y) for point in points if point.kind == kind])


def draw_scatter(
    points: Sequence[Point], labels: Sequence[str], note: str, diagonal: str = ""
) -> Figure:
    """Of many points, the first are named. A line joins them, as for a Pareto front.

    With `diagonal`, the line of equal scores is drawn instead, under that name.
    """
    figure, axes = canvas.new_plot(4.0 if len(points) <= 16 else 5.0, note)
    _mark_points(axes, points)
    if not diagonal:
        axes.plot(*zip(*sorted((p.x, p.y) for p in points), strict=True), color=GREEN, linewidth=1)
    axes.margins(0.13, 0.1)
    axes.set(xlabel=labels[0], ylabel=labels[1], xlim=axes.get_xlim(), ylim=axes.get_ylim())
    if diagonal:
        ends = axes.get_xlim()
        axes.plot(ends, ends, color=MUTED, lw=0.8, ls=(0, (4, 3)), label=diagonal, zorder=1)
    canvas.legend_above(figure, 4 if len({point.kind for point in points}) < 4 else 3)
    canvas.freeze_layout(figure)

    together: dict[tuple[float, float], list[str]] = {}
    for point in points:
        together.setdefault((point.x, point.y), []).append(canvas.short_name(point.name))
    names = [
        "\n".join(group if len(group) <= 3 else [*group[:2], f"and {len(group) - 2} more"])
        for group in together.values()
    ]
    named = names[:NAMED_OF_MORE] if len(points) > MOST_NAMED else names
    _label_points(axes, list(together), named)
    return figure


def _label_points(axes: Axes, points: Sequence[tuple[float, float]], names: Sequence[str]) -> None:
    """Names cover no name and no point, or are left out. There may be more points than names."""
    x, y = np.array(points).T
    order = np.arange(len(names))
    for attempts_left in reversed(range(_LABEL_ATTEMPTS)):
        with redirect_stdout(io.StringIO()):  # textalloc prints when no name fits.
            *_, texts, lines = textalloc.allocate(
                axes,
                x[order],
                y[order],
                [names[index] for index in order.tolist()],
                x_scatter=x,
                y_scatter=y,
                scatter_sizes=[_MARKER_PIXELS] * len(points),
                # In the end, a leader line through a name is better than no name.
                avoid_label_lines_overlap=attempts_left > 0,
                **_LABEL_STYLE,
            )
        if all(texts) or not attempts_left:
            return
        for artist in filter(None, (*texts, *lines)):
            artist.remove()
        # Placement is greedy, so the names that found no room go first next time.
        order = order[np.argsort([text is not None for text in texts], kind="stable")]


def _plot_with_rows(names: Sequence[str], x_label: str, note: str) -> tuple[Figure, Axes]:
    height = 1.5 + max(_ROW_INCHES * len(names), min(0.3 * len(names), 2.4))
    figure, axes = canvas.new_plot(height, note)
    axes.set_yticks(range(len(names)), list(map(canvas.short_name, names)))
    axes.set(xlabel=x_label, ylim=(len(names) - 0.4, -0.6))
    axes.tick_params(axis="y", length=0)
    axes.locator_params(axis="x", nbins=6)
    axes.spines["left"].set_visible(False)
    axes.grid(axis="x")
    return figure, axes


def draw_intervals(systems: Sequence[Entry], metric: str, x_label: str, note: str) -> Figure:
    figure, axes = _plot_with_rows([system.name for system in systems], x_label, note)
    _mark_points(axes, [Point(s.name, s.kind, s.scores[metric], y) for y, s in enumerate(systems)])
    for row, system in enumerate(systems):
        if interval := system.interval(metric):
            axes.hlines(row, *interval, color=MUTED, linewidth=1)
    return canvas.legend_above(figure)


def draw_trace(
    steps: Sequence[Trial], metric: str, marks: Mapping[str, float], x_label: str, note: str
) -> Figure:
    """`marks` are scores to compare with, by their legend."""
    figure, axes = _plot_with_rows([step.label for step in steps], x_label, note)
    checks = [(step.scores[metric], row) for row, step in enumerate(steps) if step.held_out]
    path = [(step.scores[metric], row) for row, step in enumerate(steps) if not step.held_out]
    _mark(axes, "in-sample", path, label="After each step, in-sample", ls="-", c=GREEN, ms=5)
    _mark(axes, "ensemble", checks, label="The search's own check")
    for legend, colour, dashes in zip(marks, (GREEN, BLUE), ("--", ":"), strict=False):
        axes.axvline(marks[legend], color=colour, linestyle=dashes, label=legend)
    return canvas.legend_above(figure, 2)


def draw_faults(
    names: Sequence[str], shares: Mapping[str, Sequence[float]], x_label: str, note: str
) -> Figure:
    """`shares` holds a percentage per name for each kind of fault."""
    figure, axes = _plot_with_rows(names, x_label, note)
    left = np.zeros(len(names))
    for index, (kind, values) in enumerate(shares.items()):
        colour = _FAULT_COLOURS[index % len(_FAULT_COLOURS)]
        if len(rows := np.flatnonzero(values)):
            style: dict[str, Any] = {"color": colour, "ec": PAPER, "lw": 0.5, "height": 0.72}
            bars = axes.barh(rows, np.take(values, rows), left=left[rows], **style)
            bars.set_label(canvas.short_name(kind.capitalize()))
        left += values
    for row, total in enumerate(left):
        axes.text(total, row, f" {total:.1f}", va="center", fontsize=7.5, color=MUTED)
    axes.set_xlim(0, 1.12 * left.max())
    return canvas.legend_above(figure, 2 if len(shares) == 4 else 3)


def draw_matrix(names: Sequence[str], percentages: NDArray[np.float64], note: str) -> Figure:
    """A symmetric value for each pair of systems, as shaded cells. The diagonal is left empty."""
    count, labels = len(names), list(map(canvas.short_name, names))
    width = max(canvas.WIDTH, 2.4 + _CELL_INCHES * count)
    figure, axes = canvas.new_plot(width - 1.6 if count < 10 else width, note, width)
    values = np.ma.masked_array(percentages, np.eye(count, dtype=bool))
    # Shades of transparency suit a dark page as well as white paper.
    shades = ListedColormap([to_rgba(BLUE, alpha) for alpha in np.linspace(0.04, 0.68, 32)])
    scale = Normalize(values.min() - 1e-6, values.max() + 1e-6)
    if count <= _MOST_WITH_NUMBERS:
        edges = np.arange(count + 1) - 0.5
        axes.pcolormesh(edges, edges, values, cmap=shades, norm=scale)
        size = 8 if count <= 12 else 6
        for row, column in np.argwhere(~values.mask):
            text = f"{values[row, column]:.0f}"
            axes.text(column, row, text, ha="center", va="center", fontsize=size, in_layout=False)
    else:
        axes.imshow(values, cmap=shades, norm=scale, interpolation="none", aspect="auto")
        figure.colorbar(ScalarMappable(scale, shades), ax=axes, shrink=0.5, aspect=30, label="%")
    slant = 45 if count <= _MOST_WITH_NUMBERS else 90
    axes.set_xticks(
        range(count), labels, rotation=slant, ha="right", va="center", rotation_mode="anchor"
    )
    axes.set_yticks(range(count), labels)
    axes.set(xlim=(-0.5, count - 0.5), ylim=(count - 0.5, -0.5))
    axes.tick_params(length=0, labelsize=8 if count <= 12 else 7)
    axes.spines[:].set_visible(False)
    return figure


@dataclass(frozen=True)
class SweepPoint:
    non_rl: int
    rl: int
    scores: Mapping[str, float]
    """By metric, or by any other name. Each gets a line, in this order."""
    intervals: Mapping[str, tuple[float, float]] = field(default_factory=dict)

    @property
    def ratio(self) -> str:
        return f"{self.non_rl}:{self.rl}"


def draw_sweep(
    points: Sequence[SweepPoint],
    estimated: Collection[str] = (),
    note: str = "",
    chosen: str | None = None,
) -> Figure:
    """The paper's Figure 2: scores by the ratio of non-RL to RL models, such as `chosen` "4:1"."""
    metrics = list(dict.fromkeys(metric for point in points for metric in point.scores))
    labels = {metric: canvas.metric_label(metric, estimated) for metric in metrics}
    if chosen:
        note = f"{note}\nThe ring marks {chosen}, which is best on validation.".strip()
    figure, axes = canvas.new_plot(4.2, canvas.footnote(note, metrics, estimated))
    points = sorted(points, key=lambda p: (p.rl / (p.non_rl + p.rl), p.non_rl + p.rl))
    for line, metric in enumerate(metrics):
        colour = canvas.SERIES[line % len(canvas.SERIES)]
        # The lines' intervals stand side by side.
        shift = 0.4 * ((line + 0.5) / len(metrics) - 0.5) * any(p.intervals for p in points)
        own = {x + shift: point for x, point in enumerate(points) if metric in point.scores}
        scores = [point.scores[metric] for point in own.values()]
        axes.plot(
            list(own), scores, "o^sDv"[line % 5] + "-", c=colour, ms=4.5, label=labels[metric]
        )
        for (x, point), score in zip(own.items(), scores, strict=True):
            if metric in point.intervals:
                axes.vlines(x, *point.intervals[metric], color=colour, linewidth=1, alpha=0.5)
            if point.ratio == chosen:
                axes.plot(x, score, "o", ms=11, mfc="none", mec=INK, zorder=4)
    turned = 90 if len(points) > _UPRIGHT_LABELS else 0
    axes.set_xticks(range(len(points)), [point.ratio for point in points], rotation=turned)
    axes.set_xlabel("Non-RL : RL models in the ensemble")
    axes.set_ylabel(labels[metrics[0]] if len(metrics) == 1 else "Score")
    axes.grid(visible=True, axis="y")
    return canvas.legend_above(figure)


def draw_spectrograms(
    panels: Sequence[tuple[str, NDArray[np.float32]]], frames_per_second: float
) -> Figure:
    """Each panel is a title and a normalised [frames, mels] spectrogram, grey where masked."""
    figure = Figure(figsize=(9, 0.4 + 1.9 * len(panels)), layout="constrained")
    column = figure.subplots(len(panels), sharex=True, squeeze=False)[:, 0]
    shades, scale = colormaps["magma"].with_extremes(bad="0.75"), CenteredNorm(0, _DEVIATIONS)
    for axes, (title, spectrogram) in zip(column, panels, strict=True):
        frames, mels = spectrogram.shape
        extent = (0, frames / frames_per_second, 0, mels)
        image = axes.imshow(spectrogram.T, shades, scale, origin="lower", extent=extent)
        lines = textwrap.fill(printable(title), _TITLE_WIDTH, max_lines=2)
        axes.set_title(lines, loc="left")
        axes.set(ylabel="Mel band", aspect="auto")
    longest = max(len(spectrogram) for _, spectrogram in panels)
    column[-1].set(xlabel="Seconds", xlim=(0, longest / frames_per_second))
    figure.colorbar(image, ax=column, label="Level, normalised", aspect=12 * len(panels))
    return figure
