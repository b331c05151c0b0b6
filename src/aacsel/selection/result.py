"""A selection, with its figures."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any, Literal

from aacsel.api import ScoredModel, Trial
from aacsel.data.captions import Captions
from aacsel.data.split import VALIDATION
from aacsel.ensembles.ensemble import Ensemble
from aacsel.ensembles.entry import Method
from aacsel.scoring import catalog
from aacsel.scoring.score_report import Difference, ScoreReport
from aacsel.scoring.wording import Wording

CROSS_FITTED, IN_SAMPLE = "cross-fitted", "in-sample"
STANDINGS = {"test": "test", "cross-fit": CROSS_FITTED, "validation": IN_SAMPLE}
"""How a figure is marked, by the clips that it was measured on."""


@dataclass(frozen=True)
class HeldOut:
    """The ensemble on clips that had no part in choosing it."""

    method: Literal["test", "cross-fit"]
    scores: Mapping[str, float]
    intervals: Mapping[str, tuple[float, float]]
    captions: Mapping[str, str]
    wording: Wording
    signature: str
    folds: int | None = None
    fold_members: Sequence[Sequence[str]] = ()
    """In cross-fitting: the members that each fold's selection kept."""
    seen_clips: int = 0
    """Of the test clips: how many were also chosen on, and so are not held out after all."""


@dataclass(frozen=True)
class Gain:
    """The ensemble minus the single model that is best on the validation clips."""

    baseline: str
    measured_on: Literal["test", "cross-fit", "validation"]
    baseline_scores: Mapping[str, float]
    differences: Mapping[str, Difference]
    """By metric, with the paired 95% interval."""
    baseline_wording: Wording


@dataclass(frozen=True, kw_only=True)
class Selection:
    ensemble: Ensemble
    strategy: str
    """`fixed` for an ensemble that lists its members."""
    excluded: Mapping[str, str]
    """The reason for each model that is left out."""
    candidates: Sequence[ScoredModel]
    reported: Sequence[str]
    """The candidates whose scores were given, not measured."""
    by: str | None
    """The metric that the strategy and the best single model go by."""
    captions_by_split: Mapping[str, Captions]
    """As the members wrote them, for each split that all members have captions for."""
    scores: Mapping[str, float] | None
    """On the validation clips, which the members were chosen on."""
    test_scores: Mapping[str, float] | None
    estimated: Sequence[str]
    signatures: Mapping[str, str]
    """By split."""
    missing_clips: Mapping[str, int]
    """For each model that joined without some validation clips: how many it lacks."""
    note: str | None
    trace: Sequence[Trial]
    sweep: Sequence[Trial]
    front: Sequence[Trial]
    held_out: HeldOut | None = None
    gain: Gain | None = None
    comparison: ScoreReport | None = None
    """Where it was asked for: the ensemble beside each model, on the clips of `gain`."""

    def __repr__(self) -> str:
        text = f"{self.strategy} keeps {self.ensemble}"
        scores = self.held_out.scores if self.held_out else self.scores
        if scores:
            clips = self.held_out.method if self.held_out else "chosen on"
            text += f"; {clips}: {catalog.brief(scores, self.estimated, self.by)}"
        return f"<Selection: {text}>"

    @property
    def members(self) -> list[str]:
        return self.ensemble.names

    @property
    def weights(self) -> list[float]:
        return list(self.ensemble.weights)

    @property
    def method(self) -> Method | None:
        """None if the members have no captions yet, since training them may change it."""
        return self.ensemble.method if self.captions_by_split else None

    @property
    def captions_split(self) -> str | None:
        """The test split where the members have one, else the validation split."""
        return next(reversed([*self.captions_by_split]), None)

    @cached_property
    def captions(self) -> Captions | None:
        split = self.captions_split
        return self.ensemble.styled(self.captions_by_split[split]) if split else None

    @property
    def compared_captions(self) -> Mapping[str, str]:
        """Those on the clips of `gain`, and so held out where that is."""
        if self.held_out:
            return self.held_out.captions
        return self.captions_by_split.get(VALIDATION) or self.captions or {}

    @cached_property
    def compared_wording(self) -> Wording | None:
        return Wording.of(self.compared_captions.values()) if self.compared_captions else None

    @property
    def blander(self) -> bool:
        """Whether its wording is much less varied than that of the best single model."""
        ours, gain = self.compared_wording, self.gain
        return bool(ours and gain and ours.is_blander_than(gain.baseline_wording))

    def to_json(self) -> dict[str, Any]:
        candidates = [
            asdict(model) | {"measured": bool(model.scores) and model.name not in self.reported}
            for model in self.candidates
        ]
        keys = vars(self.ensemble.to_entry()) if self.method else {"guard": self.ensemble.guard}
        shown = ("method", "average", "guard", "utility", "sentence_model", "shortlist")
        features = self.ensemble.reranker.features if self.ensemble.reranker else []
        held_out = self.held_out and asdict(self.held_out)
        return {
            "format": 1,
            "strategy": self.strategy,
            "members": self.members,
            "weights": self.weights,
            "excluded": [{"name": name, "reason": why} for name, why in self.excluded.items()],
            **{key: keys.get(key) for key in shown},
            "method_reason": self.method and self.ensemble.consensus_reason,
            "reranked": bool(features),
            "features": [feature.name for feature in features],
            "missing_clips": dict(self.missing_clips),
            "by": self.by,
            "note": self.note,
            "scores": self.scores and dict(self.scores),
            "held_out": held_out and {k: v for k, v in held_out.items() if k != "captions"},
            "gain": self.gain and asdict(self.gain),
            "captions_split": self.captions_split,
            "wording": self.captions and asdict(Wording.of(self.captions.values())),
            "blander": self.blander,
            "estimated": list(self.estimated),
            "signature": self.signatures.get(VALIDATION),
            "candidates": candidates,
            **{key: [*map(asdict, vars(self)[key])] for key in ("trace", "sweep", "front")},
        }
