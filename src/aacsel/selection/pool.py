"""The models to choose from, with their validation scores."""

from __future__ import annotations

import logging
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from aacsel import settings
from aacsel.api import AacselError, Candidate
from aacsel.data.matching import examples
from aacsel.decoding.options import Average, DecodingOptions, Method
from aacsel.scoring import catalog
from aacsel.scoring.comparison import rank_key
from aacsel.scoring.scorer import Scorer
from aacsel.selection.members import (
    Member,
    Split,
    choose_method,
    combined_captions,
)

log = logging.getLogger(__name__)


def normalised(
    members: Sequence[str], weights: Sequence[float] | None, known: Sequence[str], where: str
) -> dict[str, float]:
    """Weights by member that add up to 1. A member named twice counts twice."""
    weights = [1.0] * len(members) if weights is None else list(weights)
    if not members:
        raise AacselError(f"{where}: has no members.")
    if len(weights) != len(members) or not all(0 < weight < math.inf for weight in weights):
        raise AacselError(f"{where}: needs one weight above 0 for each of {len(members)} members.")
    largest = max(weights)
    weights = [weight / largest for weight in weights]
    shares = dict.fromkeys(members, 0.0)
    for name, weight in zip(members, weights, strict=True):
        if name not in known:
            raise AacselError(f"{where}: {settings.unknown('model', name, known)}")
        shares[name] += weight / sum(weights)
    return shares


@dataclass(eq=False)
class Judge:
    """Scores members and ensembles on one split, each only once."""

    members: Mapping[str, Member]
    split: Split
    scorer_name: str
    _scorers: dict[tuple[str, ...], Scorer] = field(default_factory=dict)
    _captions: dict[object, dict[str, str]] = field(default_factory=dict)
    _scores: dict[object, Mapping[str, float]] = field(default_factory=dict)

    def scorer(self, extra_metrics: tuple[str, ...]) -> Scorer:
        if extra_metrics not in self._scorers:
            standard = catalog.plan(None, self.scorer_name).scores
            self._scorers[extra_metrics] = Scorer(
                self.split.references, [*standard, *extra_metrics], self.scorer_name
            )
        return self._scorers[extra_metrics]

    def scores(self, captions: Mapping[str, str], extra: tuple[str, ...]) -> Mapping[str, float]:
        key = (extra, *captions.values())
        if key not in self._scores:
            self._scores[key] = self.scorer(extra).score(captions).scores
        return self._scores[key]

    def ensemble_captions(
        self, weights: Mapping[str, float], method: str, options: DecodingOptions
    ) -> dict[str, str]:
        ordered = dict(sorted(weights.items()))
        key = (*ordered.items(), method, options)
        if key not in self._captions:
            members = [self.members[name] for name in ordered]
            self._captions[key] = combined_captions(
                members, list(ordered.values()), method, self.split, options
            )
        return self._captions[key]


@dataclass(eq=False)
class ModelPool:
    """The `Pool` that strategies receive. It holds nothing of the test split."""

    members: Mapping[str, Member]
    judge: Judge | None
    """None where there are no validation references, and only reported scores can rank."""
    decoding: DecodingOptions
    token_level_barred: str | None = None
    """A reason, known beforehand, why no ensemble can be decoded at token level."""
    wanted_method: Method | None = None
    extra_metrics: tuple[str, ...] = ()
    _candidates: list[Candidate] | None = None

    def combining(self, method: Method | None, average: Average | None) -> ModelPool:
        """The same pool and caches, with its ensembles combined in this way."""
        decoding = replace(self.decoding, average=average or self.decoding.average)
        return replace(self, decoding=decoding, wanted_method=method)

    def can_measure(self, name: str) -> bool:
        return self.judge is not None and self.members[name].can_caption(self.judge.split)

    @property
    def measured(self) -> list[str]:
        """The members whose scores are measured here. Reported ones are used only as needed."""
        able = [name for name in self.members if self.can_measure(name)]
        all_reported = all(member.reported for member in self.members.values())
        return [] if len(able) < len(self.members) and all_reported else able

    @property
    def reported(self) -> list[str]:
        """The members whose scores are taken as given."""
        measured = self.measured
        return [n for n, member in self.members.items() if member.reported and n not in measured]

    @property
    def candidates(self) -> Sequence[Candidate]:
        if self._candidates is None:
            measured, reported = self.measured, self.reported
            if measured and reported:
                log.warning(
                    "The reported scores of %s are ranked beside measured ones, though they may "
                    "come from other clips or another scorer.",
                    examples(reported),
                )
            self._candidates = [
                Candidate(name, member.rl, self._own_scores(member, name in measured))
                for name, member in self.members.items()
            ]
        return self._candidates

    def _own_scores(self, member: Member, measured: bool) -> Mapping[str, float]:
        if self.judge is None or not measured:
            return member.reported
        captions = member.captions(self.judge.split, self.decoding)
        return self.judge.scores(captions, self.extra_metrics)

    def metric_name(self, spelling: str) -> str:
        reported = {name for member in self.members.values() for name in member.reported}
        own = {catalog.squeezed(name): name for name in reported}
        return own.get(catalog.squeezed(spelling)) or catalog.score_name(spelling)

    def include(self, metric: str) -> None:
        """Measure `metric` too from now on."""
        if self.judge and self.measured and metric not in self.scorer.plan.scores:
            self.extra_metrics += (metric,)
            self._candidates = None

    @property
    def scorer(self) -> Scorer:
        if self.judge is None:
            raise AacselError("There are no references. Set validation under [data].")
        return self.judge.scorer(self.extra_metrics)

    def ranked(self, metric: str) -> Sequence[Candidate]:
        metric = self.metric_name(metric)
        self.include(metric)
        if lacking := [model.name for model in self.candidates if metric not in model.scores]:
            raise AacselError(
                f"There is no {metric} score for {examples(lacking)}. Train the model, or give it "
                "predictions or that score, with references as validation under [data]."
            )
        return sorted(self.candidates, key=lambda model: rank_key(metric, model.scores, model.name))

    def method(self, names: Sequence[str]) -> tuple[str, str | None]:
        """How these members are combined and, for consensus, why not at token level."""
        splits = [self.judge.split] if self.judge else []
        members = [self.members[name] for name in names]
        return choose_method(members, splits, self.wanted_method, self.token_level_barred)

    def evaluate(
        self, members: Sequence[str], weights: Sequence[float] | None = None
    ) -> Mapping[str, float]:
        shares = normalised(members, weights, list(self.members), "the ensemble")
        silent = [name for name in shares if not self.can_measure(name)]
        if silent or self.judge is None:
            raise AacselError(
                f"An ensemble's score is measured, never derived, so {examples(silent)} need "
                "weights or predictions, and references as validation under [data]."
            )
        captions = self.judge.ensemble_captions(shares, self.method(members)[0], self.decoding)
        return self.judge.scores(captions, self.extra_metrics)
