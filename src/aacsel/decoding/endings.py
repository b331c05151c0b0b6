"""`guard.dangles` as a table of tokens, so that a search on a GPU need not decode its beams.

A row's state is one integer: its last twelve characters at five bits each, and then a bit that
says whether its last word is still open. So a word may come in any pieces.
"""

from __future__ import annotations

import re
from contextlib import suppress
from typing import Any

import numpy as np
import torch
from torch import Tensor

from aacsel.api import AacselError, Vocabulary
from aacsel.decoding.guard import DANGLING_ENDS, WHOLE_ENDS, WORD
from aacsel.models.devices import upload

_BITS, _CHARACTERS = 5, 12
_CODES = {letter: code for code, letter in enumerate(" abcdefghijklmnopqrstuvwxyz", 1)}
_OTHER = len(_CODES) + 1
_JOINERS = ("'", "’", "-")
_STARTS_GLUED, _ENDS_OPEN = re.compile(r"['’-]?\w"), re.compile(r"\w['’-]?$")
_ANCHORS_TRIED = 1000
_tables: dict[tuple[str, int], Any] = {}


class Endings:
    def __init__(self, vocabulary: Vocabulary, size: int, device: torch.device) -> None:
        if (key := (vocabulary.fingerprint, size)) not in _tables:
            _tables[key] = np.array([_effects(piece) for piece in _pieces(vocabulary, size)])
        self._table = upload(_tables[key], device)
        ends = [(*_packed(end), 1) for end in DANGLING_ENDS] + [(0, _BITS * _CHARACTERS, 1)]
        ends += [(*_packed(end), -len(ends)) for end in WHOLE_ENDS]
        columns = [(bits, (1 << count) - 1, vote) for bits, count, vote in ends]
        self._ends, self._masks, self._votes = upload(columns, device).unbind(1)

    def after(self, states: Tensor, tokens: Tensor) -> Tensor:
        """The states of rows that gain `tokens`. An empty row's is 0."""
        bits, count, is_open = self._table[tokens, states & 1].unbind(1)
        kept = (states >> 1) & ((1 << (_BITS * _CHARACTERS - count)) - 1)
        return ((kept << count) | bits) << 1 | is_open

    def dangle(self, states: Tensor) -> Tensor:
        matches = ((states[:, None] >> 1) & self._masks) == self._ends
        return (matches * self._votes).sum(dim=1) > 0


def _packed(text: str) -> tuple[int, int]:
    """Its last characters, and how many bits they take."""
    bits, text = 0, text[-_CHARACTERS:]
    for character in text:
        bits = bits << _BITS | _CODES.get(character, _OTHER)
    return bits, _BITS * len(text)


def _effects(piece: str) -> list[tuple[int, int, int]]:
    """What a token adds after a closed word and after an open one, and if it leaves one open."""
    piece = piece.lower().replace("\ufffd", "_")  # A byte of a letter that takes several.
    if piece in _JOINERS:
        return [(0, 0, 0), (*_packed("-"), 1)]
    if not (words := " ".join(WORD.findall(piece))):
        return [(0, 0, 0), (0, 0, not piece)]
    if is_open := bool(_ENDS_OPEN.search(piece)):
        words += "-" * piece.endswith(_JOINERS)
    apart = _packed(f" {words}")
    glued = _STARTS_GLUED.match(piece) and _packed(words if piece[0] == words[0] else f"-{words}")
    return [(*apart, is_open), (*(glued or apart), is_open)]


def _pieces(vocabulary: Vocabulary, size: int) -> list[str]:
    """Each token's text, with the spaces that it has inside a caption, which `decode` strips."""

    def decoded(*tokens: int) -> str:
        if vocabulary.end_token not in tokens:
            with suppress(AacselError):  # A plugin may have outputs that are no token.
                return vocabulary.decode(tokens)
        return ""

    words = [token for token in range(min(size, _ANCHORS_TRIED)) if decoded(token).isalpha()]
    glued = [token for token in words if decoded(token, token) == 2 * decoded(token)]
    anchor = (glued or words or [0])[0]
    cut = len(decoded(anchor))
    pieces = [decoded(anchor, token, anchor)[cut : -cut or None] for token in range(size)]
    # Otherwise the space after a piece is the anchor's own.
    return pieces if glued else [piece.rstrip() for piece in pieces]
