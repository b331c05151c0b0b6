"""Agreement in words: the feature that gives a candidate's expected CIDEr-D.

A vote takes the members' captions for the references. This predicts instead, for each n-gram on
offer, the share of the clip's references that hold it: from which members said it, how common it
is in other clips' references, and how likely its shorter parts are.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from aacsel.data.matching import match_names
from aacsel.ensembles.candidates import Candidates
from aacsel.ensembles.features import Feature, checked, regression
from aacsel.scoring import ngrams
from aacsel.scoring.metrics.cider import LENGTH_SIGMA
from aacsel.scoring.ngrams import ORDERS, ClipNGrams, Floats, Hashes, Indices, Tokens
from aacsel.scoring.scorer import MetricOptions
from aacsel.scoring.tokenizer import prepare

SHARED_FEATURES = 11
"""Of an n-gram. After them comes one per member."""
# Members start out as trusted as their weights say, and differ only as far as the clips show.
_MEMBER_RIDGE = 30.0
_FOLDS = 5


@dataclass(frozen=True, eq=False)
class WordAgreement(Feature):
    name: ClassVar[str] = "words"
    coefficients: Floats
    """[ORDERS, SHARED_FEATURES + members], with the members in the order of their names."""
    references: Mapping[str, Sequence[Tokens]]
    """Of the clips that it was fitted on. A clip's own are left out when choosing for it."""

    @classmethod
    def fit(cls, candidates: Candidates, metrics: MetricOptions) -> tuple[WordAgreement, Floats]:
        tokens = {
            clip: [found for text in texts if (found := prepare(text).tokens)]
            for clip, texts in candidates.split.references.items()
        }
        table = NGramTable(candidates, tokens)
        ridge = np.array([1.0] * SHARED_FEATURES + [_MEMBER_RIDGE] * len(candidates.members))
        coefficients, held_out = np.zeros((ORDERS, len(ridge))), np.zeros(len(table.order))
        for order in np.unique(table.order):
            rows = table.order == order
            # A rare n-gram counts for more in CIDEr-D, so it matters more to be right about it.
            stakes = table.idf[rows] + 1e-3
            problem = table.features(rows, held_out), table.own[rows], stakes / stakes.mean(), ridge
            coefficients[order] = regression.fit(*problem)
            folds = table.clip[rows] % _FOLDS
            held_out[rows] = regression.held_out_probabilities(*problem, coefficients[order], folds)
        fitted = cls(coefficients, tokens)
        return fitted, table.expected_cider(held_out, fitted.length)[:, None]

    @property
    def length(self) -> tuple[float, float]:
        """The mean and the variance of a reference's number of words."""
        words = [len(sentence) for clip in self.references.values() for sentence in clip]
        return float(np.mean(words)), float(np.var(words))

    @property
    def reference_texts(self) -> dict[str, tuple[str, ...]]:
        return {clip: tuple(map(" ".join, texts)) for clip, texts in self.references.items()}

    def values(self, candidates: Candidates, metrics: MetricOptions) -> Floats:
        table = NGramTable(candidates, self.references)
        predicted = np.zeros(len(table.order))
        for order, coefficients in enumerate(self.coefficients):
            rows = table.order == order
            predicted[rows] = regression.probabilities(
                table.features(rows, predicted), coefficients
            )
        return table.expected_cider(predicted, self.length)[:, None]

    def to_json(self) -> dict[str, Any]:
        return {
            "coefficients": self.coefficients.tolist(),
            "length": self.length,
            "reference_tokens": self.reference_texts,
        }

    @classmethod
    def from_json(cls, document: Mapping[str, Any], members: int) -> WordAgreement:
        listed = document["reference_tokens"]
        if not listed or not all(isinstance(texts, list) and texts for texts in listed.values()):
            raise ValueError("a clip has no list of references")
        references = {clip: [tuple(text.split(" ")) for text in listed[clip]] for clip in listed}
        coefficients = checked(document["coefficients"], ORDERS, SHARED_FEATURES + members)
        found = cls(coefficients, references)
        mean, variance = map(float, document["length"])
        if not np.allclose((mean, variance), found.length):
            raise ValueError("its references are not those that it was fitted on")
        return found


class _ReferenceCounts:
    """`shares`, `documents` and `totals` end in a 0, for an n-gram that no reference has."""

    def __init__(self, references: Sequence[Sequence[Tokens]]) -> None:
        self.by_clip = corpus = ClipNGrams(references)
        found, starts = corpus.entries, corpus.group_starts
        shares = corpus.group_sizes / corpus.sizes[corpus.clip_of_sentence[found.sentence[starts]]]
        self.shares = np.append(shares, 0.0)
        self.grams, gram_of_group = np.unique(found.gram[starts], return_inverse=True)
        self.documents = np.bincount(gram_of_group, minlength=len(self.grams) + 1)
        self.totals = np.bincount(gram_of_group, shares, len(self.grams) + 1)
        self.log_clips = np.log(len(references) + 1)
        idf = self.log_clips - np.log(self.documents[np.repeat(gram_of_group, corpus.group_sizes)])
        norms = np.sqrt(found.sum_by_order((found.count * idf) ** 2))
        self.inverse_norms = _inverse(norms).mean(axis=0)


