"""`broken`: aacsel's own model of which captions people call broken. It is no official score."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise

from aacsel.api.metrics import Caption, MeanMetric, Statistics
from aacsel.scoring.broken.chat import chat_fault
from aacsel.scoring.broken.clauses import PAUSE, parse, words_and_pauses
from aacsel.scoring.broken.rules import clause_fault, is_keyword_list
from aacsel.scoring.estimates.fluency import FluencyEstimate, faults
from aacsel.scoring.estimates.fluency.repeats import is_loop, repeats_word
from aacsel.scoring.estimates.fluency.words import ARTICLES, word_set
from aacsel.scoring.metrics.base import Captions, Needed, Rows, flags
from aacsel.scoring.tokenizer import prepare
from aacsel.scoring.tokenizer.paragraphs import sentences

_RULES_VERSION = 2  # Raise it with any change to this package that can change a verdict.
VERSION = f"{_RULES_VERSION}.{FluencyEstimate.version}"
"""Changes whenever a verdict can."""

KEYWORDS = "list of keywords"

_CLOSING_IDIOMS = {("now", "and", "then"), ("off", "and", "on"), ("on", "and", "on")}
_STRANDING = word_set("what who which how where whether that to him her them")
"""After one of these, a whole sentence may end on a preposition: "it is easy to dance to"."""
_HEDGES = word_set("possibly probably likely")
_COUNTING = re.compile(r"\d+\w*|first|second|third|\w*(?:four|fif|six|seven|eigh|nin|ten|elf)th")
_CLOSED = re.compile(r"[.!?][\"”')*\s]*$")
_LONG_SENTENCE, _LONG_PARAGRAPH = 10, 30


def reasons(captions: Captions) -> list[str | None]:
    """Why people would call each caption broken, or None where they would not."""
    parts = {caption: sentences(caption.text) for caption in captions}
    whole = {caption: _paragraph_fault(caption, own) for caption, own in parts.items()}
    pieces = {
        caption: list(map(prepare, own)) if len(own) > 1 else [caption]
        for caption, own in parts.items()
        if whole[caption] is None
    }
    distinct = list(dict.fromkeys(piece for own in pieces.values() for piece in own))
    first = faults([piece.tokens for piece in distinct], thorough=True)
    found = dict(zip(distinct, map(_sentence_fault, distinct, first), strict=True))
    for caption, own in pieces.items():
        faulty = (found[one] for one in own if len(own) == 1 or not _is_prose(one, found[one]))
        whole[caption] = next(filter(None, faulty), None)
    return [whole[caption] for caption in captions]


def loops(text: str) -> bool:
    """Whether it says the same over and over. To come back to a sound once is no loop."""
    said = [
        tuple(word for word in re.findall(r"\w+", one.lower()) if not _COUNTING.fullmatch(word))
        for one in sentences(text)
    ]
    said = [words for words in said if words]
    times = Counter(said)
    return (
        is_loop([word for words in said for word in words])
        or any(count > (1 if len(one) >= _LONG_SENTENCE else 2) for one, count in times.items())
        or any(first == second for first, second in pairwise(said))
        or any(count > 1 for count in Counter(pairwise(said)).values())
    )


def _paragraph_fault(caption: Caption, own: Sequence[str]) -> str | None:
    if fault := chat_fault(caption.text):
        return fault
    if len(own) > 1 and loops(caption.text):
        return "loop"
    # People leave out the last full stop of a short caption. A model that does ran out of tokens.
    is_long = len(own) > 1 and len(caption.tokens) >= _LONG_PARAGRAPH
    if is_long and _CLOSED.search(own[-2]) and not _CLOSED.search(own[-1]):
        return "unfinished ending"
    return KEYWORDS if is_keyword_list(words_and_pauses(caption)) else None


def _sentence_fault(sentence: Caption, fault: str | None) -> str | None:
    """`fault` is what the fluency estimate finds in the tokens, which hide the punctuation."""
    words = words_and_pauses(sentence)
    return fault if fault and not _is_excused(fault, words) else clause_fault(parse(words))


def _is_prose(sentence: Caption, fault: str | None) -> bool:
    """Whether what is a fault in a one-line caption is plain English in a paragraph."""
    if fault == "unfinished ending" and _CLOSED.search(sentence.text):
        *others, last = sentence.tokens
        return last not in ARTICLES | {"and", "by"} and not _STRANDING.isdisjoint(others)
    # "The mower is a push mower." "The bird is in the foreground."
    return fault in ("repeated word", "filler") and not _stutters(sentence.tokens)


def _is_excused(fault: str, words: tuple[str, ...]) -> bool:
    if fault == "unfinished ending":
        return words[-3:] in _CLOSING_IDIOMS
    if fault == "repeated word":
        return not _stutters(words)
    return fault == "missing conjunction" and PAUSE in words


def _stutters(words: Sequence[str]) -> bool:
    return repeats_word([word for word in words if word not in _HEDGES], thorough=True)


class Broken(MeanMetric):
    """1 for a broken caption, else 0. Each comes with its reason."""

    name = "broken"
    version = VERSION

    def __init__(self, references: Sequence[Captions] = ()) -> None:
        """A caption is judged alone, so the references go unused."""

    def statistics(self, captions: Captions, needed: Needed, rows: Rows = None) -> Statistics:
        return flags(reasons(captions))
