"""The leaderboards of a pool and its ensembles: one for each set of scores that compare."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from aacsel.data.split import TEST, VALIDATION, Split
from aacsel.ensembles.member import Member
from aacsel.scoring.score_report import SystemResult, compare, headline, rank_key
from aacsel.selection.pool import ModelPool
from aacsel.selection.result import CROSS_FITTED, IN_SAMPLE, Selection
from aacsel.selection.selector import Selector


@dataclass(frozen=True)
class Entry:
    name: str
    scores: Mapping[str, float]
    result: SystemResult | None = None
    """None for reported scores."""
    rl: bool = False
    is_ensemble: bool = False
    standing: str = ""
    """For an ensemble on the validation clips: `CROSS_FITTED` or `IN_SAMPLE`."""

    @property
    def kind(self) -> str:
        if self.is_ensemble:
            return IN_SAMPLE if self.standing == IN_SAMPLE else "ensemble"
        return "rl" if self.rl else "model"

    def interval(self, metric: str) -> tuple[float, float] | None:
        return self.result.intervals.get(metric) if self.result else None


@dataclass(frozen=True)
class Board:
    split: Split | None
    """None for scores that were reported, not measured."""
    entries: Sequence[Entry]
    """Best first."""
    metric: str
    estimated: Sequence[str] = ()
    baseline: str | None = None
    """The best single model on the validation clips, which the others are tested against."""
    signature: str | None = None

    @property
    def name(self) -> str:
        return self.split.name if self.split else "reported"

    @property
    def where(self) -> str:
        """Completes "Scores ..."."""
        if self.split is None:
            return "as reported, not measured here"
        held_out = "held-out " if self.name == TEST else ""
        return f"on {len(self.split.clips):,} {held_out}{self.name} clips"

    def entry(self, name: str | None) -> Entry | None:
        return next((entry for entry in self.entries if entry.name == name), None)


def leaderboards(selector: Selector, selections: Mapping[str, Selection]) -> list[Board]:
    """The most trustworthy first: the test clips, the validation clips, then reported scores."""
    pool, validation = selector.pool, _measured(selector.pool, selections, None)
    test = _measured(selector.test, selections, validation) if selector.test else None
    boards = [board for board in (test, validation) if board]
    measured = {entry.name for board in boards for entry in board.entries}
    given = [m for m in pool.members.values() if m.name in pool.reported]
    if any(member.name not in measured for member in given) or (given and selections):
        boards.append(_reported(given))
    return boards


def _measured(
    pool: ModelPool, selections: Mapping[str, Selection], validation: Board | None
) -> Board | None:
    if not (pool.split.references and (models := pool.captions_by_model())):
        return None
    scorer, is_test, metric = pool.scorer, pool.split.name == TEST, pool.leading_metric
    if validation:
        ranking = [entry.name for entry in validation.entries if entry.name in models]
    else:
        ranking = sorted(models, key=lambda n: rank_key(metric, scorer.score(models[n]).scores, n))
    combined: dict[str, tuple[Mapping[str, str], str]] = {}
    for name, chosen in selections.items():
        if chosen.held_out and (chosen.held_out.method == TEST) == is_test:
            combined[name] = chosen.held_out.captions, "" if is_test else CROSS_FITTED
        elif not is_test and VALIDATION in chosen.captions_by_split:
            combined[name] = chosen.captions_by_split[VALIDATION], IN_SAMPLE
    systems = models | {name: captions for name, (captions, _) in combined.items()}
    baseline = next(iter(ranking), None)
    report = compare(scorer, systems, by=metric, baseline=baseline, picked=not validation)
    entries = [
        Entry(one.name, one.scores, one, is_ensemble=True, standing=combined[one.name][1])
        if one.name in combined
        else Entry(one.name, one.scores, one, pool.members[one.name].rl)
        for one in report.systems
    ]
    ranked, baseline = _ranked(entries, metric), baseline or report.baseline
    return Board(pool.split, ranked, metric, report.estimated, baseline, report.signature)


def _reported(members: Sequence[Member]) -> Board:
    metrics = list(dict.fromkeys(metric for member in members for metric in member.reported))
    shared = [metric for metric in metrics if all(metric in m.reported for m in members)]
    metric = headline(shared or metrics)
    entries = [Entry(member.name, member.reported, rl=member.rl) for member in members]
    return Board(None, _ranked(entries, metric), metric)


def _ranked(entries: Sequence[Entry], metric: str) -> list[Entry]:
    scored = [entry for entry in entries if metric in entry.scores]
    scored.sort(key=lambda entry: rank_key(metric, entry.scores, entry.name))
    return scored + [entry for entry in entries if metric not in entry.scores]
