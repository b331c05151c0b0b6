"""A pool's pairwise utilities, worked out once, so that trying some weights is array work."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from aacsel.api import AacselError
from aacsel.data.split import Split
from aacsel.decoding.guard import fault_levels
from aacsel.ensembles.ensemble import Ensemble
from aacsel.ensembles.vote import Vote
from aacsel.scoring.ngrams import Indices
from aacsel.support.spelling import setting

MAX_CELLS = 500_000_000


class UtilityTable:
    """A slot is one place of one member's lists. Where a list is shorter, its first fills in.

    CIDEr-D's document frequencies come from the whole pool, not just from the members that vote,
    so a few winners differ from those of `Ensemble.captions`. Only trial steps use the table.
    """

    def __init__(self, ensemble: Ensemble, split: Split) -> None:
        """`ensemble` is the vote of the whole pool."""
        candidates, vote, guard = ensemble.candidates(split), ensemble.combiner, ensemble.guard
        assert isinstance(vote, Vote)
        members, clips = len(candidates.members), len(candidates.clips)
        depths = np.ones(members, np.intp)
        # A shortlist leaves gaps among the ranks, so each offer's place in its list is counted.
        lists = candidates.clip * members + candidates.member
        by_list = np.argsort(lists, kind="stable")
        depth_of = np.empty_like(by_list)
        depth_of[by_list] = np.arange(len(lists)) - np.searchsorted(lists[by_list], lists[by_list])
        np.maximum.at(depths, candidates.member, depth_of + 1)
        if members * int(depths.sum()) * clips > MAX_CELLS:
            raise AacselError(
                f"{members} models x {depths.sum():,} captions a clip x {clips:,} clips is past "
                f"the search's limit of {MAX_CELLS:,}. Use fewer models, or "
                f"lower {setting('n_best')}."
            )
        firsts = np.cumsum(depths) - depths
        self.candidates = candidates
        self._members = {member.name: number for number, member in enumerate(candidates.members)}
        self._slots_of = [range(at, at + depth) for at, depth in zip(firsts, depths, strict=True)]

        places = np.full((depths.sum(), clips), -1)
        places[firsts[candidates.member] + depth_of, candidates.clip] = candidates.candidate
        places = np.where(places < 0, places[np.repeat(firsts, depths)], places)
        self._places, empty = places, places < 0
        levels = fault_levels(candidates.captions)[places] if guard else np.int8(0)
        self._levels = np.where(empty, np.iinfo(np.int8).max, levels)
        places = np.where(empty, candidates.starts[:-1], places)

        self._utilities = np.empty((members, len(places), clips), np.float32)
        for clip, matrix in enumerate(vote.matrices(candidates)):
            offers = slice(*candidates.offer_starts[clip : clip + 2])
            start, votes = candidates.starts[clip], np.zeros((members, len(matrix)))
            voted = (candidates.member[offers], candidates.candidate[offers] - start)
            np.add.at(votes, voted, candidates.share[offers])
            self._utilities[:, :, clip] = votes @ matrix[places[:, clip] - start].T

    def winners(self, weights: Mapping[str, float]) -> Indices:
        """Each clip's winning candidate, or -1 where these members offer none."""
        names = sorted(weights, key=lambda name: (-weights[name], name))
        voters = np.array([self._members[name] for name in names])
        slots = np.array([slot for voter in voters.tolist() for slot in self._slots_of[voter]])
        shares = np.array([weights[name] for name in names], np.float32)
        # Rounding decides near ties, and a matrix product rounds differently on each processor.
        # Here every product is exact, and the sum is rounded once for each voter.
        gains = np.zeros((len(slots), self._levels.shape[1]), np.float32)
        for share, voter in zip(shares, voters, strict=True):
            gains += np.multiply(self._utilities[voter, slots], share, dtype=np.float64)
        levels = self._levels[slots]
        gains[levels > levels.min(axis=0)] = -np.inf
        winners: Indices = self._places[slots[gains.argmax(axis=0)], np.arange(gains.shape[1])]
        return winners
