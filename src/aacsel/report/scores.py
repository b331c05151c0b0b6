"""Views of a `ScoreReport`."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import Literal

from aacsel.report import tables
from aacsel.report.errors import errors_view
from aacsel.report.tables import ESTIMATE_MARK, Block, Table, interval_text, marked, number
from aacsel.scoring.catalog import MEANING_SCORES, label, lower_is_better
from aacsel.scoring.details import FLAGS, detail_text, reason_name
from aacsel.scoring.score_report import Difference, ScoreReport, SystemResult
from aacsel.scoring.wording import Phrase, Wording
from aacsel.support import settings
from aacsel.support.settings import counted

ESTIMATE_NOTE = f"{ESTIMATE_MARK} rests on a built-in estimate, and is not an official score."
_MOST_COUNTED = 10
_NOT_IN_A_PAPER = ("bleu_1", "bleu_2", "bleu_3", "bleu_4", "rouge_l", "fer", "sbert_sim")
"""Unless they are named. The rest are the columns of DCASE's papers, and fit a page."""


def estimate_note(estimated: Collection[str]) -> str:
    if set(MEANING_SCORES).isdisjoint(estimated):
        return ESTIMATE_NOTE
    return ESTIMATE_NOTE.replace(", and", " or an unofficial sentence model, and")


def score_cells(
    scores: Mapping[str, float], metrics: Sequence[str], estimated: Collection[str]
) -> list[str]:
    return [number(scores.get(metric), metric in estimated) for metric in metrics]


def difference_cells(gap: Difference, estimated: bool) -> list[str]:
    interval = interval_text(gap.interval, estimated, "+")
    p_value = marked(f"{gap.p_value:.3f}" if gap.p_value >= 0.001 else "<0.001", estimated)
    star = "*" if gap.significant else " "
    return [number(gap.difference, estimated, "+"), interval, p_value + star]


def wording_table(systems: Mapping[str, Wording], heading: str = "Wording") -> Table:
    rows = []
    for name, own in systems.items():
        counts = f"{own.vocabulary:,}", f"{own.distinct_captions:,}", f"{own.words_per_caption:.1f}"
        ends = (f"{e.text} ({e.share:.0%})" if e.text else "-" for e in (own.opening, own.ending))
        rows.append([name, *counts, *ends])
    headers = [heading, "Vocabulary", "Distinct captions", "Length"]
    return Table([*headers, "Commonest opening", "Commonest ending"], rows, text_columns=(0, 4, 5))


def _one_system(report: ScoreReport) -> Table:
    (system,) = report.systems
    rows = []
    for metric, value in system.scores.items():
        estimated = metric in report.estimated
        ends = system.intervals.get(metric)
        rows.append([label(metric), number(value, estimated), interval_text(ends, estimated)])
    return Table(["Metric", "Score", "95% interval"], rows)


def _leaderboard(report: ScoreReport) -> Table:
    metrics = list(report.systems[0].scores)
    rows = [[s.name, *score_cells(s.scores, metrics, report.estimated)] for s in report.ranked()]
    return Table(["System", *map(label, metrics)], rows)


def _comparison(report: ScoreReport) -> Table:
    """The headline score with its interval and, between several systems, the paired test."""
    metric = report.ranked_by
    estimated = metric in report.estimated
    rows = []
    for system in report.ranked():
        row = [system.name, interval_text(system.intervals.get(metric), estimated)]
        if gap := system.versus_baseline.get(metric):
            row += difference_cells(gap, estimated)
        elif report.baseline:
            row += ["baseline", "", ""]
        rows.append(row)
    tests = ["Difference", "95% interval", "p "] if report.baseline else []
    return Table(["System", f"{label(metric)}, 95%", *tests], rows)


def _test_note(report: ScoreReport) -> str:
    correction = "corrected for picking the best" if report.picked else "Holm-corrected"
    return f"* differs from {report.baseline} (paired bootstrap, {correction}, p < 0.05)."


def _details(system: SystemResult, name: str, most: int) -> list[Block]:
    """How many captions have this kind of detail, the commonest, and the worst captions."""
    details = system.details[name]
    metric, values = details.metric, details.values
    rows = [row for row, detail in enumerate(values) if detail]
    if not rows:
        return []
    is_reason = name == reason_name(metric)
    if not is_reason:
        rows.sort(key=lambda row: -len(values[row] or ()))
    elif metric in system.per_clip:
        scores = system.per_clip[metric] * (-1 if lower_is_better(metric) else 1)
        rows.sort(key=scores.__getitem__)
    counts = Counter(t for one in values if one for t in ([one] if isinstance(one, str) else one))
    # A language model words each reason anew, and counting those would say nothing.
    kinds = [f"{n} {text}" for text, n in counts.most_common() if n > 1 or metric in FLAGS]
    kinds[_MOST_COUNTED:] = ["..."] if kinds[_MOST_COUNTED:] else []
    what = f"have a reason from {label(metric)}" if is_reason else f"have something {name}"
    summary = (
        f"{system.name}: {ESTIMATE_MARK * details.estimated}{len(rows)} of {len(values)} captions "
        + {"reason": "flagged", "broken_reason": "broken"}.get(name, what)
        + (f" ({', '.join(kinds)})." if kinds else ".")
    )
    if 0 < most < len(rows):
        summary += f" The {'first' if metric in FLAGS else 'worst'} {most}; --flagged N shows more."
    clips = list(system.captions.items())
    cells = [[clips[row][0], detail_text(values[row]), clips[row][1]] for row in rows[:most]]
    headers = ["Clip", "Reason" if is_reason else name.capitalize(), "Caption"]
    return [summary, Table(headers, cells, text_columns=(0, 1, 2))] if cells else [summary]


