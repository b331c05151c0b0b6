"""BLEU-1 to BLEU-4 (Papineni et al., 2002), with the values of the COCO caption tools."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from aacsel.scoring.metrics.base import Captions, RowMetric
from aacsel.scoring.ngrams import ORDERS, ClipNGrams, Floats, Indices, count_ngrams, spans

# The official tools add these to each numerator and denominator, which shows in per-clip values.
_ABOVE, _BELOW = 1e-15, 1e-9


class Bleu(RowMetric):
    """Columns: matched n-grams per order, all n-grams per order, length, reference length."""

    def __init__(self, references: Sequence[Captions]) -> None:
        self._references = ClipNGrams.of(references)
        most = np.maximum.reduceat(self._references.entries.count, self._references.group_starts)
        self._allowed = np.append(most, 0)
        self._first_references = np.cumsum(self._references.sizes) - self._references.sizes

    def values(self, captions: Captions, rows: Indices) -> Floats:
        found = count_ngrams([caption.tokens for caption in captions])
        groups = self._references.groups_of(found, rows)
        matched = found.sum_by_order(np.minimum(found.count, self._allowed[groups]))
        offered = np.maximum(found.lengths[:, None] - np.arange(ORDERS), 0)

        sizes = self._references.sizes[rows]
        ours, theirs = spans(self._first_references[rows], sizes)
        lengths = self._references.entries.lengths[theirs]
        gaps = np.abs(lengths - found.lengths[ours])
        # The closest reference length, and the shorter of two that are equally close.
        scale = lengths.max() + 1
        closest = np.minimum.reduceat(gaps * scale + lengths, np.cumsum(sizes) - sizes) % scale
        return np.column_stack([matched, offered, found.lengths, closest])

    def aggregate(self, totals: Floats, clips: int) -> Mapping[str, Floats]:
        precisions = (totals[:, :ORDERS] + _ABOVE) / (totals[:, ORDERS : 2 * ORDERS] + _BELOW)
        ratio = (totals[:, -2] + _ABOVE) / (totals[:, -1] + _BELOW)
        brevity = np.exp(np.minimum(1 - 1 / ratio, 0))
        products = np.cumprod(precisions, axis=1)
        return {f"bleu_{n}": products[:, n - 1] ** (1 / n) * brevity for n in range(1, ORDERS + 1)}
