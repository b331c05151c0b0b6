"""An estimate of SPICE that needs no Java. docs/spice-estimate.md gives its method and accuracy.

A network predicts each caption's tuples. With every probability at 1, they are matched as in SPICE
(Anderson et al., 2016): synonyms merge into one concept, and two tuples match when their concepts
are synonyms one by one.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from aacsel.scoring.estimates.arrays import fingerprint, read_arrays
from aacsel.scoring.estimates.spice.parser import Parser, Tuples
from aacsel.scoring.estimates.spice.wordnet import WordNet
from aacsel.scoring.metrics.base import Captions, RowMetric
from aacsel.scoring.ngrams import Indices

Senses = frozenset[int | str]

MODEL = Path(__file__).with_name("model.npz")
WORDNET = Path(__file__).with_name("wordnet.npz")

# Raise this when a change to the code changes the scores. The data has its own fingerprint.
_REVISION = 2


@cache
def _load() -> tuple[Parser, WordNet, str]:
    wordnet = WordNet(read_arrays(WORDNET))
    version = f"{_REVISION}.{fingerprint(MODEL, WORDNET)}"
    return Parser(read_arrays(MODEL), wordnet), wordnet, version


class SpiceEstimate(RowMetric):
    name = "spice"

    def __init__(self, references: Sequence[Captions]) -> None:
        self._parser, wordnet, self.version = _load()
        self._senses = wordnet.senses
        parsed = self._parser.parse(caption.tokens for clip in references for caption in clip)
        # A consensus asks for the same references many times over, and its captions are those too.
        by_clip = [tuple(caption.tokens for caption in clip) for clip in references]
        self._graphs = {c: SceneGraph(map(parsed.__getitem__, c), self._senses) for c in {*by_clip}}
        self._references = [self._graphs[clip] for clip in by_clip]

    def values(self, captions: Captions, rows: Indices) -> ArrayLike:
        known = self._graphs
        graphs = {c.tokens: known[(c.tokens,)] for c in captions if (c.tokens,) in known}
        parsed = self._parser.parse(c.tokens for c in captions if c.tokens not in graphs)
        graphs |= {tokens: SceneGraph([tuples], self._senses) for tokens, tuples in parsed.items()}
        pairs = zip(captions, rows, strict=True)
        scores = np.array([f_score(graphs[c.tokens], self._references[row]) for c, row in pairs])
        # Uncertain tuples raise low scores and lower high ones. Fitted on held-out captions.
        return np.asarray(scores * (0.92 + 0.29 * np.minimum(scores, 0.5))).clip(max=1.0)


@dataclass(eq=False, slots=True)
class Concept:
    """An object, an attribute or a predicate, with the probability that SPICE finds it."""

    senses: Senses
    probability: float


class SceneGraph:
    def __init__(self, captions: Iterable[Tuples], senses: Callable[[str], Senses]) -> None:
        self.objects: list[Concept] = []
        self.attributes: dict[Concept, list[Concept]] = defaultdict(list)
        self.relations: dict[tuple[Concept, Concept], list[Concept]] = defaultdict(list)
        nodes: dict[str, Concept] = {}

        def node(name: str, probability: float) -> Concept:
            known = nodes.get(name)
            if known is None or known.probability < probability:
                known = nodes[name] = _merge(self.objects, senses(name), probability)
            return known

        for tuples in captions:
            for name, probability in tuples.objects:
                node(name, probability)
            for name, attribute, probability in tuples.attributes:
                _merge(self.attributes[node(name, probability)], senses(attribute), probability)
            for subject, target, predicate, probability in tuples.relations:
                pair = node(subject, probability), node(target, probability)
                _merge(self.relations[pair], senses(predicate), probability)
        groups = (self.objects, *self.attributes.values(), *self.relations.values())
        self.size = sum([concept.probability for group in groups for concept in group])


def f_score(candidate: SceneGraph, references: SceneGraph) -> float:
    """Twice the expected number of matches, over the expected number of tuples."""
    synonyms = {
        node: [other for other in references.objects if not other.senses.isdisjoint(node.senses)]
        for node in candidate.objects
    }
    matched = 0.0
    for node, others in synonyms.items():
        if others:
            matched += node.probability * max([other.probability for other in others])
            if attributes := candidate.attributes.get(node):
                offered = [one for match in others for one in references.attributes.get(match, ())]
                matched += _matches(attributes, offered)
    for (subject, target), predicates in candidate.relations.items():
        if synonyms[subject] and synonyms[target]:
            pairs = [(first, second) for first in synonyms[subject] for second in synonyms[target]]
            offered = [one for pair in pairs for one in references.relations.get(pair, ())]
            matched += _matches(predicates, offered)
    return min(1.0, 2 * matched / (candidate.size + references.size)) if matched else 0.0


def _merge(concepts: list[Concept], senses: Senses, probability: float) -> Concept:
    """Join the first synonym among `concepts`, or become one of them."""
    for concept in concepts:
        if not concept.senses.isdisjoint(senses):
            # A word that is probably absent must not lend its other senses to one that is there.
            if concept.senses is not senses and probability > 0.5:
                concept.senses = concept.senses | senses if concept.probability > 0.5 else senses
            if probability > concept.probability:
                concept.probability = probability
            return concept
    concept = Concept(senses, probability)
    concepts.append(concept)
    return concept


def _matches(concepts: list[Concept], others: list[Concept]) -> float:
    total = 0.0
    for concept in concepts:
        alike = [one.probability for one in others if not one.senses.isdisjoint(concept.senses)]
        total += concept.probability * max(alike, default=0.0)
    return total
