"""The ensemble. Every command combines members through `Ensemble.captions`."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from aacsel.api import AacselError
from aacsel.data.captions import Captions, Origin
from aacsel.data.matching import examples
from aacsel.data.split import Split
from aacsel.decoding import guard
from aacsel.decoding.options import Average
from aacsel.ensembles.candidates import Candidates
from aacsel.ensembles.entry import CONSENSUS, DEFAULT_UTILITY, TOKEN_LEVEL, EnsembleEntry, Method
from aacsel.ensembles.member import Member, decoded
from aacsel.ensembles.reranker import Reranker
from aacsel.ensembles.style import in_one_style
from aacsel.ensembles.vote import Vote, shortlisted
from aacsel.scoring.metrics import sentence_files
from aacsel.scoring.ngrams import Indices
from aacsel.scoring.scorer import MetricOptions
from aacsel.support.cache import digest
from aacsel.support.spelling import setting


@dataclass(frozen=True)
class TokenLevel:
    """One beam search on the weighted mean of the members' next-token distributions."""

    average: Average


@dataclass(frozen=True, repr=False)
class Ensemble:
    """Members, their weights, and all that it takes to combine them."""

    members: tuple[Member, ...]
    weights: tuple[float, ...]
    combiner: TokenLevel | Vote | Reranker
    guard: bool
    n_best: int | None = None
    """The beams that each member offers, or that the token level lists. None takes a file's whole
    lists, and a model's best caption."""
    samples: int = 0
    shortlist: int = 0
    """Above 0: how many of each member's list go on, after a vote within that list."""
    consensus_reason: str | None = field(default=None, compare=False)
    """Why it is not combined at token level."""

    @classmethod
    def resolve(
        cls,
        entry: EnsembleEntry,
        weights: Mapping[Member, float],
        consensus: Vote | Reranker,
        splits: Sequence[Split] = (),
        *,
        chosen_for_consensus: bool = False,
    ) -> Ensemble:
        """Decide all that `entry` leaves open. One method must serve all of the `splits`.

        `consensus` is the combiner wherever the members share no search.
        """
        members, reason = tuple(weights), None
        if entry.method == CONSENSUS:
            reason = "that was asked for"
        elif entry.method is None:
            reason = _search_obstacle(members, splits)
        if not reason and (chosen_for_consensus or isinstance(consensus, Reranker)):
            reason = "the ensemble was chosen for that"
            if entry.method:
                raise _no_search(reason)
        guarded = bool(entry.members) if entry.guard is None else entry.guard
        ensemble = cls(members, tuple(weights.values()), consensus, guarded)
        if reason is None:
            average = entry.average or members[0].decoding.average
            return replace(ensemble, combiner=TokenLevel(average))
        if len(members) == 1:  # One member gives its own caption, without a vote within its list.
            return replace(ensemble, n_best=1, consensus_reason=reason)
        return replace(
            ensemble,
            n_best=entry.n_best,
            samples=entry.samples or 0,
            shortlist=entry.shortlist or 0,
            consensus_reason=reason,
        )

    def to_entry(self) -> EnsembleEntry:
        """What `resolve` turns into this ensemble again, but for a reranker's file."""
        combiner, several = self.combiner, len(self.members) > 1
        entry = EnsembleEntry(
            members=tuple(self.names), weights=self.weights, method=self.method, guard=self.guard
        )
        if isinstance(combiner, TokenLevel):
            return replace(entry, average=combiner.average)
        model = sentence_files.chosen(combiner.metrics)
        return replace(
            entry,
            utility=combiner.utility if isinstance(combiner, Vote) else None,
            sentence_model=model if several and combiner.uses_meaning else None,
            n_best=self.n_best if several else None,
            samples=self.samples or None,
            shortlist=self.shortlist or None,
        )

    def __repr__(self) -> str:
        shown = [f"{name} {w:.2f}" for name, w in zip(self.names[:4], self.weights, strict=False)]
        rest = f" and {len(self.members) - 4} more" if self.members[4:] else ""
        return f"<Ensemble: {', '.join(shown)}{rest}; {type(self.combiner).__name__}>"

    @property
    def names(self) -> list[str]:
        return [member.name for member in self.members]

    @property
    def shares(self) -> dict[Member, float]:
        """By name, and without the rounding noise that would make one of two equals heavier."""
        pairs = sorted(zip(self.members, self.weights, strict=True), key=lambda pair: pair[0].name)
        return {member: round(weight, 12) or weight for member, weight in pairs}

    @property
    def method(self) -> Method:
        return TOKEN_LEVEL if isinstance(self.combiner, TokenLevel) else CONSENSUS

    @property
    def reranker(self) -> Reranker | None:
        return self.combiner if isinstance(self.combiner, Reranker) else None

    def captions(self, split: Split) -> Captions:
        """A caption for each clip that any member has one for."""
        return self.styled(self.combined(split))

    def styled(self, captions: Captions) -> Captions:
        """Members differ in capitals and full stops, so a consensus is brought into one style."""
        if self.method == TOKEN_LEVEL or len(self.members) == 1:
            return captions
        return Captions(in_one_style(captions), captions.provenance)

    def combined(self, split: Split, needed: Collection[str] | None = None) -> Captions:
        """`captions`, as the members wrote them. Clips that are not `needed` may be left out."""
        if isinstance(self.combiner, TokenLevel):
            return self._searched(split, self.combiner.average)
        candidates = self.candidates(split)
        if self.reranker and needed is not None:  # In a vote, the other clips have a say.
            candidates = candidates.on(needed)
        return candidates.chosen(self._winners(self.combiner, candidates))

    def candidates(self, split: Split) -> Candidates:
        """What the members offer to a consensus."""
        parts = {one: one.candidates(split, self.n_best, self.samples) for one in self.members}
        if self.shortlist and not isinstance(self.combiner, TokenLevel):
            metrics = self.combiner.metrics
            parts = {one: shortlisted(own, self.shortlist, metrics) for one, own in parts.items()}
        return Candidates.pooled(parts, self.shares)

    def _searched(self, split: Split, average: Average) -> Captions:
        # One model needs no shared vocabulary, and may be one that only returns text.
        alone = len(self.members) == 1 and split.has_audio
        if not alone and (obstacle := _search_obstacle(self.members, [split])):
            raise _no_search(obstacle)
        options = replace(self.members[0].decoding, guard=self.guard, average=average)
        n_best = self.n_best or 1
        found = decoded(self.shares, split, options, n_best, self.samples)
        lists = {clip: [text for text, _ in listed] for clip, listed in found.items()}
        return Captions(
            {clip: texts[0] for clip, texts in lists.items()},
            dict.fromkeys(lists, Origin(TOKEN_LEVEL, tuple(sorted(self.names)))),
            lists if n_best + self.samples > 1 else None,
            {clip: [log_prob for _, log_prob in listed] for clip, listed in found.items()},
        )

    def _winners(self, combiner: Vote | Reranker, candidates: Candidates) -> Indices:
        if len(candidates.captions) == len(candidates.clips):
            return candidates.starts[:-1]  # With nothing to choose, no sentence model is needed.
        split = candidates.split
        if isinstance(combiner, Reranker) or split.cache is None:
            return candidates.winners(combiner.gains(candidates), self.guard)
        audio = split.fingerprints if combiner.needs_audio else None
        rules = self.guard and guard.VERSION
        key = digest([candidates.fingerprint, combiner.identity, rules, audio])
        if (kept := split.cache.read([key]).get(key)) is None:
            winners = candidates.winners(combiner.gains(candidates), self.guard)
            split.cache.write({key: (kept := winners.astype("<i8").tobytes())})
        return np.frombuffer(kept, "<i8").astype(np.intp)


