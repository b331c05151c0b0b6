"""The tables and the figure that every study shows."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from aacsel.examples.study.claims import Difference, Finding
from aacsel.examples.study.results import JUDGED, Study, System
from aacsel.report.tables import Block, Table, interval_text, number
from aacsel.scoring import catalog

_FIGURE_FILE = "figure-2.svg"
FIGURE = f"![SPIDEr and SPIDEr-FL by the numbers of non-RL and RL members]({_FIGURE_FILE})"
_WITH_INTERVAL = ("spider", "fer", "spider_fl")


def label(metric: str) -> str:
    plain = metric.removesuffix(JUDGED)
    return catalog.label(metric) if plain == metric else f"{catalog.label(plain)} (judge)"


def page(blocks: Sequence[Block]) -> str:
    return "\n".join(b.markdown() if isinstance(b, Table) else f"{b}\n" for b in blocks)


def save_figure(study: Study, note: str, folder: Path) -> None:
    from aacsel.report import canvas
    from aacsel.report.plots import SweepPoint, draw_sweep

    points = []
    for ratio, system in study.sweep.items():
        non_rl, rl = map(int, ratio.split(":"))
        scores = {metric: system.scores[metric] for metric in ("spider", "spider_fl")}
        points.append(SweepPoint(non_rl, rl, scores, system.intervals))
    path = folder / _FIGURE_FILE
    canvas.save(lambda: draw_sweep(points, study.estimated, note, study.best_ratio), path)


def _with_interval(value: float, ends: tuple[float, float], estimated: bool, sign: str = "") -> str:
    return f"{number(value, estimated, sign)} {interval_text(ends, False, sign)}"


def difference_text(found: Difference, estimated: Collection[str]) -> str:
    is_estimate = found.comparison.metric in estimated
    return _with_interval(found.difference, found.interval, is_estimate, "+")


def verdict_table(findings: Sequence[Finding], estimated: Collection[str]) -> Table:
    rows = []
    for finding in findings:
        for place, found in enumerate(finding.evidence):
            first = ["", ""] if place else [finding.claim, finding.verdict]
            compared = found.comparison.description, label(found.comparison.metric)
            rows.append([*first, *compared, difference_text(found, estimated)])
    return Table(["Claim", "Verdict", "Comparison", "Metric", "Difference (95%)"], rows, range(5))


def score_table(study: Study, systems: Mapping[str, System], metrics: Sequence[str]) -> Table:
    """Of the study's models, or of ensembles with their members."""
    numbers = {name: place for place, name in enumerate(study.models, 1)}
    rows = []
    for name, system in systems.items():
        cells = [
            _with_interval(system.scores[m], system.intervals[m], m in study.estimated)
            if m in _WITH_INTERVAL
            else number(system.scores[m], m in study.estimated)
            for m in metrics
        ]
        members = [_members(system.members, numbers)] if system.members else []
        rows.append([f"{numbers.get(name, '')} {name}".strip(), *cells, *members])
    if systems is study.models:
        return Table(["Model", *map(label, metrics)], rows)
    return Table(["Ensemble", *map(label, metrics), "Members"], rows, (0, len(metrics) + 1))


def _members(weights: Mapping[str, float], numbers: Mapping[str, int]) -> str:
    equal = max(weights.values()) - min(weights.values()) < 1e-9
    names = sorted(weights, key=numbers.__getitem__)
    return " ".join(f"{numbers[n]}" if equal else f"{numbers[n]} ({weights[n]:.0%})" for n in names)


def example_table(study: Study, heading: str) -> Table:
    rows = []
    for example in study.examples:
        rows.append([f"{example.clip} ({example.kind})", "a reference", example.reference])
        rows += [["", name, caption] for name, caption in example.captions.items()]
    return Table([heading, "By", "Caption"], rows, range(3))
