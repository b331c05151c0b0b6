"""Where two systems differ: on each metric, on single clips, and by sound."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from aacsel.scoring import catalog
from aacsel.scoring.details import Detail
from aacsel.scoring.score_report import ScoreReport, SystemResult
from aacsel.scoring.sounds.errors import SoundErrors

_DIGITS = 12  # Beyond these, a difference is rounding noise.


@dataclass(frozen=True)
class MetricChange:
    a: float
    b: float
    difference: float
    """B minus A."""
    interval: tuple[float, float] | None = None
    """The paired 95% interval. None without resamples, as is `p_value`."""
    p_value: float | None = None
    significant: bool = False


@dataclass(frozen=True)
class ScoredCaption:
    caption: str
    score: float
    flag: str | None
    """Why it is flagged as broken, if it is."""
    details: Mapping[str, Detail]


@dataclass(frozen=True)
class ClipChange:
    clip: str
    difference: float
    """B minus A."""
    a: ScoredCaption
    b: ScoredCaption
    references: Sequence[str]


@dataclass(frozen=True)
class SoundChange:
    sound: str
    a: SoundErrors
    b: SoundErrors
    difference: float | None
    """The mean of B minus A over the clips that have the sound. None if no clip has it."""

    @property
    def size(self) -> int:
        """By how many clips its counts differ."""
        a, b = self.a, self.b
        return abs(len(b.named) - len(a.named)) + abs(len(b.added) - len(a.added))

    def to_json(self) -> dict[str, Any]:
        head = {"sound": self.sound, "clips": len(self.a.clips), "difference": self.difference}
        return head | {"a": self.a.to_json(), "b": self.b.to_json()}


class Comparison:
    """B against A. Clips and sounds go by the metric `by`."""

    def __init__(self, report: ScoreReport, most_clips: int, fail_below: float | None) -> None:
        """`report` is of A and then B, with A as the baseline, and with errors by sound."""
        self.report, self.by, self.fail_below = report, report.ranked_by, fail_below
        self.a, self.b = a, b = report.systems
        self.estimated = self.by in report.estimated
        self._sign = -1 if catalog.lower_is_better(self.by) else 1
        self.differences: dict[str, MetricChange] = {}
        for metric, old in a.scores.items():
            new, test = b.scores[metric], b.versus_baseline.get(metric)
            gap = asdict(test) if test else {"difference": new - old}
            self.differences[metric] = MetricChange(old, new, **gap)
        loss = -self.gain(self.differences[self.by].difference)
        self.failed = fail_below is not None and loss > round(fail_below, _DIGITS)
        """Whether B is worse than A by more than `fail_below`."""

        sides = zip(report.references.items(), self._captions(a), self._captions(b), strict=True)
        self.clips = [ClipChange(c, y.score - x.score, x, y, texts) for (c, texts), x, y in sides]
        by_size = sorted(self.clips, key=lambda one: (-abs(self.gain(one.difference)), one.clip))
        better = [clip for clip in by_size if self.gain(clip.difference) > 0]
        worse = [clip for clip in by_size if self.gain(clip.difference) < 0]
        self.gained, self.lost = better[:most_clips], worse[:most_clips]
        same = len(self.clips) - len(better) - len(worse)
        self.clip_counts = {"better": len(better), "worse": len(worse), "same": same}

        by_clip = {clip.clip: clip.difference for clip in self.clips}
        self.sounds: list[SoundChange] = []
        """Those whose counts differ most come first."""
        for x, y in zip(a.errors or (), b.errors or (), strict=True):
            mean = sum(by_clip[clip] for clip in x.clips) / len(x.clips) if x.clips else None
            self.sounds.append(SoundChange(x.sound, x, y, mean))
        self.sounds.sort(key=lambda change: -change.size)

    def __repr__(self) -> str:
        mark = "≈" if self.estimated else ""
        change = f"{self.by} {mark}{self.differences[self.by].difference:+.3f}"
        return f"<Comparison of {self.b.name} with {self.a.name}: {change}>"

    def gain(self, difference: float) -> float:
        """A difference on `by`, which is then positive where B is the better."""
        return self._sign * round(difference, _DIGITS)

    def _captions(self, system: SystemResult) -> list[ScoredCaption]:
        flags = {flag.clip: flag.reason for flag in system.faults}
        scored = zip(system.captions.items(), system.per_clip[self.by].tolist(), strict=True)
        return [
            ScoredCaption(text, score, flags.get(clip), system.details_at(row))
            for row, ((clip, text), score) in enumerate(scored)
        ]

    def to_json(self) -> dict[str, Any]:
        return {
            "format": 1,
            "signature": self.report.signature,
            "a": self.a.name,
            "b": self.b.name,
            "clips": len(self.clips),
            "by": self.by,
            "fail_below": self.fail_below,
            "failed": self.failed,
            "estimated": list(self.report.estimated),
            "absent": dict(self.report.absent),
            "differences": {metric: asdict(one) for metric, one in self.differences.items()},
            "clip_counts": self.clip_counts,
            "gained": list(map(asdict, self.gained)),
            "lost": list(map(asdict, self.lost)),
            "sounds": [change.to_json() for change in self.sounds],
        }
