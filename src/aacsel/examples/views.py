"""The demo's results in a terminal."""

from __future__ import annotations

from collections.abc import Mapping

from aacsel.report.scores import ESTIMATE_NOTE, score_cells
from aacsel.report.selections import method_words, score_columns
from aacsel.report.tables import Block, Table, number
from aacsel.scoring.catalog import label
from aacsel.scoring.score_report import ScoreReport
from aacsel.selection.result import Selection


def experiment_view(
    models: ScoreReport, ensembles: Mapping[str, Selection], shuffled: Mapping[str, float]
) -> list[Block]:
    """The paper's two tables, as the demo prints them."""
    metrics = score_columns(list(models.systems[0].scores))
    labels, clips = list(map(label, metrics)), len(models.systems[0].captions)
    numbers = {system.name: place for place, system in enumerate(models.systems, 1)}
    singles = [
        [
            f"{numbers[system.name]} {system.name}",
            *score_cells(system.scores, metrics, models.estimated),
            number(shuffled[system.name]),
        ]
        for system in models.systems
    ]
    combined = [
        [
            f"{name} ({chosen.strategy})",
            *score_cells(chosen.test_scores or {}, metrics, chosen.estimated),
            "".join(sorted(str(numbers[member]) for member in chosen.members)),
        ]
        for name, chosen in ensembles.items()
    ]
    methods = "; ".join(dict.fromkeys(map(method_words, ensembles.values())))
    return [
        f"Table 1. Models, on {clips} held-out synthetic clips",
        Table(["Model", *labels, "Shuffled"], singles),
        "Shuffled is CIDEr-D when each clip has another clip's audio.",
        f"Table 2. Ensembles, chosen on other clips and combined {methods}",
        Table(["Ensemble", *labels, "Models"], combined),
        "FER is the share of broken captions. These clips are far easier than Clotho's.",
        ESTIMATE_NOTE,
    ]
