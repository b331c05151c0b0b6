"""aac-metrics' BERTScore, behind the `Metric` protocol."""

from __future__ import annotations

import importlib.util
from collections.abc import Mapping, Sequence
from functools import cached_property
from importlib import metadata
from typing import Any

import numpy as np

from aacsel.builtin.aac_metrics import BertScoreOptions
from aacsel.scoring.metrics.base import Captions, RowMetric
from aacsel.scoring.ngrams import Floats, Indices
from aacsel.support import hub
from aacsel.support.devices import metric_device

THEIR_KEYS = {
    "bert_score": "bert_score.f1",
    "bert_score_precision": "bert_score.precision",
    "bert_score_recall": "bert_score.recall",
}
"""Our score names, and aac-metrics' name for each."""
_INSTALL = "in aacsel's folder, run `pip install '.[aac-metrics]'`"
_ADVICE = f"Check its name and the network. If aac-metrics is at fault: {_INSTALL}."


def problem() -> str | None:
    # aac-metrics imports requests without declaring it.
    for module in ("aac_metrics", "requests"):
        if importlib.util.find_spec(module) is None:
            return f"The aac-metrics extra is not installed: {_INSTALL}."
    return None


class BertScore(RowMetric):
    """The model loads once, and then scores every system."""

    def __init__(self, references: Sequence[Captions], options: BertScoreOptions) -> None:
        self._references = [[" ".join(one.tokens) for one in clip] for clip in references]
        self._model = options.model
        self.version = f"aac-metrics{metadata.version('aac-metrics')}+{self._model}"

    @cached_property
    def _scorer(self) -> Any:
        with hub.loading(self._model, _ADVICE):
            from aac_metrics.classes.bert_score_mrefs import BERTScoreMRefs

            return BERTScoreMRefs(
                model=str(hub.model_folder(self._model, hub.TOKENIZER)), device=metric_device()
            )

    def values(self, captions: Captions, rows: Indices) -> Floats:
        texts = [" ".join(one.tokens) for one in captions]
        _, clips = self._scorer(texts, [self._references[row] for row in rows])
        columns = [clips[theirs].cpu().numpy() for theirs in THEIR_KEYS.values()]
        values = np.column_stack(columns).astype(np.float64)
        # An embedding of nothing still resembles everything a little.
        values[[not caption.tokens for caption in captions]] = 0
        return values

    def aggregate(self, totals: Floats, clips: int) -> Mapping[str, Floats]:
        return dict(zip(THEIR_KEYS, totals.T / clips, strict=True))
