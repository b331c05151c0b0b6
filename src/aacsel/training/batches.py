"""What each step sees: its rows, and their waveforms or a frozen encoder's features."""

from __future__ import annotations

import logging
import math
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import lru_cache
from itertools import tee
from pathlib import Path
from random import Random
from typing import Any, Protocol

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from aacsel.api import AacselError, Clip
from aacsel.data.audio import audio_of
from aacsel.data.features import features_of
from aacsel.data.resampling import waveform
from aacsel.models.encoders.base import Encoder
from aacsel.support import progress
from aacsel.support.files import replacing
from aacsel.support.processes import Processes, usable_cores
from aacsel.training.augment import mixture
from aacsel.training.corpus import Corpus

_BATCHES_SORTED_TOGETHER = 50
# Without it, the captions of one clip would always share a batch.
_LENGTH_JITTER = 0.1
log = logging.getLogger(__name__)
_MAX_WORKERS = 4
_GENERATED_SAMPLES_KEPT = 2**28
Wave = NDArray[np.float32] | str
"""Samples, or why there are none. Unlike a tensor, an array needs no shared memory to travel."""
FEATURES_FORMAT = 1
_CLIPS_PER_FILE = 128
_SAMPLES_AT_ONCE = {"cpu": 2**21, "cuda": 2**24}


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


Loaded = list[tuple[Row, Tensor]]


class Inputs(Protocol):
    def stream(self, batches: Iterable[Sequence[Row]]) -> Iterator[Loaded]:
        """Each batch's rows with their waveforms or features, without those that cannot be read."""


@dataclass(frozen=True)
class _Reader(Dataset[dict[int, Wave]]):
    sample_rate: int
    max_seconds: float

    def __getitem__(self, files: dict[int, Path]) -> dict[int, Wave]:
        return {index: self.read(Clip(path.name, path)) for index, path in files.items()}

    def read(self, clip: Clip) -> Wave:
        try:
            return waveform(audio_of(clip, self.max_seconds), self.sample_rate).numpy()
        except AacselError as error:
            return str(error)


def _unchanged(waves: Any) -> Any:
    return waves


def default_workers() -> int:
    # Where workers are not forked, they would run an unguarded script of the user's again.
    if sys.platform != "linux":
        return 0
    cores = usable_cores() // int(os.environ.get("LOCAL_WORLD_SIZE", 1))
    return max(1, min(_MAX_WORKERS, cores - 1))


class Waves:
    """A corpus's waveforms, with worker processes reading the files a few batches ahead.

    Files are never held. Of audio that a reader makes itself, the first GiB is.
    """

    def __init__(self, corpus: Corpus, sample_rate: int, max_seconds: float, workers: int) -> None:
        self.corpus, self.max_seconds = corpus, max_seconds
        self._reader = _Reader(sample_rate, max_seconds)
        has_files = any(isinstance(clip.audio, Path) for clip in corpus.clips)
        self._workers = workers if has_files else 0
        self._generated: dict[int, Wave] = {}
        self._samples_kept = 0
        self._skipped: set[int] = set()

    def stream(self, batches: Iterable[Sequence[Row]]) -> Iterator[Loaded]:
        ahead, batches = tee(batches)
        if self._workers:
            os.environ.setdefault("TOKENIZERS_PARALLELISM", "false")  # It would warn at each fork.
        loader = DataLoader(
            self._reader,
            batch_size=None,
            sampler=map(self._files, ahead),
            collate_fn=_unchanged,
            num_workers=self._workers,
            multiprocessing_context="fork" if self._workers and sys.platform == "linux" else None,
            generator=torch.Generator(),
        )
        for rows, read in zip(batches, loader, strict=True):
            loaded = []
            for row in rows:
                waves = [self._checked(index, read) for index in row.clips]
                whole = [wave for wave in waves if wave is not None]
                if len(whole) == len(waves):
                    loaded.append((row, mixture(whole, row.gain)))
            yield loaded

    def _files(self, rows: Sequence[Row]) -> dict[int, Path]:
        audio = {index: self.corpus.clips[index].audio for row in rows for index in row.clips}
        return {index: path for index, path in audio.items() if isinstance(path, Path)}

    def _checked(self, index: int, read: dict[int, Wave]) -> Tensor | None:
        wave = read[index] if index in read else self._generate(index)
        if not isinstance(wave, str):
            return torch.from_numpy(wave)
        if index not in self._skipped:
            self._skipped.add(index)
            log.warning("%s It is skipped.", wave)
        return None

    def _generate(self, index: int) -> Wave:
        if index in self._generated:
            return self._generated[index]
        wave = self._reader.read(self.corpus.clips[index])
        if self._samples_kept < _GENERATED_SAMPLES_KEPT:
            self._generated[index] = wave
            self._samples_kept += len(wave)
        return wave


class Spectrograms:
    """Those of `waves`. A thread makes the next batch while the model trains on this one."""

    def __init__(self, waves: Inputs, log_mel: Callable[[Tensor], Tensor]) -> None:
        self._waves, self._log_mel = waves, log_mel

    def stream(self, batches: Iterable[Sequence[Row]]) -> Iterator[Loaded]:
        waves = self._waves.stream(batches)
        made = ([(row, self._log_mel(wave)) for row, wave in loaded] for loaded in waves)
        # Torch's number of threads holds for each thread apart.
        threads = (torch.get_num_threads(),)
        with ThreadPoolExecutor(1, initializer=torch.set_num_threads, initargs=threads) as pool:
            coming = pool.submit(lambda: next(made, None))
            while (loaded := coming.result()) is not None:
                coming = pool.submit(lambda: next(made, None))
                yield loaded


