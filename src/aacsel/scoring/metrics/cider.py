"""CIDEr-D (Vedantam et al., 2015), with the values of the COCO caption tools."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import Path

import numpy as np

from aacsel.api import AacselError, Caption
from aacsel.builtin.metrics import CiderOptions, Corpus
from aacsel.data.captions import read_references
from aacsel.scoring import ngrams
from aacsel.scoring.metrics.base import Captions, RowMetric
from aacsel.scoring.ngrams import ClipNGrams, Floats, Indices, NGrams, Tokens
from aacsel.scoring.tokenizer import prepare
from aacsel.support.spelling import setting

LENGTH_SIGMA = 6.0
_PAIRS_AT_ONCE = 20_000
# Tokens hold no plain space, so no caption can spell this.
_END_WORD = "end of caption"


class CutOff(Caption):
    """A sample that reached the length limit, and so has no end token."""


class DocumentFrequencies:
    """Inverse document frequencies, where a document is all the sentences of one clip."""

    def __init__(self, corpus: ClipNGrams, *, extra_documents: int = 0) -> None:
        grams = np.sort(corpus.entries.gram[corpus.group_starts])
        starts, frequencies = ngrams.runs(grams)
        # An unseen n-gram counts as seen once, so most n-grams need no place in the table.
        common = frequencies > 1
        self._grams = ngrams.HashTable(grams[starts[common]])
        log_documents = np.log(len(corpus.sizes) + extra_documents)
        self._values = log_documents - np.log(np.append(frequencies[common], 1))

    def of(self, found: NGrams) -> Floats:
        return np.asarray(self._values[self._grams.places(found.gram)])


class CiderIndex:
    """References prepared once, to score any number of captions for any of their clips."""

    def __init__(
        self, references: ClipNGrams, frequencies: DocumentFrequencies | None = None
    ) -> None:
        self._references = references
        self._frequencies = frequencies or DocumentFrequencies(references)
        entries = references.entries
        weights = 1.0 / references.sizes[references.clip_of_sentence]
        self._values, inverse_norms = self._vectors(entries)
        self._scaled = self._values * (inverse_norms * weights[:, None]).take(entries.slot)
        self._bigrams = _bigram_counts(entries)
        # Memory grows with captions times references, so many references mean smaller chunks.
        self._chunk = max(1, _PAIRS_AT_ONCE // int(references.sizes.max(initial=1)))

    def _vectors(self, found: NGrams) -> tuple[Floats, Floats]:
        """Each entry's TF-IDF value, and [sentences, ORDERS] inverses of their norms."""
        values = found.count * self._frequencies.of(found)
        norms = np.sqrt(found.sum_by_order(values**2))
        return values, np.divide(1.0, norms, out=np.zeros_like(norms), where=norms > 0)

    def score(self, captions: Sequence[Tokens], clips: Indices) -> Floats:
        """CIDEr-D of each caption against the references of the clip beside it in `clips`."""
        scores = np.zeros(len(captions))
        for start in range(0, len(captions), self._chunk):
            part = slice(start, start + self._chunk)
            scores[part] = self._score_chunk(ngrams.count_ngrams(captions[part]), clips[part])
        return scores

    def _score_chunk(self, found: NGrams, clips: Indices) -> Floats:
        sentence, _, similarity = self._matches(found, self._references.groups_of(found, clips))
        sums = np.bincount(sentence, similarity, len(found.lengths))
        return sums.astype(np.float64) * 10 / ngrams.ORDERS

    def among_references(self) -> Floats:
        """Each reference's CIDEr-D against each single one of its clip, in rows, end to end."""
        own = self._references
        groups = np.repeat(np.arange(len(own.group_sizes)), own.group_sizes)
        ours, theirs, similarity = self._matches(own.entries, groups)
        widths = own.sizes[own.clip_of_sentence]
        firsts = (np.cumsum(own.sizes) - own.sizes)[own.clip_of_sentence]
        cells = (np.cumsum(widths) - widths - firsts)[ours] + own.entries.sentence[theirs]
        sums = np.bincount(cells, similarity, widths.sum()).astype(np.float64)
        return sums * np.repeat(widths, widths) * 10 / ngrams.ORDERS

    def _matches(self, found: NGrams, groups: Indices) -> tuple[Indices, Indices, Floats]:
        """Per n-gram that a caption shares with a reference: the caption, the reference's entry,
        and what that adds to their similarity."""
        values, inverse_norms = self._vectors(found)
        own = self._references
        shared = np.flatnonzero(groups < len(own.group_starts))
        groups = groups[shared]
        places, theirs = ngrams.spans(own.group_starts[groups], own.group_sizes[groups])
        ours = shared[places]
        sentence = found.sentence[ours]
        gap = _bigram_counts(found)[sentence] - self._bigrams[own.entries.sentence[theirs]]
        similarity = np.minimum(values[ours], self._values[theirs]) * self._scaled[theirs]
        similarity *= inverse_norms.take(found.slot[ours]) * np.exp(gap**2 / (-2 * LENGTH_SIGMA**2))
        return sentence, theirs, similarity


