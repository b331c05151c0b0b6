"""Ridge regression: logistic, with the coefficients that leave out each fold, and non-negative."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from aacsel.scoring.ngrams import Floats, Indices

Features = NDArray[np.float32]
_MOST_STEPS = 30
_LONGEST_STEP = 3.0
_CLOSE_ENOUGH = 0.01


def probabilities(features: Features, coefficients: Floats) -> Floats:
    logits = features @ coefficients.astype(np.float32)
    return 0.5 + 0.5 * np.tanh(0.5 * logits.astype(np.float64))


def _curvature(features: Features, weights: Floats) -> Floats:
    scaled = features * np.sqrt(weights).astype(np.float32)[:, None]
    return (scaled.T @ scaled).astype(np.float64)


def _slope(features: Features, residuals: Floats) -> Floats:
    return (residuals.astype(np.float32) @ features).astype(np.float64)


def fit(features: Features, shares: Floats, weights: Floats, ridge: Floats) -> Floats:
    """Coefficients for `shares` from 0 to 1, by Newton's method."""
    if not len(shares):
        return np.zeros(len(ridge))
    # Least squares on softened logits starts near the answer, however rare the event is.
    p = 0.01 + 0.98 * (0.3 * shares + 0.7 * shares.mean())
    spread = weights * p * (1 - p)
    slope = _slope(features, spread * np.log(p / (1 - p)) + weights * (shares - p))
    curvature = _curvature(features, spread) + np.diag(ridge)
    coefficients = np.asarray(np.linalg.solve(curvature, slope), np.float64)
    for _ in range(_MOST_STEPS):
        p = probabilities(features, coefficients)
        curvature = _curvature(features, weights * p * (1 - p)) + np.diag(ridge)
        slope = _slope(features, weights * (shares - p)) - ridge * coefficients
        step = np.linalg.solve(curvature, slope)
        longest = float(np.abs(features @ step.astype(np.float32)).max())
        coefficients = coefficients + step * _LONGEST_STEP / max(longest, _LONGEST_STEP)
        if longest < _CLOSE_ENOUGH:
            break
    return coefficients


def held_out_probabilities(
    features: Features,
    shares: Floats,
    weights: Floats,
    ridge: Floats,
    coefficients: Floats,
    folds: Indices,
) -> Floats:
    """Each row's probability after one Newton step from `coefficients` without the row's fold."""
    p = probabilities(features, coefficients)
    parts = [np.flatnonzero(folds == fold) for fold in np.unique(folds)]
    curvatures = [_curvature(features[rows], (weights * p * (1 - p))[rows]) for rows in parts]
    whole, held_out = sum(curvatures, np.diag(ridge)), p.copy()
    for rows, curvature in zip(parts, curvatures, strict=True):
        slope = _slope(features[rows], (weights * (shares - p))[rows])
        step = np.linalg.solve(whole - curvature, slope)
        held_out[rows] = probabilities(features[rows], coefficients - step)
    return held_out


def non_negative(gram: Floats, products: Floats) -> Floats:
    """Least squares from the normal equations. Features go, worst first, until none is below 0."""
    kept = list(range(len(products)))
    while True:
        found = np.zeros(len(products))
        found[kept] = np.linalg.solve(gram[np.ix_(kept, kept)], products[kept])
        if found.min() >= 0:
            return found
        kept.remove(int((found * np.sqrt(gram.diagonal())).argmin()))
