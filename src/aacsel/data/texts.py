"""What the values in a caption file are: names, sentences, prompts, errors or numbers."""

from __future__ import annotations

import ast
import json
import re
import warnings
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from enum import Enum, auto
from functools import cached_property
from statistics import median
from typing import Any

from aacsel.data.folders import folded, is_audio_name

ABSENT: Any = object()
"""The cell of a record that lacks the field."""
UNSPACED = re.compile("[\u3040-\u30ff\u3400-\u9fff\u0e00-\u0e7f]")
"""Japanese, Chinese and Thai, which put no spaces between words."""
PROMPT = re.compile(
    r"^\W*(?:please|describe|write|generate|give|provide|tell|listen to|summari[sz]e|caption th"
    r"|say|explain|identify|create|produce|compose|what|how|can you|could you|you are)\b"
    r"|[?:\uff1f\uff1a]\s*$|<\|?(?:audio|sound|speech)|\b(?:describe (?:th|what)|caption\b(?!\W*:))"
    r"|\b(?:one|single|short) sentence\b|\b(?:short|brief|detailed) description\b|\bsummari[sz]e\b"
    r"|^请|描述这|説明して",
    re.IGNORECASE,
)
PLACEHOLDER = re.compile(r"\W*(?:nan|none|null|n/?a)\W*$", re.IGNORECASE)
FAILURE = re.compile(
    r"^\W*(?:[\w.]+ )?(?:[\w.]*(?:error|exception)|failed|failure|timeout|oom|skipped)"
    r"(?: code| \d+)?\s*(?:[:(\]>'\"]|$)|^\W*(?:traceback|failed to|an error occurred)\b"
    r"|out of memory|rate limit|timed out|internal server error"
    r"|^\W*(?:(?:I.m )?sorry\b|I (?:can ?not|can.t|am unable)\b.*\baudio|no audio\b)",
    re.IGNORECASE,
)
"""A program's error message, or a chat model's answer that it got no audio."""
SUBWORD_MARK = re.compile(r"[▁Ġ]|@@(?= )|(?<= )##(?=\w)|</w>")
DATA_SUFFIXES = (".npy", ".npz", ".pt", ".pkl", ".h5", ".safetensors")
LIST_STARTS = ("[", "(", "{", " ", "array(")
_AROUND_NUMBERS = re.compile(r"tensor|array|np\.\w+|\w+=\S+|</?\w+>|[()]")
_NUMBERS = re.compile(r"[\s\[]*[-+]?\.?\d[-+\d\s.,:eE\[\]]*")
_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_ITEM = rf"(?:np\.str_\((?:{_QUOTED})\)|{_QUOTED})[\s,]*"
_PACKED = re.compile(rf"\s*(?:array)?[\[({{]+((?:{_ITEM})+)[\])}}]+(?:,\s*dtype=\S+)?\s*")
_TYPICAL_VALUES = 15


class Kind(Enum):
    EMPTY = auto()
    NUMBERS = auto()
    FILE_NAMES = auto()
    WORDS = auto()
    """A single word each, as ids and labels are."""
    PROMPTS = auto()
    FAILURES = auto()
    SENTENCES = auto()


