"""SPICE 1.0. Each distinct caption is parsed once, and its tuples are kept on disk."""

from __future__ import annotations

import logging
from collections.abc import Iterator, Sequence

from aacsel.api import Caption
from aacsel.scoring.metrics.base import Captions, RowMetric
from aacsel.scoring.ngrams import Indices
from aacsel.scoring.official.jvm import Worker, java_command
from aacsel.scoring.official.parts import FILES
from aacsel.support.cache import Cache

logger = logging.getLogger(__name__)

MAX_WORDS = 100
"""Parsing takes cubic time, so one runaway caption could otherwise hold up a whole run."""

# Java's default, a quarter of the memory, is too little for long captions on a small machine.
_PARSER_OPTIONS = ("-XX:MaxRAMPercentage=60",)
# SPICE breaks ties between synonyms in the order of identity hashes, so constant hashes make a
# clip's score independent of what the process did before. The parser must never run with them:
# CoreNLP keys a cache by identity hash, and would mix up sentences.
_MATCHER_OPTIONS = ("-XX:+UnlockExperimentalVMOptions", "-XX:hashCode=2")


class Spice(RowMetric):
    name = "spice"
    version = "1.0+corenlp3.6.0"

    def __init__(self, references: Sequence[Captions]) -> None:
        _warn_of_cuts([one for clip in references for one in clip], "reference")
        self._references = [[_text(one) for one in clip] for clip in references]
        self._parses = Cache("spice-parses", self.version)
        self._scores = Cache("spice", self.version)
        jar = FILES["spice/spice-1.0.jar"].path
        self._parser = Worker("SPICE", java_command(jar, "SpiceWorker", _PARSER_OPTIONS))
        self._matcher = Worker("SPICE", java_command(jar, "SpiceWorker", _MATCHER_OPTIONS))

    def values(self, captions: Captions, rows: Indices) -> list[str]:
        _warn_of_cuts(captions, "caption")
        pairs = zip(captions, rows, strict=True)
        questions = [(_text(one), *self._references[row]) for one, row in pairs]
        return self._scores.texts(questions, self._score)

    def _score(self, questions: list[tuple[str, ...]]) -> Iterator[str]:
        texts = [(text,) for question in questions for text in question]
        parses = iter(self._parses.texts(texts, self._parse))
        requests = [[next(parses) for _ in question] for question in questions]
        return self._matcher.ask("score", requests, "SPICE: matching")

    def _parse(self, texts: list[tuple[str]]) -> Iterator[str]:
        return self._parser.ask("parse", texts, "SPICE: parsing")


def _text(caption: Caption) -> str:
    return " ".join(caption.tokens[:MAX_WORDS])


def _warn_of_cuts(captions: Captions, kind: str) -> None:
    if cut := [caption for caption in captions if len(caption.tokens) > MAX_WORDS]:
        logger.warning(
            "SPICE read only the first %d words of %d %s(s), such as %r, "
            "so those clips may differ from the original tool's scores.",
            MAX_WORDS,
            len(cut),
            kind,
            cut[0].text[:60] + "...",
        )
