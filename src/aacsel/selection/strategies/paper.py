"""The paper's strategies, which go by each model's own score and by whether it had RL."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from typing import TYPE_CHECKING

from aacsel.api import AacselError, Choice, Pool, ScoredModel
from aacsel.selection.strategies.search import Objective, measured, own_setting
from aacsel.support.settings import counted
from aacsel.support.spelling import setting

if TYPE_CHECKING:
    from aacsel.builtin.strategies import ExcludeLowestOptions, RlRatioOptions, TopKOptions


log = logging.getLogger(__name__)


def _how_to_mark() -> str:
    return f"Mark RL models with {setting('rl')}, or with `rl = true` in ensembles.toml."


def standings(ranked: Sequence[ScoredModel], metric: str, group: str = "") -> dict[str, str]:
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
            f"k is {options.k}, but the pool has {size} models. "
            f"Use {own_setting('k', size)} or less."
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
            f"the {len(pool.candidates)} models. Lower {own_setting('n')}, or rank on fewer "
            f"metrics with {setting('by')}."
        )
    return Choice(members, excluded={name: " and ".join(why) for name, why in reasons.items()})


def everything(pool: Pool, options: None) -> Choice:
    return Choice([model.name for model in pool.candidates])


def no_rl(pool: Pool, options: None) -> Choice:
    members = [model.name for model in pool.candidates if not model.rl]
    excluded = {model.name: "trained with RL" for model in pool.candidates if model.rl}
    if not members:
        raise AacselError("Every model of the pool was trained with RL, so no-rl leaves none.")
    if not excluded:
        log.warning("No model is marked as trained with RL, so all are kept. %s", _how_to_mark())
    return Choice(members, excluded=excluded)


def rl_ratio(pool: Pool, options: RlRatioOptions) -> Choice:
    """A sweep is the paper's Figure 2. Of ratios with equal scores, it keeps the smaller one."""
    if not options.sweep:
        return _at_ratio(pool, options)
    objective = Objective(pool, options.by)
    with_rl = sum(model.rl for model in pool.candidates)
    if not with_rl:
        raise AacselError(f"A sweep needs a model that was trained with RL. {_how_to_mark()}")
    counts = product(range(len(pool.candidates) - with_rl + 1), range(with_rl + 1))
    ratios = [f"{plain}:{rl}" for plain, rl in counts if 0 < plain + rl <= options.largest]
    choices = {ratio: _at_ratio(pool, replace(options, ratio=ratio)) for ratio in ratios}
    sweep = [measured(pool, dict.fromkeys(c.members, 1), r) for r, c in choices.items()]
    best = max(sweep, key=lambda trial: (objective.of(trial), -len(trial.members)))
    note = f"Of {len(sweep)} non-RL:RL ratios, {best.label} is best on {objective.label}."
    return replace(choices[best.label], note=note, sweep=sweep)


def _at_ratio(pool: Pool, options: RlRatioOptions) -> Choice:
    metric = pool.metric_name(options.by)
    ranked = pool.ranked(metric)
    members: list[str] = []
    excluded: dict[str, str] = {}
    for rl, count in zip((False, True), options.counts, strict=True):
        side, label = [model for model in ranked if model.rl == rl], "RL" if rl else "non-RL"
        if count > len(side):
            lower = f"Lower that side of {own_setting('ratio')}."
            raise AacselError(
                f"The ratio {options.ratio} needs {counted(count, f'{label} model')}, but the pool "
                f"has {len(side) or 'none'}. {_how_to_mark() if rl and not side else lower}"
            )
        places = standings(side, metric, f" {label} models")
        members += [model.name for model in side[:count]]
        excluded |= {model.name: places[model.name] for model in side[count:]}
    return Choice(members, excluded=excluded)
