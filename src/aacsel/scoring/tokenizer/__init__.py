"""The tokens that the official tools score: lower-case Penn Treebank tokens, less punctuation."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from aacsel.api.metrics import Caption
from aacsel.scoring.tokenizer.characters import shape
from aacsel.scoring.tokenizer.rules import FUSED, MAY_KEEP_PERIOD, rules

LOOKAHEAD = 256
"""How far a rule may read in vain, in characters. The limit keeps the time linear."""

# The official list also names -LRB- and its kin, in capitals, which lower-case tokens never match.
_REMOVED = frozenset(["", "''", "'", "``", "`", ".", "?", "!", ",", ":", "-", "--", "...", ";"])
_PLAIN_WORD = re.compile(r"([A-Za-z]+(?:-[A-Za-z]+)*)(?:('s)?[,;!?]? |(\.) )")
_SEPARATORS = re.compile(r"(?:[\s\x00-\x1f\x7f-\x9f]|\|\|\|)+")


def prepare(text: str) -> Caption:
    """Clean a caption's spacing and tokenise it."""
    if tokens := _plain_words(text):
        return Caption(text, tokens)
    if not text.isprintable() or "  " in text or "|||" in text:
        text = _SEPARATORS.sub(" ", text)
    text = text.strip()
    return Caption(text, _plain_words(text) or tuple(scan(text)))


def split(text: str) -> Caption:
    """For text that is tokenised already: its words are taken as they are."""
    text = _SEPARATORS.sub(" ", text).strip()
    return Caption(text, tuple(text.split()))


def has_words(tokens: Sequence[str]) -> bool:
    """False for punctuation alone, of which some, such as "?!", survives tokenising."""
    return any(map(str.isalnum, "".join(tokens)))


class _PlainTokens(dict[str, str]):
    """By word, its token. KeyError unless it is just one, whichever words stand beside it."""

    def __missing__(self, word: str) -> str:
        plain = None if word.endswith(".") else _plain_word(f"{word} ", 0)
        if plain is None or len(plain[0]) != 1:
            raise KeyError(word)
        self[word] = plain[0][0]
        return self[word]


_plain_token = _PlainTokens().__getitem__


def _plain_words(text: str) -> tuple[str, ...] | None:
    """The tokens of single-spaced plain words and a final period, or None for any other text."""
    try:
        tokens = tuple(map(_plain_token, text.removesuffix(".").split(" ")))
    except KeyError:
        return None
    if text[-1] == "." and (tokens[-1] in MAY_KEEP_PERIOD or not text[-2].isalpha()):
        return None
    return tokens


def scan(text: str) -> Iterator[str]:
    """The lower-case tokens of single-spaced text, less those that the official tools remove."""
    text += " "  # Rules that look at the next character take the end for a space.
    shaped = shape(text)
    position = 0
    while position < len(text):
        # A comma before a word, as in "rain ,wind", or a lone mark is never part of a token.
        pair = text[position : position + 2]
        if pair[0] == " " or pair in (", ", ". ") or (pair[0] == "," and pair[1].isalpha()):
            position += 1
        elif plain := _plain_word(text, position):
            tokens, position = plain
            yield from tokens
        else:
            token, position = _longest_token(text, shaped, position)
            if token not in _REMOVED:
                yield token.lower()


def _plain_word(text: str, start: int) -> tuple[list[str], int] | None:
    """A short cut past the rules for the ordinary words of an unusual caption."""
    match = _PLAIN_WORD.match(text, start, start + LOOKAHEAD)
    if match is None:
        return None
    word, possessive, period = match[1].lower(), match[2], match[3]
    if word in FUSED or (period and (word in MAY_KEEP_PERIOD or match.end() < len(text))):
        return None
    return [word, possessive] if possessive else [word], match.end()


def _longest_token(text: str, shaped: str, start: int, reach: int = LOOKAHEAD) -> tuple[str, int]:
    matches = (
        (match, spell)
        for pattern, spell in rules()
        if (match := pattern.match(shaped, start, start + reach))
    )
    match, spell = max(matches, key=lambda found: found[0].end())
    if match.end() == start + reach:  # The token may go on.
        return _longest_token(text, shaped, start, 2 * reach)
    end = match.end(match.lastindex or 0)
    return spell(text[start:end]), end
