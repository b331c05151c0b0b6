"""Warnings for captions that can be scored, but are probably not what the user meant to score."""

from __future__ import annotations

import logging
import re
from collections.abc import Mapping

from aacsel.data.captions import References

log = logging.getLogger(__name__)

_SPECIAL_TOKEN = re.compile(r"</?(s|sos|eos|bos|pad|start|end)>|<\|\w+\|>|\[(CLS|SEP|PAD)\]")
_WORDS_OF_SEVERAL_CAPTIONS = 35


def warn_of_likely_mistakes(
    systems: Mapping[str, Mapping[str, str]], references: References
) -> None:
    if all(len(texts) == 1 for texts in references.values()):
        words = sum(len(texts[0].split()) for texts in references.values()) / len(references)
        if words > _WORDS_OF_SEVERAL_CAPTIONS:
            log.warning(
                "Each clip has one reference, of %.0f words on average. If those are several "
                "joined, give each its own column.",
                words,
            )
    for name, captions in systems.items():
        copied = sum(text in references[clip] for clip, text in captions.items())
        if copied > len(captions) / 2:
            log.warning(
                "%s: %d of %d predictions are references, letter for letter. If the wrong field "
                "was read, name the right one caption_predicted.",
                *(name, copied, len(captions)),
            )
        if marker := _SPECIAL_TOKEN.search(" ".join(captions.values())):
            log.warning("%s: holds tokens such as %s, which score as words.", name, marker[0])
