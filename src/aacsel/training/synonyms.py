"""Synonym substitution: one noun in some of an epoch's captions, keeping number and a/an.

The synonyms come from a small built-in table, or from WordNet through nltk.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Container, Sequence
from functools import cache
from itertools import product
from random import Random
from typing import Any

from aacsel.scoring.official.wordnet import open_wordnet
from aacsel.training.nouns import MASS_NOUNS, article, follows_a, plural, singulars, stands_as_noun
from aacsel.training.stages import Synonyms


def _table(text: str) -> dict[str, tuple[str, ...]]:
    """Entries such as `car: auto automobile`, divided by bars or lines."""
    entries = (entry.partition(":") for entry in text.replace("\n", "|").split("|"))
    return {noun.strip(): tuple(others.split()) for noun, _, others in entries if noun.strip()}


# What the frequent nouns of sound captions mean there. Model-written, and checked against WordNet.
# WordNet ranks senses by their use in print, where a lid is an eyelid and a pop is a father, and it
# lists "motortruck" beside "truck". So for these nouns, the words to take from it are named.
SYNONYMS = _table("""
adult: grownup | airplane: plane aeroplane | alarm: alert | animal: creature beast
applause: clapping | assortment: variety | auto: car automobile | automobile: car auto | axe: ax
baby: infant | basement: cellar | basin: washbasin | bathroom: lavatory | bathtub: tub | beep: bleep
belch: burp | bicycle: bike | brook: creek | bucket: pail | burp: belch | bus: coach
cafe: coffeehouse | car: auto automobile | cargo: freight | carpet: rug | child: kid youngster
city: metropolis | clang: clank | clank: clang | cloth: fabric | clunk: thud thump | coast: seashore
creature: animal | creek: brook | cupboard: | downpour: cloudburst | drain: drainpipe
drip: trickle dribble | echo: reverberation | entryway: entrance | explosion: detonation
fabric: cloth | fashion: manner | faucet: spigot | firework: pyrotechnic | floor: flooring
footstep: footfall step | forest: woodland | freeway: expressway motorway | garbage: refuse
groan: moan | ground: earth | gull: seagull | gust: blast | helicopter: chopper | individual: person
infant: baby | intensity: strength | jeep: | kid: child youngster | kind: sort
loudspeaker: speaker | manner: fashion | melody: tune | microphone: mike | moan: groan
moment: instant | motorboat: powerboat | motorcycle: bike | movement: motion | ocean: sea
pace: rate | pail: bucket | pause: break | pavement: paving | person: individual | phone: telephone
pig: hog | pipe: tube | place: spot | plane: airplane aeroplane | railroad: railway | rain: rainfall
rainfall: rain | rate: pace | restaurant: eatery | reverberation: echo | rhythm: beat | rock: stone
rumble: rumbling | scream: shriek screech | sea: ocean | seagull: gull | shop: store
shout: yell cry | shriek: scream screech | sidewalk: pavement | silence: quiet | singer: vocalist
snake: serpent | somebody: someone | someone: somebody | sort: kind | speed: velocity | stair: step
staircase: stairway | stone: rock | store: shop | stream: watercourse | subway: metro | taxi: cab
telephone: phone | television: tv | thud: thump clunk | thump: thud clunk | tire: tyre | toad:
toilet: commode | trash: rubbish | trolley: | tune: melody | tv: television | variety: assortment
violin: fiddle | volume: loudness | weaponry: | yell: shout cry
""")
"""Words that share a WordNet sense with the noun. An empty entry leaves the noun alone."""

NEIGHBOURS = _table("""
bird: songbird | container: receptacle | crowd: throng | engine: motor | insect: bug
machine: device | man: guy | motor: engine | noise: sound | object: item | road: roadway
street: road | truck: lorry | water: liquid | wind: breeze | woman: lady
""")
"""For nouns that have no synonym there: words a step or three away in WordNet's hierarchy."""


Thesaurus = Callable[[str], tuple[str, ...]]
"""Gives the synonyms of a singular noun, and nothing for any other word."""

# Model-written for sound captions. A word before the colon is hardly ever a verb in them, and
# its synonyms are as countable as it is.
_BUILTIN = _table("""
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
""")


def builtin(word: str) -> tuple[str, ...]:
    return _BUILTIN.get(word, ())


