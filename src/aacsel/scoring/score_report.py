"""Scores of one or more systems on the same clips, with intervals and paired tests."""

from __future__ import annotations

import logging
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from aacsel.api import AacselError, Clip
from aacsel.scoring import bootstrap, catalog
from aacsel.scoring.ngrams import Floats
from aacsel.scoring.scorer import Flag, Scorer, SystemScores
from aacsel.scoring.sounds.errors import SoundErrors, errors_by_sound
from aacsel.scoring.wording import Wording
from aacsel.support import settings
from aacsel.support.settings import counted
from aacsel.support.spelling import setting

log = logging.getLogger(__name__)

DEFAULT_RESAMPLES = 2000
MAX_RESAMPLES = 1_000_000
SIGNIFICANCE = 0.05
_FEWEST_FOR_ERRORS = 500


@dataclass(frozen=True)
class Difference:
    """A system's score minus the baseline's."""

    difference: float
    interval: tuple[float, float]
    p_value: float
    """Corrected for the number of systems, and for picking the baseline if it was picked."""
    significant: bool


@dataclass(frozen=True, eq=False)
class SystemResult(SystemScores):
    name: str
    intervals: Mapping[str, tuple[float, float]]
    versus_baseline: Mapping[str, Difference]
    errors: Sequence[SoundErrors] | None = None
    """By sound, where they were asked for."""

    @property
    def fault_metric(self) -> str:
        """Where one verdict is shown beside a caption: `broken` if it is scored, else `fer`."""
        return "broken" if "broken" in self.scores else "fer"

    @property
    def faults(self) -> Sequence[Flag]:
        """What `fault_metric` flags."""
        return self.flagged_by(self.fault_metric)

    @cached_property
    def wording(self) -> Wording:
        return Wording.of(self.captions.values())

    def __repr__(self) -> str:
        # Only its report knows which scores are estimates, and CIDEr-D never is one.
        exact = f": cider_d={self.scores['cider_d']:.3f}" if "cider_d" in self.scores else ""
        return f"<SystemResult of {self.name} on {counted(len(self.captions), 'clip')}{exact}>"

    def to_json(self, estimated: Sequence[str]) -> dict[str, Any]:
        details = ((clip, self.details_at(row)) for row, clip in enumerate(self.captions))
        found = {
            "name": self.name,
            "clips": len(self.captions),
            "scores": dict(self.scores),
            "intervals": {name: list(ends) for name, ends in self.intervals.items()},
            "estimated": list(estimated),
            "flagged": list(map(asdict, self.flags)),
            "details": {clip: own for clip, own in details if own},
            "versus_baseline": {name: asdict(gap) for name, gap in self.versus_baseline.items()},
            "wording": asdict(self.wording),
        }
        if "broken" in self.scores:
            found["broken"] = list(map(asdict, self.broken))
        if self.errors is not None:
            found["errors"] = [errors.to_json() for errors in self.errors]
        return found


@dataclass(frozen=True, eq=False)
class ScoreReport:
    signature: str
    systems: Sequence[SystemResult]
    """In the order given."""
    estimated: Sequence[str]
    """The scores that rest on an estimate."""
    absent: Mapping[str, str]
    """Standard scores that could not be had, each with how to get it."""
    ranked_by: str
    baseline: str | None
    picked: bool = False
    """Whether the tests allow for a baseline that was picked on these clips."""
    notes: Sequence[str] = ()
    """Sentences that go under its table."""
    named: Sequence[str] = ()
    """The scores that the user asked for by name, which no table leaves out."""
    references: Mapping[str, Sequence[str]] = field(default_factory=dict)

    def __repr__(self) -> str:
        best, several = self.ranked()[0], len(self.systems) > 1
        clips = counted(len(best.captions), "clip")
        what = f"{len(self.systems)} systems on {clips}; best {best.name}"
        scores = catalog.brief(best.scores, self.estimated, self.ranked_by)
        return f"<ScoreReport of {what if several else f'{best.name} on {clips}'}: {scores}>"

    def ranked(self) -> list[SystemResult]:
        return sorted(self.systems, key=lambda s: rank_key(self.ranked_by, s.scores, s.name))

    def to_json(self) -> dict[str, Any]:
        return {
            "format": 1,
            "signature": self.signature,
            "by": self.ranked_by,
            "baseline": self.baseline,
            "absent": dict(self.absent),
            "systems": [system.to_json(self.estimated) for system in self.systems],
        }


def rank_key(metric: str, scores: Mapping[str, float], name: str) -> tuple[float, str]:
    """Sorts the best first, and ties by name."""
    sign = 1 if catalog.lower_is_better(metric) else -1
    return sign * round(scores[metric], 12), name


