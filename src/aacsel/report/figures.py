"""The report's figures: what each plots, what its caption says, and its numbers as a table."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from aacsel.data.split import TEST
from aacsel.report import plots
from aacsel.report.canvas import Drawing, footnote, metric_label
from aacsel.report.contents import SEARCH_FIGURES, Contents, combination
from aacsel.report.scores import score_cells
from aacsel.report.tables import ESTIMATE_MARK, Table, number
from aacsel.scoring.agreement import agreement
from aacsel.scoring.catalog import label
from aacsel.selection.leaderboards import Board, Entry
from aacsel.selection.result import CROSS_FITTED, IN_SAMPLE, Selection

_TRADE_OFF = ("spider", "spider_fl")
_MOST_BARS = 32


@dataclass(frozen=True)
class Figure:
    name: str
    """Also that of its file."""
    section: str
    title: str
    caption: str
    draw: Drawing
    numbers: Table | None = None


def figures(contents: Contents) -> list[Figure]:
    found: list[Figure | None] = []
    for board in contents.boards[:1]:
        found += [_intervals(board), _trade_off(board)]
    for kind, make in (("sweep", _sweep), ("trace", _trace), ("front", _front)):
        file, title = SEARCH_FIGURES[kind]
        having = [item for item in contents.selections.items() if getattr(item[1], kind)]
        for place, (name, chosen) in enumerate(having, 1):
            trials = getattr(chosen, kind)  # A plugin's may hold any scores.
            shared = [m for m in trials[0].scores if all(m in trial.scores for trial in trials)]
            if shared and (kind != "front" or "fer" in shared):
                parts = make(chosen, chosen.by if chosen.by and chosen.by in shared else shared[0])
                own = f"{file}-{place}" if place > 1 else file
                found.append(Figure(own, "selection", f"{title}: {name}", *parts))
    found += [_faults(board) for board in contents.boards[:1]]
    return [figure for figure in (*found, _agreement(contents)) if figure]


def _scores_note(board: Board, metrics: Sequence[str]) -> str:
    standings, note = {entry.standing for entry in board.entries}, f"Scores {board.where}."
    if CROSS_FITTED in standings:
        which = "Filled ensembles" if IN_SAMPLE in standings else "Ensembles"
        note += f" {which} are cross-fitted."
    return footnote(note, metrics, board.estimated)


def _intervals(board: Board) -> Figure:
    metric = board.metric
    systems = [entry for entry in board.entries if metric in entry.scores]
    spread = ", with 95% interval" if any(system.interval(metric) for system in systems) else ""
    x_label = metric_label(metric, board.estimated) + spread
    draw = partial(plots.draw_intervals, systems, metric, x_label, _scores_note(board, [metric]))
    return Figure("leaderboard", "leaderboard", "Leaderboard", "", draw)


def _trade_off(board: Board) -> Figure | None:
    entries = [entry for entry in board.entries if all(m in entry.scores for m in _TRADE_OFF)]
    if not entries:
        return None
    points = [plots.Point(e.name, e.kind, *(e.scores[m] for m in _TRADE_OFF)) for e in entries]
    labels = [metric_label(metric, board.estimated) for metric in _TRADE_OFF]
    note = _scores_note(board, _TRADE_OFF)
    caption = (
        "SPIDEr-FL keeps a tenth of the score of a broken caption, so a system's distance below "
        "the diagonal is what its faults cost."
    )
    if not any(entry.rl for entry in entries):
        caption += " No model is marked as trained with RL."
    if len(points) > plots.MOST_NAMED:
        caption += f" The best {plots.NAMED_OF_MORE} are named."
    draw = partial(plots.draw_scatter, points, labels, note, diagonal="No faults")
    return Figure("spider-vs-spider-fl", "fluency", "SPIDEr against SPIDEr-FL", caption, draw)


def fault_metric(board: Board) -> str:
    return next((entry.result.fault_metric for entry in board.entries if entry.result), "fer")


def fault_counts(board: Board) -> tuple[list[str], list[tuple[Entry, Counter[str]]]]:
    """The kinds of fault, and how many of each a system has. The most frequent come first."""
    counts = [
        (entry, Counter(flag.reason for flag in entry.result.faults))
        for entry in board.entries
        if entry.result
    ]
    kinds = sum((own for _, own in counts), Counter[str]()).most_common()
    return [kind for kind, _ in kinds], sorted(counts, key=lambda pair: -pair[1].total())


def _faults(board: Board) -> Figure | None:
    kinds, counts = fault_counts(board)
    if not (kinds and board.split):
        return None
    clips, metric = len(board.split.clips), fault_metric(board)
    mark = ESTIMATE_MARK if metric in board.estimated else ""
    drawn = counts[:_MOST_BARS]
    names = [f"{e.name} (in-sample)" if e.standing == IN_SAMPLE else e.name for e, _ in drawn]
    kept = f" These are the {len(drawn)} systems with most faults." if counts[_MOST_BARS:] else ""
    shares = {kind: [100 * own[kind] / clips for _, own in drawn] for kind in kinds}
    note = footnote(f"Captions {board.where}.{kept}", [metric], board.estimated)
    caption = f"The share of each system's {clips:,} captions that {label(metric)} flags."
    draw = partial(plots.draw_faults, names, shares, f"{mark}Flagged captions, %", note)
    return Figure("fluency-faults", "fluency", "Faults by kind", caption + kept, draw)


def _agreement(contents: Contents) -> Figure | None:
    split, captions = max(contents.splits, key=lambda pair: len(pair[1]), default=(None, {}))
    if split is None or len(captions) < 2:
        return None
    found = agreement(captions)
    others = np.ma.masked_array(found.overlap, np.eye(len(captions), dtype=bool))
    rows = []
    for row, nearest in enumerate(others.argmax(axis=1)):
        shares = (others[row, nearest], found.identical[row, nearest], others[row].mean())
        rows.append([found.names[row], found.names[nearest], *(f"{one:.0%}" for one in shares)])
    note = f"Shared words and word pairs, %, on {len(split.clips):,} {split.name} clips."
    return Figure(
        "agreement",
        "agreement",
        "Shared wording",
        "The percentage of words and word pairs that two models' captions of one clip share "
        "(Dice's coefficient, averaged over clips). Similar models stand together.",
        partial(plots.draw_matrix, found.names, 100 * found.overlap, note),
        Table(["Model", "Most like", "Shared", "Identical", "With all"], rows, (0, 1)),
    )


def _sweep(chosen: Selection, by: str) -> tuple[str, Drawing, Table]:
    held_out = all(trial.test_scores for trial in chosen.sweep)
    metrics = list(dict.fromkeys((by, *reversed(_TRADE_OFF))))[:2]
    points, table = [], []
    for trial in chosen.sweep:
        scores = (trial.test_scores if held_out else trial.scores) or {}
        rl = sum(model.rl for model in chosen.candidates if model.name in trial.members)
        shown = {metric: scores[metric] for metric in metrics if metric in scores}
        points.append(plots.SweepPoint(len(trial.members) - rl, rl, shown))
        cells = score_cells(scores, [*metrics, "fer"], chosen.estimated)
        table.append([trial.label, *cells, ", ".join(trial.members)])
    where = "held-out test clips" if held_out else "validation clips, so they are in-sample"
    note = f"Scores on the {where}. Combined by {combination(chosen)}."
    ratios = {frozenset(t.members): p.ratio for t, p in zip(chosen.sweep, points, strict=True)}
    best = ratios.get(frozenset(chosen.members))
    return (
        f"Each ensemble takes the best models of either kind by {label(metrics[0])} on validation, "
        f"as in Figure 2 of Kim et al. (2023). Scores are on the {where}.",
        partial(plots.draw_sweep, points, chosen.estimated, note, chosen=best),
        Table(["Ratio", *map(label, [*metrics, "fer"]), "Members"], table, (0, len(metrics) + 2)),
    )


def _trace(chosen: Selection, metric: str) -> tuple[str, Drawing, Table]:
    steps, marks = chosen.trace, {}
    if chosen.held_out and metric in chosen.held_out.scores:
        on_test = ", on test" if chosen.held_out.method == TEST else ""
        marks[f"Final ensemble{on_test or ', cross-fitted'}"] = chosen.held_out.scores[metric]
        if chosen.gain and metric in chosen.gain.baseline_scores:
            marks[f"Best single model{on_test}"] = chosen.gain.baseline_scores[metric]
    x_label = metric_label(metric, chosen.estimated)
    note = footnote("The steps are on the validation clips.", [metric], chosen.estimated)
    table = [
        [str(place), step.label, number(step.scores[metric], metric in chosen.estimated)]
        for place, step in enumerate(steps, 1)
    ]
    caption = "The steps are in-sample, so they promise more than new clips will give."
    if chosen.strategy == "greedy":
        caption += " Each adds a model, and one that is added again weighs more."
    if any(step.held_out for step in steps):
        caption += " A held-out row is the search's own check within the validation clips."
    draw = partial(plots.draw_trace, steps, metric, marks, x_label, note)
    return caption, draw, Table(["Step", "Change", f"{label(metric)} on validation"], table, (1,))


def _front(chosen: Selection, by: str) -> tuple[str, Drawing, Table]:
    metrics, points, table = ("fer", by), [], []
    for place, trial in enumerate(chosen.front, 1):
        points.append(plots.Point(str(place), IN_SAMPLE, trial.scores["fer"], trial.scores[by]))
        cells = score_cells(trial.scores, metrics, chosen.estimated)
        table.append([str(place), *cells, ", ".join(trial.members)])
    labels = [metric_label(metric, chosen.estimated) for metric in metrics]
    note = footnote("Scores on the validation clips, in-sample.", metrics, chosen.estimated)
    return (
        f"No ensemble that was tried has both a better {label(by)} and fewer flagged captions than "
        "one of these. The scores are in-sample, and the numbers below name the members.",
        partial(plots.draw_scatter, points, labels, note),
        Table(["Point", *map(label, metrics), "Members"], table, (3,)),
    )