class WordNet:
    """Single words that share the sense which a noun has in sound captions."""

    def __init__(self) -> None:
        self._wordnet = open_wordnet()
        self._synonyms = cache(self._look_up)

    def __call__(self, word: str) -> tuple[str, ...]:
        return self._synonyms(word)

    def neighbours(self, word: str) -> tuple[str, ...]:
        """The nearest words to a noun such as "water", which has no synonym."""
        return NEIGHBOURS.get(word, ())

    def _look_up(self, word: str) -> tuple[str, ...]:
        meanings = self._meanings(word)
        if word in SYNONYMS:
            listed = {name.lower() for meaning in meanings for name in meaning.lemma_names()}
            return tuple(name for name in SYNONYMS[word] if name in listed)
        # Any other noun must leave no doubt, and its synonym must be in use and mean the same.
        if len(meanings) != 1 or not self._is_plain_noun(word) or not _is_a_thing(meanings[0]):
            return ()
        return tuple(
            name
            for lemma in meanings[0].lemmas()
            if (name := lemma.name()) != word
            and lemma.count()
            and self._is_plain_noun(name)
            and self._meanings(name)[:1] == meanings
        )

    def _meanings(self, word: str) -> list[Any]:
        """Its senses as a noun, the commonest first."""
        return [lemma.synset() for lemma in self._wordnet.lemmas(word, "n")]

    def _is_plain_noun(self, word: str) -> bool:
        """A common noun in the singular, which is mostly used as one."""
        if len(word) < 3 or not (word.isalpha() and word.islower()) or word.endswith(("s", "ing")):
            return False
        lemmas = [lemma for lemma in self._wordnet.lemmas(word) if lemma.name() == word]
        as_noun = sum(lemma.count() + 1 for lemma in lemmas if lemma.synset().pos() == "n")
        otherwise = sum(lemma.count() + 1 for lemma in lemmas) - as_noun
        return bool(as_noun > 2 * otherwise and self._wordnet.morphy(word, "v") in (None, word))


def _is_a_thing(meaning: Any) -> bool:
    """Objects, animals and people can be counted. Other synonyms often differ in that."""
    return any(kind.name() == "whole.n.02" for path in meaning.hypernym_paths() for kind in path)


def load_thesaurus(source: str) -> Thesaurus:
    return WordNet() if source == "wordnet" else builtin


def alternatives(word: str, thesaurus: Thesaurus) -> tuple[str, ...]:
    """Synonyms of a singular or plural noun, in the same number."""
    for singular in singulars(word):
        if found := thesaurus(singular):
            return tuple(plural(noun) for noun in found if noun not in MASS_NOUNS)
    return thesaurus(word)


def _fitting(words: Sequence[str], index: int, thesaurus: Thesaurus) -> Sequence[str]:
    found = alternatives(words[index], thesaurus)
    if not (found and stands_as_noun(words, index)):
        return ()
    is_counted = follows_a(words, index) and words[index] not in MASS_NOUNS
    return [noun for noun in found if not (is_counted and noun in MASS_NOUNS)]


def substitute_one(
    caption: str, thesaurus: Thesaurus, random: Random, kept: Container[str] = ()
) -> tuple[str, str] | None:
    """The lower-case caption with one noun replaced, and that noun. None if none can be."""
    words = caption.split()
    open_places = (i for i, word in enumerate(words) if word not in kept)
    places = {i: found for i in open_places if (found := _fitting(words, i, thesaurus))}
    if not places:
        return None
    index = random.choice(list(places))
    noun, words[index] = words[index], random.choice(places[index])
    if index and words[index - 1] in ("a", "an"):
        words[index - 1] = article(words[index])
    return " ".join(words), noun


def substitute(
    captions: Sequence[str], options: Synonyms, thesaurus: Thesaurus, random: Random
) -> list[str]:
    """An epoch's captions, with as many changed as `share` and `keep` allow."""
    result, remaining = list(captions), round(options.share * len(captions))
    uses = Counter(word for caption in captions for word in caption.split())
    spare = {word: int(round(count * (1 - options.keep), 6)) for word, count in uses.items()}
    kept = {word for word, count in spare.items() if not count}
    order = random.sample(range(len(captions)), len(captions))
    sources: list[Thesaurus] = [thesaurus]
    if isinstance(thesaurus, WordNet):
        # True synonyms come first, but reach only about half of real captions.
        sources.append(thesaurus.neighbours)
    for source, index in product(sources, order):
        is_due = remaining and result[index] == captions[index]
        if is_due and (changed := substitute_one(captions[index], source, random, kept)):
            result[index], noun = changed
            remaining, spare[noun] = remaining - 1, spare[noun] - 1
            if not spare[noun]:
                kept.add(noun)
    return result
