"""Where two systems differ: on each metric, on single clips, and by sound."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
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


@dataclass(frozen=True, eq=False)
class Comparison:
    """B against A. Clips and sounds go by the metric `by`."""

    report: ScoreReport
    """Of A and then B, with A as the baseline, and with errors by sound."""
    most_clips: int
    fail_below: float | None = None

    def __repr__(self) -> str:
        mark = "≈" if self.by in self.report.estimated else ""
        change = f"{self.by} {mark}{self.differences[self.by].difference:+.3f}"
        return f"<Comparison of {self.b.name} with {self.a.name}: {change}>"

    @property
    def by(self) -> str:
        return self.report.ranked_by

    @property
    def a(self) -> SystemResult:
        return self.report.systems[0]

    @property
    def b(self) -> SystemResult:
        return self.report.systems[1]

    @cached_property
    def differences(self) -> Mapping[str, MetricChange]:
        changes = {}
        for metric, a in self.a.scores.items():
            b, test = self.b.scores[metric], self.b.versus_baseline.get(metric)
            changes[metric] = MetricChange(a, b, **asdict(test) if test else {"difference": b - a})
        return changes

    @cached_property
    def _sign(self) -> int:
        return -1 if catalog.lower_is_better(self.by) else 1

    def gain(self, difference: float) -> float:
        """A difference on `by`, which is then positive where B is the better."""
        return self._sign * round(difference, _DIGITS)

    @property
    def failed(self) -> bool:
        """Whether B is worse than A by more than `fail_below`."""
        gain = self.gain(self.differences[self.by].difference)
        return self.fail_below is not None and -gain > round(self.fail_below, _DIGITS)

    @cached_property
    def clips(self) -> Sequence[ClipChange]:
        """Every clip, in the order of the references."""
        references = self.report.references
        sides = zip(references, self._captions(self.a), self._captions(self.b), strict=True)
        return [ClipChange(clip, b.score - a.score, a, b, references[clip]) for clip, a, b in sides]

    def _captions(self, system: SystemResult) -> list[ScoredCaption]:
        flags = {flag.clip: flag.reason for flag in system.faults}
        scored = zip(system.captions.items(), system.per_clip[self.by].tolist(), strict=True)
        return [
            ScoredCaption(text, score, flags.get(clip), system.details_at(row))
            for row, ((clip, text), score) in enumerate(scored)
        ]

    @property
    def clip_counts(self) -> dict[str, int]:
        """On how many clips B is `better`, `worse` and the `same`."""
        gains = [self.gain(clip.difference) for clip in self.clips]
        better, worse = sum(gain > 0 for gain in gains), sum(gain < 0 for gain in gains)
        return {"better": better, "worse": worse, "same": len(gains) - better - worse}

    @property
    def gained(self) -> list[ClipChange]:
        """The clips on which B gains most, the largest gain first."""
        return self._largest(1)

    @property
    def lost(self) -> list[ClipChange]:
        return self._largest(-1)

    def _largest(self, direction: int) -> list[ClipChange]:
        moved = [clip for clip in self.clips if direction * self.gain(clip.difference) > 0]
        moved.sort(key=lambda clip: (-abs(self.gain(clip.difference)), clip.clip))
        return moved[: self.most_clips]

    @cached_property
    def sounds(self) -> Sequence[SoundChange]:
        """Those whose counts differ most come first."""
        by_clip = {clip.clip: clip.difference for clip in self.clips}
        changes = []
        for a, b in zip(self.a.errors or (), self.b.errors or (), strict=True):
            mean = sum(by_clip[clip] for clip in a.clips) / len(a.clips) if a.clips else None
            changes.append(SoundChange(a.sound, a, b, mean))
        return sorted(changes, key=lambda change: -change.size)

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
