"""Score any number of systems against references that are prepared once."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from aacsel import __version__
from aacsel.api import AacselError, Metric, MetricComponent
from aacsel.data.captions import References
from aacsel.data.matching import examples
from aacsel.plugins import registry
from aacsel.scoring import catalog
from aacsel.scoring.tokenizer import prepare


@dataclass(frozen=True)
class Flag:
    clip: str
    caption: str
    reason: str


@dataclass(frozen=True, eq=False)
class SystemScores:
    captions: Mapping[str, str]
    """By clip, in the order of `per_clip`."""
    scores: Mapping[str, float]
    per_clip: Mapping[str, NDArray[np.float64]]
    flags: Sequence[Flag]
    statistics: NDArray[np.float64]
    """[clips, columns]: every metric's statistics side by side, for `Scorer.aggregate`."""


class Scorer:
    def __init__(
        self,
        references: References,
        metrics: str | Sequence[str] | None = None,
        scorer: str = "auto",
        options: Mapping[str, Mapping[str, Any]] | None = None,
    ) -> None:
        """`options` holds the settings of each metric that takes some, by its name."""
        self.plan = catalog.plan(metrics, scorer)
        self.clips = list(references)
        self._prepare = cache(prepare)
        prepared = [
            [caption for caption in map(self._prepare, texts) if caption.tokens]
            for texts in references.values()
        ]
        bare = [name for name, clip in zip(self.clips, prepared, strict=True) if not clip]
        if bare or not prepared:
            raise AacselError(
                f"{len(bare)} clips have no reference caption: {examples(bare)}. "
                "Add their references, or remove those clips."
            )
        self._metrics: dict[MetricComponent, Metric] = {}
        for component in self.plan.metrics:
            given = (options or {}).get(component.name, {})
            chosen = registry.options_for(component, given, component.name)
            arguments = (prepared,) if chosen is None else (prepared, chosen)
            self._metrics[component] = registry.resolve(component.target)(*arguments)
        self._columns: dict[MetricComponent, slice] = {}

        # Neither clip names nor any order changes a score, so they do not change the digest.
        content = sorted("\t".join(sorted(" ".join(c.tokens) for c in clip)) for clip in prepared)
        digest = hashlib.sha256("\n".join(content).encode()).hexdigest()[:8]
        parts = [f"{part.name}:{metric.version}" for part, metric in self._metrics.items()]
        self.signature = "|".join(
            [f"aacsel:{__version__}", f"clips:{len(prepared)}", f"refs:{digest}", "tok:ptb", *parts]
        )

    @property
    def estimated(self) -> list[str]:
        return [name for name in self.plan.scores if name in self.plan.estimated]

    def score(self, captions: Mapping[str, str]) -> SystemScores:
        """`captions` must hold every clip of the references, under the same name."""
        ordered = {name: captions[name] for name in self.clips}
        prepared = [self._prepare(text) for text in ordered.values()]
        per_clip: dict[str, NDArray[np.float64]] = {}
        blocks: list[NDArray[np.float64]] = []
        flags: list[Flag] = []
        for component, metric in self._metrics.items():
            found = metric.statistics(prepared, {name: per_clip[name] for name in component.needs})
            values = np.asarray(found.values, np.float64)
            if values.ndim != 2 or len(values) != len(prepared) or not np.isfinite(values).all():
                raise AacselError(
                    f"The metric {component.name} must give one row of finite numbers per clip."
                )
            start = sum(block.shape[1] for block in blocks)
            self._columns[component] = slice(start, start + values.shape[1])
            blocks.append(values)
            per_clip.update(metric.aggregate(values, 1))
            if "fer" in component.score_names:
                for i in np.flatnonzero(per_clip["fer"]).tolist():
                    reason = found.notes[i] if found.notes else None
                    flags.append(Flag(self.clips[i], prepared[i].text, reason or "not fluent"))
        statistics = np.hstack(blocks)
        corpus = self.aggregate(statistics.sum(axis=0, keepdims=True))
        return SystemScores(
            ordered,
            {name: float(values[0]) for name, values in corpus.items()},
            {name: per_clip[name] for name in self.plan.scores},
            flags,
            statistics,
        )

    def aggregate(self, totals: NDArray[np.float64]) -> dict[str, NDArray[np.float64]]:
        """Scores from [sets, columns] sums of statistics, each over as many clips as there are."""
        scores: dict[str, NDArray[np.float64]] = {}
        for component, metric in self._metrics.items():
            scores.update(metric.aggregate(totals[:, self._columns[component]], len(self.clips)))
        return {name: scores[name] for name in self.plan.scores}