# A reranker is applied right after it is fitted.
_counted = lru_cache(maxsize=1)(_ReferenceCounts)


class NGramTable:
    """What is known of each row: an n-gram that some member offers for one clip."""

    def __init__(self, candidates: Candidates, references: Mapping[str, Sequence[Tokens]]) -> None:
        self._candidates = candidates
        sentences = [candidates.captions[place].tokens for place in candidates.candidate.tolist()]
        bounds = candidates.offer_starts.tolist()
        offered = ClipNGrams([sentences[a:b] for a, b in pairwise(bounds)])
        self._entries, self._clip_of_offer = offered.entries, offered.clip_of_sentence
        self._row_of_entry = np.repeat(np.arange(len(offered.group_sizes)), offered.group_sizes)
        self.clip = offered.clip_of_sentence[self._entries.sentence[offered.group_starts]]
        self.order = self._entries.order[offered.group_starts]

        votes = candidates.share * candidates.weights[candidates.member]
        votes /= np.bincount(self._clip_of_offer, votes)[self._clip_of_offer]
        self._vote = np.bincount(self._row_of_entry, votes[self._entries.sentence])
        self._count(self._entries.gram[offered.group_starts], references)
        self._halves = self._find_halves(offered, sentences)

    def _find_halves(self, offered: ClipNGrams, sentences: Sequence[Tokens]) -> Indices:
        """[2, rows]: the rows of each n-gram without its last word, and without its first."""
        lengths, by_order = ngrams.sliding(sentences)
        halves, row_at = np.zeros((2, len(self.order)), np.intp), np.zeros(lengths.sum(), np.intp)
        for order, (owners, places, grams) in enumerate(by_order):
            rows = offered.groups_at(self._clip_of_offer[owners], grams)
            if order:
                halves[:, rows] = row_at[places], row_at[places + 1]
            row_at[places] = rows
        return halves

    def _count(self, grams: Hashes, references: Mapping[str, Sequence[Tokens]]) -> None:
        """How common each row's n-gram is in the references of all clips but the row's own."""
        self._corpus = corpus = _counted(tuple(map(tuple, references.values())))
        numbers = {clip: number for number, clip in enumerate(references)}
        clips = [clip.name for clip in self._candidates.clips]
        same = match_names(references, clips)
        own_clip = np.array(
            [numbers[same[clip]] if clip in same else len(numbers) for clip in clips]
        )
        self.own = corpus.shares[corpus.by_clip.groups_at(own_clip[self.clip], grams)]
        """The share of the clip's own references that hold the n-gram: the target in fitting."""
        places: Indices = ngrams.HashTable(corpus.grams).places(grams)
        self._documents = corpus.documents[places] - (self.own > 0)
        self._prior = np.maximum(corpus.totals[places] - self.own, 0)
        # An n-gram that matches is in the clip's own references, and so in one document more.
        self.idf = corpus.log_clips - np.log(self._documents + 1)

    def features(self, rows: NDArray[np.bool_], probabilities: Floats) -> regression.Features:
        """For rows of one order. `probabilities` holds those of the order below."""
        candidates, vote = self._candidates, self._vote[rows]
        prior = np.log(self._prior[rows] + 0.1)
        unseen = self._documents[rows] == 0
        shared = [np.ones(1), vote, np.log(vote + 0.02), vote**2, prior, prior * vote, unseen]
        if self.order[rows].any():
            for half in self._halves[:, rows]:
                shared += [np.log(probabilities[half] + 1e-4), np.log(self._prior[half] + 0.1)]
        table = np.zeros((len(vote), SHARED_FEATURES + len(candidates.members)), np.float32)
        for column, values in enumerate(shared):
            table[:, column] = values
        entries = rows[self._row_of_entry]
        offers = self._entries.sentence[entries]
        columns = SHARED_FEATURES + np.argsort(candidates.by_name)
        cells = (np.cumsum(rows) - 1)[self._row_of_entry[entries]] * table.shape[1]
        cells += columns[candidates.member[offers]]
        np.add.at(table.reshape(-1), cells, candidates.share[offers].astype(np.float32))
        return table

    def expected_cider(self, probabilities: Floats, length: tuple[float, float]) -> Floats:
        """Per candidate, if each row's n-gram is in a reference with that probability."""
        entries, rows = self._entries, self._row_of_entry
        values = self._corpus.log_clips - np.log(np.maximum(self._documents, 1))
        norms = np.sqrt(entries.sum_by_order((entries.count * values[rows]) ** 2))
        matches = entries.sum_by_order((probabilities * self.idf**2)[rows])
        gains = (matches * _inverse(norms)) @ self._corpus.inverse_norms * 10 / ORDERS
        mean, variance = length
        gains *= np.exp(-((entries.lengths - mean) ** 2) / (2 * (LENGTH_SIGMA**2 + variance)))
        by_candidate = np.zeros(len(self._candidates.captions))
        by_candidate[self._candidates.candidate] = gains
        return by_candidate


def _inverse(values: Floats) -> Floats:
    return np.divide(1.0, values, out=np.zeros_like(values), where=values > 0)
