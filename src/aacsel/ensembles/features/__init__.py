"""What a reranker scores candidates from. A new signal is one more `Feature`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

from aacsel.ensembles.candidates import Candidates
from aacsel.scoring.ngrams import Floats
from aacsel.scoring.scorer import MetricOptions

# Far above any fitted value. Past it, gains overflow or all come out alike.
_LARGEST = 1e6


class Feature:
    """Its attributes are what it has learnt, and what a reranker's file keeps of it.

    `metrics` holds the metrics' settings, which name the sentence model and CLAP.
    """

    name: ClassVar[str]
    needs_audio: ClassVar[bool] = False

    @property
    def columns(self) -> int:
        return 1

    @classmethod
    def fit(cls, candidates: Candidates, metrics: MetricOptions) -> tuple[Feature, Floats]:
        """On their clips' references. Also their values, none of which rests on its own clip's."""
        feature = cls.for_members(candidates, metrics)
        return feature, feature.values(candidates, metrics)

    @classmethod
    def for_members(cls, candidates: Candidates, metrics: MetricOptions) -> Feature:
        """The fitting of a feature that reads no references."""
        return cls()

    def values(self, candidates: Candidates, metrics: MetricOptions) -> Floats:
        """[candidates, columns]"""
        raise NotImplementedError

    def to_json(self) -> dict[str, Any]:
        return {key: np.asarray(value).tolist() for key, value in vars(self).items()}

    @classmethod
    def from_json(cls, document: Mapping[str, Any], members: int) -> Feature:
        """Damage raises a ValueError, or whatever a value of the wrong type does."""
        return cls()


def checked(values: object, *shape: int) -> Floats:
    """Numbers from a reranker's file."""
    numbers = np.array(values, np.float64)
    if numbers.shape != shape:
        raise ValueError("its parts do not fit together")
    if not (np.abs(numbers) < _LARGEST).all():
        raise ValueError("a number is out of range")
    return numbers
