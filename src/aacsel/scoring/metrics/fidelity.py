"""`coverage`, `hallucination` and `fidelity`. docs/fidelity.md gives the method and figures."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from itertools import chain

import numpy as np

from aacsel.api import Caption, Clip, Statistics
from aacsel.builtin.metrics import SentenceOptions
from aacsel.scoring import broken
from aacsel.scoring.broken.chat import REFUSAL
from aacsel.scoring.estimates.fluency import faults
from aacsel.scoring.estimates.fluency.words import FUNCTION_WORDS
from aacsel.scoring.metrics.base import Captions, Needed, Rows, indices
from aacsel.scoring.metrics.fense import SentenceSimilarity
from aacsel.scoring.metrics.sentences import SentenceModel
from aacsel.scoring.ngrams import Floats
from aacsel.scoring.sounds.findings import Scene
from aacsel.scoring.sounds.similarity import word_space
from aacsel.scoring.sounds.vocabulary import COMMON, SOURCES, WEIGHTS
from aacsel.scoring.tokenizer import prepare
from aacsel.support.cache import digest

SCORES = ("coverage", "hallucination", "fidelity")
_REVISION = 1  # Raise it with any change here or in `sounds` that can change a score.

_COVERAGE = 0.6
"""Its weight in a caption's content. Meaning has the rest."""
_LEAST_COST, _MOST_COST = 0.05, 0.65
"""Of hallucination. One sentence pays for it in meaning already, and a paragraph does not."""
_KEPT_IF_BROKEN, _KEPT_IF_FLAGGED = 0.85, 0.7
"""The second is for the grosser faults, which the estimate of `fer` flags too."""
_KEPT_IF_NO_CAPTION = {broken.KEYWORDS: 0.4, REFUSAL: 0.0}
_ENOUGH_GRAMMAR, _ENOUGH_WORDS = 0.3, 6
"""Below this share of function words, or this length, people find a caption terse."""


class Fidelity:
    def __init__(
        self, references: Sequence[Captions], options: SentenceOptions, clips: Sequence[Clip]
    ) -> None:
        self._meaning = SentenceSimilarity(references, options)
        self._space = word_space(SentenceModel(options.model))
        self._texts = [[caption.text for caption in clip] for clip in references]
        self._lengths = [max(len(caption.tokens) for caption in clip) for clip in references]
        self._tags = [clip.tags for clip in clips]
        # Made on first use, since a training batch needs few of them.
        self._scenes: dict[int, Scene] = {}
        # The signature's own digest of the references is blind to punctuation and to tags.
        heard = sorted((sorted(a), sorted(b)) for a, b in zip(self._texts, self._tags, strict=True))
        tables = [table.read_text("utf-8") for table in (COMMON, SOURCES, WEIGHTS)]
        rules = f"{_REVISION}.{digest(tables)[:8]}.{broken.VERSION}"
        self.version = f"{rules}+{self._meaning.version}+refs-{digest(heard)[:8]}"

    def statistics(self, captions: Captions, needed: Needed, rows: Rows = None) -> Statistics:
        places = indices(rows, len(captions)).tolist()
        new = set(places).difference(self._scenes)
        heard = (text for row in new for text in (*self._texts[row], *self._tags[row]))
        self._space.learn(chain(heard, (caption.text for caption in captions)))
        self._scenes |= {row: Scene(self._texts[row], self._tags[row], self._space) for row in new}
        found = [self._scenes[row].judge(c.text) for row, c in zip(places, captions, strict=True)]
        # A sentence of framing, denials or inventions would move the embedding either way.
        texts = [prepare(one.supported_text) for one in found]
        meaning = self._meaning.statistics(texts, {}, rows).values[:, 0].clip(0, 1)
        coverage, hallucination, sentences = np.array([one[:3] for one in found]).T
        fidelity = _COVERAGE * coverage + (1 - _COVERAGE) * meaning
        cost = _MOST_COST - (_MOST_COST - _LEAST_COST) / sentences.clip(1)
        fidelity *= 1 - cost * hallucination
        lengths = (self._lengths[row] for row in places)
        fidelity *= _fluency(captions) * list(map(_fullness, texts, lengths))
        phrases = {
            "invented": [list(dict.fromkeys(s.words for s in one.invented)) for one in found],
            "missed": [list(dict.fromkeys(s.words for s in one.missed)) for one in found],
        }
        return Statistics(np.column_stack([coverage, hallucination, fidelity]), phrases=phrases)

    def aggregate(self, totals: Floats, clips: int) -> Mapping[str, Floats]:
        return dict(zip(SCORES, totals.T / clips, strict=True))


def _fluency(captions: Captions) -> Floats:
    kept = np.ones(len(captions))
    for row, reason in enumerate(broken.reasons(captions)):
        if reason:
            usual = _KEPT_IF_FLAGGED if faults([captions[row].tokens])[0] else _KEPT_IF_BROKEN
            kept[row] = _KEPT_IF_NO_CAPTION.get(reason, usual)
    return kept


def _fullness(caption: Caption, longest_reference: int) -> float:
    """From 0 to 1. The style of a telegram costs by degrees, even where nothing is broken."""
    text, tokens = caption
    grammar = sum(token in FUNCTION_WORDS for token in tokens)
    terseness = max(_ENOUGH_GRAMMAR - (grammar - text.count(",")) / max(len(tokens), 1), 0)
    # A share cannot tell "dog barking" from twenty keywords, so the missing words count too.
    lacking_grammar = max(_ENOUGH_GRAMMAR / 2 * len(tokens) - grammar, 0)
    lacking_words = max(min(_ENOUGH_WORDS, longest_reference) - len(tokens), 0)
    return math.exp(-0.8 * terseness - 0.15 * lacking_grammar - 0.04 * lacking_words)
