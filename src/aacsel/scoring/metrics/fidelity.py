"""`coverage`, `hallucination` and `fidelity`. docs/fidelity.md gives the method and figures."""

from __future__ import annotations

import math
import zlib
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from aacsel.api import Caption, Clip, Statistics
from aacsel.scoring import broken
from aacsel.scoring.broken.chat import REFUSAL
from aacsel.scoring.estimates.fluency.words import FUNCTION_WORDS
from aacsel.scoring.metrics.sentences import SentenceModel
from aacsel.scoring.ngrams import Floats
from aacsel.scoring.rows import Needed, Rows, indices
from aacsel.scoring.sounds.findings import Scene
from aacsel.scoring.sounds.similarity import Vectors, word_space
from aacsel.scoring.sounds.vocabulary import COMMON
from aacsel.scoring.tokenizer import prepare
from aacsel.support.cache import digest

if TYPE_CHECKING:
    from aacsel.builtin.metrics import SentenceOptions

SCORES = ("coverage", "hallucination", "fidelity")
_REVISION = 1  # Raise it with any change here or in `sounds` that can change a score.

_MEANING = 0.55
"""Its weight in a caption's content. Coverage has the rest."""
_LEAST_COST, _MOST_COST = 0.05, 0.65
"""Of hallucination. One sentence pays for it in meaning already, and a paragraph does not."""
_KEPT_IF_BROKEN = 0.7
_KEPT_IF_NO_CAPTION = {broken.KEYWORDS: 0.4, REFUSAL: 0.0}
_ENOUGH_GRAMMAR, _ENOUGH_WORDS = 0.3, 6
"""Below this share of function words, or this length, people find a caption terse."""


class Fidelity:
    def __init__(
        self,
        references: Sequence[Sequence[Caption]],
        options: SentenceOptions,
        clips: Sequence[Clip],
    ) -> None:
        self._model = model = SentenceModel(options.model)
        self._space = word_space(model)
        self._texts = [[caption.text for caption in clip] for clip in references]
        self._lengths = [max(len(one.tokens) for one in clip) for clip in references]
        self._tags = [clip.tags for clip in clips]
        self._scenes: dict[int, tuple[Scene, Vectors]] = {}
        """Made on first use, since a training batch needs few. With the mean reference."""
        # The signature's own digest of the references is blind to punctuation and to tags.
        heard = sorted((sorted(a), sorted(b)) for a, b in zip(self._texts, self._tags, strict=True))
        rules = f"{_REVISION}.{zlib.crc32(COMMON.read_text('utf-8').encode()):08x}.{broken.VERSION}"
        self.version = f"{rules}+{model.name}@{model.identity[:8]}+text-{digest(heard)[:8]}"

    def _prepare(self, rows: Sequence[int]) -> None:
        new = [row for row in dict.fromkeys(rows) if row not in self._scenes]
        self._space.learn(text for row in new for text in (*self._texts[row], *self._tags[row]))
        vectors = iter(self._model.embed([text for row in new for text in self._texts[row]]))
        for row in new:
            mean = np.mean([next(vectors) for _ in self._texts[row]], axis=0)
            self._scenes[row] = Scene(self._texts[row], self._tags[row], self._space), mean

    def statistics(
        self, captions: Sequence[Caption], needed: Needed, rows: Rows = None
    ) -> Statistics:
        places = indices(rows, len(captions)).tolist()
        self._prepare(places)
        self._space.learn(caption.text for caption in captions)
        scenes, means = zip(*(self._scenes[row] for row in places), strict=True)
        found = [scene.judge(one.text) for scene, one in zip(scenes, captions, strict=True)]
        # A sentence of framing, denials or inventions would move the embedding either way.
        texts = [one.supported_text for one in found]
        meaning = np.einsum("ij,ij->i", self._model.embed(texts), means).clip(0, 1)
        coverage, hallucination, sentences = np.array([one[:3] for one in found]).T
        fidelity = _MEANING * meaning + (1 - _MEANING) * coverage
        fidelity *= 1 - hallucination * (
            _MOST_COST - (_MOST_COST - _LEAST_COST) / sentences.clip(1)
        )
        lengths = (self._lengths[row] for row in places)
        fidelity *= list(map(_fluency, texts, broken.reasons(captions), lengths))
        phrases = {
            "invented": [list(dict.fromkeys(s.words for s in one.invented)) for one in found],
            "missed": [list(dict.fromkeys(s.words for s in one.missed)) for one in found],
        }
        return Statistics(np.column_stack([coverage, hallucination, fidelity]), phrases=phrases)

    def aggregate(self, totals: Floats, clips: int) -> Mapping[str, Floats]:
        return dict(zip(SCORES, totals.T / clips, strict=True))


def _fluency(text: str, fault: str | None, longest_reference: int) -> float:
    """From 0 to 1. The style of a telegram costs by degrees, even where nothing is broken."""
    tokens = prepare(text).tokens
    grammar = sum(token in FUNCTION_WORDS for token in tokens)
    terseness = max(_ENOUGH_GRAMMAR - (grammar - text.count(",")) / max(len(tokens), 1), 0)
    lacking_grammar = max(_ENOUGH_GRAMMAR / 2 * len(tokens) - grammar, 0)
    lacking_words = max(min(_ENOUGH_WORDS, longest_reference) - len(tokens), 0)
    kept = _KEPT_IF_NO_CAPTION.get(fault, _KEPT_IF_BROKEN) if fault else 1
    return kept * math.exp(-0.8 * terseness - 0.15 * lacking_grammar - 0.04 * lacking_words)
