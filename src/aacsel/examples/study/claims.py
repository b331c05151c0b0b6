"""Claims, the one rule for their verdicts, and those of the paper that every study tests."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from aacsel.examples.study.project import MIXED, PAPER
from aacsel.scoring.bootstrap import interval, resampled_totals
from aacsel.scoring.score_report import DEFAULT_RESAMPLES

Verdict = Literal["held", "not held", "too close to tell"]
PerClip = Mapping[str, Mapping[str, NDArray[np.float64]]]
"""By system, then by metric: one score per test clip."""

RULE = (
    "Each comparison is a difference between mean scores on the same test clips, with its 95% "
    "paired bootstrap interval. A side with several systems is their mean. A claim held if every "
    "one of its intervals lies wholly on the claimed side of zero, and did not hold if any of them "
    "has no part on that side. Otherwise it is too close to tell."
)


@dataclass(frozen=True)
class Comparison:
    """The claim that `metric` is higher, or else lower, for `systems` than for `against`."""

    metric: str
    systems: Sequence[str]
    against: Sequence[str]
    higher: bool = True

    def __str__(self) -> str:
        return f"{' '.join(self.systems)} − {' '.join(self.against)}"


@dataclass(frozen=True)
class Difference:
    comparison: Comparison
    difference: float
    interval: tuple[float, float]


@dataclass(frozen=True)
class Finding:
    claim: str
    verdict: Verdict
    evidence: Sequence[Difference]


Claims = Mapping[str, Sequence[Comparison]]


def pair(metric: str, system: str, against: str, *, higher: bool = True) -> Comparison:
    return Comparison(metric, [system], [against], higher)


def pairs(metric: str, others: Mapping[str, str], *, higher: bool = True) -> Comparison:
    """`others` has what each system is compared with."""
    return Comparison(metric, [*others], [*others.values()], higher)


def gets_both(rl: Collection[str], mixed: str = MIXED, no_rl: str = PAPER[0]) -> list[Comparison]:
    """Higher scores than the ensemble without RL, and fewer broken captions than `rl` models."""
    fewer_broken = Comparison("fer", [mixed], [*rl], higher=False)
    return [pair("spider", mixed, no_rl), pair("spider_fl", mixed, no_rl), fewer_broken]


def paper_claims(starts: Mapping[str, str], twins: Mapping[str, str], rival_ratio: str) -> Claims:
    """`starts` has each RL model's start, and `twins` that of each model with synonyms.

    `rival_ratio` is the best of the sweep's other ensembles on the validation clips.
    """
    return {
        "Synonyms help a little": [pairs("spider", twins)],
        "SCST raises SPIDEr": [pairs("spider", starts)],
        "SCST breaks sentences": [pairs("fer", starts)],
        "SCST lowers SPIDEr-FL": [pairs("spider_fl", starts, higher=False)],
        "RL members raise an ensemble's SPIDEr": [Comparison("spider", PAPER[1:], PAPER[:1])],
        "A 4:1 ensemble gets both": gets_both(starts),
        "4:1 is the best ratio": [pair("spider_fl", MIXED, rival_ratio)],
    }


def evaluate_claims(claims: Claims, scores: PerClip) -> list[Finding]:
    evidence = {claim: [measure(one, scores) for one in claims[claim]] for claim in claims}
    return [Finding(claim, _verdict(found), found) for claim, found in evidence.items()]


def measure(comparison: Comparison, scores: PerClip) -> Difference:
    ours, theirs = (
        np.mean([scores[name][comparison.metric] for name in side], axis=0)
        for side in (comparison.systems, comparison.against)
    )
    gaps = ours - theirs
    (totals,) = resampled_totals([gaps[:, None]], DEFAULT_RESAMPLES, seed=0)
    return Difference(comparison, float(gaps.mean()), interval(totals[:, 0] / len(gaps)))


def _verdict(evidence: Sequence[Difference]) -> Verdict:
    on_claimed_side = [
        [end > 0 if item.comparison.higher else end < 0 for end in item.interval]
        for item in evidence
    ]
    if not all(map(any, on_claimed_side)):
        return "not held"
    return "held" if all(map(all, on_claimed_side)) else "too close to tell"
