"""Choose an ensemble on the validation split, and measure it on clips that it was not chosen on."""

from __future__ import annotations

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from random import Random
from typing import Any, Literal

from aacsel.api import AacselError, Choice, Component, StrategyComponent, Trial
from aacsel.data.captions import References
from aacsel.data.matching import examples
from aacsel.data.split import TEST, VALIDATION, Split
from aacsel.ensembles.ensemble import Ensemble, SharedSettings, normalised
from aacsel.ensembles.member import Member
from aacsel.ensembles.options import CONSENSUS, TOKEN_LEVEL
from aacsel.ensembles.reranker import FEATURES, Reranker
from aacsel.plugins import registry
from aacsel.project import EnsembleEntry, option_names
from aacsel.scoring import catalog
from aacsel.scoring.comparison import ScoreReport, compare, headline, rank_key
from aacsel.scoring.metrics import sentence_files
from aacsel.scoring.sanity import agreeing_references
from aacsel.scoring.scorer import Scorer
from aacsel.selection.evaluator import Evaluator
from aacsel.selection.goal import Goal
from aacsel.selection.pool import ModelPool
from aacsel.selection.result import Gain, HeldOut, Selection
from aacsel.support import progress, settings

log = logging.getLogger(__name__)

DEFAULT_FOLDS = 5
MAX_FOLDS = 100
_MIN_CLIPS = 10  # To cross-fit on.
# Past the first number of captions a clip, about the second are kept.
_MOST_OFFERS, _SHORTLISTED, _SHORTEST_LIST = 120, 30, 3


@dataclass(frozen=True)
class Decision:
    ensemble: Ensemble
    pool: ModelPool
    choice: Choice
    by: str | None
    """The metric that it was made by, where the strategy has one."""