class StoredArrays:
    """A corpus's stored features, cut to the steps of `shape`, and passed through `prepare`."""

    def __init__(
        self, corpus: Corpus, shape: tuple[int, int], prepare: Callable[[Tensor], Tensor]
    ) -> None:
        self._clips, self._prepare = corpus.clips, prepare
        self._most_steps, self._width = shape
        self._skipped: set[int] = set()

    def stream(self, batches: Iterable[Sequence[Row]]) -> Iterator[Loaded]:
        for rows in batches:
            read = ((row, self._read(row.clips[0])) for row in rows)
            yield [(row, array) for row, array in read if array is not None]

    def _read(self, index: int) -> Tensor | None:
        try:
            features = features_of(self._clips[index], self._width)
        except AacselError as error:
            if index not in self._skipped:
                self._skipped.add(index)
                log.warning("%s It is skipped.", error)
            return None
        return self._prepare(torch.from_numpy(features[: self._most_steps]))


class Features:
    """A frozen encoder's features for a corpus, computed once and kept in the model's folder.

    They are a stage's working data and not a cache: every step needs them, so none may be evicted,
    and they move with the run, are shared by its machines, and are removed when it ends.

    Each file holds a group of clips: a NumPy array of their numbers of steps, then their raw
    float32 features. A file appears whole or not at all, so a stopped run goes on with the next.
    """

    def __init__(self, waves: Waves, encoder: Encoder, folder: Path, processes: Processes) -> None:
        self._width = encoder.width
        seconds = waves.corpus.seconds
        longest_first = sorted(range(len(seconds)), key=lambda index: -seconds[index])
        groups = {
            folder / f"{start}.bin": longest_first[start : start + _CLIPS_PER_FILE]
            for start in range(0, len(seconds), _CLIPS_PER_FILE)
        }
        own = {path: groups[path] for path in processes.share([*groups])}
        if missing := _to_encode(waves, own):
            _encode(waves, encoder, missing, torch.device(processes.device))
        processes.wait()
        self._places: dict[int, tuple[Path, int, int]] = {}
        for path, clips in groups.items():
            steps, offset = _header(path)
            for clip, count in zip(clips, steps, strict=True):
                if count:
                    self._places[clip] = path, offset, count
                offset += count * self._width * np.float32().nbytes

    def stream(self, batches: Iterable[Sequence[Row]]) -> Iterator[Loaded]:
        for rows in batches:
            yield [(row, self._read(row.clips[0])) for row in rows if row.clips[0] in self._places]

    def _read(self, clip: int) -> torch.Tensor:
        path, offset, steps = self._places[clip]
        values = np.fromfile(path, np.float32, steps * self._width, offset=offset)
        return torch.from_numpy(values).view(steps, self._width)


def _header(path: Path) -> tuple[list[int], int]:
    """Each clip's steps, 0 if its audio could not be read, and where the features start."""
    with path.open("rb") as file:
        return np.load(file).tolist(), file.tell()


def _to_encode(waves: Waves, groups: dict[Path, list[int]]) -> dict[Path, list[int]]:
    """The groups without a file, and those with a clip that could not be read then but can now."""
    wanted = {path for path in groups if not path.exists()}
    failed = {
        clip: path
        for path, clips in groups.items()
        if path not in wanted
        for clip, steps in zip(clips, _header(path)[0], strict=True)
        if not steps
    }
    for loaded in waves.stream([Row((clip,))] for clip in failed) if failed else ():
        wanted.update(failed[row.clips[0]] for row, _ in loaded)
    return {path: clips for path, clips in groups.items() if path in wanted}


def _encode(
    waves: Waves, encoder: Encoder, groups: dict[Path, list[int]], on: torch.device
) -> None:
    budget = _SAMPLES_AT_ONCE.get(on.type, _SAMPLES_AT_ONCE["cpu"]) / encoder.sample_rate

    def batches(clips: list[int]) -> list[list[Row]]:
        size = max(1, int(budget / min(waves.corpus.seconds[clips[0]], waves.max_seconds)))
        return [[Row((clip,)) for clip in clips[i : i + size]] for i in range(0, len(clips), size)]

    stream = waves.stream(batch for clips in groups.values() for batch in batches(clips))
    encoder.eval()
    with (
        torch.no_grad(),
        progress.task("Encoding audio", sum(map(len, groups.values()))) as advance,
    ):
        for path, clips in groups.items():
            encoded = {}
            for planned in batches(clips):
                if loaded := next(stream):
                    features = encoder.infer([wave for _, wave in loaded])
                    for (row, _), clip in zip(loaded, features, strict=True):
                        encoded[row.clips[0]] = clip.cpu().numpy()
                advance(len(planned))
            with replacing(path) as scratch, scratch.open("wb") as file:
                np.save(file, [len(encoded.get(clip, ())) for clip in clips])
                file.writelines(encoded[clip].tobytes() for clip in clips if clip in encoded)
