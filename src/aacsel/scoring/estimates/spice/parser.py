"""Predict the tuples that SPICE finds in captions, each with its probability."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import chain
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from aacsel.scoring.estimates.arrays import Arrays, Floats, unpack_lines
from aacsel.scoring.estimates.spice.network import Network, Scores
from aacsel.scoring.estimates.spice.wordnet import READINGS, WordNet, regular_lemma, word_features

Tokens = tuple[str, ...]

# Longer captions are read in pieces, since the cost of word pairs grows with the square.
MAX_WORDS = 64
_BATCH_WORDS = 4096
# Chosen on held-out captions, where the network is a little too sure of itself.
_LOWEST_LOGIT = -3.0
_SHARPNESS = 0.8


class Tuples(NamedTuple):
    objects: list[tuple[str, float]]
    attributes: list[tuple[str, str, float]]
    """Object, attribute, probability."""
    relations: list[tuple[str, str, str, float]]
    """Subject, object, predicate, probability."""


class Parser:
    def __init__(self, arrays: Arrays, wordnet: WordNet) -> None:
        self._wordnet = wordnet
        self._network = Network(arrays)
        # Row 0 is all zeros, for features that the model has not seen.
        self._features = {name: row for row, name in enumerate(unpack_lines(arrays["features"]), 1)}
        self._links = unpack_lines(arrays["link_names"])
        rows = map(str.split, unpack_lines(arrays["lemmas"]))
        self._lemmas = {word: lemmas for word, *lemmas in rows}
        self._describe = cache(self._description)

    def parse(self, captions: Iterable[Tokens]) -> dict[Tokens, Tuples]:
        parsed = {tokens: Tuples([], [], []) for tokens in captions}
        rows = {word: row for row, word in enumerate(dict.fromkeys(chain.from_iterable(parsed)))}
        if not rows:
            return parsed
        features, lemmas = zip(*map(self._describe, rows), strict=True)
        embedded = self._network.embed(np.array(features))
        lemma_table = np.array(lemmas, dtype=object)

        by_length = defaultdict(list)
        for tokens, tuples in parsed.items():
            for start in range(0, len(tokens), MAX_WORDS):
                piece = [rows[word] for word in tokens[start : start + MAX_WORDS]]
                by_length[len(piece)].append((piece, tuples))
        for length, pieces in sorted(by_length.items(), reverse=True):
            size = _BATCH_WORDS // length
            for start in range(0, len(pieces), size):
                batch, results = zip(*pieces[start : start + size], strict=True)
                words = np.array(batch)
                scores = self._network.score(embedded, words)
                self._collect(scores, lemma_table[words, scores.reading.argmax(-1)], results)
        return parsed

    def _description(self, word: str) -> tuple[list[int], list[str]]:
        """The word's feature rows, and its lemma under each reading."""
        rows = [self._features.get(name, 0) for name in word_features(word, self._wordnet)]
        regular = (regular_lemma(word, reading, self._wordnet) for reading in READINGS)
        return rows, self._lemmas.get(word) or list(regular)

    def _collect(
        self, scores: Scores, lemmas: NDArray[np.object_], results: Sequence[Tuples]
    ) -> None:
        (rows, word), chances = _likely(scores.is_object)
        for row, name, chance in zip(rows, lemmas[rows, word], chances, strict=True):
            results[row].objects.append((name, chance))

        (rows, word, other), chances = _likely(scores.attribute)
        attributes = zip(lemmas[rows, word], lemmas[rows, other], chances, strict=True)
        for row, attribute in zip(rows.tolist(), attributes, strict=True):
            results[row].attributes.append(attribute)

        (rows, word, other), chances = _likely(scores.relation)
        verb = scores.verb[rows, other].argmax(-1)
        verbs = np.where(verb == other, "", lemmas[rows, verb])
        links = self._network.links(scores.states[rows, other]).argmax(-1).tolist()
        predicates = [f"{v} {self._links[k]}".strip() for v, k in zip(verbs, links, strict=True)]
        relations = zip(lemmas[rows, word], lemmas[rows, other], predicates, chances, strict=True)
        for row, relation in zip(rows.tolist(), relations, strict=True):
            results[row].relations.append(relation)


def _likely(logits: Floats) -> tuple[tuple[NDArray[np.intp], ...], list[float]]:
    """The indices and probabilities of the entries that are worth keeping."""
    where = np.nonzero(logits > _LOWEST_LOGIT)
    return where, (1 / (1 + np.exp(-_SHARPNESS * logits[where].astype(float)))).tolist()
