"""Forward selection with replacement (Caruana et al., 2004), kept from overfitting."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from random import Random
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from aacsel.api import AacselError, Choice, Pool
from aacsel.ensembles.reranker import MIN_CLIPS
from aacsel.ensembles.vote import uses_meaning
from aacsel.selection.strategies.search import Counts, Objective, Step, Values, forward, own_setting
from aacsel.support.spelling import setting

if TYPE_CHECKING:
    from aacsel.builtin.strategies import GreedyOptions

_FOLDS = 5
_SMALLEST_BAG = 5
_TOP_SIZES = (2, 3, 4, 6, 8, 12, 16, 24, 32)


def greedy(pool: Pool, options: GreedyOptions) -> Choice:
    objective = Objective(pool, *(options.by or pool.goal))
    choice = _choice(objective, options)
    if options.by or uses_meaning(*pool.goal):
        return choice
    advice = (
        f"It went by {objective.label}, as no sentence model is set up. After `aacsel setup sbert` "
        "it goes by fense and cider_d, which keeps more of the meaning and of the vocabulary."
    )
    return replace(choice, note=f"{choice.note or ''} {advice}".strip())


def _choice(objective: Objective, options: GreedyOptions) -> Choice:
    pool, best = objective.pool, objective.ranked[0]
    if len(objective.ranked) == 1:
        return Choice([best])
    if options.features and not pool.can_rerank:
        raise AacselError(
            f"{own_setting('features')} needs a reranker, and so {MIN_CLIPS} validation clips, "
            f"consensus, and no other {setting('utility')}."
        )
    search = _by_beam_searches if pool.token_level and not options.features else _by_bagging
    choice, gains = search(objective, options)
    if len(choice.members) > 1 and _stands_out(gains, options.margin):
        reason = "did not earn a place in the search"
        return replace(choice, excluded=dict.fromkeys(objective.ranked, reason))
    note = (
        f"The best single model is kept: no ensemble beats it on {objective.label} by more than "
        f"{options.margin:g} times the standard error of that gain ({own_setting('margin')})."
    )
    excluded = dict.fromkeys(objective.ranked[1:], f"no ensemble clearly beats {best} alone")
    return Choice([best], None, excluded, choice.method, note=note, trace=choice.trace)


def _stands_out(gains: Values, margin: float) -> bool:
    standard_error = gains.std(ddof=1) / np.sqrt(len(gains))
    return bool(gains.mean() > margin * standard_error + 1e-12)


def _by_bagging(objective: Objective, options: GreedyOptions) -> tuple[Choice, Values]:
    """Under consensus: the mean of many searches, each on some of the models and clips.

    The gains over the best model are out of bag: a clip is judged by the searches without it.
    """
    names, draw = objective.ranked, Random(options.seed)
    fold_of_clip = _folds(list(objective.pool.captions(names[0])), draw)
    path = _search(objective, names, fold_of_clip >= 0, options.steps)
    trace = [objective.step(f"+ {n}", step, objective.scores(step, "quick")) for n, step, _ in path]
    single, bags = objective.scores({names[0]: 1}, "exact"), [_best(path)]
    held_out = single.copy()
    for fold in range(_FOLDS):
        left_out, own = fold_of_clip == fold, []
        for _ in range(options.bags // _FOLDS):
            size = min(len(names), max(_SMALLEST_BAG, len(names) // 2))
            some = sorted(draw.sample(names, size), key=names.index)
            own.append(_best(_search(objective, some, ~left_out, options.steps)))
        held_out[:, left_out] = objective.scores(_mean(own, options), "quick")[:, left_out]
        bags += own
    weights = _mean(bags, options)
    label = f"mean of {len(bags)} searches, held out"
    trace.append(objective.step(label, weights, held_out, held_out=True))
    rerank, offered = False, weights
    if uses_meaning(*objective.metrics) or options.features:
        # Such a reranker weighs the members itself, and gains from weak ones' captions too.
        offered = _mean([*bags, *[dict.fromkeys(names, 1)] * (len(bags) // 5)], options)
    if options.rerank and objective.pool.can_rerank and len(offered) > 1:
        reranked = objective.scores(offered, "reranked")
        trace.append(objective.step("reranked, held out", offered, reranked, held_out=True))
        if rerank := bool(objective.summed(reranked).mean() > objective.summed(held_out).mean()):
            weights, held_out = offered, reranked
    choice = Choice(
        list(weights), list(weights.values()), method="consensus", rerank=rerank, trace=trace
    )
    return choice, objective.summed(held_out - single)


def _folds(clips: Sequence[str], draw: Random) -> NDArray[np.intp]:
    places = {clip: place for place, clip in enumerate(draw.sample(sorted(clips), len(clips)))}
    return np.array([places[clip] % _FOLDS for clip in clips])


def _search(
    objective: Objective, names: Sequence[str], clips: NDArray[np.bool_], steps: int
) -> list[Step]:
    return forward(names, steps, lambda counts: objective.by_clip(counts, "quick")[clips].mean())


def _best(path: Sequence[Step]) -> Counts:
    return max(path, key=lambda step: step[2])[1]


def _mean(bags: Sequence[Counts], options: GreedyOptions) -> dict[str, float]:
    """Heaviest first."""
    totals: dict[str, float] = {}
    for bag in bags:
        for name, count in bag.items():
            totals[name] = totals.get(name, 0.0) + count / sum(bag.values())
    return dict(sorted(totals.items(), key=lambda item: -item[1])[: options.largest])


def _by_beam_searches(objective: Objective, options: GreedyOptions) -> tuple[Choice, Values]:
    """At token level, where each trial is costly: start from the best few, equally weighted, and
    take only the steps that stand out from the noise."""
    names = objective.ranked
    most = min(len(names), options.largest)
    sizes = sorted({1, most, *(size for size in _TOP_SIZES if size < most)})[: options.budget]
    starts = [Counter(names[:size]) for size in sizes]
    scores = [objective.scores(start, "exact") for start in starts]
    values = list(map(objective.summed, scores))
    labels = [f"+ {names[0]}", *(f"top {size}" for size in sizes[1:])]
    trace = list(map(objective.step, labels, starts, scores))
    counts, current = max(zip(starts, values, strict=True), key=lambda pair: pair[1].mean())
    left = options.budget - len(starts)
    for _ in range(options.steps):
        steps = {name: counts + Counter([name]) for name in names}
        tried = [n for n in names if 1 < len(steps[n]) <= options.largest][:left]
        left -= len(tried)
        found = {name: objective.by_clip(steps[name], "exact") for name in tried}
        added = max(found, key=lambda name: found[name].mean(), default=None)
        if added is None or not _stands_out(found[added] - current, options.margin):
            break
        counts, current = steps[added], found[added]
        trace.append(objective.step(f"+ {added}", counts, objective.scores(counts, "exact")))
    return Choice(list(counts), list(counts.values()), trace=trace), current - values[0]
