"""What a caption invents and misses. docs/fidelity.md gives the method and its accuracy."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from aacsel.scoring.sounds.mentions import DENIED, HEDGED, Clause, Mention, asserted, read
from aacsel.scoring.sounds.similarity import WordSpace
from aacsel.scoring.sounds.vocabulary import DETAIL, RAREST, vocabulary, word_weights

_INDIRECT = 0.25
"""The doubt of a claim that the references only make plausible, as "music" does a banjo."""
_UNSUPPORTED = 0.5
"""From this doubt on, a claim is invented."""


class Sound(NamedTuple):
    """A clause's words for one sound."""

    name: str
    mentions: list[Mention]
    clause: Clause
    text: str

    @property
    def stance(self) -> float:
        return self.mentions[0].stance

    @property
    def words(self) -> str:
        """As written, and for a denial with the words that deny it."""
        span = self.mentions[0].start, self.mentions[-1].end
        return self.text[slice(*(self.clause.span if self.stance == DENIED else span))]


class Findings(NamedTuple):
    coverage: float
    hallucination: float
    sentences: int
    """How many of its sentences claim a sound."""
    invented: list[Sound]
    """Claims that nothing supports, and denials of what is there."""
    missed: list[Sound]
    """Those that most references hear come first."""
    supported_text: str
    """The sentences with more supported sounds than invented ones, or else all of them."""


def sounds_in(text: str, space: WordSpace) -> list[Sound]:
    """Each clause's listed sounds. A clause without any may name one in other words."""
    found = []
    for clause in read(text):
        named: dict[tuple[str, float], list[Mention]] = defaultdict(list)
        for mention in clause.mentions:
            if mention.is_sound:
                named[mention.sound, mention.stance].append(mention)
        unlisted = [m for m in clause.mentions if not m.sound and m.lemma in space.soundness]
        if unlisted and not named:
            best = max(unlisted, key=lambda mention: space.soundness[mention.lemma])
            is_heard = clause.is_heard and best.stance != HEDGED
            if is_heard or space.soundness[best.lemma] > 0:
                named[best.lemma, best.stance] = [m for m in unlisted if m.stance == best.stance]
        found += [Sound(name, own, clause, text) for (name, _), own in named.items()]
    return found


def _undenied(text: str, sentences: Collection[tuple[int, int]]) -> str:
    """Those sentences, or else all that assert anything, each once and without its denials."""
    letters = list(text)
    kept: dict[tuple[int, int], None] = {}
    for clause in read(text):
        if all(mention.stance == DENIED for mention in clause.mentions):
            letters[slice(*clause.span)] = [""] * len(range(*clause.span))
        elif clause.sentence in sentences or not sentences:
            kept[clause.sentence] = None
    return " ".join(dict.fromkeys("".join(letters[start:end]).strip() for start, end in kept))


def _shares(texts: Sequence[str]) -> tuple[list[Mention], NDArray[np.float64]]:
    """The distinct words that the texts assert, and [words, texts]: their weight in each text."""
    rows: dict[Mention, int] = {}
    places = [[rows.setdefault(word, len(rows)) for word in asserted(text)] for text in texts]
    shares = np.zeros((len(rows), len(texts)))
    for column, own in enumerate(places):
        shares[own, column] = 1
    shares *= np.array([word_weights().get(word.lemma, RAREST) for word in rows])[:, None]
    return list(rows), shares / shares.sum(axis=0).clip(1)


def mutual_coverage(texts: Sequence[str], space: WordSpace) -> NDArray[np.float64]:
    """[texts, texts]: the `coverage` of each, with each as its one reference."""
    space.learn(texts)
    words, shares = _shares(texts)
    credits = space.credits(words, words)
    best = [credits[own > 0].max(axis=0, initial=0) for own in shares.T]
    return np.asarray(np.reshape(best, shares.T.shape) @ shares)