def _bigram_counts(found: NGrams) -> Indices:
    """The official length penalty counts bigrams, not words."""
    return np.maximum(found.lengths - 1, 0)


class CiderD(RowMetric):
    name = "cider_d"

    def __init__(self, references: Sequence[Captions], options: CiderOptions) -> None:
        documents, frequencies = len(references), None
        self._ending = (_END_WORD,) if options.end_token else ()
        if (corpus := options.corpus) is not None:
            # A file may change, so it is read anew.
            read = _corpus.__wrapped__ if isinstance(corpus, Path) else _corpus
            documents, frequencies, self.version = read(corpus, self._ending)
        if documents < 2:
            raise AacselError(
                "CIDEr-D weighs words by how rare they are across clips, so it needs a corpus: "
                "one clip alone always scores 0. Score more clips together, or pass a file of "
                f"references with {setting('corpus')}."
            )
        if options.end_token:
            self.version += "+end-token"
        self._index = CiderIndex(ClipNGrams.of(references, self._ending), frequencies)

    def values(self, captions: Captions, rows: Indices) -> Floats:
        tokens = [c.tokens if isinstance(c, CutOff) else c.tokens + self._ending for c in captions]
        return self._index.score(tokens, rows)


@lru_cache(maxsize=2)  # A loop that streams its references makes the metric for every batch.
def _corpus(corpus: Corpus | Path, ending: tuple[str, ...]) -> tuple[int, DocumentFrequencies, str]:
    """Its number of clips, its frequencies, and the metric's version with it."""
    if isinstance(corpus, Path):
        clips = [[prepare(t).tokens for t in clip] for clip in read_references(corpus).values()]
    else:
        clips = list(map(list, corpus.clips))
    version = f"1+corpus-{hashlib.sha256(repr(clips).encode()).hexdigest()[:8]}"
    found = ClipNGrams([[tokens + ending for tokens in clip] for clip in clips])
    return len(clips), DocumentFrequencies(found), version


def pairwise(clips: Sequence[Captions], options: CiderOptions) -> Iterator[Floats]:
    """For a vote, which sees no references: document frequencies come from the captions."""
    tokens = [[caption.tokens for caption in clip] for clip in clips]
    # With one document more, a word that every clip has still counts, even in one clip.
    frequencies = DocumentFrequencies(ClipNGrams(tokens), extra_documents=1)
    step = max(1, 4 * _PAIRS_AT_ONCE // max(map(len, clips)) ** 2)
    for start in range(0, len(clips), step):
        chunk = ClipNGrams(tokens[start : start + step])
        scores = CiderIndex(chunk, frequencies).among_references()
        for size, end in zip(chunk.sizes, np.cumsum(chunk.sizes**2), strict=True):
            yield scores[end - size**2 : end].reshape(size, size)
