"""The tokens that the official tools score: lower-case Penn Treebank tokens, less punctuation."""

from __future__ import annotations

import re
from collections.abc import Sequence

from aacsel.api.metrics import Caption
from aacsel.scoring.tokenizer.scanner import scan
from aacsel.scoring.tokenizer.words import FUSED, MAY_KEEP_PERIOD

__all__ = ["has_words", "prepare"]

_SEPARATORS = re.compile(r"(?:[\s\x00-\x1f\x7f-\x9f]|\|\|\|)+")


def prepare(text: str) -> Caption:
    """Clean a caption's spacing and tokenise it."""
    if not text.isprintable() or "  " in text or "|||" in text:
        text = _SEPARATORS.sub(" ", text)
    text = text.strip()
    return Caption(text, tuple(_plain_words(text) or scan(text)))


def has_words(tokens: Sequence[str]) -> bool:
    """False for punctuation alone, of which some, such as "?!", survives tokenising."""
    return any(map(str.isalnum, "".join(tokens)))


def _plain_words(text: str) -> list[str] | None:
    """The tokens of ASCII words with commas and a final period, or None for any other text."""
    if not text.isascii():
        return None
    bare = text.lower().removesuffix(".").replace(", ", " ")
    if not bare.encode().translate(None, b" ").isalpha():
        return None
    words = bare.split()
    if not FUSED.isdisjoint(words) or (text[-1] == "." and words[-1] in MAY_KEEP_PERIOD):
        return None
    return words
