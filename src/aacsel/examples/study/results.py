"""What every study finds: the paper's two tables, its sweep of ratios, and the verdicts."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from aacsel.examples.study.claims import RULE, Claims, Finding, Mask, evaluate_claims
from aacsel.examples.study.project import MIXED, SWEEP, ratio_name
from aacsel.scoring.comparison import ScoreReport, SystemResult, rank_key
from aacsel.scoring.wording import Wording
from aacsel.selection.result import Selection

STUDY_FORMAT = 1
JUDGED = "_judge"
"""Ends the name of a score under a second sentence model."""
_CHOSEN_BY = "spider_fl"


@dataclass(frozen=True)
class System:
    """A model or an ensemble, on the test clips."""

    scores: Mapping[str, float]
    intervals: Mapping[str, tuple[float, float]]
    faults: Mapping[str, int]
    """Flagged captions, by reason."""
    members: Mapping[str, float]
    """With their weights. A model has none."""
    wording: Wording


@dataclass(frozen=True)
class Example:
    clip: str
    kind: str
    """What it is an example of."""
    reference: str
    captions: Mapping[str, str]


@dataclass(frozen=True)
class Study:
    claims: Sequence[Finding]
    further_claims: Sequence[Finding]
    models: Mapping[str, System]
    ensembles: Mapping[str, System]
    sweep: Mapping[str, System]
    """By the ratio of non-RL to RL models, as "4:1"."""
    best_ratio: str
    best_cross_entropy_model: str
    """Both are chosen on the validation clips."""
    estimated: Sequence[str]
    signature: str
    examples: Sequence[Example]

    def to_json(self) -> dict[str, Any]:
        return {"format": STUDY_FORMAT, "rule": RULE, **asdict(self)}


class Scored:
    """A study's models and ensembles, with those of the sweep, on the test clips."""

    def __init__(self, report: ScoreReport, ensembles: Mapping[str, Selection]) -> None:
        self._report, self._ensembles = report, ensembles
        self.systems = {system.name: system for system in report.systems}
        self.per_clip = {name: system.per_clip for name, system in self.systems.items()}
        trials = ensembles[SWEEP].sweep
        by_score = sorted(trials, key=lambda t: (-t.scores[_CHOSEN_BY], len(t.members)))
        self._ratios = [trial.label for trial in by_score]

    @property
    def rival_ratio(self) -> str:
        """The best ensemble of the sweep but 4:1, on the validation clips."""
        return next(name for name in map(ratio_name, self._ratios) if name != MIXED)

    def best_model(self, *, rl: bool = True) -> str:
        """On the validation clips. Without `rl`, the best cross-entropy model."""
        models = (model for model in self._ensembles[SWEEP].candidates if rl or not model.rl)
        return min(models, key=lambda model: rank_key(_CHOSEN_BY, model.scores, model.name)).name

    def system(self, result: SystemResult) -> System:
        chosen = self._ensembles.get(result.name)
        return System(
            result.scores,
            result.intervals,
            dict(Counter(flag.reason for flag in result.flags).most_common()),
            dict(zip(chosen.members, chosen.weights, strict=True)) if chosen else {},
            result.wording,
        )

    def fields(
        self,
        claims: Claims,
        further_claims: Claims,
        overlapping: Mask | None = None,
        system: Callable[[SystemResult], System] | None = None,
    ) -> dict[str, Any]:
        """All of a `Study` but its examples."""
        systems = {name: (system or self.system)(one) for name, one in self.systems.items()}
        only_in_sweep = {SWEEP, *map(ratio_name, self._ratios)} - {MIXED}
        ensembles = self._ensembles
        return {
            "claims": evaluate_claims(claims, self.per_clip, overlapping),
            "further_claims": evaluate_claims(further_claims, self.per_clip, overlapping),
            "models": {name: systems[name] for name in systems if name not in ensembles},
            "ensembles": {name: systems[name] for name in ensembles if name not in only_in_sweep},
            "sweep": {t.label: systems[ratio_name(t.label)] for t in ensembles[SWEEP].sweep},
            "best_ratio": self._ratios[0],
            "best_cross_entropy_model": self.best_model(rl=False),
            "estimated": self._report.estimated,
            "signature": self._report.signature,
        }
