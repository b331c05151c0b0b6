"""What a strategy sees and returns. Its target is `choose(pool, options) -> Choice`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol


@dataclass(frozen=True)
class Candidate:
    name: str
    rl: bool
    """Whether the model was trained with reinforcement learning."""
    scores: Mapping[str, float]
    """Validation scores by metric name."""


class Pool(Protocol):
    """The models to choose from. It offers validation data only."""

    @property
    def candidates(self) -> Sequence[Candidate]: ...

    def ranked(self, metric: str) -> Sequence[Candidate]:
        """Best first, ties by name. Each candidate's `scores` then holds `metric_name(metric)`."""

    def metric_name(self, spelling: str) -> str:
        """`spider_fl` for `SPIDEr-FL`. An unknown metric raises `AacselError`."""

    def evaluate(
        self, members: Sequence[str], weights: Sequence[float] | None = None
    ) -> Mapping[str, float]:
        """The measured validation scores of an ensemble. Repeated calls are free."""


@dataclass(frozen=True)
class Choice:
    members: Sequence[str]
    weights: Sequence[float] | None = None
    """Positive, on any scale. None gives equal weights."""
    excluded: Mapping[str, str] = field(default_factory=dict)
    """Why each other model was left out."""