class Selector:
    """A pool's members and splits. It turns entries of ensembles.toml into ensembles."""

    def __init__(
        self,
        members: Sequence[Member],
        splits: Mapping[str, Split],
        shared: SharedSettings,
        scorer: str = "builtin",
        folds: int = DEFAULT_FOLDS,
        fold_seed: int = 0,
        metrics: str | Sequence[str] | None = None,
    ) -> None:
        """Without test references, a selection is cross-fitted over `folds`, unless that is 0."""
        scorer = settings.convert(catalog.ScorerName, scorer, "scorer")
        self._folds = settings.convert(int, folds, "folds")
        self._fold_seed = settings.convert(int, fold_seed, "fold_seed")
        if self._folds and not 2 <= self._folds <= MAX_FOLDS:
            raise AacselError(f"--folds must be from 2 to {MAX_FOLDS}, or 0 for no cross-fitting.")
        self.members, self._shared = {member.name: member for member in members}, shared
        named = None if metrics is None else catalog.score_names(metrics)
        found = {
            name: Evaluator(split, self.members, scorer, shared, named)
            for name, split in splits.items()
        }
        validation = found.get(VALIDATION)
        self.validation = validation if validation and validation.split.references else None
        self.test = found.get(TEST)

    def pool(
        self,
        entry: EnsembleEntry | None = None,
        rows: Sequence[int] | None = None,
        goal: Goal | None = None,
    ) -> ModelPool:
        """One whose ensembles are combined as `entry` says, on these validation clips or all.

        Only a search has a `goal`.
        """
        way = Ensemble(**(entry.combination() if entry else {}), shared=self._shared)
        strategy = entry and entry.strategy and registry.find("strategy", entry.strategy)
        if way.guard is None:
            way = replace(way, guard=isinstance(strategy, StrategyComponent) and strategy.guard)
        if goal and way.shortlist is None:
            way = replace(way, shortlist=self._shortlist(way))
        goal = goal or Goal()
        way = replace(way, utility=catalog.score_name(way.utility or goal.utility))
        audible = self.test is None or self.test.split.has_audio
        return ModelPool(self.members, way, self.validation, rows, audible, goal)

    def _shortlist(self, way: Ensemble) -> int | None:
        """A search compares every pair of a clip's captions, so it cuts very long lists."""
        if self.validation is None:
            return None
        split, members = self.validation.split, self.members.values()
        lengths = [member.list_length(split, way.n_best, way.samples) for member in members]
        size = max(_SHORTEST_LIST, _SHORTLISTED // len(lengths))
        return size if sum(lengths) > _MOST_OFFERS and max(lengths) > size else None

    def decide(
        self,
        entry: EnsembleEntry,
        where: str,
        by: Sequence[str] = (),
        rows: Sequence[int] | None = None,
    ) -> Decision:
        """The ensemble that `entry` lists or that its strategy chooses, with what is fitted."""
        strategy = registry.find("strategy", entry.strategy) if entry.strategy else None
        options = _options(strategy, entry, by) if strategy else None
        pool = self.pool(entry, rows, _goal(strategy, options))
        for name in by:
            pool.include(pool.metric_name(name))
        if strategy is None:
            choice = Choice(entry.members, entry.weights)
            weights = normalised(choice.members, choice.weights, self.members, where)
            ensemble = replace(pool.ensemble(weights), reranker=_reranker(entry, weights, where))
        else:
            choice, weights = pool.choose(strategy, options, where)
            ensemble = pool.fitted(weights)[0] if choice.rerank else pool.ensemble(weights)
            if choice.method and ensemble.method == TOKEN_LEVEL:
                raise AacselError(f"{where}: was chosen for consensus. Use --method consensus.")
            ensemble = replace(ensemble, method=choice.method or ensemble.method)
        metric = next(iter((*_names(options, "by"), *by)), None)
        return Decision(ensemble, pool, choice, metric and catalog.known_name(metric))

    def select(self, entry: EnsembleEntry, where: str, by: Sequence[str] = ()) -> Selection:
        """The decision, with its figures."""
        decision = self.decide(entry, where, by)
        ensemble, pool, choice = decision.ensemble, decision.pool, decision.choice
        reason = "not chosen" if entry.strategy else "not listed"
        left_out = [name for name in self.members if name not in ensemble.names]
        # The method, the mean and the utility are stated only where they have been used.
        stated: dict[str, Any] = ensemble.combination() | dict.fromkeys(
            ["method", "average", "utility"]
        )
        stated |= self._measured(decision)
        selection = Selection(
            **stated,
            strategy=registry.find("strategy", entry.strategy).name if entry.strategy else "fixed",
            members=ensemble.names,
            weights=list(ensemble.weights),
            excluded={name: choice.excluded.get(name, reason) for name in left_out},
            candidates=pool.candidates,
            reported=pool.reported,
            by=decision.by,
            reranker=ensemble.reranker,
            missing_clips=self.validation.missing_clips() if self.validation else {},
            note=choice.note,
            trace=self._trials(choice.trace, pool, None),
            sweep=self._trials(choice.sweep, pool, self.test),
            front=self._trials(choice.front, pool, self.test),
        )
        if self.test and selection.test_scores:
            return self._judged(selection, pool, self.test, selection.captions_by_split[TEST])
        if self.validation is None or selection.scores is None:
            return selection
        chosen_here = entry.strategy and pool.measured
        if chosen_here and self._folds and len(self.validation.split.clips) >= _MIN_CLIPS:
            try:
                held_out = self._cross_fitted(self.validation, entry, where, by)
            except AacselError as error:
                log.warning(
                    "No cross-fitted score, as the selection fails without one fold: %s", error
                )
            else:
                return self._judged(selection, pool, self.validation, *held_out)
        captions = selection.captions_by_split[VALIDATION]
        return self._judged(selection, pool, self.validation, captions)

    def comparison(self, selection: Selection, name: str) -> ScoreReport:
        """The ensemble, as `name`, beside each model on the clips of its gain."""
        gain, held_out = selection.gain, selection.held_out
        evaluator = self.test if gain and gain.measured_on == TEST else self.validation
        if gain is None or evaluator is None:
            raise AacselError(
                "A table needs measured scores: references, and each member's weights or captions."
            )
        captions = held_out.captions if held_out else selection.captions_by_split[VALIDATION]
        scorer = evaluator.scorer.with_metrics(list(gain.baseline_scores))
        systems = evaluator.captions_by_model() | {name: captions}
        report = compare(scorer, systems, baseline=gain.baseline)
        with_folds = held_out.signature if held_out else scorer.signature
        return replace(report, signature=report.signature.replace(scorer.signature, with_folds))

    def _measured(self, decision: Decision) -> dict[str, Any]:
        """The ensemble's method, and its captions and scores on each split."""
        ensemble, pool = decision.ensemble, decision.pool
        found: dict[str, Any] = {"captions_by_split": {}}
        able = [e for e in (self.validation, self.test) if e and not e.silent(ensemble.names)]
        if able:
            # The reason is the user's or the pool's, before it is the strategy's.
            method, reason = pool.method(replace(ensemble, method=pool.way.method))
            if decision.choice.method and not reason:
                method, reason = CONSENSUS, "the ensemble was chosen for that"
            ensemble = replace(ensemble, method=method)
            found |= {"method": method, "method_reason": reason}
            if method == TOKEN_LEVEL:
                found["average"] = ensemble.search_options.average
            elif ensemble.reranker is None:
                found["utility"] = ensemble.utility
            if method == CONSENSUS and len(ensemble.members) > 1 and ensemble.uses_meaning:
                metrics = self._shared.metrics_with(ensemble.sentence_model)
                found["sentence_model"] = sentence_files.chosen(metrics)
        if self.test and able and self.test not in able:
            lacking = examples(self.test.silent(ensemble.names))
            log.warning("No test figures: there are no test captions for %s.", lacking)
        for evaluator in able:
            split = evaluator.split
            captions = found["captions_by_split"][split.name] = evaluator.captions(ensemble)
            found |= {"captions": captions, "captions_split": split.name}
            if split.references:
                prefix, scorer = "test_" if split.name == TEST else "", _scorer(evaluator, pool)
                found[f"{prefix}scores"] = scorer.score(captions).scores
                found |= {f"{prefix}signature": scorer.signature, "estimated": scorer.estimated}
        if pool.measured:
            found |= {"estimated": pool.scorer.estimated, "signature": pool.scorer.signature}
        return found

    def _trials(
        self, trials: Sequence[Trial], pool: ModelPool, test: Evaluator | None
    ) -> list[Trial]:
        """In plain types, with weights that add up to 1, and with their scores on `test`."""
        found = []
        test = test if trials and test and test.split.references else None
        bar = progress.task("Testing each trial", len(trials))
        with bar if test else nullcontext(lambda: None) as advance:
            for trial in trials:
                weights = normalised(trial.members, trial.weights, self.members, trial.label)
                names, test_scores = list(weights), None
                if test and not test.silent(names):
                    captions = test.captions(pool.settled(pool.ensemble(weights)))
                    test_scores = _scorer(test, pool).score(captions).scores
                scores = {str(name): float(value) for name, value in trial.scores.items()}
                shares, held_out = [*weights.values()], bool(trial.held_out)
                found.append(Trial(str(trial.label), names, shares, scores, test_scores, held_out))
                advance()
        return found

    def _cross_fitted(
        self, validation: Evaluator, entry: EnsembleEntry, where: str, by: Sequence[str]
    ) -> tuple[dict[str, str], list[list[str]]]:
        """Each fold's captions by a selection that was made without it, and each one's members."""
        rows = validation.split.names
        # By name, so that the order of a file's rows moves no clip to another fold.
        shuffled = Random(self._fold_seed).sample(sorted(rows), len(rows))
        folds, captions, members = min(self._folds, len(rows)), dict.fromkeys(rows, ""), []
        with progress.task("Cross-fitting", folds) as advance, _quiet():
            for fold in range(folds):
                held_out = set(shuffled[fold::folds])
                others = [row for clip, row in rows.items() if clip not in held_out]
                decision = self.decide(entry, where, by, others)
                ensemble = decision.pool.settled(decision.ensemble)
                found = validation.captions(ensemble, tuple(sorted(held_out)))
                captions |= {clip: found[clip] for clip in held_out}
                members.append(ensemble.names)
                advance()
        return captions, members

    def _judged(
        self,
        selection: Selection,
        pool: ModelPool,
        evaluator: Evaluator,
        captions: Mapping[str, str],
        fold_members: Sequence[Sequence[str]] = (),
    ) -> Selection:
        """With the held-out figures that `captions` give, and their gain."""
        scorer = _scorer(evaluator, pool)
        scores = scorer.plan.scores
        by = selection.by if selection.by and selection.by in scores else headline(scores)
        singles = [m for m in pool.candidates if by in m.scores and not evaluator.silent([m.name])]
        best = min(singles, key=lambda m: rank_key(by, m.scores, m.name), default=None)
        systems = {"ensemble": captions}
        if best:
            systems["single"] = evaluator.own_captions(best.name)
        ours, *theirs = compare(scorer, systems, baseline="single" if best else None).systems
        figures, held_out = (ours.scores, ours.intervals, captions), None
        clips: Literal["test", "cross-fit", "validation"] = "validation"
        if evaluator is self.test:
            clips, seen = "test", self._seen_clips(selection, evaluator.split)
            held_out = HeldOut(clips, *figures, scorer.signature, seen_clips=seen)
        elif folds := len(fold_members):
            clips = "cross-fit"
            signature = f"{scorer.signature}|folds:{folds}|fold-seed:{self._fold_seed}"
            held_out = HeldOut(clips, *figures, signature, folds, fold_members)
        gain = None
        if best:
            gain = Gain(best.name, clips, theirs[0].scores, ours.versus_baseline, theirs[0].wording)
        return replace(selection, by=by, held_out=held_out, gain=gain)

    def _seen_clips(self, selection: Selection, test: Split) -> int:
        """A name alone does not tell, since two splits may both number their clips."""
        chosen_on: list[References] = [self.validation.split.references] if self.validation else []
        chosen_on += [selection.reranker.references] if selection.reranker else []
        shared = (agreeing_references(test.references, other) for other in chosen_on)
        seen = len({clip for clips in shared for clip, same in clips.items() if same})
        if seen:
            log.warning(
                "%d of the %d test clips were also chosen on. Test on other clips.",
                *(seen, len(test.references)),
            )
        return seen


def _scorer(evaluator: Evaluator, pool: ModelPool) -> Scorer:
    """Of the standard metrics, and those that the pool's strategy has asked for."""
    return evaluator.scorer.with_metrics([*evaluator.scorer.plan.scores, *pool.extra_metrics])


def _reranker(entry: EnsembleEntry, weights: Mapping[str, float], where: str) -> Reranker | None:
    if entry.reranker is None:
        return None
    reranker = Reranker.read(entry.reranker)
    fitted = reranker.weights
    if fitted.keys() != weights.keys() or any(abs(fitted[n] - weights[n]) > 1e-6 for n in weights):
        raise AacselError(
            f"{where}: {entry.reranker} was fitted for other members or weights. Put them back, "
            "remove the reranker key, or select and save again."
        )
    return reranker


def _options(strategy: Component, entry: EnsembleEntry, by: Sequence[str]) -> object:
    given = settings.normal_keys(entry.options, strategy.name, option_names(strategy))
    if by and "by" in option_names(strategy):
        given["by"] = by[0] if len(by) == 1 else list(by)
    return registry.options_for(strategy, given, f"the strategy {strategy.name}")


def _goal(strategy: Component | None, options: object) -> Goal | None:
    if not (isinstance(strategy, StrategyComponent) and strategy.searches):
        return None
    known = {catalog.name_key(name): name for name in FEATURES}
    for name in (features := _names(options, "features")):
        if catalog.name_key(name) not in known:
            raise AacselError(f"--features: {settings.unknown('feature', name, FEATURES)}")
    metrics = dict.fromkeys(catalog.known_name(name) or name for name in _names(options, "by"))
    return Goal((*metrics,) or Goal.metrics, tuple(known[catalog.name_key(n)] for n in features))


def _names(options: object, key: str) -> list[str]:
    """An option's one name or several. A plugin's option may hold anything."""
    value = getattr(options, key, None)
    values = value if isinstance(value, list | tuple) else [value]
    return [name for name in values if isinstance(name, str)]


@contextmanager
def _quiet() -> Iterator[None]:
    """Each fold would repeat the notes and warnings of the selection on all clips."""
    logger = logging.getLogger("aacsel")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        yield
    finally:
        logger.setLevel(level)
