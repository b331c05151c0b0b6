"""METEOR 1.5. The jar aligns each caption; the score follows from sums of its counts."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

from aacsel.scoring.metrics.base import Captions, RowMetric
from aacsel.scoring.ngrams import Floats, Indices
from aacsel.scoring.official.jvm import Worker, java_command
from aacsel.scoring.official.parts import FILES
from aacsel.support.cache import Cache

# The English parameters of Denkowski and Lavie (2014), which the jar uses.
ALPHA, BETA, GAMMA = 0.85, 0.2, 0.6


class Meteor(RowMetric):
    version = "1.5"

    def __init__(self, references: Sequence[Captions]) -> None:
        self._references = [[" ".join(one.tokens) for one in clip] for clip in references]
        self._cache = Cache("meteor", self.version)
        command = java_command(FILES["meteor/meteor-1.5.jar"].path, "MeteorWorker")
        paraphrases = FILES["meteor/data/paraphrase-en.gz"].path
        self._worker = Worker("METEOR", [*command, str(paraphrases)])

    def values(self, captions: Captions, rows: Indices) -> ArrayLike:
        pairs = zip(captions, rows, strict=True)
        questions = [(" ".join(one.tokens), *self._references[row]) for one, row in pairs]
        return [answer.split() for answer in self._cache.texts(questions, self._align)]

    def _align(self, questions: list[tuple[str, ...]]) -> Iterator[str]:
        texts = list(dict.fromkeys(text for question in questions for text in question))
        list(self._worker.ask("expect", [texts], "METEOR: loading"))
        return self._worker.ask("score", questions, "METEOR: aligning")

    def aggregate(self, totals: Floats, clips: int) -> Mapping[str, Floats]:
        # The first four are weighted by kind of word and of match.
        caption_matched, caption_length, reference_matched, reference_length, chunks, matches = (
            totals.T
        )
        precision = _ratio(caption_matched, caption_length)
        recall = _ratio(reference_matched, reference_length)
        mean = _ratio(precision * recall, ALPHA * precision + (1 - ALPHA) * recall)
        return {"meteor": mean * (1 - GAMMA * _ratio(chunks, matches) ** BETA)}


def _ratio(top: Floats, bottom: Floats) -> Floats:
    return np.where(bottom > 0, top, 0) / np.where(bottom > 0, bottom, 1)
