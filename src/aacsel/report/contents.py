"""Everything that the report shows, as plain results."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from aacsel.data.split import TEST, Split
from aacsel.scoring.agreement import Agreement
from aacsel.scoring.catalog import label
from aacsel.scoring.comparison import rank_key
from aacsel.scoring.sounds.errors import SoundErrors
from aacsel.scoring.wording import Wording
from aacsel.selection.leaderboards import Board, Entry
from aacsel.selection.result import Selection

FIGURE_NAMES = (
    *("leaderboard", "spider-vs-spider-fl", "fluency-faults", "agreement"),
    *("ratio-sweep", "selection-trace", "pareto-front"),
)
"""Their files can be checked before any work."""


@dataclass(frozen=True)
class Contents:
    title: str
    rl: Mapping[str, bool]
    """Each model of the pool, and whether it was trained with RL."""
    has_validation: bool
    boards: Sequence[Board]
    splits: Sequence[tuple[Split, Mapping[str, Mapping[str, str]]]]
    """Each split that has captions, with them by model. Those with scores come first."""
    agreement: tuple[Split, Agreement] | None
    selections: Mapping[str, Selection]
    added: Sequence[str] = ()
    """The selections that the report made of its own accord."""
    failures: Mapping[str, str] = field(default_factory=dict)
    """Why each other ensemble could not be chosen."""
    audio: Mapping[str, Mapping[str, Path]] = field(default_factory=dict)
    """By split and clip. It is only for the players, so that it changes no selection."""
    errors: Mapping[str, Sequence[SoundErrors]] = field(default_factory=dict)
    """By sound, for each system of the first board."""
    wording: Mapping[str, Wording] = field(default_factory=dict)
    """By system, on the first of `splits`."""
    wording_warnings: Sequence[str] = ()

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
    return (
        f"{chosen.strategy} by {label(chosen.by)}"
        if chosen.by and by_one_metric
        else chosen.strategy
    )


def combination(chosen: Selection) -> str:
    """How an ensemble's members are combined, in a few words."""
    if chosen.method is None:
        return ""
    average = chosen.ensemble.to_entry().average
    way = f"token level, mean of {average}" if average else "consensus"
    further = {"reranked": chosen.ensemble.reranker, "fluency guard": chosen.ensemble.guard}
    return ", ".join([way, *(words for words, holds in further.items() if holds)])
