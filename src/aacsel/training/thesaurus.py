"""Synonyms of nouns: a small built-in table, or WordNet through nltk."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import Any

from aacsel.api import AacselError

Thesaurus = Callable[[str], tuple[str, ...]]
"""Gives the synonyms of a singular noun, and nothing for any other word."""

# Model-written for sound captions. A word before the colon is hardly ever a verb in them, and
# its synonyms are as countable as it is.
_TABLE = """
aircraft: airplane plane | airplane: plane aeroplane | alarm: alert | animal: creature beast
area: place zone | audience: crowd | automobile: car | baby: infant | bag: sack | bicycle: bike
bird: songbird | boat: vessel | boy: lad | bucket: pail | building: structure | car: automobile
cat: feline | city: town | clock: timepiece | container: receptacle | conversation: discussion
creek: brook stream | crowd: throng | device: gadget appliance | dog: hound canine
engine: motor | faucet: spigot | forest: woodland | highway: motorway freeway
horse: steed | infant: baby | insect: bug | kid: youngster | lady: woman | machine: apparatus
melody: tune | motor: engine | motorcycle: motorbike | object: item | ocean: sea
pavement: sidewalk | person: individual | phone: telephone | pig: hog | plane: airplane
road: roadway street | rock: stone | roof: rooftop | rooster: cockerel | room: chamber
sea: ocean | sink: basin | song: tune melody | store: shop | storm: tempest | street: road
telephone: phone | television: tv | toilet: lavatory | tool: implement | truck: lorry
vehicle: automobile | wind: breeze | wood: timber
"""
_BUILTIN = {
    noun.strip(): tuple(synonyms.split())
    for line in _TABLE.strip().splitlines()
    for noun, _, synonyms in (entry.partition(":") for entry in line.split("|"))
}


def builtin(word: str) -> tuple[str, ...]:
    return _BUILTIN.get(word, ())


class WordNet:
    """Single words that share the noun's commonest sense, and have it as their own commonest."""

    def __init__(self) -> None:
        from nltk.corpus import wordnet

        try:
            wordnet.ensure_loaded()
        except LookupError as error:
            raise AacselError(
                "WordNet is not installed. Run `python -m nltk.downloader wordnet omw-1.4`, or "
                'set the source of synonyms to "builtin".'
            ) from error
        self._wordnet = wordnet
        self._synonyms = cache(self._look_up)

    def __call__(self, word: str) -> tuple[str, ...]:
        return self._synonyms(word)

    def _look_up(self, word: str) -> tuple[str, ...]:
        sense = self._noun_sense(word)
        names = [] if sense is None or len(word) < 3 else sense.lemma_names()
        return tuple(
            name
            for name in names
            if name != word
            and name.isalpha()
            and name.islower()
            and self._noun_sense(name) == sense
        )

    def _noun_sense(self, word: str) -> Any:
        """The commonest sense of a word that is nearly always a noun, else None."""
        lemmas = [lemma for lemma in self._wordnet.lemmas(word) if lemma.name() == word]
        nouns = [lemma for lemma in lemmas if lemma.synset().pos() == "n"]
        as_noun = sum(lemma.count() for lemma in nouns)
        otherwise = sum(lemma.count() + 1 for lemma in lemmas if lemma not in nouns)
        inflected_verb = self._wordnet.morphy(word, "v") not in (None, word)
        return nouns[0].synset() if as_noun > 5 * otherwise and not inflected_verb else None


def load_thesaurus(source: str) -> Thesaurus:
    return WordNet() if source == "wordnet" else builtin
