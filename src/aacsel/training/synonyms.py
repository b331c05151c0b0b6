"""Synonym substitution: one noun in some of a batch's captions, keeping number and a/an."""

from __future__ import annotations

import re
from collections.abc import Sequence
from random import Random

from aacsel.training.thesaurus import Thesaurus

# After these, a word is a verb or belongs to one, whatever it is elsewhere.
_BEFORE_VERB = frozenset(
    {"to", "someone", "somebody", "something", "it", "he", "she", "they", "people", "who", "that"}
)
_DETERMINERS = frozenset(
    {"a", "an", "the", "some", "another", "several", "many", "two", "three", "his", "her", "their"}
)
_VERBS_TOO = frozenset({"wind", "sink", "rock", "crowd", "phone", "store", "storm", "alarm", "bag"})
_VOWEL_SOUND = re.compile(r"(?!uni|use|eu|one)[aeiou]|hour|heir|honest")


def plural(noun: str) -> str:
    if re.search("(s|x|z|ch|sh)$", noun):
        return f"{noun}es"
    if noun.endswith("man"):
        return f"{noun[:-3]}men"
    return re.sub("(?<=[^aeiou])y$", "ie", noun) + "s"


def alternatives(word: str, thesaurus: Thesaurus) -> tuple[str, ...]:
    """Synonyms of a singular or a regular plural noun, in the same number."""
    for singular in (word[:-1], word[:-2], f"{word[:-3]}y"):
        if singular and plural(singular) == word and (found := thesaurus(singular)):
            return tuple(map(plural, found))
    return thesaurus(word)


def _is_used_as_noun(words: Sequence[str], index: int) -> bool:
    word, before = words[index], words[index - 1] if index else None
    if before is None or before in _DETERMINERS:
        return True
    may_be_verb = word in _VERBS_TOO or word.removesuffix("s") in _VERBS_TOO
    return before not in _BEFORE_VERB and not may_be_verb


def substitute_one(caption: str, thesaurus: Thesaurus, random: Random) -> str | None:
    """The lower-case caption with one noun replaced, or None if no noun of it has a synonym."""
    words = caption.split()
    places = [
        index
        for index, word in enumerate(words)
        if _is_used_as_noun(words, index) and alternatives(word, thesaurus)
    ]
    if not places:
        return None
    index = random.choice(places)
    words[index] = random.choice(alternatives(words[index], thesaurus))
    if index and words[index - 1] in ("a", "an"):
        words[index - 1] = "an" if _VOWEL_SOUND.match(words[index]) else "a"
    return " ".join(words)


def substitute(
    captions: Sequence[str], share: float, thesaurus: Thesaurus, random: Random
) -> list[str]:
    """The batch with `share` of its captions changed, or as many as can be."""
    result, remaining = list(captions), round(share * len(captions))
    for index in random.sample(range(len(captions)), len(captions)):
        if remaining and (changed := substitute_one(captions[index], thesaurus, random)):
            result[index], remaining = changed, remaining - 1
    return result
