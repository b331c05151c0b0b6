"""Views of systems' `Wording`."""

from __future__ import annotations

from collections.abc import Mapping

from aacsel.report.tables import Table
from aacsel.scoring.wording import Phrase, Wording


def wording_table(systems: Mapping[str, Wording], heading: str = "Wording") -> Table:
    headers = [heading, "Vocabulary", "Distinct captions", "Length"]
    rows = [
        [
            name,
            f"{own.vocabulary:,}",
            f"{own.distinct_captions:,}",
            f"{own.words_per_caption:.1f}",
            _phrase(own.opening),
            _phrase(own.ending),
        ]
        for name, own in systems.items()
    ]
    return Table([*headers, "Commonest opening", "Commonest ending"], rows, text_columns=(0, 4, 5))


def _phrase(phrase: Phrase) -> str:
    return f"{phrase.text} ({phrase.share:.0%})" if phrase.text else "-"
