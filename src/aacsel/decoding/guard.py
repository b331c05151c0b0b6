"""The fluency guard, for a search and a consensus. It reads text, so it suits any vocabulary."""

from __future__ import annotations

import re
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from aacsel.api import Caption, Vocabulary
from aacsel.scoring import broken
from aacsel.scoring.estimates.fluency import FluencyEstimate
from aacsel.scoring.tokenizer import prepare

Listed = list[tuple[str, float]]
"""A clip's captions, best first, each with its length-normalised log-probability."""

VERSION = broken.VERSION
_MOST_CACHED = 500_000
_levels: dict[Caption, int] = {}
WORD = re.compile(r"\w+(?:['’-]\w+)*")
_PREPOSITIONS = ("with", "to", "at", "from", "for", "into", "onto")
# Not "in", "on" or "by": a car passes by, and a tap is turned on.
_NEED_MORE = "a an the and or but as of its their my your our whose than is are whilst when then"
DANGLING_ENDS = (
    *(f" {word}" for word in (*_NEED_MORE.split(), "while", "followed", *_PREPOSITIONS)),
    " followed by",
)
WHOLE_ENDS = ("now and then", " a while", *(f"ed {word}" for word in _PREPOSITIONS))
"""The exceptions to `DANGLING_ENDS`, as in "a toy is played with"."""


def dangles(text: str) -> bool:
    """Whether a caption that stopped here would have no words, or a last one that needs more."""
    words = "".join(f" {word}" for word in WORD.findall(text.lower()))
    return not words or (words.endswith(DANGLING_ENDS) and not words.endswith(WHOLE_ENDS))


def without_dangling_end(tokens: list[int], vocabulary: Vocabulary) -> list[int]:
    """For a caption that was cut off: its tokens up to the last word that can end it."""
    text = whole = vocabulary.decode(tokens)
    while text and dangles(text):
        ends = [word.end() for word in WORD.finditer(text)]
        text = text[: ends[-2]] if len(ends) > 1 else ""
    while text != whole and tokens and len(vocabulary.decode(tokens)) > len(text):
        tokens = tokens[:-1]
    return tokens


def fault_levels(captions: Sequence[Caption]) -> NDArray[np.int8]:
    """2 where `fer`'s estimate flags a caption, 1 for a fault that it lets pass, and else 0."""
    levels = {caption: _levels.get(caption, -1) for caption in captions}
    if new := [caption for caption, level in levels.items() if level < 0]:
        flagged = FluencyEstimate().statistics(new, {}).values[:, 0]
        for caption, flag, reason in zip(new, flagged, broken.reasons(new), strict=True):
            levels[caption] = 2 if flag else int(reason is not None)
        if len(_levels) > _MOST_CACHED:
            _levels.clear()
        _levels.update(levels)
    return np.array([levels[caption] for caption in captions], np.int8)


def fluent_first(clips: Sequence[Listed]) -> list[Listed]:
    """Each clip's captions in their order, but the faulty ones after the others."""
    texts = list({text: None for candidates in clips for text, _ in candidates})
    faulty = dict(zip(texts, fault_levels([*map(prepare, texts)]) > 0, strict=True))
    return [sorted(candidates, key=lambda one: faulty[one[0]]) for candidates in clips]
