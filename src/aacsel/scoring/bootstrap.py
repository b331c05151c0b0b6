"""Bootstrap intervals and paired tests, from per-clip statistics."""

from __future__ import annotations

import math
from collections.abc import Sequence
from random import Random

import numpy as np
from numpy.typing import NDArray

_DRAWS_AT_ONCE = 2**16
_TIE = 1e-12
"""A smaller difference is rounding noise, so that equal systems get a p of 1."""


def resampled_totals(
    statistics: Sequence[NDArray[np.float64]], resamples: int, seed: int
) -> list[NDArray[np.float64]]:
    """Per system, [resamples, columns] sums over clips drawn with replacement, the same for all."""
    clips = len(statistics[0])
    # Python's own bits are the same in every release, and faster than numpy's bounded integers.
    generator = Random(seed)
    totals: list[list[NDArray[np.float64]]] = [[] for _ in statistics]
    step = max(16, _DRAWS_AT_ONCE // clips)
    for start in range(0, resamples, step):
        rows = min(step, resamples - start)
        bits = np.frombuffer(generator.randbytes(4 * rows * clips), "<u4").reshape(rows, clips)
        drawn = np.multiply(bits, clips, dtype=np.int64)
        drawn >>= 32
        drawn += np.arange(rows)[:, None] * clips
        times = np.bincount(drawn.ravel(), minlength=rows * clips).reshape(rows, clips)
        weights = times.astype(np.float64)
        for parts, values in zip(totals, statistics, strict=True):
            parts.append(weights @ values)
    return [np.vstack(parts) for parts in totals]


def interval(samples: NDArray[np.float64]) -> tuple[float, float]:
    """The central 95% of the samples."""
    ordered = np.sort(samples)
    tail = int(0.025 * len(ordered))
    return float(ordered[tail]), float(ordered[-1 - tail])


def paired_p_value(difference: float, resampled: NDArray[np.float64]) -> float:
    """Two-sided: how often chance alone moves the difference as far as it is from zero."""
    as_far = np.abs(resampled - difference) >= abs(difference) - _TIE
    return (1 + int(as_far.sum())) / (1 + len(resampled))


def all_pairs_p_values(
    scores: NDArray[np.float64], resampled: NDArray[np.float64], clips: int
) -> list[float]:
    """Each system against the first, which was picked on these clips.

    Any pair might have been the one to test, so Holm's correction covers them all. That needs
    smaller p-values than counting can give, so each pair gets a t-test, with its standard error
    from `resampled`, [systems, resamples].
    """
    noise = resampled - scores[:, None]
    products = noise @ noise.T / noise.shape[1]
    one, other = np.triu_indices(len(scores), 1)
    variances = products[one, one] + products[other, other] - 2 * products[one, other]
    gaps = np.maximum(np.abs(scores[one] - scores[other]) - _TIE, 0)
    # Wallace's (1959) normal deviate for Student's t. Resampling makes a variance (n - 1) / n of
    # the unbiased one, so t² / (n - 1) is this ratio.
    ratios, freedom = gaps**2 / np.maximum(variances, _TIE**2) / clips, clips - 1
    deviates = np.sqrt(freedom * np.log1p(ratios)) * (8 * freedom + 1) / (8 * freedom + 3)
    return holm([math.erfc(z / math.sqrt(2)) for z in deviates])[: len(scores) - 1]


def holm(p_values: Sequence[float]) -> list[float]:
    """Holm's step-down correction for testing them all."""
    corrected, highest = [1.0] * len(p_values), 0.0
    for rank, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        highest = max(highest, (len(p_values) - rank) * p_values[index])
        corrected[index] = min(1.0, highest)
    return corrected
