"""Strategies that go by each model's own score."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from aacsel.api import AacselError, Candidate, Choice, Pool

if TYPE_CHECKING:
    from aacsel.builtin.strategies import ExcludeLowestOptions, TopKOptions


def standings(ranked: Sequence[Candidate], metric: str, group: str = "") -> dict[str, str]:
    """Each model's place in words, such as "ranks 6 of 7 on spider"."""
    places = {}
    for index, model in enumerate(ranked):
        places[model.name] = f"ranks {index + 1} of {len(ranked)}{group} on {metric}"
        if index and abs(ranked[index - 1].scores[metric] - model.scores[metric]) < 1e-12:
            places[model.name] += f" (tied with {ranked[index - 1].name}, which is first by name)"
    return places


def top_k(pool: Pool, options: TopKOptions) -> Choice:
    size = len(pool.candidates)
    if options.k > size:
        raise AacselError(
            f"k is {options.k}, but the pool has {size} models. Use --k {size} or less."
        )
    metric = pool.metric_name(options.by)
    ranked = pool.ranked(metric)
    places = standings(ranked, metric)
    return Choice(
        [model.name for model in ranked[: options.k]],
        excluded={model.name: places[model.name] for model in ranked[options.k :]},
    )


def exclude_lowest(pool: Pool, options: ExcludeLowestOptions) -> Choice:
    reasons: dict[str, list[str]] = {}
    for metric in dict.fromkeys(map(pool.metric_name, options.by)):
        ranked = pool.ranked(metric)
        places = standings(ranked, metric)
        for model in ranked[-options.n :]:
            reasons.setdefault(model.name, []).append(places[model.name])
    members = [model.name for model in pool.candidates if model.name not in reasons]
    if not members:
        raise AacselError(
            f"Leaving out the {options.n} lowest on {' and on '.join(options.by)} leaves none of "
            f"the {len(pool.candidates)} models. Lower --n, or rank on fewer metrics with --by."
        )
    return Choice(members, excluded={name: " and ".join(why) for name, why in reasons.items()})


def everything(pool: Pool, options: None) -> Choice:
    return Choice([model.name for model in pool.candidates])
