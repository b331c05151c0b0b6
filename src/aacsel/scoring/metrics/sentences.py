"""Sentence embeddings, cached by model and text."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

import numpy as np
from numpy.typing import NDArray

from aacsel.api import AacselError
from aacsel.builtin.metrics import OFFICIAL_SENTENCE_MODEL
from aacsel.scoring.metrics import sentence_files
from aacsel.scoring.metrics.sentence_files import Layout
from aacsel.support import progress
from aacsel.support.cache import Cache, cache_folder, digest
from aacsel.support.files import sha256, stamp

if TYPE_CHECKING:
    from aacsel.scoring.metrics.sentence_encoders import Encoder
    from aacsel.scoring.scorer import MetricOptions

_TOKENS_AT_ONCE = 1024
_TEXTS_AT_ONCE = 8192
"""Sorted by length together. Their embeddings are saved before the next ones are begun."""


class SentenceModel:
    """A model by its name or folder. The same files give the same instance."""

    name: str
    """With its owner, as `sentence-transformers/all-MiniLM-L6-v2`, or a folder's own name."""
    _layout: Layout
    _instances: ClassVar[dict[object, SentenceModel]] = {}

    def __new__(cls, name_or_folder: str | Path) -> SentenceModel:
        layout = sentence_files.find(str(name_or_folder))
        name = sentence_files.canonical_name(str(name_or_folder))
        key = name, cache_folder(), *map(stamp, layout.files)
        if key not in cls._instances:
            model = cls._instances[key] = super().__new__(cls)
            model.name, model._layout = name, layout
        return cls._instances[key]

    @property
    def official(self) -> bool:
        return self.name == OFFICIAL_SENTENCE_MODEL

    @cached_property
    def identity(self) -> str:
        """A digest of its files: the same wherever they are, and whatever they are called."""
        checksums = Cache("checksums").texts(
            [stamp(file) for file in self._layout.files],
            lambda new: (sha256(Path(path)) for path, *_ in new),
        )
        return digest(checksums)[:16]

    def embed(self, texts: Sequence[str]) -> NDArray[np.float32]:
        """[texts, width], of unit length. The empty text gets zeros."""
        # The empty text is embedded too, which gives the width where there is no other.
        rows = self._cache.values(texts or [""], self._computed)
        vectors = np.frombuffer(bytearray().join(rows), "<f4").reshape(len(rows), -1)[: len(texts)]
        vectors[[not text for text in texts]] = 0
        return vectors

    @cached_property
    def _cache(self) -> Cache:
        return Cache("sentences", self.identity)

    @cached_property
    def _encoder(self) -> Encoder:
        from aacsel.scoring.metrics import sentence_encoders

        return sentence_encoders.load(self._layout)

    def _computed(self, texts: list[str]) -> Iterator[bytes]:
        with progress.task("Sentence embeddings", len(texts)) as advance:
            for start in range(0, len(texts), _TEXTS_AT_ONCE):
                try:
                    rows = self._encoded(texts[start : start + _TEXTS_AT_ONCE], advance)
                except Exception as error:  # tokenizers raises plain ones for a damaged file.
                    cause = str(error).partition("\n")[0][:200]
                    raise AacselError(
                        f"The sentence model {self.name} cannot be run "
                        f"({type(error).__name__}: {cause}). Get its files again."
                    ) from error
                yield from rows

    def _encoded(self, texts: Sequence[str], advance: progress.Advance) -> list[bytes]:
        texts = [self._layout.prompt + text for text in texts]
        tokens = self._encoder.tokenize([t.lower() for t in texts] if self._layout.lower else texts)
        rows = [b""] * len(texts)
        for batch in _batches([len(one) for one in tokens]):
            states = self._encoder.states(np.array([tokens[index] for index in batch], np.int64))
            vectors = _pooled(states, self._layout.pooling)
            if not np.isfinite(vectors).all():
                raise ValueError("its embeddings are not finite")
            vectors = vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)
            for index, vector in zip(batch, vectors.astype("<f4"), strict=True):
                rows[index] = vector.tobytes()
            advance(len(batch))
        return rows


def _batches(lengths: Sequence[int]) -> Iterator[list[int]]:
    """Indices of equally long texts, so that nothing is spent on padding."""
    order = sorted(range(len(lengths)), key=lengths.__getitem__)
    for length, group in groupby(order, lengths.__getitem__):
        indices, size = list(group), max(1, _TOKENS_AT_ONCE // length)
        yield from (indices[start : start + size] for start in range(0, len(indices), size))


def _pooled(states: NDArray[np.float32], pooling: str) -> NDArray[np.float32]:
    if pooling == "cls":
        return states[:, 0]
    return np.asarray(states.max(axis=1) if pooling == "max" else states.mean(axis=1))


def sentence_model(options: MetricOptions) -> SentenceModel:
    """The one that `sbert_sim` uses."""
    return SentenceModel(sentence_files.chosen(options))
