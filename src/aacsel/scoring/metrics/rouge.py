"""ROUGE-L (Lin, 2004), with the values of the COCO caption tools."""

from __future__ import annotations

from collections.abc import Sequence

from aacsel.scoring.metrics.base import Captions, RowMetric
from aacsel.scoring.ngrams import Indices

_BETA = 1.2


class _PackedReferences:
    """A clip's references side by side in one integer, a bit per word.

    One pass of the bit-parallel longest common subsequence (Crochemore et al., 2001) then serves
    them all. An unused bit between two references stops carries.
    """

    def __init__(self, references: Captions) -> None:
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


class RougeL(RowMetric):
    name = "rouge_l"

    def __init__(self, references: Sequence[Captions]) -> None:
        self._clips = [_PackedReferences(clip) for clip in references]

    def values(self, captions: Captions, rows: Indices) -> list[float]:
        return [self._clips[row].score(c.tokens) for row, c in zip(rows, captions, strict=True)]
