"""The metric protocol: prepare references once, give per-clip statistics, aggregate their sums."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple, Protocol

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray


class Caption(NamedTuple):
    text: str
    """As written, except that each run of white space, control characters or `|||` is a space."""
    tokens: tuple[str, ...]
    """Lower-case PTB tokens without punctuation, as the official tools see them."""


@dataclass(frozen=True, eq=False)
class Statistics:
    values: NDArray[np.float64]
    """[clips, columns]. Rows must add up: a set of clips is scored from the sum of its rows."""
    reasons: Sequence[str | None] | None = None
    """For each clip, why it got its score, or None."""
    phrases: Mapping[str, Sequence[Sequence[str]]] = field(default_factory=dict)
    """By a name such as `invented`, a list of phrases for each clip."""


class Metric(Protocol):
    """Made by `target(references)`, with a sequence of `Caption`s for each clip.

    One whose settings make its scores unofficial, such as another model, sets `estimated = True`.
    """

    version: str
    """Goes into the signature, so it must change whenever the values do."""

    def statistics(
        self, captions: Sequence[Caption], needed: Mapping[str, NDArray[np.float64]]
    ) -> Statistics:
        """Score one system: a caption per clip, in the order of the references."""

    def aggregate(
        self, totals: NDArray[np.float64], clips: int
    ) -> Mapping[str, NDArray[np.float64]]:
        """Turn [sets, columns] sums, over `clips` clips each, into a [sets] array per score."""


class MeanMetric:
    """A base for the usual metric: one value per clip, and their mean for a corpus."""

    name: str
    version: str = "1"

    def aggregate(
        self, totals: NDArray[np.float64], clips: int
    ) -> Mapping[str, NDArray[np.float64]]:
        return {self.name: totals[:, 0] / clips}
