"""What the words of a path say: which split a file is for, and which system wrote it."""

from __future__ import annotations

import re
from collections.abc import Iterable

from aacsel.data.split import TEST, VALIDATION

TRAINING = "training"


def whole_words(words: str) -> re.Pattern[str]:
    """Any of the words, between separators or as the last word of a name such as `bartVal`."""
    any_case, titled = (joined.replace(" ", "|") for joined in (words, words.title()))
    return re.compile(rf"(?:(?<![^\W_])(?i:{any_case})|(?<=[a-z\d])(?:{titled}))(?![^\W_])")


# The first that fits decides, since DCASE calls Clotho's evaluation split development-testing.
_SPLIT_WORDS = {
    "val valid validation": VALIDATION,
    "test testing eval evaluation": TEST,
    "train training development analysis": TRAINING,
    "dev": VALIDATION,
}
_SPLITS = {whole_words(words): split for words, split in _SPLIT_WORDS.items()}
_NOT_A_NAME = whole_words(
    "pred preds prediction predictions predicted caption captions output outputs result results "
    "submission submissions " + " ".join(_SPLIT_WORDS)
)
_DATA_SETS = whole_words("clotho audiocaps dcase")


def split_named(part: str) -> str | None:
    return next((split for words, split in _SPLITS.items() if words.search(part)), None)


def system_parts(parts: Iterable[str]) -> list[str]:
    """The parts without the words that say nothing of the system: `a/preds_val` gives `a`."""
    gaps = r"[-_.\s]*(?:[(\[]?\0[)\]]?[-_.\s]*)+"
    pieces = (re.split(gaps, _NOT_A_NAME.sub("\0", part)) for part in parts)
    return [name for own in pieces if (name := "-".join(filter(None, own)))]


def name_key(name: str) -> str:
    """The same for names that differ only in letter case or separators."""
    return re.sub(r"[-_.\s]+", " ", name).strip().casefold()


def spelling_free(parts: Iterable[str]) -> tuple[str, ...]:
    """Their keys, without the name of any data set."""
    return tuple(filter(None, (name_key(_DATA_SETS.sub("", part)) for part in parts)))
