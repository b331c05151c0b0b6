"""A reranker takes the place of the vote, with what it has learned from validation clips.

It scores each candidate by a weighted sum of features.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from aacsel.api import AacselError
from aacsel.data.split import Split
from aacsel.ensembles.candidates import Candidates
from aacsel.ensembles.features import Feature, checked, regression
from aacsel.ensembles.features.confidence import AudioSimilarity, Likelihood, LogProbability
from aacsel.ensembles.features.coverage import SoundAgreement
from aacsel.ensembles.features.meaning import MeaningAgreement
from aacsel.ensembles.features.words import WordAgreement
from aacsel.scoring.ngrams import Floats, Indices
from aacsel.scoring.scorer import MetricOptions
from aacsel.support.files import read_text, write_text
from aacsel.support.formats import check_format

RERANKER_FORMAT = 3
"""2 added the features beside the words, and 3 `coverage`."""
MIN_CLIPS = 40
FEATURES: dict[str, type[Feature]] = {
    kind.name: kind
    for kind in (MeaningAgreement, SoundAgreement, LogProbability, Likelihood, AudioSimilarity)
}
"""Those that can join the agreement in words."""
_DAMAGE = (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError)
_FOLDS = 5
_RIDGE_IN_CLIPS = 5.0


@dataclass(frozen=True, eq=False)
class Reranker:
    weights: Mapping[str, float]
    """The members' weights, as it was fitted for them."""
    words: WordAgreement
    others: Sequence[Feature]
    coefficients: Floats
    """One for each column of the features, with the words' first."""
    metrics: MetricOptions

    @classmethod
    def fit(
        cls,
        candidates: Candidates,
        metrics: MetricOptions,
        features: Sequence[str],
        scores: Callable[[], Floats],
    ) -> tuple[Reranker, Floats]:
        """Also the gains of these candidates, each by a fit that left out its clip.

        Several features are weighed so as to predict `scores`, which is [candidates, metrics].
        Higher is better there, and a candidate that cannot win has NaN.
        """
        names = [member.name for member in candidates.members]
        weights = dict(zip(names, candidates.weights.tolist(), strict=True))
        words, values = WordAgreement.fit(candidates, metrics)
        _require_audio([FEATURES[name] for name in features], candidates.split)
        if not features:
            return cls(weights, words, (), np.ones(1), metrics), values[:, 0]
        fits = [FEATURES[name].fit(candidates, metrics) for name in features]
        values = np.hstack([values, *(held_out for _, held_out in fits)])
        coefficients, gains = _weighed(values, scores(), np.diff(candidates.starts))
        return cls(weights, words, [feature for feature, _ in fits], coefficients, metrics), gains

    @property
    def features(self) -> list[Feature]:
        return [self.words, *self.others]

    @property
    def uses_meaning(self) -> bool:
        return any(isinstance(feature, MeaningAgreement) for feature in self.others)

    @property
    def needs_audio(self) -> bool:
        return any(feature.needs_audio for feature in self.others)

    def gains(self, candidates: Candidates) -> Floats:
        _require_audio(self.others, candidates.split)
        values = np.hstack([feature.values(candidates, self.metrics) for feature in self.features])
        return values @ self.coefficients

    def write(self, path: Path) -> None:
        ends = np.cumsum([feature.columns for feature in self.features])
        parts = zip(self.features, np.split(self.coefficients, ends[:-1]), strict=True)
        document = {
            "format": RERANKER_FORMAT,
            "weights": self.weights,
            **self.words.to_json(),
            "features": {feature.name: feature.to_json() for feature in self.others},
            "feature_coefficients": {feature.name: part.tolist() for feature, part in parts},
        }
        write_text(path, json.dumps(document, indent=1, ensure_ascii=False) + "\n")

    @classmethod
    def read(cls, path: Path, metrics: MetricOptions) -> Reranker:
        try:
            document = json.loads(read_text(path))
            check_format(document["format"], RERANKER_FORMAT, path)
            if document["format"] == 1:  # It had no feature but the words.
                document |= {"features": {}, "feature_coefficients": {"words": [1]}}
            weights = {name: float(weight) for name, weight in document["weights"].items()}
            if not weights or not all(0 < weight < 1e6 for weight in weights.values()):
                raise ValueError("a weight is out of range")
            words = WordAgreement.from_json(document, len(weights))
            stored, coefficients = document["features"], document["feature_coefficients"]
            others = [FEATURES[name].from_json(stored[name], len(weights)) for name in stored]
            if len(coefficients) != 1 + len(others):
                raise ValueError("its parts do not fit together")
            parts = [checked(coefficients[one.name], one.columns) for one in (words, *others)]
            return cls(weights, words, others, np.concatenate(parts), metrics)
        except _DAMAGE as error:
            raise AacselError(
                f"{path}: not a reranker as `aacsel select --save` writes it ({error}). Restore "
                "the file, or select and save again."
            ) from error


def _require_audio(features: Iterable[Feature | type[Feature]], split: Split) -> None:
    for feature in features:
        if feature.needs_audio and not split.has_audio:
            raise AacselError(
                f"The reranker's feature {feature.name} listens, and the {split.name} data has no "
                "audio. Give a data set with audio under [data]."
            )


def _weighed(values: Floats, scores: Floats, sizes: Indices) -> tuple[Floats, Floats]:
    """The coefficients, and each candidate's gain by those that leave out its fold.

    They are fitted to the differences within each clip, since only those decide.
    """
    clips = np.repeat(np.arange(len(sizes)), sizes)
    usable = np.isfinite(scores).all(axis=1)
    table, rows = np.hstack([values, scores])[usable], clips[usable]
    counts = np.bincount(rows)[rows, None]
    table -= np.column_stack([np.bincount(rows, column) for column in table.T])[rows] / counts
    table /= np.sqrt(counts)  # Every clip counts alike.
    width = values.shape[1]
    ridge = np.diag(_RIDGE_IN_CLIPS * np.square(table[:, :width]).sum(axis=0) / len(sizes) + 1e-9)

    def solved(part: Floats) -> Floats:
        features, total = part[:, :width], np.zeros(width)
        for metric in part[:, width:].T:
            # Every feature is a sign of quality, so a negative weight would only fit a quirk.
            found = regression.non_negative(features.T @ features + ridge, features.T @ metric)
            # Scaled so that the metrics count alike, except one that the features hardly predict.
            unit = max(np.linalg.norm(features @ found), np.linalg.norm(metric) / 4, 1e-9)
            total += found * np.sqrt(len(sizes)) / unit
        # Where nothing predicts the scores, the words decide, as they do alone.
        return total if total.any() else np.eye(width)[0]

    by_fold = np.array([solved(table[rows % _FOLDS != fold]) for fold in range(_FOLDS)])
    return solved(table), np.einsum("ij,ij->i", values, by_fold[clips % _FOLDS])
