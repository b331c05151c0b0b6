"""How nearly one word says another, by the vocabulary and by a sentence model."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import cache

import numpy as np

from aacsel.scoring.metrics.base import Vectors
from aacsel.scoring.metrics.sentences import SentenceModel
from aacsel.scoring.sounds.mentions import Mention, read
from aacsel.scoring.sounds.vocabulary import DETAIL, FRAMING, vocabulary

_CHANCE_MATCHES = 0.003
"""The share of pairs of unrelated sounds' words that may pass for the same."""
_NEIGHBOURS = 3


class WordSpace:
    """A sentence model's view of single words. Its scale comes from the vocabulary's own words.

    Without a model, a word is like no other, and only listed words are sounds.
    """

    def __init__(self, model: SentenceModel | None) -> None:
        self._model, words = model, vocabulary().common_words
        self._vectors: dict[str, Vectors] = {}
        self.soundness: dict[str, float] = {}
        """How much nearer a word is to listed sounds than to other listed words, over `same`."""
        self.same = 1.0
        """The similarity from which two words count as one."""
        if model is None:
            return
        listed = model.embed(list(words))
        # Some models put all words in a narrow cone, so similarity is taken about their centre.
        self._centre = listed.mean(axis=0)
        listed, sounds = self._centred(listed), np.array(list(words.values()))
        is_sound = ~np.isin(sounds, (DETAIL, FRAMING))
        self._anchors = listed[is_sound], listed[~is_sound]
        names, index = np.unique(sounds[is_sound], return_inverse=True)
        related = np.array([[_credit(a, b) > 0 for b in names.tolist()] for a in names.tolist()])
        unrelated = ~(related | related.T)[np.ix_(index, index)]
        chance = (listed[is_sound] @ listed[is_sound].T)[unrelated]
        self.same = max(float(np.quantile(chance, 1 - _CHANCE_MATCHES)), 1e-6)

    def _centred(self, vectors: Vectors) -> Vectors:
        vectors = vectors - self._centre
        return np.asarray(vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-12))

    def learn(self, texts: Iterable[str]) -> None:
        """Embed the texts' new words, in one batch. The other methods know no others."""
        lemmas = {m.lemma for text in texts for clause in read(text) for m in clause.mentions}
        if self._model and (new := sorted(lemmas.difference(self._vectors))):
            vectors = self._centred(self._model.embed(new))
            sounds, others = (np.sort(vectors @ a.T)[:, -_NEIGHBOURS:] for a in self._anchors)
            margins = (sounds - others).mean(axis=1) / self.same
            self._vectors.update(zip(new, vectors, strict=True))
            self.soundness.update(zip(new, margins.tolist(), strict=True))

    def similarity(self, first: Sequence[Mention], second: Sequence[Mention]) -> Vectors:
        """[first, second], by the model alone."""
        if not (self._model and first and second):
            equal = [a.lemma == b.lemma for a in first for b in second]
            return np.array(equal, np.float32).reshape(len(first), len(second))
        rows, columns = (np.array([self._vectors[m.lemma] for m in ms]) for ms in (first, second))
        return np.asarray(rows @ columns.T)

    def credits(self, said: Sequence[Mention], heard: Sequence[Mention]) -> Vectors:
        """[said, heard], from 0 to 1: how nearly each said word gives each heard one."""
        credits = self.similarity(said, heard).clip(0, 1)
        sounds = [(column, m.sound) for column, m in enumerate(heard) if m.is_sound]
        for row, mention in zip(credits, said, strict=True):
            for column, sound in sounds if mention.is_sound else ():
                if credit := _credit(mention.sound, sound):
                    row[column] = max(row[column], credit)
        # A hedged word earns half, unless the reference hedges it too.
        ours, theirs = (np.array([m.stance for m in ms], np.float32) for ms in (said, heard))
        return np.asarray(credits * (ours[:, None] / theirs).clip(max=1))


word_space = cache(WordSpace)


@cache
def _credit(said: str, heard: str) -> float:
    """For a dog: 1 for "a dog" or "a poodle", 0.5 for "an animal". For a hum, 0.8 for "a buzz"."""
    known = vocabulary()
    if heard in known.says(said):
        return 1.0 if heard in known.with_wider(said) else 0.8
    return 0.5 if said in known.says(heard) | known.explains(heard) else 0.0