def headline(scores: Sequence[str]) -> str:
    """The score that systems are ranked by, unless the user names one."""
    leading = ("fidelity", "fense", "spider_fl", "spider", "cider_d")
    return next((name for name in leading if name in scores), scores[0])


def compare(
    scorer: Scorer,
    systems: Mapping[str, Mapping[str, str]],
    *,
    by: str | None = None,
    baseline: str | None = None,
    picked: bool = False,
    resamples: int = DEFAULT_RESAMPLES,
    seed: int = 0,
    errors_on: Sequence[Clip] = (),
) -> ScoreReport:
    """Score each system's captions, and test each against `baseline` or else the best by `by`.

    `picked` says that the `baseline` was chosen for its scores on these same clips.
    Given the scorer's clips as `errors_on`, each system also gets its errors by sound.
    """
    if baseline is not None and baseline not in systems:
        raise AacselError(settings.unknown("baseline", baseline, systems))
    if not 0 <= resamples <= MAX_RESAMPLES or not 0 <= seed < 2**32:
        raise AacselError(f"Use 0 to {MAX_RESAMPLES:,} resamples and a seed from 0 to 2^32 - 1.")
    scored = {name: scorer.score(captions) for name, captions in systems.items()}
    ranked_by = by or headline(scorer.plan.scores)
    # Two systems make one pair, whichever of them is the baseline.
    picked = (picked or baseline is None) and len(systems) > 2
    signature = scorer.signature
    samples: dict[str, dict[str, Floats]] = {name: {} for name in scored}
    differences: dict[str, dict[str, Difference]] = {}
    # One clip resamples to itself, which would look like certainty.
    if resamples and len(scorer.clips) > 1:
        # A standard error from a handful of resamples could be near zero by chance.
        resamples = max(resamples, _FEWEST_FOR_ERRORS) if picked else resamples
        signature += f"|bootstrap:{resamples}|seed:{seed}"
        # By name, so that the order of a file's rows does not move an interval.
        by_name = sorted(range(len(scorer.clips)), key=scorer.clips.__getitem__)
        statistics = [system.statistics[by_name] for system in scored.values()]
        totals = bootstrap.resampled_totals(statistics, resamples, seed)
        samples = dict(zip(scored, map(scorer.aggregate, totals), strict=True))
        if len(scored) > 1:
            scores = {name: system.scores for name, system in scored.items()}
            baseline = baseline or min(scored, key=lambda n: rank_key(ranked_by, scores[n], n))
            picked_on = len(scorer.clips) if picked else None
            differences = _differences(scores, samples, baseline, picked_on)
            if not picked and (len(scored) - 1) / (resamples + 1) >= SIGNIFICANCE:
                fix = setting("resamples")
                log.warning("Too few resamples for any test to be significant. Raise %s.", fix)
    errors = errors_by_sound(systems, errors_on, scorer.sentence_model) if errors_on else {}
    results = [
        SystemResult(
            **vars(system),
            name=name,
            intervals={score: bootstrap.interval(drawn) for score, drawn in samples[name].items()},
            versus_baseline=differences.get(name, {}),
            errors=errors.get(name),
        )
        for name, system in scored.items()
    ]
    tested = baseline if differences else None
    absent = scorer.plan.absent
    return ScoreReport(signature, results, scorer.estimated, absent, ranked_by, tested, picked)


def _differences(
    scores: Mapping[str, Mapping[str, float]],
    samples: Mapping[str, Mapping[str, Floats]],
    baseline: str,
    picked_on: int | None,
) -> dict[str, dict[str, Difference]]:
    """`picked_on` is the number of clips, if the baseline was picked on them."""
    others: dict[str, dict[str, Difference]] = {name: {} for name in scores if name != baseline}
    for metric, base in scores[baseline].items():
        gaps = [scores[name][metric] - base for name in others]
        spreads = [samples[name][metric] - samples[baseline][metric] for name in others]
        if picked_on:
            names = [baseline, *others]
            own, drawn = (np.array([one[n][metric] for n in names]) for one in (scores, samples))
            p_values = bootstrap.all_pairs_p_values(own, drawn, picked_on)
        else:
            p_values = bootstrap.holm(list(map(bootstrap.paired_p_value, gaps, spreads)))
        for name, gap, spread, p in zip(others, gaps, spreads, p_values, strict=True):
            others[name][metric] = Difference(gap, bootstrap.interval(spread), p, p < SIGNIFICANCE)
    return others
