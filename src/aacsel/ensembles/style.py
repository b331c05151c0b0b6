"""One style for captions that different systems wrote."""

from __future__ import annotations

import re
from collections.abc import Mapping

from aacsel.scoring.tokenizer import has_words, prepare

_SPACE_BEFORE_MARK = re.compile(r" +(?=[,;:.!?](?: |$))")
_NEXT_SENTENCE = re.compile(r"[.!?]\s+\S")
# "I", "TV" and "McDonald" are spelt so wherever they stand.
_KEEPS_ITS_CASE = re.compile(r"I\b|\w+[A-Z]")


def in_one_style(captions: Mapping[str, str]) -> dict[str, str]:
    """With a capital and a full stop where most of them have one, and no space before a comma.

    A caption keeps its tokens, and so its scores. A paragraph keeps its capitals and its ending,
    which shows whether it was cut off.
    """
    texts = [text.strip() for text in captions.values() if text.strip()]
    capital = 2 * sum(text[0].isupper() for text in texts) > len(texts)
    stop = 2 * sum(text.endswith(".") for text in texts) > len(texts)
    return {clip: _restyled(text, capital, stop) for clip, text in captions.items()}


def _restyled(original: str, capital: bool, stop: bool) -> str:
    text, tokens = _SPACE_BEFORE_MARK.sub("", original.strip()), prepare(original).tokens
    if has_words(tokens) and not _NEXT_SENTENCE.search(text):
        if not _KEEPS_ITS_CASE.match(text):
            text = (text[0].upper() if capital else text[0].lower()) + text[1:]
        if text.removesuffix(".")[-1].isalnum():
            text = text.removesuffix(".") + "." * stop
    return text if prepare(text).tokens == tokens else original
