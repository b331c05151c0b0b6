"""The models on one split: what they say, alone and together, and how that scores."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, lru_cache, partial

import numpy as np

from aacsel.api import AacselError, ScoredModel, Way
from aacsel.data.captions import Captions
from aacsel.data.matching import examples
from aacsel.data.split import Split
from aacsel.decoding.guard import fault_levels
from aacsel.ensembles.candidates import Candidates
from aacsel.ensembles.ensemble import Ensemble
from aacsel.ensembles.entry import DEFAULT_UTILITY, TOKEN_LEVEL, EnsembleEntry, normalised
from aacsel.ensembles.member import Member
from aacsel.ensembles.reranker import FEATURES, MIN_CLIPS, Reranker
from aacsel.ensembles.vote import Vote, uses_meaning
from aacsel.scoring import catalog
from aacsel.scoring.ngrams import Floats, Indices
from aacsel.scoring.score_report import headline, rank_key
from aacsel.scoring.scorer import Scorer
from aacsel.selection.table import UtilityTable

log = logging.getLogger(__name__)

_ENSEMBLES_KEPT = 512
_Needed = tuple[str, ...] | None


def utility_for(goal: Iterable[str]) -> str:
    """What a vote compares captions by, so as to raise these metrics."""
    return "sbert_sim" if uses_meaning(*goal) else DEFAULT_UTILITY


def _for_every_clip(ensemble: Ensemble, split: Split, needed: _Needed) -> Captions:
    found = ensemble.combined(split, needed)
    return Captions(dict.fromkeys(split.names, "") | found, found.provenance)


@dataclass(eq=False)
class ModelPool:
    """On the validation split, this is the `Pool` that a strategy gets.

    `replace` makes the pool of another entry or of one fold. All of them share the last two
    fields, since captions depend on no reference.
    """

    members: Mapping[str, Member]
    split: Split
    whole_scorer: Callable[[], Scorer]
    """Gives the one scorer of the standard metrics on the whole split."""
    entry: EnsembleEntry
    consensus: Vote | Reranker
    """With `entry`, it says how members are combined."""
    other_splits: Sequence[Split] = ()
    """Those without audio, which an ensemble's method must serve too. They hold no clips."""
    by: str | None = None
    """The metric that the strategy ranks by, or else the first that the user named."""
    goal: tuple[str, ...] = (DEFAULT_UTILITY,)
    features: tuple[str, ...] = ()
    """Those that the user has asked the reranker to use."""
    extra_metrics: tuple[str, ...] = ()
    rows: Sequence[int] | None = None
    """In cross-fitting, the clips whose references this pool knows."""
    _said: Callable[[Ensemble, Split, _Needed], Captions] = field(
        default_factory=lambda: lru_cache(_ENSEMBLES_KEPT)(_for_every_clip)
    )
    _tables: Callable[[Ensemble, Split], UtilityTable] = field(
        default_factory=lambda: lru_cache(1)(UtilityTable)
    )

    def __post_init__(self) -> None:
        self._models: list[ScoredModel] | None = None
        self._scorer_of = cache(lambda names: self._standard.with_metrics(names))
        self._own_scores = cache(lambda name, metric: self._score(self.captions(name), metric))
        self._table_scores = cache(self._score_table)
        # A search by several metrics asks for each ensemble once for each.
        self._winners = lru_cache(1)(lambda *shares: self._table.winners(dict(shares)))
        self._fitted = lru_cache(1)(self._fit)

    # What a strategy calls.

    @property
    def candidates(self) -> Sequence[ScoredModel]:
        if self._models is None:
            if self.measured and self.reported:
                log.warning(
                    "The reported scores of %s are ranked beside measured ones, though they may "
                    "come from other clips or another scorer.",
                    examples(self.reported),
                )
            scores = {name: self.scorer.score(self.captions(name)).scores for name in self.measured}
            self._models = [
                ScoredModel(name, member.rl, scores.get(name, member.reported))
                for name, member in self.members.items()
            ]
        return self._models

    def metric_name(self, spelling: str) -> str:
        reported = {name for member in self.members.values() for name in member.reported}
        own = {catalog.name_key(name): name for name in reported}
        return own.get(catalog.name_key(spelling)) or catalog.score_name(spelling)

    def lower_is_better(self, metric: str) -> bool:
        return catalog.lower_is_better(self.metric_name(metric))

    def ranked(self, metric: str) -> Sequence[ScoredModel]:
        metric = self.include(metric)
        if lacking := [model.name for model in self.candidates if metric not in model.scores]:
            raise AacselError(
                f"There is no {metric} score for {examples(lacking)}. Train the model, or give it "
                "predictions or that score, with references as validation under [data]."
            )
        return sorted(self.candidates, key=lambda model: rank_key(metric, model.scores, model.name))

    @property
    def token_level(self) -> bool:
        return self.ensemble(dict.fromkeys(self.members, 1.0)).method == TOKEN_LEVEL

    @property
    def can_rerank(self) -> bool:
        enough = len(self.split.references if self.rows is None else self.rows) >= MIN_CLIPS
        # A reranker aims at the goal, so it would overrule a utility that the user has named.
        suits = self.entry.utility in (None, DEFAULT_UTILITY, utility_for(self.goal))
        return enough and suits and self.entry.method != TOKEN_LEVEL

    def captions(self, member: str) -> Mapping[str, str]:
        self._shares([member], None)
        captions = self.members[member].captions(self.split)
        return {clip: captions[clip] for clip in self._standard.clips}

    def evaluate(
        self, members: Sequence[str], weights: Sequence[float] | None = None
    ) -> Mapping[str, float]:
        return self.scorer.score(self.said(self.ensemble(self._shares(members, weights)))).scores

    def clip_scores(
        self,
        metric: str,
        members: Sequence[str],
        weights: Sequence[float] | None = None,
        *,
        way: Way = "exact",
    ) -> Floats:
        shares = self._shares(members, weights)
        if metric not in self.scorer.plan.scores:
            metric = self.include(metric)
        if way == "quick" and len(shares) == 1:
            return self._own_scores(members[0], metric).copy()
        if way == "quick":
            scores, blank, columns = self._table_scores(metric)
            winners = np.append(self._winners(*shares.items()), -1)[columns]
            return np.where(winners < 0, blank, scores[winners])
        if way == "exact":
            return self._score(self.said(self.ensemble(shares)), metric)
        if way == "reranked" and self.can_rerank:
            return self._score(self._fitted(*shares.items())[1], metric)
        raise AacselError(f"This pool cannot score an ensemble in the way {way!r}.")

    # What aacsel calls.

    def ensemble(
        self, weights: Mapping[str, float], *, by_consensus: bool = False, rerank: bool = False
    ) -> Ensemble:
        """These members, combined as the entry says, or by a reranker fitted on these clips."""
        members = {self.members[name]: weight for name, weight in weights.items()}
        splits = [self.split, *self.other_splits]
        used = [s for s in splits if all(member.can_caption(s) for member in members)]
        combiner = self._fitted(*weights.items())[0] if rerank else self.consensus
        return Ensemble.resolve(
            self.entry, members, combiner, used, chosen_for_consensus=by_consensus
        )

    def said(self, ensemble: Ensemble, needed: _Needed = None) -> Captions:
        """Its caption for every clip. One that it skips or is not `needed` may be empty."""
        shares = ensemble.shares
        by_name = replace(ensemble, members=(*shares,), weights=(*shares.values(),))
        return self._said(by_name, self.split, needed if ensemble.reranker else None)

    def lacking(self, names: Iterable[str]) -> list[str]:
        """Those of the members that have no captions here, and cannot decode any."""
        split = self.split
        return [n for n in names if not (split.clips and self.members[n].can_caption(split))]

    def captions_by_model(self) -> dict[str, Mapping[str, str]]:
        members = self.members.items()
        return {name: one.captions(self.split) for name, one in members if not self.lacking([name])}

    @cached_property
    def measured(self) -> list[str]:
        """The members whose scores are measured here.

        If some cannot be, and all have reported scores, then those rank the whole pool.
        """
        lacking = self.lacking(self.members)
        if lacking and all(member.reported for member in self.members.values()):
            return []
        return [name for name in self.members if name not in lacking]

    @property
    def reported(self) -> list[str]:
        """The members whose scores are taken as given."""
        return [n for n, one in self.members.items() if one.reported and n not in self.measured]

    @property
    def scorer(self) -> Scorer:
        return self._scorer_of((*self._standard.plan.scores, *self.extra_metrics))

    @property
    def leading_metric(self) -> str:
        scores = self.scorer.plan.scores
        return self.by if self.by in scores else headline(scores)

    def include(self, spelling: str) -> str:
        """The metric's name. If any score is measured, this one is too from now on."""
        metric = self.metric_name(spelling)
        if self.measured and metric not in self.scorer.plan.scores:
            self.extra_metrics, self._models = (*self.extra_metrics, metric), None
        return metric

    def _fit(self, *weights: tuple[str, float]) -> tuple[Reranker, Captions]:
        """Also its captions for these clips, each by a fit that left the clip out."""
        ensemble = self.ensemble(dict(weights), by_consensus=True)
        # By name, so that the order of a file's rows moves no clip to another fold.
        candidates = ensemble.candidates(self.split).on(sorted(self._standard.clips))
        scores = partial(self._goal_scores, candidates, ensemble.guard)
        metrics = self.consensus.metrics
        fitted, gains = Reranker.fit(candidates, metrics, self._features(candidates), scores)
        return fitted, candidates.chosen(candidates.winners(gains, ensemble.guard))

    def _features(self, candidates: Candidates) -> list[str]:
        wanted = {*self.features, *(["meaning"] if uses_meaning(*self.goal) else [])}
        split = self.split.name
        files = [one.predictions(split) for one in self.members.values() if split in one.files]
        if np.isfinite(candidates.log_prob).any() and any(file.log_probs for file in files):
            wanted.add("log_prob")
        return [name for name in FEATURES if name in wanted]

    def _goal_scores(self, candidates: Candidates, guard: bool) -> Floats:
        """[candidates, metrics], higher is better. NaN for one that the guard keeps out."""
        scores = np.column_stack([self._score_all(candidates, metric) for metric in self.goal])
        scores *= [-1 if self.lower_is_better(metric) else 1 for metric in self.goal]
        if guard:
            scores[fault_levels(candidates.captions) > 0] = np.nan
        return scores

    @cached_property
    def _standard(self) -> Scorer:
        whole = self.whole_scorer()
        return whole if self.rows is None else whole.on_clips(self.rows)

    @cached_property
    def _table(self) -> UtilityTable:
        able = {one: 1.0 for name, one in self.members.items() if not self.lacking([name])}
        entry = replace(self.entry, method="consensus")
        return self._tables(Ensemble.resolve(entry, able, self.consensus), self.split)

    def _shares(self, members: Sequence[str], weights: Sequence[float] | None) -> dict[str, float]:
        shares = normalised(members, weights, self.members, "the ensemble")
        if lacking := self.lacking(shares):
            raise AacselError(
                f"An ensemble's score is measured, never derived, so {examples(lacking)} need "
                "weights or predictions, and references as validation under [data]."
            )
        return shares

    def _score(self, captions: Mapping[str, str], metric: str) -> Floats:
        own = {clip: captions.get(clip, "") for clip in self._standard.clips}
        return self._scorer_of((metric,)).score(own).per_clip[metric].copy()

    def _score_all(self, candidates: Candidates, metric: str) -> Floats:
        """Each candidate's score. It means nothing for a clip outside of this pool."""
        rows = {clip: row for row, clip in enumerate(self._standard.clips)}
        columns = [rows.get(clip.name, 0) for clip in candidates.clips]
        scores = np.zeros(len(candidates.captions))
        for depth in range(np.diff(candidates.starts).max()):
            places = np.minimum(candidates.starts[:-1] + depth, candidates.starts[1:] - 1)
            scores[places] = self._score(candidates.texts(places), metric)[columns]
        return scores

    def _score_table(self, metric: str) -> tuple[Floats, Floats, Indices]:
        """Also, by this pool's clips: an empty caption's score, and the table's column or -1."""
        columns = {clip.name: at for at, clip in enumerate(self._table.candidates.clips)}
        own = np.array([columns.get(clip, -1) for clip in self._standard.clips])
        return self._score_all(self._table.candidates, metric), self._score({}, metric), own
