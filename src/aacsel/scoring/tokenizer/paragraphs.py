"""Where a paragraph's sentences begin and end."""

from __future__ import annotations

import re

# A full stop after a title or an initial ends nothing, nor does one inside a number.
_END = re.compile(
    r"(?<!\b[A-Za-z])(?<!\b[MD]r)(?<!\bMrs)(?<!\bvs)(?<![.!?])[.!?]+[\"”')*]*(?:\s+|$)"
    r"|(?<=:)\s(?=[-*•]\s)|\s(?=[*•]\s)"
)


def sentence_spans(text: str) -> list[tuple[int, int]]:
    """Each sentence with its closing punctuation. An item of a bulleted list is one too."""
    ends = [match.end() for match in _END.finditer(text)]
    spans = zip([0, *ends], [*ends, len(text)], strict=True)
    return [(start, end) for start, end in spans if any(map(str.isalpha, text[start:end]))]


def sentences(text: str) -> list[str]:
    return [text[start:end].strip() for start, end in sentence_spans(text)]
