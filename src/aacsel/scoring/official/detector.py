"""The fluency flag of FENSE's error detector (Zhou et al., 2022)."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from aacsel.api import AacselError, Caption, MeanMetric, Statistics
from aacsel.scoring.metrics.base import Captions, Needed, Rows, Vectors, cached_vectors, flags
from aacsel.scoring.official import parts
from aacsel.scoring.official.parts import PARTS
from aacsel.scoring.tokenizer import has_words
from aacsel.support.cache import Cache

if TYPE_CHECKING:
    from aacsel.scoring.official.detector_model import ErrorModel

THRESHOLD, _BATCH_SIZE = 0.9, 32
REASONS = (
    "unfinished ending",
    "repeated event",
    "repeated word",
    "missing conjunction",
    "missing verb",
)
"""The model's first five outputs. The sixth is the probability of any error."""

_PUNCTUATION = re.compile(r"[^\w\s]")


class FluencyDetector(MeanMetric):
    name = "fer"
    version = "echecker_clotho_audiocaps_base"

    def __init__(self, references: Sequence[Sequence[Caption]]) -> None:
        self._part = PARTS["detector"]
        self._cache = Cache("detector", [file.sha256 for file in self._part.files])

    def statistics(self, captions: Captions, needed: Needed, rows: Rows = None) -> Statistics:
        pairs = zip(captions, self.probabilities(captions), strict=True)
        return flags([_reason(p) if has_words(c.tokens) else "empty caption" for c, p in pairs])

    def probabilities(self, captions: Sequence[Caption]) -> Vectors:
        """[captions, 6]: one column per entry of `REASONS`, then any error."""
        texts = [_PUNCTUATION.sub("", " ".join(caption.tokens)).lower() for caption in captions]
        return cached_vectors(
            self._cache, texts, lambda new: self._model.probabilities(new), _BATCH_SIZE, "Fluency"
        )

    @cached_property
    def _model(self) -> ErrorModel:
        """Loaded late, so that a run whose captions are all cached imports no torch."""
        if damage := parts.files_problem(self._part, checksums=True):
            raise AacselError(damage)
        from aacsel.scoring.official.detector_model import ErrorModel

        checkpoint, vocabulary = self._part.files
        return ErrorModel(checkpoint.path, vocabulary.path)


def _reason(outputs: Vectors) -> str | None:
    return REASONS[int(outputs[:-1].argmax())] if float(outputs[-1]) > THRESHOLD else None