def terminal_view(report: ScoreReport, most_flagged: int) -> list[Block]:
    first, count = report.systems[0], len(report.systems)
    who = f"{count} systems" if count > 1 else first.name
    table = _leaderboard(report) if count > 1 else _one_system(report)
    blocks: list[Block] = [f"{who} on {counted(len(first.captions), 'clip')}", table]
    if report.baseline:
        blocks += [_comparison(report), _test_note(report)]
    blocks.append(wording_table({system.name: system.wording for system in report.ranked()}))
    for system in report.ranked():
        for name in system.details:
            blocks += _details(system, name, most_flagged)
    if "invented" in first.details:
        blocks.append("A sound that no annotator mentioned may still be real.")
    if first.errors is not None:
        blocks += errors_view(report)
    return [*blocks, *closing_notes(report)]


def closing_notes(report: ScoreReport) -> list[str]:
    notes = [f"{estimate_note(report.estimated)} See `aacsel doctor`."] if report.estimated else []
    return [*notes, *report.absent.values(), f"Signature: {report.signature}"]


def _paper_table(report: ScoreReport) -> Table:
    scores, tests = _leaderboard(report), _comparison(report)
    rows = [[*ours, *theirs[1:]] for ours, theirs in zip(scores.rows, tests.rows, strict=True)]
    return Table([*scores.headers, *tests.headers[1:]], rows)


def _notes(report: ScoreReport, *further: str) -> list[str]:
    notes = [*report.notes, *([estimate_note(report.estimated)] if report.estimated else [])]
    return [*notes, *further, *([_test_note(report)] if report.baseline else [])]


def _markdown(report: ScoreReport) -> str:
    notes = [*map(tables.markdown_text, _notes(report)), f"Signature: `{report.signature}`"]
    return f"{_paper_table(report).markdown()}\n{' '.join(notes)}\n"


def _latex(report: ScoreReport) -> str:
    """A column per metric. The leading one also holds its interval and its test."""
    lead, scored = report.ranked_by, report.systems[0].scores
    metrics = [m for m in scored if m in (lead, *report.named) or m not in _NOT_IN_A_PAPER]
    rows = []
    for system in report.ranked():
        cells = score_cells(system.scores, metrics, report.estimated)
        if ends := system.intervals.get(lead):
            cells[metrics.index(lead)] += f"±{(ends[1] - ends[0]) / 2:.3f}"
        if report.baseline:
            gap = system.versus_baseline.get(lead)
            cells[metrics.index(lead)] += "*" if gap and gap.significant else tables.NO_STAR
        rows.append([system.name, *cells])
    spread = ["± is half the width of the 95% bootstrap interval."]
    notes = _notes(report, *(spread if report.systems[0].intervals else ()))
    table = Table(["System", *map(label, metrics)], rows)
    return f"% Signature: {report.signature}\n{table.latex_for_page(notes)}"


def _full_latex(report: ScoreReport) -> str:
    return f"% Signature: {report.signature}\n{_paper_table(report).latex(_notes(report))}"


def _csv(report: ScoreReport) -> str:
    """A row per system. Each score has its interval's ends and its corrected p beside it."""
    rows = []
    for system in report.ranked():
        row: dict[str, object] = {"system": system.name, "clips": len(system.captions)}
        for metric, score in system.scores.items():
            gap = system.versus_baseline.get(metric)
            low, high = system.intervals.get(metric, (None, None))
            cells = {"": score, "_low": low, "_high": high, "_p": gap and gap.p_value}
            row |= {metric + part: cell for part, cell in cells.items()}
        row |= {"estimated": " ".join(report.estimated), "signature": report.signature}
        for name, one in vars(system.wording).items():
            is_phrase = isinstance(one, Phrase)
            row |= {name: one.text, f"{name}_share": one.share} if is_phrase else {name: one}
        rows.append(row)
    return tables.spreadsheet_text([list(rows[0]), *(list(row.values()) for row in rows)])


def _per_clip(report: ScoreReport) -> str:
    metrics, estimated = list(report.systems[0].scores), " ".join(report.estimated)
    names = list(dict.fromkeys(["reason", *(name for s in report.systems for name in s.details)]))
    rows: list[list[object]] = [["system", "file_name", "caption", *metrics, "estimated", *names]]
    for system in report.systems:
        columns = [system.per_clip[metric].tolist() for metric in metrics]
        for row, (clip, caption) in enumerate(system.captions.items()):
            details = map(detail_text, map(system.details_at(row).get, names))
            scores = [column[row] for column in columns]
            rows.append([system.name, clip, caption, *scores, estimated, *details])
    return tables.spreadsheet_text(rows)


def format_scores(report: ScoreReport, form: str) -> str:
    """A report as a `markdown`, `latex`, `latex-full` or `csv` table, or as the `per-clip` CSV."""
    forms = {"markdown": _markdown, "latex": _latex, "latex-full": _full_latex, "csv": _csv}
    forms["per-clip"] = _per_clip
    known = Literal["markdown", "latex", "latex-full", "csv", "per-clip"]
    return forms[settings.convert(known, form, "the table's form")](report)
