"""Agreement in meaning: the feature that gives a candidate's expected `sbert_sim`.

That metric is the product of a caption's embedding and the mean embedding of the references. This
predicts the latter from the members' embeddings: a weighted mean of them, plus a ridge regression
from their mean to what captions like these usually miss.
"""

from __future__ import annotations

import base64
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from aacsel.api import AacselError
from aacsel.ensembles.candidates import Candidates
from aacsel.ensembles.features import Feature, checked
from aacsel.scoring.metrics.fense import as_read, embedded_by_clip
from aacsel.scoring.metrics.sentences import SentenceModel, sentence_model
from aacsel.scoring.ngrams import Floats
from aacsel.scoring.scorer import MetricOptions
from aacsel.scoring.tokenizer import prepare
from aacsel.support.spelling import setting

Vectors = NDArray[np.float32]
_MAP_RIDGE, _MEMBER_RIDGE = 3.0, 1.0
# A model is known by what it computes, which outlasts a change of its files' format.
_PROBE, _PROBED = "A dog barks while rain falls on a roof.", 16


@dataclass(frozen=True, eq=False)
class MeaningAgreement(Feature):
    name: ClassVar[str] = "meaning"
    model: str
    probe: Floats
    tokenize: bool
    """Whether it was fitted on tokens, or on the captions as they were written."""
    member_weights: Floats
    """What each member counts beyond its share, in the order of their names."""
    linear_map: NDArray[np.float16]
    """[width + 1, width]. The last row is the offset."""

    @classmethod
    def fit(cls, candidates: Candidates, metrics: MetricOptions) -> tuple[MeaningAgreement, Floats]:
        model = sentence_model(metrics)
        tokenize = bool(metrics.get("sbert_sim", {}).get("tokenize", True))
        vectors = model.embed(as_read(candidates.captions, tokenize))
        mean, deviations = _by_member(candidates, vectors)
        lists = [[c for c in map(prepare, clip.captions) if c.tokens] for clip in candidates.clips]
        by_clip = embedded_by_clip(model, lists, tokenize)
        target = np.array([rows.astype(np.float32).mean(axis=0) for rows in by_clip])
        weights, linear_map, held_out = _least_squares(mean, deviations, target)
        fitted = cls(model.name, _probe(model), tokenize, weights, linear_map.astype("<f2"))
        return fitted, _products(candidates, vectors, held_out)

    def values(self, candidates: Candidates, metrics: MetricOptions) -> Floats:
        model = sentence_model(metrics)
        if not np.allclose(_probe(model), self.probe, atol=2e-3):
            other = "another model of that name" if model.name == self.model else model.name
            raise AacselError(
                f"The ensemble's reranker was fitted with the sentence model {self.model}, and "
                f"this is {other}. Name that one with {setting('sentence_model')}, or select again."
            )
        vectors = model.embed(as_read(candidates.captions, self.tokenize))
        mean, deviations = _by_member(candidates, vectors)
        linear_map = self.linear_map.astype(np.float64)
        predicted = self.member_weights @ deviations + mean @ linear_map[:-1] + linear_map[-1]
        return _products(candidates, vectors, predicted)

    def to_json(self) -> dict[str, Any]:
        packed = base64.b64encode(self.linear_map.tobytes()).decode()
        return super().to_json() | {"width": self.linear_map.shape[1], "linear_map": packed}

    @classmethod
    def from_json(cls, document: Mapping[str, Any], members: int) -> MeaningAgreement:
        width, data = document["width"], base64.b64decode(document["linear_map"], validate=True)
        linear_map = checked(np.frombuffer(data, "<f2").reshape(-1, width), width + 1, width)
        return cls(
            str(document["model"]),
            checked(document["probe"], _PROBED),
            bool(document["tokenize"]),
            checked(document["member_weights"], members),
            linear_map.astype("<f2"),
        )


def _probe(model: SentenceModel) -> Floats:
    return np.resize(model.embed([_PROBE])[0], _PROBED).astype(np.float64).round(5)


def _by_member(candidates: Candidates, vectors: Vectors) -> tuple[Vectors, Vectors]:
    """The members' weighted mean embedding, [clips, width], and how each member's differs from it.

    The latter is [clips, members by name, width], and 0 where a member offers nothing.
    """
    shape = len(candidates.clips), len(candidates.members)
    own, present = np.zeros((*shape, vectors.shape[1]), np.float32), np.zeros(shape, bool)
    by_name = candidates.by_name
    for column, member in enumerate(by_name):
        offers = np.flatnonzero(candidates.member == member)
        clips, starts = np.unique(candidates.clip[offers], return_index=True)
        shares = candidates.share[offers, None].astype(np.float32)
        own[clips, column] = np.add.reduceat(vectors[candidates.candidate[offers]] * shares, starts)
        present[clips, column] = True
    weights = (present * candidates.weights[by_name]).astype(np.float32)
    mean = np.einsum("cm,cmw->cw", weights / weights.sum(axis=1, keepdims=True), own)
    own -= mean[:, None]
    own[~present] = 0
    return mean, own


def _least_squares(
    mean: Vectors, deviations: Vectors, target: Vectors
) -> tuple[Floats, Floats, Floats]:
    """The members' weights and the linear map, fitted together, and each clip's prediction by the
    map that leaves it out."""
    clips, width = mean.shape
    # Each term has one coefficient. The mean's own keeps the ridge from shrinking toward 0.
    terms = np.concatenate([deviations, mean[:, None], (target - mean)[:, None]], axis=1)
    terms -= terms.mean(axis=0)
    centred = terms[:, -2].astype(np.float64)
    whitening = np.linalg.inv(np.linalg.cholesky(centred.T @ centred + _MAP_RIDGE * np.eye(width)))
    basis = centred @ whitening.T
    explained = (basis.T.astype(np.float32) @ terms.reshape(clips, -1)).reshape(width, -1, width)
    # The terms' products, less the part that the map can account for.
    gram = _gram(terms) - _gram(explained)
    scalars = np.linalg.solve(gram[:-1, :-1] + _MEMBER_RIDGE * np.eye(len(gram) - 1), gram[:-1, -1])

    weights, scale = scalars[:-1].astype(np.float64), 1 + scalars[-1]
    missed = target - weights @ deviations - scale * mean
    slopes = whitening.T @ (basis.T @ missed)
    offset = missed.mean(axis=0) - mean.mean(axis=0) @ slopes
    leverage = np.square(basis).sum(axis=1) + 1 / clips
    held_out = target - (missed - mean @ slopes - offset) / (1 - leverage)[:, None]
    return weights, np.vstack([slopes + scale * np.eye(width), offset]), held_out


def _gram(terms: Vectors) -> Floats:
    return np.asarray((terms @ terms.transpose(0, 2, 1)).sum(axis=0, dtype=np.float64))


def _products(candidates: Candidates, vectors: Vectors, by_clip: Floats) -> Floats:
    parts = zip(np.split(vectors, candidates.starts[1:-1]), by_clip, strict=True)
    return np.concatenate([rows @ predicted for rows, predicted in parts])[:, None]
