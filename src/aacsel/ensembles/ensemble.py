"""The ensemble. Every command combines members through `Ensemble.captions`."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from aacsel.api import AacselError
from aacsel.data.captions import Captions, Origin
from aacsel.data.matching import examples
from aacsel.data.split import Split
from aacsel.decoding import guard
from aacsel.decoding.options import DecodingOptions
from aacsel.ensembles.candidates import Candidates, Faults
from aacsel.ensembles.features import Context
from aacsel.ensembles.features.confidence import AudioSimilarity, Likelihood
from aacsel.ensembles.features.meaning import MeaningAgreement
from aacsel.ensembles.member import Member, decoded
from aacsel.ensembles.options import CONSENSUS, DEFAULT_UTILITY, TOKEN_LEVEL, Combination, Method
from aacsel.ensembles.reranker import Reranker
from aacsel.ensembles.vote import Vote
from aacsel.scoring.metrics import sentence_files
from aacsel.scoring.ngrams import Indices
from aacsel.scoring.scorer import MetricOptions
from aacsel.support import settings
from aacsel.support.cache import digest


def normalised(
    members: Sequence[str], weights: Sequence[float] | None, known: Collection[str], where: str
) -> dict[str, float]:
    """Weights by member that add up to 1. A member named twice counts twice."""
    if isinstance(members, str):
        raise AacselError(f"{where}: needs a list of members, not the one name {members!r}.")
    weights = [1.0] * len(members) if weights is None else list(weights)
    if not len(members):
        raise AacselError(f"{where}: has no members.")
    if len(weights) != len(members) or not all(0 < weight < math.inf for weight in weights):
        raise AacselError(f"{where}: needs one weight above 0 for each of {len(members)} members.")
    largest = max(weights)
    weights = [float(weight / largest) for weight in weights]
    shares, total = dict.fromkeys(members, 0.0), sum(weights)
    for name, weight in zip(members, weights, strict=True):
        if name not in known:
            raise AacselError(f"{where}: {settings.unknown('model', str(name), known)}")
        shares[name] += weight / total
    return shares


def weighted(names: Sequence[str], weights: Sequence[float]) -> str:
    """For a repr: the first few members, each with its weight."""
    shown = [f"{name} {weight:.2f}" for name, weight in zip(names[:4], weights, strict=False)]
    rest = f" and {len(names) - len(shown)} more" if len(names) > len(shown) else ""
    return (", ".join(shown) or "no members") + rest


@dataclass(frozen=True, eq=False)
class SharedSettings:
    """What all ensembles of a project go by: its [decoding] and [metrics] tables."""

    decoding: DecodingOptions = field(default_factory=DecodingOptions)
    metrics: MetricOptions = field(default_factory=dict)
    _votes: dict[tuple[str, str | None], Vote] = field(default_factory=dict, init=False)

    def vote(self, utility: str, sentence_model: str | None = None) -> Vote:
        """One for all ensembles, since it keeps the pairs of captions that it has compared."""
        if (key := (utility, sentence_model)) not in self._votes:
            self._votes[key] = Vote(utility, self.metrics_with(sentence_model))
        return self._votes[key]

    def metrics_with(self, sentence_model: str | None) -> MetricOptions:
        """For an ensemble that was chosen with that model. A named one may be a moved copy."""
        named = self.metrics.get("sbert_sim", {}).get("model")
        if named is None or sentence_model is None:
            return sentence_files.with_model(self.metrics, sentence_model)
        if sentence_files.last_name(named) != sentence_files.last_name(sentence_model):
            raise AacselError(
                f"The ensemble was chosen with the sentence model {sentence_model}, not with "
                f"{named}. Name its own with --sentence-model, or select again."
            )
        return self.metrics


@dataclass(frozen=True, kw_only=True)
class Ensemble(Combination):
    """Members, their weights, and how they are combined."""

    members: tuple[Member, ...] = ()
    weights: tuple[float, ...] = ()
    reranker: Reranker | None = None
    """It takes the place of the vote."""
    shared: SharedSettings = field(default_factory=SharedSettings)

    def __repr__(self) -> str:
        method = "a reranker" if self.reranker else self.method
        return f"<Ensemble: {weighted(self.names, self.weights)}{f'; {method}' if method else ''}>"

    def of(self, weights: Mapping[Member, float]) -> Ensemble:
        """These members, combined in this way. One alone is that model, not a vote of its list."""
        ensemble = replace(self, members=tuple(weights), weights=tuple(weights.values()))
        if len(weights) == 1:
            return replace(ensemble, n_best=1, samples=None, shortlist=None)
        return ensemble

    @property
    def names(self) -> list[str]:
        return [member.name for member in self.members]

    @property
    def shares(self) -> dict[Member, float]:
        """By name, and without the rounding noise that would make one of two equals heavier."""
        pairs = sorted(zip(self.members, self.weights, strict=True), key=lambda pair: pair[0].name)
        return {member: round(weight, 12) or weight for member, weight in pairs}

    @property
    def vote(self) -> Vote:
        return self.shared.vote(self.utility or DEFAULT_UTILITY, self.sentence_model)

    @property
    def faults(self) -> Faults | None:
        """What the guard of a consensus goes by, if it is on."""
        return guard.fault_levels if self.guard else None

    @property
    def search_options(self) -> DecodingOptions:
        decoding = self.shared.decoding
        return replace(
            decoding,
            guard=bool(self.guard),
            average=self.average or decoding.average,
        )

    @property
    def uses_meaning(self) -> bool:
        """Whether its consensus needs a sentence model."""
        if self.reranker:
            return any(isinstance(one, MeaningAgreement) for one in self.reranker.features)
        return self.vote.uses_meaning

    @property
    def needs_audio(self) -> bool:
        """Whether its consensus listens to the clips."""
        if self.reranker:
            return any(
                isinstance(one, Likelihood | AudioSimilarity) for one in self.reranker.features
            )
        return self.vote.needs_audio

    def context(self, split: Split) -> Context:
        members = {member.name: member for member in self.members}
        metrics = self.shared.metrics_with(self.sentence_model)
        return Context(split, members, self.shared.decoding, metrics)

    def method_on(self, splits: Sequence[Split]) -> tuple[Method, str | None]:
        """How it is combined on all these splits and, for consensus, why not at token level."""
        if self.method == CONSENSUS:
            return CONSENSUS, "that was asked for"
        obstacle = _search_obstacle(self.members, splits)
        if self.reranker and not obstacle:
            obstacle = "the ensemble was chosen for that"
        if obstacle and self.method:
            raise AacselError(
                f"The members cannot share a search: {obstacle}. Use --method consensus."
            )
        return (CONSENSUS if obstacle else TOKEN_LEVEL), obstacle

    def candidates(self, split: Split) -> Candidates:
        parts = {
            member.name: member.candidates(split, self.shared.decoding, self.n_best, self.samples)
            for member in self.members
        }
        if self.shortlist:
            by_words = self.shared.vote(DEFAULT_UTILITY)  # Quick enough for any number of samples.
            parts = {name: by_words.shortlist(own, self.shortlist) for name, own in parts.items()}
        shares = {member.name: share for member, share in self.shares.items()}
        return Candidates.pooled(parts, self.reranker.weights if self.reranker else shares)

    def captions(
        self, split: Split, listed: int = 1, needed: Collection[str] | None = None
    ) -> Captions:
        """A caption for each clip that any member has one for.

        `listed` keeps that many of each clip's best from a search, as the result's `n_best`.
        Given the clips that are `needed`, it leaves out others where they have no say.
        """
        if listed > 1 or self.method_on([split])[0] == TOKEN_LEVEL:
            found = self.searched(split, listed)
            return Captions(found, found.provenance, found.n_best)
        candidates = self.candidates(split)
        if self.reranker and needed is not None:
            candidates = candidates.on(needed)
        return candidates.chosen(self._winners(candidates, split))

    def searched(self, split: Split, n_best: int = 1, samples: int = 0) -> Captions:
        """The token level's captions, with each clip's list and its log-probabilities."""
        found = decoded(self.shares, split, self.search_options, n_best, samples)
        lists = {clip: [text for text, _ in listed] for clip, listed in found.items()}
        return Captions(
            {clip: texts[0] for clip, texts in lists.items()},
            dict.fromkeys(lists, Origin(TOKEN_LEVEL, tuple(sorted(self.names)))),
            lists if n_best + samples > 1 else None,
            {clip: [log_prob for _, log_prob in listed] for clip, listed in found.items()},
        )

    def _winners(self, candidates: Candidates, split: Split) -> Indices:
        if len(candidates.captions) == len(candidates.clips):
            return candidates.starts[:-1]  # With nothing to choose, no sentence model is needed.

        def choose() -> Indices:
            if self.reranker:
                gains = self.reranker.gains(candidates, self.context(split))
            else:
                gains = self.vote.gains(candidates)
            return candidates.winners(gains, self.faults)

        if self.reranker or split.cache is None:
            return choose()
        audio = split.fingerprints if self.vote.needs_audio else None
        rules = bool(self.guard) and guard.VERSION
        key = digest([candidates.fingerprint, self.vote.identity, rules, audio])
        kept = split.cache.read([key]).get(key)
        if kept is None:
            split.cache.write({key: (kept := choose().astype("<i8").tobytes())})
        return np.frombuffer(kept, "<i8").astype(np.intp)


def _search_obstacle(members: Sequence[Member], splits: Sequence[Split]) -> str | None:
    """Why the members cannot share one beam search, if they cannot."""
    if untrained := [member.name for member in members if member.model is None]:
        if len(untrained) == len(members):
            return "the members have no weights"
        return f"there are no weights for {examples(untrained)}"
    if silent := [split.name for split in splits if not split.has_audio]:
        return f"the {silent[0]} data has no audio"
    for member in members:
        if member.vocabulary is None:
            return f"{member.name} only returns text"
        if member.vocabulary != members[0].vocabulary:
            first, second = (one.stored.described(one.name) for one in (members[0], member))
            return f"{first} and {second} have different vocabularies"
    return None