def consensus_of(entry: EnsembleEntry, metrics: MetricOptions, where: str) -> Vote | Reranker:
    """The entry's stored reranker, or else its vote. `metrics` holds the metrics' settings."""
    own, named = entry.sentence_model, metrics.get("sbert_sim", {}).get("model")
    if named is None:
        metrics = sentence_files.with_model(metrics, own)
    # A folder with a copy of the model passes, so that a project can move to another machine.
    elif own and sentence_files.last_name(named) != sentence_files.last_name(own):
        raise AacselError(
            f"The ensemble was chosen with the sentence model {own}, not with {named}. Name its "
            f"own with {setting('sentence_model')}, or select again."
        )
    if entry.reranker is None:
        return Vote(entry.utility or DEFAULT_UTILITY, metrics)
    reranker, listed = Reranker.read(entry.reranker, metrics), entry.shares(entry.members, where)
    fitted = reranker.weights
    if fitted.keys() != listed.keys() or any(abs(fitted[n] - listed[n]) > 1e-6 for n in listed):
        raise AacselError(
            f"{where}: {entry.reranker} was fitted for other members or weights. Put them back, "
            "remove the reranker key, or select and save again."
        )
    return reranker


def _no_search(obstacle: str) -> AacselError:
    return AacselError(
        f"The members cannot share a search: {obstacle}. Use {setting('method', CONSENSUS)}."
    )


def _search_obstacle(members: Sequence[Member], splits: Sequence[Split]) -> str | None:
    """Why the members cannot share one beam search, if they cannot."""
    if untrained := [member.name for member in members if member.model is None]:
        if len(untrained) == len(members):
            return "the members have no weights"
        return f"there are no weights for {examples(untrained)}"
    if without_audio := [split.name for split in splits if not split.has_audio]:
        return f"the {without_audio[0]} data has no audio"
    for member in members:
        if member.vocabulary is None:
            return f"{member.name} only returns text"
        if member.vocabulary != members[0].vocabulary:
            first, second = (one.stored.described(one.name) for one in (members[0], member))
            return f"{first} and {second} have different vocabularies"
    return None
