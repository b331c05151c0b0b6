"""The fluency estimate as a function of tokens and as a metric."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from aacsel.api.metrics import Caption, MeanMetric, Statistics

_OPEN_ENDS = frozenset("a an the and or of with to as while is are followed then its".split())


def _fault(tokens: Sequence[str]) -> str | None:
    if not tokens:
        return "empty caption"
    if tokens[-1] in _OPEN_ENDS:
        return "unfinished ending"
    clauses = " ".join(tokens).replace(" while ", " and ").split(" and ")
    if len(set(clauses)) < len(clauses):
        return "repeated event"
    if any(a == b for a, b in zip(tokens, tokens[1:])):
        return "repeated word"
    return None


def faults(captions: Sequence[Sequence[str]]) -> list[str | None]:
    """Why each tokenised caption is not fluent, or None where it is."""
    return [_fault(tokens) for tokens in captions]


class FluencyEstimate(MeanMetric):
    """`fer`: 1 for a flagged caption, else 0. The notes give the reasons."""

    name = "fer"
    version = "0"

    def __init__(self, references: Sequence[Sequence[Caption]] = ()) -> None:
        """Fluency is judged from the caption alone, so the references go unused."""

    def statistics(
        self, captions: Sequence[Caption], needed: Mapping[str, NDArray[np.float64]]
    ) -> Statistics:
        reasons = faults([caption.tokens for caption in captions])
        flags = np.array([reason is not None for reason in reasons], dtype=np.float64)
        return Statistics(flags.reshape(-1, 1), reasons)
