"""Choose an ensemble on the validation split, and measure it there and on the test split."""

from __future__ import annotations

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

from aacsel import settings
from aacsel.api import AacselError, Candidate, Choice
from aacsel.data.matching import examples
from aacsel.decoding.options import DecodingOptions
from aacsel.plugins import registry
from aacsel.selection.members import TOKEN_LEVEL, Member, Split
from aacsel.selection.pool import Judge, ModelPool, normalised
from aacsel.selection.project import TEST, VALIDATION, EnsembleEntry

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Selection:
    strategy: str
    """`fixed` for an ensemble that lists its members."""
    members: Sequence[str]
    weights: Sequence[float]
    excluded: Mapping[str, str]
    """The reason for each model that is left out."""
    candidates: Sequence[Candidate]
    reported: Sequence[str]
    """The candidates whose scores were given, not measured."""
    method: str | None = None
    """`token-level` or `consensus`; None if the ensemble could not be measured."""
    method_reason: str | None = None
    """Why it is not token-level."""
    average: str | None = None
    scores: Mapping[str, float] | None = None
    """On the validation clips, which the members were chosen on."""
    test_scores: Mapping[str, float] | None = None
    captions: Mapping[str, str] | None = None
    """For the test split where the members have one, else for the validation split."""
    captions_split: str | None = None
    estimated: Sequence[str] = ()
    signature: str | None = None
    test_signature: str | None = None

    def to_json(self) -> dict[str, Any]:
        held_out = {
            "method": "test",
            "scores": dict(self.test_scores or {}),
            "signature": self.test_signature,
        }
        candidates = [
            {
                "name": model.name,
                "rl": model.rl,
                "scores": dict(model.scores),
                "measured": bool(model.scores) and model.name not in self.reported,
            }
            for model in self.candidates
        ]
        return {
            "format": 1,
            "strategy": self.strategy,
            "members": list(self.members),
            "weights": list(self.weights),
            "excluded": [{"name": name, "reason": why} for name, why in self.excluded.items()],
            "method": self.method,
            "method_reason": self.method_reason,
            "average": self.average,
            "scores": self.scores and dict(self.scores),
            "held_out": held_out if self.test_scores else None,
            "captions_split": self.captions_split,
            "estimated": list(self.estimated),
            "signature": self.signature,
            "candidates": candidates,
        }


class Selector:
    def __init__(
        self,
        members: Sequence[Member],
        splits: Mapping[str, Split],
        decoding: DecodingOptions,
        scorer: str,
    ) -> None:
        by_name = {member.name: member for member in members}
        judges = {name: Judge(by_name, split, scorer) for name, split in splits.items()}
        validation = judges.get(VALIDATION)
        self.test = judges.get(TEST)
        # One method for both splits, or the test score would be another ensemble's.
        silent = self.test is not None and not self.test.split.has_audio
        self.pool = ModelPool(
            by_name,
            validation if validation and validation.split.references else None,
            decoding,
            "the test data has no audio" if silent else None,
        )

    def choose(
        self, entry: EnsembleEntry, where: str, by: Sequence[str] = ()
    ) -> tuple[ModelPool, dict[str, float], dict[str, str]]:
        """The pool as the entry sets it up, weights by member, and why the rest are left out."""
        pool = self.pool.combining(entry.method, entry.average)
        for metric in by:
            pool.include(pool.metric_name(metric))
        if entry.strategy is None:
            choice, default_reason = Choice(entry.members, entry.weights), "not listed"
        else:
            choice, default_reason = _run(entry.strategy, entry.options, by, pool), "not chosen"
        weights = normalised(choice.members, choice.weights, list(pool.members), where)
        left_out = [name for name in pool.members if name not in weights]
        return pool, weights, {n: choice.excluded.get(n, default_reason) for n in left_out}

    def select(self, entry: EnsembleEntry, where: str, by: Sequence[str] = ()) -> Selection:
        pool, weights, excluded = self.choose(entry, where, by)
        names = list(weights)
        found: dict[str, Any] = {}
        judges = [
            judge
            for judge in (pool.judge, self.test)
            if judge and all(pool.members[name].can_caption(judge.split) for name in names)
        ]
        if judges:
            method, reason = pool.method(names)
            average = pool.decoding.average if method == TOKEN_LEVEL else None
            found |= {"method": method, "method_reason": reason, "average": average}
        if self.test and self.test not in judges and judges:
            lacking = [n for n in names if not pool.members[n].can_caption(self.test.split)]
            log.warning("No test figures: there are no test captions for %s.", examples(lacking))
        for judge in judges:
            captions = judge.ensemble_captions(weights, method, pool.decoding)
            found |= {"captions": captions, "captions_split": judge.split.name}
            if judge.split.references:
                prefix, scorer = "test_" * (judge is self.test), judge.scorer(pool.extra_metrics)
                found[f"{prefix}scores"] = judge.scores(captions, pool.extra_metrics)
                found |= {f"{prefix}signature": scorer.signature, "estimated": scorer.estimated}
        if pool.measured:
            found |= {"estimated": pool.scorer.estimated, "signature": pool.scorer.signature}
        strategy = registry.find("strategy", entry.strategy).name if entry.strategy else "fixed"
        return Selection(
            strategy,
            names,
            list(weights.values()),
            excluded,
            pool.candidates,
            pool.reported,
            **found,
        )


def _run(name: str, given: Mapping[str, Any], by: Sequence[str], pool: ModelPool) -> Choice:
    strategy = registry.find("strategy", name)
    options = settings.normal_keys(given, strategy.name)
    if by and strategy.options and "by" in {setting.name for setting in fields(strategy.options)}:
        options["by"] = by[0] if len(by) == 1 else list(by)
    choose = registry.resolve(strategy.target)
    choice = choose(pool, registry.options_for(strategy, options, f"the strategy {strategy.name}"))
    if not isinstance(choice, Choice):
        raise AacselError(f"The strategy {strategy.name} returned {choice!r}, not a Choice.")
    return choice
