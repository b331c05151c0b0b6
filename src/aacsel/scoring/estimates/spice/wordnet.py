"""WordNet's single words, and from them a word's features and lemmas for the network."""

from __future__ import annotations

from functools import cache

from aacsel.scoring.estimates.arrays import Arrays, unpack_lines

NOUN, VERB, ADJECTIVE, ADVERB = 1, 2, 4, 8
# The ways to read a word, which decide its lemma: "leaves" stays, or becomes "leaf" or "leave".
AS_WRITTEN, AS_PLURAL, AS_VERB = READINGS = range(3)

# The rules of detachment in WordNet's manual, morphy(7WN).
_DETACHMENTS = {
    NOUN: "s> ses>s xes>x zes>z ches>ch shes>sh men>man ies>y",
    VERB: "s> ies>y es>e es> ed>e ed> ing>e ing>",
    ADJECTIVE: "er> est> er>e est>e",
}
_RULES = {part: [rule.split(">") for rule in rules.split()] for part, rules in _DETACHMENTS.items()}
_ENDINGS = {part: tuple(ending for ending, _ in rules) for part, rules in _RULES.items()}


class WordNet:
    def __init__(self, arrays: Arrays) -> None:
        words = unpack_lines(arrays["words"])
        self._rows = dict(zip(words, range(len(words)), strict=True))
        self._parts = arrays["parts"].tobytes()
        self._counts = arrays["sense_counts"].tobytes()
        self._ends = arrays["sense_counts"].cumsum(dtype=int)
        self._synsets = arrays["synsets"]
        lines = map(str.split, unpack_lines(arrays["irregular"]))
        self._irregular = {word: bases for word, *bases in lines}
        self.senses = cache(self._senses)

    def parts(self, word: str) -> int:
        """The sum of the parts of speech under which the word is listed."""
        row = self._rows.get(word)
        return 0 if row is None else self._parts[row]

    def base(self, word: str, part: int) -> str | None:
        """What the word is an inflection of, when read as this part of speech."""
        for base in self._irregular.get(word, ()):
            if self.parts(base) & part:
                return base
        return self._detach(word, part, listed_as=part)

    def _senses(self, word: str) -> frozenset[int | str]:
        """The word itself, its synsets and those of its stem. Words that share any are synonyms."""
        senses: list[int | str] = [word]
        for form in (word, *self._stems(word)):
            if (row := self._rows.get(form)) is not None:
                end = self._ends[row]
                senses += self._synsets[end - self._counts[row] : end].tolist()
        return frozenset(senses)

    def _stems(self, word: str) -> list[str]:
        if word in self._irregular:
            return self._irregular[word]
        for part in _RULES:
            if stem := self._detach(word, part, listed_as=NOUN | VERB | ADJECTIVE | ADVERB):
                return [stem]
        return []

    def _detach(self, word: str, part: int, listed_as: int) -> str | None:
        if len(word) > 2 and word.endswith(_ENDINGS[part]) and not word.endswith("ss"):
            for ending, replacement in _RULES[part]:
                if word.endswith(ending):
                    stem = word[: -len(ending)] + replacement
                    if self.parts(stem) & listed_as:
                        return stem
        return None


def word_features(word: str, wordnet: WordNet) -> tuple[str, str, str, str]:
    """The word first. The others stand in for it when the model has not seen it."""
    inflects = sum(part for part in (NOUN, VERB, ADJECTIVE) if wordnet.base(word, part))
    shape = "letters" if word.isalpha() else "number" if word[:1].isdigit() else "mixed"
    return (
        f"word {word}",
        f"ending {word[-3:]}",
        f"shape {shape} {word[-1:]}",
        f"wordnet {wordnet.parts(word)} {inflects}",
    )


def regular_lemma(word: str, reading: int, wordnet: WordNet) -> str:
    """The model lists the lemmas on which the official tools differ from this."""
    if reading == AS_WRITTEN:
        return word
    base = wordnet.base(word, NOUN if reading == AS_PLURAL else VERB)
    return base or (word if word.endswith("ss") else word.removesuffix("s"))
