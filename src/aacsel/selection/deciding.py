"""From an entry of ensembles.toml to an ensemble: set the pool up, and call the strategy."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from numbers import Real

from aacsel.api import AacselError, Choice, Trial
from aacsel.ensembles.ensemble import Ensemble, consensus_of
from aacsel.ensembles.entry import CONSENSUS, EnsembleEntry, normalised
from aacsel.ensembles.reranker import FEATURES
from aacsel.plugins import registry
from aacsel.scoring import catalog
from aacsel.scoring.metrics.sentence_files import problem
from aacsel.selection.pool import ModelPool, utility_for
from aacsel.support import settings
from aacsel.support.spelling import setting

# Past the first number of captions a clip, about the second are kept.
_MOST_OFFERS, _SHORTLISTED, _SHORTEST_LIST = 120, 30, 3


def pool_for(pool: ModelPool, entry: EnsembleEntry, where: str, by: Sequence[str]) -> ModelPool:
    """The pool whose ensembles are combined as `entry` says, or else as suits its strategy."""
    if by and "by" in registry.option_fields(entry.component):
        entry = entry.with_options({"by": by[0] if len(by) == 1 else list(by)})
    strategy, options, metrics = entry.component, _options(entry), pool.consensus.metrics
    named, utility = _names(options, "by"), entry.utility and catalog.score_name(entry.utility)
    searches = getattr(strategy, "searches", False)  # A plain Component declares neither.
    guard = getattr(strategy, "guard", None) if entry.guard is None else entry.guard
    if searches:
        if getattr(options, "by", None) == ():
            # By words alone, a search loses vocabulary and meaning. So it uses any sentence model.
            lacks_model = "model" not in metrics.get("sbert_sim", {}) and problem(metrics)
            named = ["spider_fl"] if lacks_model else ["fense", "cider_d"]
        goal = tuple(dict.fromkeys(catalog.known_name(name) or name for name in named))
        features = tuple(map(_feature, _names(options, "features")))
        pool = replace(pool, goal=goal or pool.goal, features=features)
        utility = utility or utility_for(pool.goal)
    entry, first = replace(entry, utility=utility, guard=guard), next(iter((*named, *by)), "")
    consensus = consensus_of(entry, metrics, where)
    pool = replace(pool, entry=entry, consensus=consensus, by=catalog.known_name(first) or pool.by)
    for name in by:
        pool.include(name)
    if searches and not entry.shortlist:
        pool.entry = replace(entry, shortlist=_shortlist(pool, entry))
    return pool


def decide(pool: ModelPool, where: str) -> tuple[Ensemble, Choice]:
    """The ensemble that the pool's entry lists or that its strategy chooses."""
    if (strategy := pool.entry.component) is None:
        return pool.ensemble(pool.entry.shares(pool.members, where)), Choice(pool.entry.members)
    with registry.isolated(strategy):
        choice = registry.load(strategy)(pool, _options(pool.entry))
    named = registry.named(strategy)
    if not isinstance(choice, Choice):
        raise AacselError(f"The {named} returned {choice!r:.80}, not a Choice.")
    try:
        weights = normalised(choice.members, choice.weights, pool.members, where)
        choice = _checked(choice, pool, where)
    except AacselError as error:
        raise AacselError(f"{error} The {named} returned that choice.") from error
    except (TypeError, AttributeError) as error:
        raise AacselError(f"The {named} returned a malformed Choice: {error}.") from error
    return pool.ensemble(weights, by_consensus=bool(choice.method), rerank=choice.rerank), choice


def _checked(choice: Choice, pool: ModelPool, where: str) -> Choice:
    """With its trials in plain types, and with weights that add up to 1."""

    def plain(trial: Trial) -> Trial:
        given = trial.scores.values() if isinstance(trial, Trial) else [None]
        if not all(isinstance(score, Real) and math.isfinite(score) for score in given):
            raise AacselError(f"{where}: {trial!r:.80} is not a Trial with finite scores.")
        label, scores = str(trial.label), {str(k): float(v) for k, v in trial.scores.items()}
        shares = normalised(trial.members, trial.weights, pool.members, f"{where}: {label}")
        return Trial(label, [*shares], [*shares.values()], scores, None, bool(trial.held_out))

    if not all(isinstance(text, str) for text in (*choice.excluded.values(), choice.note or "")):
        raise AacselError(f"{where}: its note and its reasons must be text.")
    if choice.method not in (None, CONSENSUS):
        raise AacselError(f"{where}: the method must be None or {CONSENSUS!r}.")
    if choice.rerank and not pool.can_rerank:
        raise AacselError(f"{where}: asks for a reranker, which this pool cannot fit.")
    trace, sweep, front = ([*map(plain, one)] for one in (choice.trace, choice.sweep, choice.front))
    return replace(choice, trace=trace, sweep=sweep, front=front)


def _options(entry: EnsembleEntry) -> object:
    one = entry.component
    return one and registry.options_for(one, entry.options, f"the strategy {one.name}")


def _names(options: object, key: str) -> list[str]:
    """An option's one name or several. A plugin's option may hold anything."""
    value = getattr(options, key, None)
    values = value if isinstance(value, list | tuple) else [value]
    return [name for name in values if isinstance(name, str)]


def _feature(spelling: str) -> str:
    names: dict[str, str] = {catalog.name_key(name): name for name in FEATURES}
    if name := names.get(catalog.name_key(spelling)):
        return name
    raise AacselError(f"{setting('features')}: {settings.unknown('feature', spelling, FEATURES)}")


def _shortlist(pool: ModelPool, entry: EnsembleEntry) -> int | None:
    """A search compares every pair of a clip's captions, so it cuts very long lists."""
    members = (pool.members[name] for name in pool.measured)
    lists = (one.candidates(pool.split, entry.n_best, entry.samples or 0) for one in members)
    lengths = [len(own.clip) / max(len(own.clips), 1) for own in lists]
    size = max(_SHORTEST_LIST, _SHORTLISTED // len(pool.members))
    return size if sum(lengths) > _MOST_OFFERS and max(lengths) > size else None
