"""Long recordings as clips of equal length, of which only a few are in memory at a time."""

from __future__ import annotations

import logging
import math
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import pairwise
from pathlib import Path

from aacsel.api import AacselError, Audio, Clip
from aacsel.data.audio import Block, checked_audio, mono_blocks, opened
from aacsel.data.provenance import Window
from aacsel.support.settings import counted
from aacsel.support.spelling import setting

log = logging.getLogger(__name__)

MIN_SECONDS = 0.1
"""Of a window. A shorter rest, as encoders add, counts towards the last one but is not heard."""
MAX_WINDOWS = 1_000_000
"""Of one recording: 115 days in windows of ten seconds."""
_OPEN_RECORDINGS = 4
_KEPT_WINDOWS, _KEPT_SAMPLES = 32, 2**25


@dataclass(frozen=True)
class Excerpt:
    """A window's audio, as a clip's function."""

    path: Path
    rate: int
    start: int
    end: int
    streams: Callable[[Path], _Stream] = field(compare=False)

    @property
    def seconds(self) -> float:
        return (self.end - self.start) / self.rate

    def __call__(self) -> Audio:
        where = f"{self.path} from {round(self.start / self.rate, 3):.10g} s"
        return checked_audio(self.streams(self.path).read(self.start, self.end), self.rate, where)


class _Stream:
    """Reads forwards through a recording, since compressed audio has no exact seeking.

    It keeps the latest windows, for threads that ask out of turn. Going further back starts again.
    """

    def __init__(self, path: Path) -> None:
        self._path, self._lock = path, threading.Lock()
        self._rewind()

    def _rewind(self) -> None:
        self._blocks = _blocks_of(self._path)
        self._kept: deque[tuple[int, Block]] = deque()
        self._position = 0

    def read(self, start: int, end: int) -> list[Block]:
        oldest = start - min(_KEPT_WINDOWS * (end - start), _KEPT_SAMPLES)
        with self._lock:
            if self._kept and start < self._kept[0][0]:
                self._rewind()
            while self._position < end and (block := next(self._blocks, None)) is not None:
                self._kept.append((self._position, block))
                self._position += len(block)
                while len(self._kept) > 1 and self._kept[1][0] <= oldest:
                    self._kept.popleft()
            pieces = (block[max(0, start - at) : end - at] for at, block in self._kept if at < end)
            # Copies, since windows that wait for their batch would keep whole blocks alive.
            return [piece.copy() for piece in pieces if len(piece)]


def _blocks_of(path: Path) -> Iterator[Block]:
    with opened(path) as sound:
        yield from mono_blocks(sound, path)


def in_windows(recordings: Sequence[Clip], seconds: float) -> dict[Clip, Window]:
    """Each window as a clip. A recording without a readable header is named and skipped."""
    windows: dict[Clip, Window] = {}
    faults, streams = [], lru_cache(_OPEN_RECORDINGS)(_Stream)
    for recording in recordings:
        try:
            windows |= _windows_of(recording, seconds, streams)
        except AacselError as error:
            faults.append(str(error))
    if not windows:
        raise AacselError(f"No recording has usable audio. {faults[0]}")
    for fault in faults:
        log.warning("%s", fault)
    if faults:
        log.warning("Skipped %d of %s.", len(faults), counted(len(recordings), "recording"))
    return windows


def _windows_of(
    recording: Clip, seconds: float, streams: Callable[[Path], _Stream]
) -> dict[Clip, Window]:
    window = setting("window")
    if not isinstance(path := recording.audio, Path):
        raise AacselError(f"{recording.name}: has only stored features, and {window} takes audio.")
    with opened(path) as sound:
        rate, frames = sound.rate, sound.length()
    count = max(1, math.floor((frames / rate - MIN_SECONDS) / seconds + 1e-9) + 1)
    if count > MAX_WINDOWS:
        raise AacselError(f"{path}: makes over {MAX_WINDOWS:,} windows. Use a longer {window}.")
    edges = [min(frames, round(index * seconds * rate)) for index in range(count + 1)]
    times = [round(time, 3) for time in (*(i * seconds for i in range(count)), frames / rate)]
    windows = [Window(recording.name, *pair) for pair in pairwise(times)]
    return {
        Clip(window.name, Excerpt(path, rate, start, end, streams)): window
        for window, (start, end) in zip(windows, pairwise(edges), strict=True)
    }
