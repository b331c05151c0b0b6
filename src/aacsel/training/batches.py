"""Which examples each step sees."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from random import Random

_BATCHES_SORTED_TOGETHER = 50
# Without it, the captions of one clip would always share a batch.
_LENGTH_JITTER = 0.1


@dataclass(frozen=True)
class Row:
    """One example of a batch."""

    clips: tuple[int, ...]
    """Its clip in the corpus. Several are mixed."""
    caption: str = ""
    gain: float = 1.0
    """What a mixture's waveforms are multiplied by."""
    seed: int = 0
    """For its own random choices."""


class Batches:
    """Full batches of examples of similar length, shuffled anew each epoch.

    They follow from the seed and the step alone, so they are the same after a restart and for any
    number of processes.
    """

    def __init__(self, seconds: Sequence[float], batch_size: int, seed: str) -> None:
        self._seconds, self._seed = seconds, seed
        self._size = min(batch_size, len(seconds))
        self.per_epoch = math.ceil(len(seconds) / self._size)
        self._epoch = lru_cache(maxsize=1)(self._plan)

    def at(self, step: int) -> list[int]:
        epoch, place = divmod(step, self.per_epoch)
        return self._epoch(epoch)[place]

    def _plan(self, epoch: int) -> list[list[int]]:
        random = Random(f"{self._seed} epoch {epoch}")
        order = random.sample(range(len(self._seconds)), len(self._seconds))
        order += order[: self.per_epoch * self._size - len(order)]
        batches = []
        span = self._size * _BATCHES_SORTED_TOGETHER
        for start in range(0, len(order), span):
            by_length = sorted(
                order[start : start + span],
                key=lambda index: self._seconds[index] * (1 + _LENGTH_JITTER * random.random()),
            )
            batches += [by_length[i : i + self._size] for i in range(0, len(by_length), self._size)]
        random.shuffle(batches)
        return batches