class Column(list[Any]):
    """A field's cells. Nothing that it says of them depends on their order."""

    @cached_property
    def is_text(self) -> bool:
        return set(map(type, self)) == {str}

    @cached_property
    def distinct(self) -> list[Any]:
        if self.is_text:
            return sorted(filter(None, set(self)))
        cells = {str(cell): cell for cell in self if cell not in (ABSENT, None, "", [])}
        return [cells[text] for text in sorted(cells)]

    @cached_property
    def typical(self) -> list[Any]:
        """A few values, spread evenly over all that there are."""
        return self.distinct[:: 1 + len(self.distinct) // _TYPICAL_VALUES]

    @cached_property
    def kind(self) -> Kind:
        kinds = Counter(kind for kind in map(kind_of, self.typical) if kind is not Kind.EMPTY)
        return max(kinds, key=lambda kind: (kinds[kind], kind.value), default=Kind.EMPTY)

    @cached_property
    def texts(self) -> list[str]:
        return [text for cell in self.typical for text in texts_in(cell)]

    @cached_property
    def holds_lists(self) -> bool:
        return any(len(t) > 1 and not are_tokens(t) for t in map(texts_in, self.typical))

    @cached_property
    def words(self) -> float:
        """How many a sentence usually has. 0 if these are no sentences."""
        counts = [len(text) if UNSPACED.search(text) else len(text.split()) for text in self.texts]
        return median(counts) if self.kind is Kind.SENTENCES else 0

    @property
    def is_unspaced(self) -> bool:
        return any(UNSPACED.search(text) and " " not in text for text in self.texts[:1])

    @cached_property
    def names(self) -> list[str]:
        names = self if self.is_text else map(name_in, self)
        return list(filter(None, dict.fromkeys(names)))


def letters_in(*cells: Any) -> set[str]:
    """Their texts without spacing, case or punctuation."""
    own = ([" ".join(texts)] if are_tokens(texts) else texts for texts in map(texts_in, cells))
    return {folded(SUBWORD_MARK.sub("", text)) for texts in own for text in texts} - {""}


def kind_of(cell: Any) -> Kind:
    items = [item for item in items_in(cell) if item != ""]
    if not items or not isinstance(items[0], str):
        return Kind.NUMBERS if items else Kind.EMPTY
    text = (" ".join(items) if are_tokens(items) else items[0]).strip()[:1000]
    if not text or PLACEHOLDER.match(text):
        return Kind.EMPTY
    if are_numbers(text):
        return Kind.NUMBERS
    if FAILURE.search(text):
        return Kind.FAILURES
    if is_file_name(text):
        return Kind.FILE_NAMES
    if len(text.split(maxsplit=1)) == 1 and len(UNSPACED.findall(text)) < 4:
        return Kind.WORDS
    return Kind.PROMPTS if PROMPT.search(text) else Kind.SENTENCES


def is_file_name(text: str) -> bool:
    return is_audio_name(text) or text.lower().endswith(DATA_SUFFIXES)


def are_numbers(text: str) -> bool:
    """Even as PyTorch and NumPy print them, or between special tokens."""
    return bool(_NUMBERS.fullmatch(_AROUND_NUMBERS.sub("", text)))


def are_tokens(items: Sequence[Any]) -> bool:
    """Whether these are the words of one caption."""
    return len(items) > 2 and all(isinstance(item, str) and " " not in item for item in items)


def items_in(cell: Any) -> list[Any]:
    """In CSV, Python and NumPy write several as `['a', 'b']` or `['a' 'b']`. NaN is empty."""
    if isinstance(cell, str):
        if not (packed := cell.startswith(LIST_STARTS) and _PACKED.fullmatch(cell)):
            return [cell]
        return list(map(_unquoted, re.findall(_QUOTED, packed[1])))
    if not isinstance(cell, list | tuple):
        return [] if cell is ABSENT else ["" if cell is None or cell != cell else cell]
    items: list[Any] = []
    for item in cell:
        inner = [item] if isinstance(item, str) else items_in(item)
        items += [" ".join(inner)] if are_tokens(inner) else inner
    return items


def texts_in(cell: Any) -> list[str]:
    return [item for item in items_in(cell) if isinstance(item, str)]


def _unquoted(text: str) -> str:
    """The string that JSON or Python wrote as this text."""
    for parse in (json.loads, ast.literal_eval) if "\\" in text else ():
        with warnings.catch_warnings(), suppress(ValueError, SyntaxError):
            warnings.simplefilter("ignore")  # Of escapes that Python does not know.
            return str(parse(text))
    return text[1:-1]


def name_in(cell: Any) -> str | None:
    """The clip's name that a cell holds, alone or as a list's one item."""
    if isinstance(cell, str):
        return cell
    if isinstance(cell, list | tuple) and len(cell) == 1:
        return name_in(cell[0])
    if isinstance(cell, int) or (isinstance(cell, float) and cell.is_integer()):
        return str(int(cell))
    return None
