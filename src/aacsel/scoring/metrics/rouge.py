"""ROUGE-L (Lin, 2004), with the values of the COCO caption tools."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from aacsel.api import Caption, MeanMetric, Statistics
from aacsel.scoring.rows import Needed, Rows, picked

_BETA = 1.2


class _PackedReferences:
    """A clip's references side by side in one integer, a bit per word.

    One pass of the bit-parallel longest common subsequence (Crochemore et al., 2001) then serves
    them all. An unused bit between two references stops carries.
    """

    def __init__(self, references: Sequence[Caption]) -> None:
        positions: dict[str, int] = {}
        self._positions, self._spans, bit = positions, [], 1
        for reference in references:
            first = bit
            for word in reference.tokens:
                positions[word] = positions.get(word, 0) | bit
                bit += bit
            if reference.tokens:
                self._spans.append((bit - first, len(reference.tokens)))
            bit += bit
        self._used = sum(mask for mask, _ in self._spans)

    def score(self, tokens: Sequence[str]) -> float:
        unmatched = self._used
        for word in tokens:
            matches = unmatched & self._positions.get(word, 0)
            unmatched = ((unmatched + matches) | (unmatched - matches)) & self._used
        common = [(size - (unmatched & mask).bit_count(), size) for mask, size in self._spans]
        longest = max(common, default=(0, 0))[0]
        if not longest:
            return 0.0
        precision = longest / len(tokens)
        recall = max(shared / size for shared, size in common)
        return (1 + _BETA**2) * precision * recall / (recall + _BETA**2 * precision)


class RougeL(MeanMetric):
    name = "rouge_l"

    def __init__(self, references: Sequence[Sequence[Caption]]) -> None:
        self._clips = [_PackedReferences(clip) for clip in references]

    def statistics(
        self, captions: Sequence[Caption], needed: Needed, rows: Rows = None
    ) -> Statistics:
        pairs = zip(picked(self._clips, rows), captions, strict=True)
        return Statistics(np.array([[clip.score(caption.tokens)] for clip, caption in pairs]))
