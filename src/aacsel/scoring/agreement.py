"""How alike the captions of each two models are. It needs no references."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from aacsel.scoring.tokenizer import prepare


@dataclass(frozen=True, eq=False)
class Agreement:
    names: Sequence[str]
    """Ordered so that similar models stand together."""
    overlap: NDArray[np.float64]
    """[models, models]: Dice's coefficient of their words and word pairs, averaged over clips."""
    identical: NDArray[np.float64]
    """[models, models]: the share of clips on which two models have the same words."""


def agreement(captions: Mapping[str, Mapping[str, str]]) -> Agreement:
    """`captions` are by model, then by clip."""
    names, systems = list(captions), list(captions.values())
    overlap, identical = np.zeros((2, len(names), len(names)))
    for clip in systems[0]:
        distinct: dict[tuple[str, ...], int] = {}
        tokens = (prepare(system[clip]).tokens for system in systems)
        said = np.array([distinct.setdefault(words, len(distinct)) for words in tokens])
        overlap += _dice(list(distinct))[np.ix_(said, said)]
        identical += said[:, None] == said
    order = _clustered(overlap)
    overlap, identical = (m[np.ix_(order, order)] / len(systems[0]) for m in (overlap, identical))
    return Agreement([names[index] for index in order], overlap, identical)


def _dice(captions: Sequence[tuple[str, ...]]) -> NDArray[np.float64]:
    columns: dict[object, int] = {}
    held = [
        [columns.setdefault(gram, len(columns)) for gram in (*words, *pairwise(words)) or ("",)]
        for words in captions
    ]
    present = np.zeros((len(captions), len(columns)))
    for row, grams in enumerate(held):
        present[row, grams] = 1
    sizes = present.sum(axis=1)
    return np.asarray(2 * (present @ present.T) / (sizes[:, None] + sizes))


def _clustered(similarity: NDArray[np.float64]) -> list[int]:
    """The order of the leaves after clustering by average linkage."""
    groups = {index: [index] for index in range(len(similarity))}
    links = similarity.copy()
    np.fill_diagonal(links, -np.inf)
    while len(groups) > 1:
        kept, merged = sorted(divmod(int(links.argmax()), len(links)))
        sizes = len(groups[kept]), len(groups[merged])
        links[kept] = links[:, kept] = (sizes[0] * links[kept] + sizes[1] * links[merged]) / sum(
            sizes
        )
        links[merged] = links[:, merged] = -np.inf
        groups[kept] += groups.pop(merged)
    return groups[0]
