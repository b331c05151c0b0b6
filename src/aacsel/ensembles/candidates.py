"""The captions on offer for each clip, laid out for array work."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from aacsel.api import AacselError, Caption, Clip
from aacsel.data.captions import Captions, Origin
from aacsel.data.split import Split
from aacsel.decoding.guard import fault_levels
from aacsel.scoring.ngrams import Floats, Indices
from aacsel.scoring.tokenizer import prepare
from aacsel.support.cache import digest
from aacsel.support.spelling import setting

if TYPE_CHECKING:
    from aacsel.ensembles.member import Member

MAX_CAPTIONS_PER_CLIP = 2000
Lists = Mapping[str, Sequence[tuple[str, float]]]
"""By clip: a member's captions, its own choice first, each with its log-probability or NaN."""

_OFFER = np.dtype(
    [
        *((name, np.intp) for name in ("clip", "member", "rank", "words")),
        *((name, np.float64) for name in ("share", "log_prob")),
        *((name, object) for name in ("text", "caption")),
    ]
)
_prepared = lru_cache(maxsize=2**17)(prepare)


class Candidates:
    """An offer is one entry of one member's list. Offers of the same words are one candidate.

    A clip's candidates stand in the order that breaks ties: members' own captions before the rest
    of their lists, then the heavier member's, then by the member's name. A clip for which nothing
    is offered is left out.
    """

    def __init__(self, split: Split, weights: Mapping[Member, float], offers: NDArray[Any]) -> None:
        """`offers` number their clips by `split`, and their members by `weights`."""
        self.split, self.members = split, list(weights)
        self.weights: Floats = np.array([*weights.values()]) / math.fsum(weights.values())
        self.by_name: Indices = np.argsort([member.name for member in weights])
        """The members' numbers in the order of their names, which is a reranker's order."""
        self.shortlists: dict[int, Candidates] = {}
        """The cache of `shortlisted`."""
        self._offers = offers = offers[np.lexsort([offers[k] for k in ("member", "rank", "clip")])]
        rows, starts, clip = np.unique(offers["clip"], return_index=True, return_inverse=True)
        self.clips = [split.clips[row] for row in rows.tolist()]
        self.offer_starts: Indices = np.append(starts, len(offers))
        """Where each clip's offers begin. The last value is their number."""

        # One value per offer.
        self.clip: Indices = clip
        self.member: Indices = offers["member"].copy()
        self.rank: Indices = offers["rank"].copy()
        self.log_prob: Floats = offers["log_prob"].copy()
        self.share: Floats = offers["share"].copy()
        """Its part of its member's vote."""
        _, first, same = np.unique(offers["words"], return_index=True, return_inverse=True)
        self.candidate: Indices = np.argsort(np.argsort(first))[same]

        self._first = np.sort(first)
        self.captions: list[Caption] = offers["caption"][self._first].tolist()
        """One per candidate."""
        self.starts: Indices = np.searchsorted(self._first, self.offer_starts)
        """Where each clip's candidates begin. The last value is their number."""
        if (sizes := np.diff(self.starts)).max(initial=0) > MAX_CAPTIONS_PER_CLIP:
            raise AacselError(
                f"{self.clips[sizes.argmax()].name!r} has {sizes.max():,} different captions. A "
                f"consensus takes 1 to {MAX_CAPTIONS_PER_CLIP:,}. Lower {setting('n_best')}."
            )

    @classmethod
    def of(cls, member: Member, split: Split, lists: Lists) -> Candidates:
        offers = []
        for row, clip in enumerate(split.clips):
            listed = lists.get(clip.name, ())
            for rank, (text, log_prob) in enumerate(listed):
                caption = _prepared(text)
                words = hash((clip.name, caption.tokens))
                offers.append((row, 0, rank, words, 1 / len(listed), log_prob, text, caption))
        return cls(split, {member: 1.0}, np.array(offers, _OFFER))

    @classmethod
    def pooled(
        cls, parts: Mapping[Member, Candidates], weights: Mapping[Member, float]
    ) -> Candidates:
        """`parts` holds each member's own, for one split."""
        members = sorted(weights, key=lambda member: (-weights[member], member.name))
        offers = np.concatenate([parts[member]._offers for member in members])
        sizes = [len(parts[member]._offers) for member in members]
        offers["member"] = np.repeat(np.arange(len(members)), sizes)
        return cls(parts[members[0]].split, {member: weights[member] for member in members}, offers)

    def on(self, names: Iterable[str]) -> Candidates:
        """For these clips alone, in this order."""
        places = {name: place for place, name in enumerate(names)}
        moved = np.array([places.get(clip.name, -1) for clip in self.clips], np.intp)[self.clip]
        offers = self._offers[moved >= 0]
        offers["clip"] = moved[moved >= 0]
        part = replace(self.split, clips=[self.split.clips[self.split.names[n]] for n in places])
        return Candidates(part, dict(zip(self.members, self.weights, strict=True)), offers)

    def best(self, gains: Floats, size: int) -> Candidates:
        """Of one member's: for each clip its first, and the highest gains up to `size` in all."""
        gains = gains.round(9)
        gains[self.starts[:-1]] = np.inf
        clips = self.clip[self._first]
        ranking = np.lexsort([-gains, clips])
        kept = ranking[np.arange(len(ranking)) - self.starts[clips] < size]
        # A caption that was drawn several times keeps the share of them all.
        shares = np.bincount(self.candidate, self.share)[kept]
        offers = self._offers[self._first[kept]]
        offers["share"] = shares / np.bincount(clips[kept], shares)[clips[kept]]
        return Candidates(self.split, {self.members[0]: 1.0}, offers)

    def by_clip(self) -> list[list[Caption]]:
        return [self.captions[start:end] for start, end in pairwise(self.starts.tolist())]

    def pairs(self) -> list[tuple[Clip, Caption]]:
        """Each candidate with its clip."""
        return [
            (self.clips[row], self.captions[at]) for at, row in enumerate(self.clip[self._first])
        ]

    def votes(self) -> list[Floats]:
        """Per clip, the weight behind each candidate. A member's is shared by its list."""
        votes = np.bincount(self.candidate, self.share * self.weights[self.member])
        return np.split(votes.astype(np.float64), self.starts[1:-1])

    def texts(self, places: Indices) -> dict[str, str]:
        """By clip, the text of the candidate at its place."""
        texts = self._offers["text"][self._first[places]].tolist()
        return {clip.name: text for clip, text in zip(self.clips, texts, strict=True)}

    @cached_property
    def fingerprint(self) -> str:
        """A digest of all that a vote sees, but for the audio."""
        columns = [self._offers[key].tolist() for key in ("clip", "member", "text")]
        return digest([self.weights.tolist(), columns])

    def winners(self, gains: Floats, guard: bool) -> Indices:
        """Per clip, the candidate with the highest gain among those that the guard lets win."""
        gains = gains.round(9)  # Rounding noise must not break a tie.
        winners = self._highest(gains)
        if guard:
            # Most winners are fluent, and then their rivals need no look.
            doubtful = fault_levels([self.captions[place] for place in winners]) > 0
            rivals = np.flatnonzero(np.repeat(doubtful, np.diff(self.starts)))
            levels = np.zeros(len(gains))
            levels[rivals] = fault_levels([self.captions[place] for place in rivals])
            mildest = np.repeat(levels[self._highest(-levels)], np.diff(self.starts))
            winners = self._highest(np.where(levels > mildest, -np.inf, gains))
        return winners

    def _highest(self, values: Floats) -> Indices:
        highest = np.maximum.reduceat(values, self.starts[:-1])
        tied = np.flatnonzero(values == np.repeat(highest, np.diff(self.starts)))
        first: Indices = tied[np.searchsorted(tied, self.starts[:-1])]
        return first

    def chosen(self, winners: Indices) -> Captions:
        """The winners' captions, each with the members that offered it."""
        won = self.candidate == winners[self.clip]
        members: list[dict[str, None]] = [{} for _ in self.clips]
        for clip, member in zip(self.clip[won].tolist(), self.member[won].tolist(), strict=True):
            members[clip][self.members[member].name] = None
        ranks = self.rank[self._first[winners]].tolist()
        origins = {
            clip.name: Origin("caption", tuple(names), rank + 1)
            for clip, names, rank in zip(self.clips, members, ranks, strict=True)
        }
        return Captions(self.texts(winners), origins)
