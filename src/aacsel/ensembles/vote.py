"""The vote, or minimum Bayes risk: the members' captions stand in for the references."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import islice

import numpy as np

from aacsel.api import AacselError, Caption, Clip, MetricComponent
from aacsel.ensembles.candidates import Candidates
from aacsel.ensembles.entry import DEFAULT_UTILITY
from aacsel.plugins import registry
from aacsel.scoring import catalog
from aacsel.scoring.catalog import MetricOptions
from aacsel.scoring.metrics.sentences import sentence_model
from aacsel.scoring.ngrams import Floats
from aacsel.scoring.prepared import PreparedMetric, pairwise_scores

_PAIRS_AT_ONCE = 20_000
_MOST_CACHED = 1_000_000


class Vote:
    """Any metric can be the utility. No reference is seen."""

    def __init__(self, utility: str, metrics: MetricOptions) -> None:
        self.utility, self.metrics = catalog.score_name(utility), metrics
        self._parts = _parts(self.utility)
        self._cached: dict[MetricComponent, dict[object, list[float]]] = {}
        self.needs_audio = any(part.needs_audio for part in self._parts)
        self.uses_meaning = uses_meaning(self.utility)

    def __reduce__(self) -> tuple[object, ...]:
        return Vote, (self.utility, self.metrics)  # Without the pairs that it has compared.

    @cached_property
    def identity(self) -> object:
        """What changes with its metrics' code or settings."""
        parts = [(registry.identity(part), self.metrics.get(part.name)) for part in self._parts]
        model = sentence_model(self.metrics).identity if self.uses_meaning else None
        return self.utility, parts, model

    def gains(self, candidates: Candidates) -> Floats:
        """Each candidate's weighted mean utility against all offers for its clip."""
        by_clip = zip(self.matrices(candidates), candidates.votes(), strict=True)
        return np.concatenate([matrix @ votes for matrix, votes in by_clip])

    def matrices(self, candidates: Candidates) -> Iterator[Floats]:
        """Per clip, [candidates, the same as references]. Higher is better."""
        captions = candidates.by_clip()
        declared = {
            p: pairwise_scores(p, captions, self.metrics) for p in self._parts if p.pairwise
        }
        sign = -1 if catalog.lower_is_better(self.utility) else 1
        step = max(1, _PAIRS_AT_ONCE // max(map(len, captions), default=1) ** 2)
        for chunk in (slice(start, start + step) for start in range(0, len(captions), step)):
            scores: dict[str, Floats] = {}
            for part in self._parts:
                if part in declared:
                    found = islice(declared[part], step)
                    scores[part.score_names[0]] = np.concatenate([one.ravel() for one in found])
                else:
                    scores |= self._measured(part, captions[chunk], candidates.clips[chunk], scores)
            sizes = list(map(len, captions[chunk]))
            by_clip = np.split(sign * scores[self.utility], np.cumsum(np.square(sizes)))
            yield from (values.reshape(n, n) for n, values in zip(sizes, by_clip, strict=False))

    def _measured(
        self,
        part: MetricComponent,
        captions: Sequence[Sequence[Caption]],
        clips: Sequence[Clip],
        scores: Mapping[str, Floats],
    ) -> dict[str, Floats]:
        """A metric's scores for every pair. They are 0 where the reference has no words."""
        reads = part.needs_references or part.needs  # If not, a caption's pairs are all one.
        pairs = [
            (ours, theirs if reads else None, clip if part.needs_audio else None)
            for clip, offered in zip(clips, captions, strict=True)
            for ours in offered
            for theirs in offered
        ]
        # A metric that reads other scores may give a pair another value in each place.
        keys: Sequence[object] = range(len(pairs)) if part.needs else pairs
        known = {} if part.needs else self._cached.setdefault(part, {})
        if len(known) > _MOST_CACHED:
            known.clear()
        usable = (at for at, (_, theirs, _) in enumerate(pairs) if not theirs or theirs.tokens)
        if new := {keys[at]: at for at in usable if keys[at] not in known}:
            rows = [*new.values()]
            said, stand_ins, heard = zip(*(pairs[at] for at in rows), strict=True)
            references = [[theirs] if theirs else [] for theirs in stand_ins]
            metric = PreparedMetric(part, references, self.metrics, [*filter(None, heard)])
            needed = {name: scores[name][rows] for name in map(catalog.score_name, part.needs)}
            found = metric.aggregate(metric.statistics(said, needed).values, 1)
            columns = np.column_stack([found[name] for name in part.score_names])
            known.update(zip(new, columns.tolist(), strict=True))
        values = np.array([known.get(key) or [0.0] * len(part.score_names) for key in keys])
        return dict(zip(part.score_names, values.T, strict=True))


def shortlisted(own: Candidates, size: int, metrics: MetricOptions) -> Candidates:
    """Of one member's lists: its own choice, and those that agree most with the whole list."""
    if np.diff(own.starts).max(initial=0) > size and size not in own.shortlists:
        # CIDEr-D is quick enough for any number of samples, which another utility may not be.
        own.shortlists[size] = own.best(Vote(DEFAULT_UTILITY, metrics).gains(own), size)
    return own.shortlists.get(size, own)


def uses_meaning(*scores: str) -> bool:
    """Whether any of these scores needs the sentence model."""
    parts = (part for score in scores if catalog.known_name(score) for part in _parts(score))
    return any(map(catalog.uses_sentence_model, parts))


def _parts(score: str) -> Sequence[MetricComponent]:
    try:  # There are far too many pairs for the official SPICE, so its estimate comes first.
        return catalog.plan([score], "builtin").metrics
    except AacselError:
        return catalog.plan([score], "auto").metrics
