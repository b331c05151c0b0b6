"""Watch a model's wording during SCST, which can raise its reward with a few stock phrases."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from random import Random

import torch

from aacsel.api import ModelTraits
from aacsel.decoding.search import roll_out
from aacsel.scoring.wording import Wording
from aacsel.training.batches import Row
from aacsel.training.inputs import Inputs
from aacsel.training.model import Model

log = logging.getLogger(__name__)

STEPS_BETWEEN_CHECKS = 100
_CLIPS, _CLIPS_AT_ONCE = 200, 16
_VOCABULARY_KEPT, _FEWEST_LOST = 0.75, 10
_STOCK_SHARE, _STOCK_GROWTH, _FEWEST_CLIPS = 0.5, 0.25, 20


def collapse(start: Wording, now: Wording, clips: int) -> str | None:
    """How the wording has collapsed since the start, if it has."""
    lost = start.vocabulary - now.vocabulary
    if now.vocabulary < _VOCABULARY_KEPT * start.vocabulary and lost >= _FEWEST_LOST:
        return f"its vocabulary fell from {start.vocabulary} words to {now.vocabulary}"
    phrases = {"start": (start.opening, now.opening), "end": (start.ending, now.ending)}
    for verb, (before, after) in phrases.items():
        if clips >= _FEWEST_CLIPS and after.share >= max(
            _STOCK_SHARE, before.share + _STOCK_GROWTH
        ):
            return (
                f'{after.share:.0%} of its captions {verb} "{after.text}", where at most '
                f"{before.share:.0%} did at first"
            )
    return None


class WordingWatch:
    """Captions the same training clips greedily each time. Make it before the model changes."""

    def __init__(
        self, model: Model, examples: Sequence[Row], inputs: Inputs, max_tokens: int
    ) -> None:
        self._model, self._inputs = model, inputs
        self._max_tokens = int(min(max_tokens, ModelTraits.of(model).max_tokens))
        self._rows = Random(0).sample(examples, min(len(examples), _CLIPS))
        self._warned = False
        self.start = self._measure()

    def check(self, where: str) -> Wording:
        """The wording now. The first collapse gets a warning."""
        now = self._measure()
        if not self._warned and (how := collapse(self.start, now, len(self._rows))):
            self._warned = True
            log.warning(
                "%s: the wording has collapsed. On %d training clips, %s. Under [scst], raise "
                "the anchor's weight, or take fewer steps.",
                *(where, len(self._rows), how),
            )
        return now

    @torch.no_grad()
    def _measure(self) -> Wording:
        model, rows, limit = self._model, self._rows, self._max_tokens
        batches = (rows[i : i + _CLIPS_AT_ONCE] for i in range(0, len(rows), _CLIPS_AT_ONCE))
        texts = []
        for loaded in filter(None, self._inputs.stream(batches)):
            end, draws = model.vocabulary.end_token, torch.zeros(len(loaded), limit)
            hypotheses = model.hypotheses([features for _, features in loaded])
            rolled = roll_out(hypotheses, end, limit, samples=0, greedy=True, draws=draws)
            texts += [model.vocabulary.decode(tokens) for ((tokens, _),) in rolled]
        return Wording.of(texts)


def wording_figures(wording: Wording) -> dict[str, float]:
    return {
        "vocabulary": wording.vocabulary,
        "distinct_captions": wording.distinct_captions,
        "words_per_caption": wording.words_per_caption,
        "commonest_opening": wording.opening.share,
        "commonest_ending": wording.ending.share,
    }
