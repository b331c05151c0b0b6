"""The words for sounds, and how sounds relate. common.txt explains its own format.

sources.txt adds WordNet's animals, vehicles, instruments and machines.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache, lru_cache
from itertools import product
from pathlib import Path

from aacsel.scoring.estimates.arrays import read_arrays
from aacsel.scoring.estimates.spice import WORDNET
from aacsel.scoring.estimates.spice.wordnet import NOUN, VERB, WordNet

COMMON = Path(__file__).with_name("common.txt")
SOURCES = Path(__file__).with_name("sources.txt")
WEIGHTS = Path(__file__).with_name("weights.txt")
FRAMING, DETAIL = "framing", "detail"
RAREST = 9.0
"""The weight of a word that weights.txt lacks."""

Words = tuple[str, ...]

_LONGEST_PHRASE = 4
_NAME = re.compile(r"\w[\w ]*\w")


class Vocabulary:
    def __init__(self, tables: Iterable[Path] = (COMMON, SOURCES)) -> None:
        self.wordnet = WordNet(read_arrays(WORDNET))
        self.calls: set[str] = set()
        self.common_words: dict[str, str] = {}
        """The single words of common.txt, each with its sound, `FRAMING` or `DETAIL`."""
        self._wider: dict[str, list[str]] = {}
        self._implied: dict[str, set[str]] = defaultdict(set)
        self._made: dict[str, set[str]] = defaultdict(set)
        self._phrases: dict[int, dict[Words, str]] = {NOUN: {}, VERB: {}}
        self._openers: set[Words] = set()
        self._opens = lru_cache(1 << 16)(self._opens_phrase)
        self._forms = lru_cache(1 << 16)(self._forms_of)
        self._lookup = lru_cache(1 << 16)(self._entry)
        self.with_wider = cache(self._with_wider)
        self.says = cache(self._says)
        self.explains = cache(self._explains)
        for table in tables:
            for line in table.read_text(encoding="utf-8").splitlines():
                if line and not line.startswith("#"):
                    self._read(line, is_common=table == COMMON)

    def _read(self, line: str, is_common: bool) -> None:
        head, _, listed = line.partition(": ")
        sound, _, wider = head.partition(" < ")
        if head == "~":
            for one in listed.split(", "):
                self._implied[one].update(listed.split(", "))
        elif head.startswith(">"):
            self._implied[head[1:]].update(_NAME.findall(listed.partition("|")[0]))
            self._made[head[1:]].update(_NAME.findall(listed))
        elif head == "calls":
            self.calls.update(listed.split())
        else:
            self._wider[sound] = wider.split(", ") if wider else []
            for part, phrases in zip((NOUN, VERB), (listed or sound).split("|"), strict=False):
                for words in (tuple(re.split("[_-]", phrase)) for phrase in phrases.split()):
                    self._phrases[part].setdefault(words, sound)
                    if len(words) > 1:
                        self._openers.add(words[:2])
                    elif is_common:
                        self.common_words.setdefault(words[0], sound)

    def _with_wider(self, sound: str) -> frozenset[str]:
        """A duck is also a bird, and an animal."""
        return frozenset([sound]).union(*map(self.with_wider, self._wider.get(sound, ())))

    def _says(self, sound: str) -> frozenset[str]:
        """What naming it says too: wider sounds, near-synonyms, and the noises that it implies."""
        wider = self.with_wider(sound)
        return wider.union(*(self._implied.get(one, ()) for one in wider))

    def _explains(self, sound: str) -> frozenset[str]:
        """What a listener who cannot place it may write: "an animal" or "growling" for a dog."""
        return (self.with_wider(sound) - {sound}).union(self._made.get(sound, ()))

    def longest_at(self, words: Sequence[str], start: int) -> tuple[str, str, int]:
        """The sound that begins there (or `FRAMING`, `DETAIL` or ""), its lemma and length."""
        if self._opens(*words[start : start + 2]):
            for length in range(min(_LONGEST_PHRASE, len(words) - start), 1, -1):
                sound, lemma = self._lookup(tuple(words[start : start + length]))
                if sound:
                    return sound, lemma, length
        return *self._lookup((words[start],)), 1

    def _opens_phrase(self, first: str, second: str = "") -> bool:
        forms = self._forms
        nouns = product(forms(first, NOUN), forms(second, NOUN))
        verbs = product(forms(first, VERB), forms(second, VERB))
        return not (self._openers.isdisjoint(nouns) and self._openers.isdisjoint(verbs))

    def _entry(self, words: Words) -> tuple[str, str]:
        for part, phrases in self._phrases.items():
            for reading in product(*(self._forms(word, part) for word in words)):
                if reading in phrases:
                    return phrases[reading], " ".join(reading)
        word = words[0]
        # WordNet's irregular forms mix nouns with verbs, and would make a saw a see.
        lemma = self._forms(word, NOUN if word.endswith("s") else VERB)[-1]
        is_quality = self.wordnet.parts(lemma) and not self.wordnet.parts(lemma) & (NOUN | VERB)
        return DETAIL if is_quality and len(words) == 1 else "", lemma

    def _forms_of(self, word: str, part: int) -> Words:
        """The word as written, then its lemma."""
        lemma = self.wordnet.base(word, part)
        if lemma is None and not self.wordnet.parts(word):  # Such as "ringtones".
            lemma = word.removesuffix("s")
        return (word, lemma) if lemma else (word,)


@cache
def vocabulary() -> Vocabulary:
    return Vocabulary()


@cache
def word_weights() -> dict[str, float]:
    """By lemma, its inverse document frequency: "a kettle" says more than "a man"."""
    rows = (line.split() for line in WEIGHTS.read_text("utf-8").splitlines() if line[0] != "#")
    return {word.replace("_", " "): float(weight) for weight, *words in rows for word in words}
