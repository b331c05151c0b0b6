"""The searches over subsets, `exhaustive` and `pareto`, and what they share with `greedy`."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import combinations, groupby, islice
from math import comb, gcd
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from aacsel.api import AacselError, Choice, Pool, ScoredModel, Trial, Way
from aacsel.support.spelling import either, setting

if TYPE_CHECKING:
    from aacsel.builtin.strategies import ExhaustiveOptions, ParetoOptions

Counts = Mapping[str, float]
"""An ensemble: how often each member is in it."""
Values = NDArray[np.float64]
Step = tuple[str, Counter[str], float]
"""A model as it is added, with the ensemble so far and its worth."""
_LARGEST_START = 24
# What a flagged caption costs in each of pareto's searches, in multiples of the best mean score.
_PRICES = (1, 0, 4, 16)
_STEPS = 12


class Objective:
    """One metric or a sum of several, turned so that higher is better."""

    def __init__(self, pool: Pool, *spellings: str) -> None:
        self.pool, self.metrics = pool, list(dict.fromkeys(map(pool.metric_name, spellings)))
        self.label = " and ".join(self.metrics)
        for metric in self.metrics:
            ranked = pool.ranked(metric)
        self._weights = _metric_weights(pool, self.metrics)
        if len(self.metrics) > 1:
            ranked = sorted(ranked, key=lambda model: -self.of(model))
        self.ranked = [model.name for model in ranked]

    def scores(self, counts: Counts, way: Way) -> Values:
        """[metrics, clips]"""
        members, weights = list(counts), list(counts.values())
        return np.array([self.pool.clip_scores(m, members, weights, way=way) for m in self.metrics])

    def summed(self, scores: Values) -> Values:
        return self._weights @ scores

    def by_clip(self, counts: Counts, way: Way) -> Values:
        return self.summed(self.scores(counts, way))

    def of(self, trial: Trial | ScoredModel) -> float:
        return round(float(self._weights @ [trial.scores[metric] for metric in self.metrics]), 12)

    def step(self, label: str, counts: Counts, scores: Values, *, held_out: bool = False) -> Trial:
        means = dict(zip(self.metrics, scores.mean(axis=1).tolist(), strict=True))
        return Trial(label, list(counts), list(counts.values()), means, held_out=held_out)


def _metric_weights(pool: Pool, metrics: Sequence[str]) -> Values:
    """For a sum in which higher is better, and each metric counts alike.

    A metric's unit is how much the models differ in it on one clip, since that is what a choice
    among their captions can gain.
    """
    signs = np.array([-1.0 if pool.lower_is_better(metric) else 1.0 for metric in metrics])
    if len(metrics) == 1:
        return signs
    names = [model.name for model in pool.candidates]
    scores = [[pool.clip_scores(metric, [n], way="quick") for n in names] for metric in metrics]
    spread = np.sqrt(np.var(scores, axis=1).mean(axis=1))
    return np.asarray(signs / np.where(spread > 1e-9, spread, 1))


def own_setting(name: str, value: int | None = None) -> str:
    """For a message. From Python, a strategy's options are given in a dictionary."""
    key = f'options["{name}"]' if value is None else f'options={{"{name}": {value}}}'
    return either(setting(name, value), f"`{key}`")


def measured(pool: Pool, counts: Counts, label: str = "") -> Trial:
    members, weights = list(counts), list(counts.values())
    terms = (name if count == 1 else f"{count:g} {name}" for name, count in counts.items())
    return Trial(label or " + ".join(terms), members, weights, pool.evaluate(members, weights))


def forward(ranked: Sequence[str], steps: int, worth: Callable[[Counts], float]) -> list[Step]:
    """Forward selection.

    One model is a dead end, since no second voter can outvote it. So the search starts from as
    many of the best as are worth most, and at least three. Then it adds the model that is worth
    most, new or not, `steps` times. Ties go to the better model.
    """
    tops = [Counter(ranked[:size]) for size in range(1, min(len(ranked), _LARGEST_START) + 1)]
    path = [(name, top, worth(top)) for name, top in zip(ranked, tops, strict=False)]
    start = max(path[2:] or path[-1:], key=lambda step: step[2])
    del path[len(start[1]) :]
    for _ in range(steps):
        tried = {name: path[-1][1] + Counter([name]) for name in ranked}
        path.append(max(((n, c, worth(c)) for n, c in tried.items()), key=lambda step: step[2]))
    return path


def subset_count(size: int, largest: int) -> int:
    return sum(comb(size, members) for members in range(1, min(size, largest) + 1))


