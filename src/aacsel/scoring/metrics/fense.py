"""`sbert_sim`, the Sentence-BERT similarity of FENSE (Zhou et al., 2022)."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import ArrayLike

from aacsel.builtin.metrics import SentenceOptions
from aacsel.scoring.metrics.base import Captions, RowMetric
from aacsel.scoring.metrics.sentences import SentenceModel
from aacsel.scoring.ngrams import Floats, Indices
from aacsel.scoring.tokenizer import has_words
from aacsel.support.cache import digest

_CAPTIONS_AT_ONCE = 16_384


class SentenceSimilarity(RowMetric):
    name = "sbert_sim"

    def __init__(self, references: Sequence[Captions], options: SentenceOptions) -> None:
        self._model, self._tokenize = SentenceModel(options.model), options.tokenize
        self.estimated = not self._model.official
        # The signature's own digest of the references is blind to case and punctuation.
        texts = (sorted(caption.text for caption in clip) for clip in references)
        form = "ptb" if options.tokenize else f"text-{digest(sorted(texts))[:8]}"
        self.version = f"{self._model.name}@{self._model.identity[:8]}+{form}"
        # The mean of the cosines is the product with the mean of the unit vectors.
        by_clip = embedded_by_clip(self._model, references, options.tokenize)
        self._means = np.array([vectors.mean(axis=0) for vectors in by_clip])

    def values(self, captions: Captions, rows: Indices) -> ArrayLike:
        vectors = self._model.embed(as_read(captions, self._tokenize))
        return np.asarray(np.einsum("ij,ij->i", vectors, self._means[rows]))


def pairwise(clips: Sequence[Captions], options: SentenceOptions) -> Iterator[Floats]:
    by_clip = embedded_by_clip(SentenceModel(options.model), clips, options.tokenize)
    return (vectors @ vectors.T for vectors in by_clip)


def as_read(captions: Captions, tokenize: bool = True) -> list[str]:
    """The texts to embed. A caption without words becomes the empty text, which scores 0."""
    texts = (" ".join(c.tokens) if tokenize else c.text for c in captions)
    return [text if has_words(c.tokens) else "" for text, c in zip(texts, captions, strict=True)]


def embedded_by_clip(
    model: SentenceModel, clips: Sequence[Captions], tokenize: bool
) -> Iterator[Floats]:
    """Per clip, [captions, width]."""
    step = max(1, _CAPTIONS_AT_ONCE // max(map(len, clips), default=1))
    for start in range(0, len(clips), step):
        chunk = clips[start : start + step]
        vectors = model.embed(as_read([caption for clip in chunk for caption in clip], tokenize))
        for rows in np.split(vectors, np.cumsum([len(clip) for clip in chunk])[:-1]):
            yield rows.astype(np.float64)
