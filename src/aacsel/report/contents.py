"""Everything that the report shows."""

from __future__ import annotations

import logging
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from aacsel.api import AacselError
from aacsel.data.split import TEST, Split
from aacsel.project import EnsembleEntry
from aacsel.scoring.catalog import label
from aacsel.scoring.score_report import SystemResult, rank_key
from aacsel.scoring.sounds.errors import SoundErrors, errors_by_sound
from aacsel.scoring.wording import Wording
from aacsel.selection.leaderboards import Board, Entry, leaderboards
from aacsel.selection.result import Selection
from aacsel.selection.selector import Selector
from aacsel.support import progress

log = logging.getLogger(__name__)

SEARCH_FIGURES = {
    "sweep": ("ratio-sweep", "Ratio of non-RL to RL models"),
    "trace": ("selection-trace", "Selection trace"),
    "front": ("pareto-front", "Pareto front"),
}
"""For each list of a selection's trials, its figure's name and title."""
FIGURE_NAMES = ["leaderboard", "spider-vs-spider-fl", "fluency-faults", "agreement"]
FIGURE_NAMES += [name for name, _ in SEARCH_FIGURES.values()]
"""Their files can be checked before any work."""


@dataclass
class Contents:
    """Its ensembles are chosen first. The rest is worked out once, when it is asked for."""

    title: str
    selector: Selector
    selections: dict[str, Selection] = field(default_factory=dict)
    audio: Mapping[str, Mapping[str, Path]] = field(default_factory=dict)
    """By split and clip. It is only for the players, so that it changes no selection."""
    added: Collection[str] = ()
    """The selections that the report made of its own accord."""
    failures: dict[str, str] = field(default_factory=dict)
    """Why each other ensemble could not be chosen."""

    def choose(
        self, names: Collection[str], entry: Callable[[str], EnsembleEntry], task: str
    ) -> None:
        if not names:
            return
        with progress.task(task, len(names)) as advance:
            for name in names:
                advance(0, name)
                try:
                    chosen = self.selector.select(entry(name), f"the ensemble {name}")
                    self.selections[name] = chosen
                except AacselError as error:
                    log.warning("The ensemble %s is left out. %s", name, error)
                    self.failures[name] = str(error)
                advance()

    def add_searches(self) -> None:
        """What the page lacks for its trace and its sweep. By consensus, these decode nothing."""
        if len(self.rl) < 2 or len(self.selector.pool.measured) < len(self.rl):
            return
        wanted, chosen = {}, self.selections.values()
        if not any(selection.strategy == "greedy" for selection in chosen):
            wanted["greedy"] = EnsembleEntry(strategy="greedy", method="consensus")
        if len(set(self.rl.values())) == 2 and not any(selection.sweep for selection in chosen):
            sweep = EnsembleEntry(strategy="rl-ratio", method="consensus", options={"sweep": True})
            wanted["best-ratio"] = sweep
        taken = {*self.rl, *self.selections, *self.failures}
        self.added = added = {f"{n} (report)" if n in taken else n: e for n, e in wanted.items()}
        self.choose(added, added.__getitem__, "Searching")

    @cached_property
    def rl(self) -> dict[str, bool]:
        """Each model of the pool, and whether it was trained with RL."""
        return {name: member.rl for name, member in self.selector.members.items()}

    @cached_property
    def boards(self) -> Sequence[Board]:
        return leaderboards(self.selector, self.selections)

    @cached_property
    def splits(self) -> list[tuple[Split, Mapping[str, Mapping[str, str]]]]:
        """Each split that has captions, with them by model. Those with scores come first."""
        pools = self.selector.pools[::-1]
        pools.sort(key=lambda pool: all(board.split is not pool.split for board in self.boards))
        return [(pool.split, found) for pool in pools if (found := pool.captions_by_model())]

    @cached_property
    def results(self) -> dict[str, SystemResult]:
        """Of the first board's systems that were scored here."""
        return {e.name: e.result for board in self.boards[:1] for e in board.entries if e.result}

    @cached_property
    def errors(self) -> Mapping[str, Sequence[SoundErrors]]:
        for pool in self.selector.pools:
            if self.results and pool.split is self.boards[0].split:
                said = {name: result.captions for name, result in self.results.items()}
                return errors_by_sound(said, pool.split.clips, pool.scorer.sentence_model)
        return {}

    @cached_property
    def wording(self) -> dict[str, Wording]:
        """Of the first board's systems or, where nothing was scored, of the models."""
        if self.results or not self.splits:
            return {name: result.wording for name, result in self.results.items()}
        return {name: Wording.of(said.values()) for name, said in self.splits[0][1].items()}

    @cached_property
    def featured(self) -> Entry | None:
        """The ensemble that heads the page. Test scores have no say, or they would flatter."""
        board = self.boards[0] if self.boards else None
        ensembles = [entry for entry in board.entries if entry.is_ensemble] if board else []
        if board is None or not ensembles:
            return None
        if board.name != TEST:
            return min(ensembles, key=lambda entry: entry.kind != "ensemble")
        chosen_on = {entry.name: self.selections[entry.name].scores or {} for entry in ensembles}
        if not all(board.metric in scores for scores in chosen_on.values()):
            return board.entry(next(name for name in self.selections if name in chosen_on))
        return min(ensembles, key=lambda e: rank_key(board.metric, chosen_on[e.name], e.name))

    @property
    def estimated(self) -> list[str]:
        listed = [board.estimated for board in self.boards]
        listed += [chosen.estimated for chosen in self.selections.values()]
        return list(dict.fromkeys(metric for metrics in listed for metric in metrics))


def rule(chosen: Selection) -> str:
    """How an ensemble's members were chosen. `by` alone says so only where one metric decides."""
    by_one_metric = chosen.strategy not in ("fixed", "all", "no-rl", "exclude-lowest")
    return chosen.strategy + (f" by {label(chosen.by)}" if chosen.by and by_one_metric else "")


def combination(chosen: Selection) -> str:
    """How an ensemble's members are combined, in a few words."""
    if chosen.method is None:
        return ""
    average = chosen.ensemble.to_entry().average
    way = f"token level, mean of {average}" if average else "consensus"
    further = {"reranked": chosen.ensemble.reranker, "fluency guard": chosen.ensemble.guard}
    return ", ".join([way, *(words for words, holds in further.items() if holds)])
