"""The tokens that the official tools score: lower-case Penn Treebank tokens, less punctuation."""

from __future__ import annotations

import re

from aacsel.api.metrics import Caption

_SEPARATORS = re.compile(r"(?:[\s\x00-\x1f\x7f-\x9f]|\|\|\|)+")
_TOKEN = re.compile(
    r"\d+(?:[.,:]\d+)+|\w+(?=n't\b)|n't\b|'(?:s|m|d|re|ve|ll)\b|\w+(?:[-/]\w+)*|[^\w\s.,;:?!'\"`-]"
)
_BRACKETS = {"(": "-lrb-", ")": "-rrb-", "[": "-lsb-", "]": "-rsb-", "{": "-lcb-", "}": "-rcb-"}


def prepare(text: str) -> Caption:
    """Clean a caption's spacing and tokenise it."""
    text = _SEPARATORS.sub(" ", text).strip()
    return Caption(text, tuple(_BRACKETS.get(t, t) for t in _TOKEN.findall(text.lower())))