def subsets(names: Sequence[str], largest: int) -> Iterator[Counts]:
    """Smaller ones first."""
    for size in range(1, min(len(names), largest) + 1):
        yield from (dict.fromkeys(subset, 1) for subset in combinations(names, size))


def exhaustive(pool: Pool, options: ExhaustiveOptions) -> Choice:
    size = len(pool.candidates)
    largest = min(options.largest or size, size)
    if (count := subset_count(size, largest)) > options.budget:
        fitting = max(k for k in range(largest) if subset_count(size, k) <= options.budget)
        smaller = f"use {own_setting('largest', fitting)}, " if fitting > 1 else ""
        raise AacselError(
            f"{size} models give {count:,} subsets, and the budget is {options.budget:,}. "
            f"Raise {own_setting('budget')}, {smaller}or use {setting('strategy', 'greedy')}."
        )
    objective = Objective(pool, options.by)
    trials = (measured(pool, counts) for counts in subsets(objective.ranked, largest))
    sizes = groupby(trials, lambda trial: len(trial.members))
    best_of_size = [max(alike, key=objective.of) for _, alike in sizes]
    best = max(best_of_size, key=objective.of)
    return Choice(
        best.members,
        excluded=dict.fromkeys(objective.ranked, f"not in the best subset on {objective.label}"),
        note=f"All {count:,} subsets of up to {largest} models were tried, with equal weights.",
        trace=best_of_size,
    )


def pareto(pool: Pool, options: ParetoOptions) -> Choice:
    objective = Objective(pool, options.by)
    names = objective.ranked
    if options.max_flagged is None:
        pool.ranked("spider_fl")  # So that it is measured, whichever metrics were named.
    singles = [Trial(model.name, [model.name], [1], model.scores) for model in pool.ranked("fer")]
    every = subset_count(len(names), len(names)) <= options.budget
    if every:
        ensembles = list(subsets(names, len(names)))
    else:
        ensembles = [{one.label: 1} for one in reversed(_front(singles, objective))]
        few = names[: options.budget.bit_length()]
        ensembles += [*_promising(objective), *islice(subsets(few, len(few)), options.budget)]
        ensembles = _distinct(ensembles)[: options.budget]
    front = _front([measured(pool, counts) for counts in ensembles], objective)
    if options.max_flagged is None:
        best = max(front, key=lambda trial: round(trial.scores["spider_fl"], 12))
        rule = "the highest spider_fl"
    else:
        fluent = [trial for trial in front if trial.scores["fer"] <= options.max_flagged]
        if not fluent:
            raise AacselError(
                f"The most fluent ensemble has about {front[0].scores['fer']:.4f} of its captions "
                f"flagged. Raise {own_setting('max_flagged')}."
            )
        best = fluent[-1]
        rule = f"the best {objective.label} with at most {options.max_flagged:.2%} flagged"
    tried = f"all {len(ensembles)} subsets" if every else f"{len(ensembles)} promising ensembles"
    return Choice(
        best.members,
        best.weights,
        dict.fromkeys(names, "not in the chosen ensemble of the front"),
        note=f"The front is that of {tried}. The one kept has {rule}.",
        front=front,
    )


def _front(trials: Iterable[Trial], objective: Objective) -> list[Trial]:
    """The most fluent first. Of equal trials, the first one stands."""
    front: list[Trial] = []
    for trial in sorted(trials, key=lambda one: (round(one.scores["fer"], 12), -objective.of(one))):
        if not front or objective.of(trial) > objective.of(front[-1]):
            front.append(trial)
    return front


def _promising(objective: Objective) -> list[Counts]:
    """The steps of a forward search at each price, under consensus. Each search's best lead."""
    fluency = Objective(objective.pool, "fer")
    unit = abs(objective.by_clip({objective.ranked[0]: 1}, "quick").mean())

    def worth(price: float, counts: Counts) -> float:
        flags = fluency.by_clip(counts, "quick")
        return float((objective.by_clip(counts, "quick") + price * unit * flags).mean())

    paths = [forward(objective.ranked, _STEPS, partial(worth, price)) for price in _PRICES]
    ranked = [sorted(path, key=lambda step: -step[2]) for path in paths]
    return [counts for steps in zip(*ranked, strict=False) for _, counts, _ in steps]


def _distinct(ensembles: Sequence[Counts]) -> list[Counts]:
    """In lowest terms: twice every member is the same ensemble."""
    found: dict[object, Counts] = {}
    for counts in ensembles:
        common = gcd(*map(int, counts.values()))
        reduced = {name: count // common for name, count in counts.items()}
        found.setdefault(frozenset(reduced.items()), reduced)
    return list(found.values())