class Scene:
    """What a clip's references and tags say. `space` must have learnt every text."""

    def __init__(self, references: Sequence[str], tags: Sequence[str], space: WordSpace) -> None:
        self._space = space
        self._words, shares = _shares([*references, *tags])
        self._present = {word.sound for word in self._words if word.is_sound}
        self._with_wider = set().union(*map(vocabulary().with_wider, self._present))
        # A word counts as often as references have it. A tag may name what nobody can hear.
        self._weights = shares[:, : len(references)].sum(axis=1)
        self._weights /= self._weights.sum() or 1
        by_reference = [
            {sound.name: sound for sound in sounds_in(text, space)[::-1] if sound.stance != DENIED}
            for text in references
        ]
        votes = Counter(name for own in by_reference for name in reversed(own))
        first = {name: sound for own in by_reference[::-1] for name, sound in own.items()}
        self.heard = [first[name] for name, _ in votes.most_common()]

    def judge(self, caption: str) -> Findings:
        sounds, said = sounds_in(caption, self._space), asserted(caption)
        claims = [(sound, self._doubt(sound)) for sound in sounds if sound.stance != DENIED]
        claims += [
            (sound._replace(name=f"no {sound.name}"), 1)
            for sound in sounds
            if sound.stance == DENIED and self._contradicts(sound.clause)
        ]
        # In "birds chirp", the birds vouch for the chirping.
        vouched = {sound.clause.span for sound, doubt in claims if not doubt}
        right: dict[str, float] = defaultdict(float)
        wrong: dict[str, float] = defaultdict(float)
        invented: dict[str, Sound] = {}
        balance: Counter[tuple[int, int]] = Counter()
        for sound, doubt in claims:
            is_supported = doubt < _UNSUPPORTED and sound.clause.span in vouched
            if is_supported:
                doubt = _INDIRECT * self._has_stray_source(sound.clause)
            elif doubt >= _UNSUPPORTED:
                invented.setdefault(sound.name, sound)
            balance[sound.clause.sentence] += is_supported - (doubt >= _UNSUPPORTED)
            # A claim that is only plausible earns nothing, or it would dilute the inventions.
            right[sound.name] = max(right[sound.name], is_supported * (1 - doubt) * sound.stance)
            wrong[sound.name] = max(wrong[sound.name], doubt * abs(sound.stance))
        credits = self._space.credits(said, self._words).max(axis=0, initial=0)
        return Findings(
            min(float(credits @ self._weights), 1),
            sum(wrong.values()) / max(sum(right.values()) + sum(wrong.values()), 1),
            len(balance),
            list(invented.values()),
            self._missed(said),
            _undenied(caption, +balance),
        )

    def _has_stray_source(self, clause: Clause) -> bool:
        """As in "a dolphin speaks", where the scene has speech and nothing like a dolphin."""
        soundness = self._space.soundness
        unlisted = (m for m in clause.mentions if not m.sound and soundness.get(m.lemma, 0) > 0)
        return any(self._likeness([mention], clause, self._words) < 1 for mention in unlisted)

    def _missed(self, said: Sequence[Mention]) -> list[Sound]:
        covered = set().union(*(vocabulary().says(word.sound) for word in said if word.is_sound))
        left = (sound for sound in self.heard if sound.name not in covered)
        return [one for one in left if self._likeness(one.mentions, one.clause, said) < 1]

    def _likeness(self, own: Sequence[Mention], clause: Clause, words: Sequence[Mention]) -> float:
        """From 1 on, the model takes a clause's `own` words for one of `words`.

        It finds a cat very like a dog, and "flies" like "a helicopter flies". So a listed word is
        compared only with unlisted ones that its clause lacks.
        """
        if own[0].sound:
            beside = {mention.lemma for mention in clause.mentions}
            words = [word for word in words if not word.sound and word.lemma not in beside]
        if not words:
            return 0
        return float(self._space.similarity(own, words).max()) / self._space.same

    def _doubt(self, claim: Sound) -> float:
        """From 0, for a sound that is there, to 1 for one that is like nothing in the scene."""
        if claim.name in self._with_wider:
            return 0
        likeness = self._likeness(claim.mentions, claim.clause, self._words)
        if likeness >= 1:
            return 0
        # "An animal growls" makes a dog plausible, unless another reference hears a cat.
        known = vocabulary()
        rivals = self._with_wider - known.with_wider(claim.name)
        vague = (known.explains(claim.name) & self._present).difference(
            *map(known.explains, rivals)
        )
        if vague or any(claim.name in known.says(sound) for sound in self._present):
            return _INDIRECT
        return min(_UNSUPPORTED + 1 - likeness, 1)

    def _contradicts(self, clause: Clause) -> bool:
        """All that it denies must be there: "no train whistle" is true of a train without one."""
        denied = (m for m in clause.mentions if m.stance == DENIED and m.sound != DETAIL)
        return all(
            m.sound in self._with_wider or self._likeness([m], clause, self._words) >= 1
            for m in denied
        )
