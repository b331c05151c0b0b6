"""Agreement in sounds: the metric `coverage`, with the members' captions as the references."""

from __future__ import annotations

from functools import lru_cache
from typing import ClassVar

import numpy as np

from aacsel.ensembles.candidates import Candidates
from aacsel.ensembles.features import Feature
from aacsel.scoring.ngrams import Floats
from aacsel.scoring.scorer import MetricOptions
from aacsel.scoring.sounds.findings import mutual_coverage
from aacsel.scoring.sounds.similarity import word_space

_covered = lru_cache(2**13)(mutual_coverage)  # Each fold asks for the same clips.


class SoundAgreement(Feature):
    """How much of the offers a candidate says, and how much of it they say.

    It goes by the list of sounds alone, to which a sentence model adds nothing here.
    """

    name: ClassVar[str] = "coverage"
    columns = 2

    def values(self, candidates: Candidates, metrics: MetricOptions) -> Floats:
        rows = []
        for captions, votes in zip(candidates.by_clip(), candidates.votes(), strict=True):
            texts = [" ".join(caption.tokens) for caption in captions]
            order = np.argsort(np.argsort(texts))
            matrix = _covered(tuple(sorted(texts)), word_space(None))[np.ix_(order, order)]
            rows.append(np.column_stack([matrix @ votes, votes @ matrix]) / votes.sum())
        return np.vstack(rows)
