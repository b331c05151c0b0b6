"""Choose an ensemble on the validation split, and measure it on clips that it was not chosen on."""

from __future__ import annotations

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, partial
from random import Random
from typing import Literal

from aacsel.api import AacselError, Trial
from aacsel.data.matching import examples
from aacsel.data.split import TEST, VALIDATION, Split
from aacsel.ensembles.ensemble import Ensemble
from aacsel.ensembles.entry import DEFAULT_UTILITY, EnsembleEntry
from aacsel.ensembles.member import Member
from aacsel.ensembles.vote import Vote
from aacsel.scoring import catalog
from aacsel.scoring.sanity import agreeing_references
from aacsel.scoring.score_report import ScoreReport, compare, rank_key
from aacsel.scoring.scorer import MetricOptions, Scorer
from aacsel.selection.deciding import decide, pool_for
from aacsel.selection.pool import ModelPool
from aacsel.selection.result import STANDINGS, Gain, HeldOut, Selection
from aacsel.support import progress, settings
from aacsel.support.spelling import setting

log = logging.getLogger(__name__)

DEFAULT_FOLDS = 5
MAX_FOLDS = 100
_MIN_CLIPS = 10  # To cross-fit on.


class Selector:
    """The models on the validation and the test split. It turns entries into selections."""

    def __init__(
        self,
        members: Sequence[Member],
        splits: Mapping[str, Split],
        options: MetricOptions,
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
            raise AacselError(
                f"{setting('folds')} must be from 2 to {MAX_FOLDS}, or 0 for no cross-fitting."
            )
        self.members = {member.name: member for member in members}
        named = None if metrics is None else catalog.score_names(metrics)
        plain = EnsembleEntry(strategy="all"), Vote(DEFAULT_UTILITY, options)

        def pool(split: Split, *others: Split) -> ModelPool:
            make = partial(Scorer, split.references, named, scorer, options, split.clips, True)
            return ModelPool(
                self.members, split, cache(make), *plain, others, named[0] if named else None
            )

        validation, test = splits.get(VALIDATION), splits.get(TEST)
        if validation is None or not validation.references:
            validation = Split(VALIDATION, ())
        self.pool = pool(validation, *([Split(TEST, ())] if test and not test.has_audio else []))
        """What members are chosen on. Without references it has no clips."""
        self.validation = self.pool if validation.clips else None
        self.test = pool(test) if test else None
        self.pools = [one for one in (self.validation, self.test) if one]

    def select(self, entry: EnsembleEntry, where: str, by: Sequence[str] = ()) -> Selection:
        """The entry's ensemble, with its figures. `where` names the entry in messages."""
        pool = pool_for(self.pool, entry, where, by)
        ensemble, choice = decide(pool, where)
        test = self.test and replace(self.test, extra_metrics=pool.extra_metrics, by=pool.by)
        able = {
            one.split.name: one for one in (pool, test) if one and not one.lacking(ensemble.names)
        }
        if test and able and TEST not in able:
            lacking = examples(test.lacking(ensemble.names))
            log.warning("No test figures: there are no test captions for %s.", lacking)
        captions = {split: one.said(ensemble) for split, one in able.items()}
        scorers = {split: one.scorer for split, one in able.items() if one.split.references}
        scores = {split: scorer.score(captions[split]).scores for split, scorer in scorers.items()}
        scorers |= {VALIDATION: pool.scorer} if pool.measured else {}
        reason = "not chosen" if entry.strategy else "not listed"
        left_out = [name for name in self.members if name not in ensemble.names]
        selection = Selection(
            ensemble=ensemble,
            strategy=entry.component.name if entry.component else "fixed",
            excluded={name: choice.excluded.get(name, reason) for name in left_out},
            candidates=pool.candidates,
            reported=pool.reported,
            by=pool.by,
            captions_by_split=captions,
            scores=scores.get(VALIDATION),
            test_scores=scores.get(TEST),
            estimated=next((scorer.estimated for scorer in scorers.values()), ()),
            signatures={split: scorer.signature for split, scorer in scorers.items()},
            missing_clips=_missing_clips(pool),
            note=choice.note,
            trace=choice.trace,
            sweep=[_tested(trial, pool, test) for trial in choice.sweep],
            front=[_tested(trial, pool, test) for trial in choice.front],
        )
        if test and TEST in scores:
            return self._with_gain(selection, test, captions[TEST])
        if VALIDATION not in scores:
            return selection
        if entry.strategy and pool.measured and self._folds and len(pool.split.clips) >= _MIN_CLIPS:
            try:
                held_out = self._cross_fitted(pool, where)
            except AacselError as error:
                log.warning("No cross-fitted score, as the selection fails on a fold: %s", error)
            else:
                return self._with_gain(selection, pool, *held_out)
        return self._with_gain(selection, pool, captions[VALIDATION])

    def comparison(self, selection: Selection, name: str) -> ScoreReport:
        """The ensemble, as `name`, beside each model on the clips of its gain."""
        gain, held_out = selection.gain, selection.held_out
        if gain is None:
            raise AacselError(
                "A table needs measured scores: references, and each member's weights or captions."
            )
        pool = self.test if self.test and gain.measured_on == TEST else self.pool
        name = f"{name} ({STANDINGS[gain.measured_on]})"
        systems = pool.captions_by_model() | {name: selection.compared_captions}
        scorer, picked = pool.scorer.with_metrics(list(gain.baseline_scores)), pool is self.pool
        report = compare(scorer, systems, by=selection.by, baseline=gain.baseline, picked=picked)
        with_folds = held_out.signature if held_out else scorer.signature
        return replace(report, signature=report.signature.replace(scorer.signature, with_folds))

    def _cross_fitted(self, pool: ModelPool, where: str) -> tuple[dict[str, str], list[list[str]]]:
        """Each fold's captions by a selection that was made without it, and each one's members."""
        rows = pool.split.names
        # By name, so that the order of a file's rows moves no clip to another fold.
        shuffled = Random(self._fold_seed).sample(sorted(rows), len(rows))
        folds, captions, members = min(self._folds, len(rows)), dict.fromkeys(rows, ""), []
        with progress.task("Cross-fitting", folds) as advance, _quiet():
            for fold in range(folds):
                held_out = set(shuffled[fold::folds])
                others = [row for clip, row in rows.items() if clip not in held_out]
                ensemble, _ = decide(replace(pool, rows=others), where)
                found = pool.said(ensemble, tuple(sorted(held_out)))
                captions |= {clip: found[clip] for clip in held_out}
                members.append(ensemble.names)
                advance()
        return captions, members

    def _with_gain(
        self,
        selection: Selection,
        pool: ModelPool,
        captions: Mapping[str, str],
        fold_members: Sequence[Sequence[str]] = (),
    ) -> Selection:
        """With the figures that `captions` have on that pool's clips, beside the best model's."""
        scorer, by = pool.scorer, pool.leading_metric
        singles = [m for m in selection.candidates if by in m.scores and not pool.lacking([m.name])]
        best = min(singles, key=lambda m: rank_key(by, m.scores, m.name), default=None)
        systems = {"ensemble": captions} | ({"single": pool.captions(best.name)} if best else {})
        ours, *theirs = compare(scorer, systems, baseline="single" if best else None).systems
        figures, held_out = (ours.scores, ours.intervals, captions, ours.wording), None
        clips: Literal["test", "cross-fit", "validation"] = "validation"
        if pool.split.name == TEST:
            clips, seen = "test", self._seen_clips(selection.ensemble, pool.split)
            held_out = HeldOut(clips, *figures, scorer.signature, seen_clips=seen)
        elif folds := len(fold_members):
            clips = "cross-fit"
            signature = f"{scorer.signature}|folds:{folds}|fold-seed:{self._fold_seed}"
            held_out = HeldOut(clips, *figures, signature, folds, fold_members)
        gain = None
        if best:
            gain = Gain(best.name, clips, theirs[0].scores, ours.versus_baseline, theirs[0].wording)
        return replace(selection, by=by, held_out=held_out, gain=gain)

    def _seen_clips(self, ensemble: Ensemble, test: Split) -> int:
        """How many test clips were chosen on. Their references tell, as names may be numbers."""
        fitted_on = ensemble.reranker.words.reference_texts if ensemble.reranker else {}
        chosen_on = self.pool.split.references, fitted_on
        shared = (agreeing_references(test.references, other) for other in chosen_on)
        if seen := len({clip for clips in shared for clip, same in clips.items() if same}):
            log.warning(
                "%d of the %d test clips were also chosen on. Test on other clips.",
                *(seen, len(test.references)),
            )
        return seen


def _missing_clips(pool: ModelPool) -> dict[str, int]:
    counts = {
        name: len(pool.split.clips) - len(member.predictions(VALIDATION).captions)
        for name, member in pool.members.items()
        if member.partial and pool.split.clips and VALIDATION in member.files
    }
    return {name: count for name, count in counts.items() if count}


def _tested(trial: Trial, pool: ModelPool, test: ModelPool | None) -> Trial:
    if test is None or not test.split.references or test.lacking(trial.members):
        return trial
    ensemble = pool.ensemble(dict(zip(trial.members, trial.weights, strict=True)))
    return replace(trial, test_scores=test.scorer.score(test.said(ensemble)).scores)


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
