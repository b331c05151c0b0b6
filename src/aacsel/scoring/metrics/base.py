"""What the built-in metrics share. Each `takes_rows`, so it can score captions of any clips."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike, NDArray

from aacsel.api import Caption, MeanMetric, Statistics
from aacsel.scoring.ngrams import Floats, Indices
from aacsel.support import progress

if TYPE_CHECKING:
    from aacsel.support.cache import Cache

Captions = Sequence[Caption]
Vectors = NDArray[np.float32]
Needed = Mapping[str, Floats]
"""Each caption's value of the scores that a metric `needs`."""
Rows = Indices | None
"""The place of each caption's clip among the references. None is every clip once, in order."""


def indices(rows: Rows, count: int) -> Indices:
    return np.arange(count) if rows is None else rows


class RowMetric(MeanMetric):
    def values(self, captions: Captions, rows: Indices) -> ArrayLike:
        """A number, or a row of numbers, for each caption."""
        raise NotImplementedError

    def statistics(self, captions: Captions, needed: Needed, rows: Rows = None) -> Statistics:
        values = self.values(captions, indices(rows, len(captions)))
        return Statistics(np.column_stack([np.asarray(values, np.float64)]))


def flags(reasons: Sequence[str | None]) -> Statistics:
    """1 for each caption that has a fault."""
    return Statistics(np.array([one is not None for one in reasons], float)[:, None], reasons)


def cached_vectors(
    cache: Cache, texts: Sequence[str], model: Callable[[list[str]], ArrayLike], size: int, job: str
) -> Vectors:
    """[texts, width]. `model` gets only new texts, `size` at a time, and like lengths together."""

    def computed(new: list[str]) -> Iterator[bytes]:
        with progress.task(job, len(new)) as advance:
            for start in range(0, len(new), size):
                yield from map(bytes, np.asarray(model(batch := new[start : start + size]), "<f4"))
                advance(len(batch))

    ordered = sorted(texts, key=len)
    rows = dict(zip(ordered, cache.values(ordered, computed), strict=True))
    return np.array([np.frombuffer(rows[text], "<f4") for text in texts])
