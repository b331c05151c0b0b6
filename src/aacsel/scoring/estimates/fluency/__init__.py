"""An estimate of FENSE's fluency flag that needs no model download, with a reason for each flag."""

from __future__ import annotations

import re
import zlib
from collections.abc import Sequence
from itertools import pairwise

from aacsel.api.metrics import MeanMetric, Statistics
from aacsel.scoring.estimates.fluency.network import CLASSES, WEIGHTS, packaged_network
from aacsel.scoring.estimates.fluency.repeats import repeats_event, repeats_word
from aacsel.scoring.estimates.fluency.words import ARTICLES, word_set
from aacsel.scoring.metrics.base import Captions, Needed, Rows, flags
from aacsel.scoring.tokenizer import has_words

_RULES_VERSION = 1  # Raise it with any change to this package's code that can change a flag.
_THRESHOLDS = {"unfinished ending": 0.9, "missing verb": 0.95, "missing conjunction": 0.97}

_CLAUSE_BREAK = re.compile(r"[,;:.!?][^\w,;:.!?]*\w")
_NEVER_LAST = ARTICLES | word_set("and or but as of its their my your our whose than")
_NEVER_NEXT = {
    **dict.fromkeys(ARTICLES, word_set("and or as then followed is are of with in at to")),
    **dict.fromkeys(("is", "are", "being"), word_set("while and")),
}


def faults(captions: Sequence[Sequence[str]], *, thorough: bool = False) -> list[str | None]:
    """Why each tokenised caption is not fluent, or None where it is.

    `thorough` adds faults in mid-caption that the official detector mostly lets pass. It suits
    training and consensus, but makes a worse estimate of the official flag.
    """
    keys = [tuple(tokens) for tokens in captions]
    reasons = {tokens: _rule_fault(tokens, thorough) for tokens in dict.fromkeys(keys)}
    undecided = [tokens for tokens, reason in reasons.items() if reason is None]
    reasons.update(zip(undecided, _network_faults(undecided), strict=True))
    return [reasons[tokens] for tokens in keys]


def _rule_fault(tokens: Sequence[str], thorough: bool) -> str | None:
    if not has_words(tokens):
        return "empty caption"
    if tokens[-1] in _NEVER_LAST:
        return "unfinished ending"
    if repeats_event(tokens, thorough):
        return "repeated event"
    if repeats_word(tokens, thorough):
        return "repeated word"
    return _gap(tokens) if thorough else None


def _gap(tokens: Sequence[str]) -> str | None:
    """A phrase that breaks off in mid-caption: "uses a and then", "a bird is while"."""
    for word, following in pairwise(tokens):
        if following in _NEVER_NEXT.get(word, ()):
            return "unfinished ending" if word in ARTICLES else "missing verb"
    return None


def _network_faults(captions: Sequence[Sequence[str]]) -> list[str | None]:
    broken = packaged_network().probabilities(captions)[:, 1:]
    likeliest = [CLASSES[1 + index] for index in broken.argmax(axis=1).tolist()]
    return [
        reason if probability > _THRESHOLDS[reason] else None
        for reason, probability in zip(likeliest, broken.sum(axis=1).tolist(), strict=True)
    ]


class FluencyEstimate(MeanMetric):
    """`fer`: 1 for a flagged caption, else 0. Each comes with its reason."""

    name = "fer"
    version = f"{_RULES_VERSION}.{zlib.crc32(WEIGHTS.read_bytes()):08x}"

    def __init__(self, references: Sequence[Captions] = ()) -> None:
        """Fluency is judged from the caption alone, so the references go unused."""

    def statistics(self, captions: Captions, needed: Needed, rows: Rows = None) -> Statistics:
        reasons = faults([caption.tokens for caption in captions])
        for clip, caption in enumerate(captions):
            # Tokens hide the punctuation that can stand in for a conjunction.
            if reasons[clip] == "missing conjunction" and _CLAUSE_BREAK.search(caption.text):
                reasons[clip] = None
        return flags(reasons)
