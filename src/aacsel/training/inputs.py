"""Waveforms or features for the rows of each batch, read ahead by threads."""

from __future__ import annotations

import logging
import os
import shutil
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from aacsel.api import AacselError
from aacsel.data.audio import audio_of
from aacsel.data.features import features_of
from aacsel.data.resampling import waveform
from aacsel.support import progress
from aacsel.support.files import replacing
from aacsel.support.processes import Processes, usable_cores
from aacsel.training.augment import mixture
from aacsel.training.batches import Row
from aacsel.training.corpus import Corpus
from aacsel.training.model import Model, evaluating

log = logging.getLogger(__name__)

FEATURES_FORMAT = 2
_GENERATED_SAMPLES_KEPT = 2**28
_CLIPS_PER_FILE = 128
_SAMPLES_AT_ONCE, _SAMPLES_AT_ONCE_ON_CUDA, _MAX_CLIPS_AT_ONCE = 2**20, 2**24, 64
Loaded = list[tuple[Row, Tensor]]
Read = Callable[[int], Tensor | None]
"""Gives the tensor of a corpus's clip. For an unusable one it raises AacselError, or gives None."""


class Inputs(Protocol):
    def stream(self, batches: Iterable[Sequence[Row]]) -> Iterator[Loaded]:
        """Each batch's rows with their tensors on the device, without the unreadable ones."""


def default_workers() -> int:
    """Every core of this process's share, but the one that drives the model."""
    return max(1, usable_cores() // int(os.environ.get("LOCAL_WORLD_SIZE", 1)) - 1)


@dataclass
class Reader:
    """Each of its threads loads a batch. With none, the caller's thread does."""

    read: Read
    threads: int
    device: str
    reported: set[str] = field(default_factory=set)
    """The faults that have had their warning."""
    prepare: Callable[[Tensor], Tensor] = torch.as_tensor
    """What the threads also do to a row's tensor, after any mixing."""

    def stream(self, batches: Iterable[Sequence[Row]]) -> Iterator[Loaded]:
        for loaded in self._ahead(batches) if self.threads else map(self._load, batches):
            yield [(row, tensor.to(self.device, non_blocking=True)) for row, tensor in loaded]

    def _ahead(self, batches: Iterable[Sequence[Row]]) -> Iterator[Loaded]:
        pool = ThreadPoolExecutor(self.threads, initializer=self._set_up_thread)
        own_threads, coming = torch.get_num_threads(), deque[Future[Loaded]]()
        try:
            for rows in batches:
                coming.append(pool.submit(self._load, rows))
                if len(coming) > self.threads:
                    yield coming.popleft().result()
            yield from (coming.popleft().result() for _ in range(len(coming)))
        finally:
            pool.shutdown(cancel_futures=True)
            torch.set_num_threads(own_threads)  # New threads inherit the number that was set last.

    def _set_up_thread(self) -> None:
        torch.set_num_threads(1)
        # Pinning would otherwise take memory on GPU 0.
        if self.device.startswith("cuda:"):
            torch.cuda.set_device(self.device)

    def _load(self, rows: Sequence[Row]) -> Loaded:
        loaded = []
        for row in rows:
            parts = [part for part in map(self._checked, row.clips) if part is not None]
            if len(parts) == len(row.clips):
                tensor = self.prepare(mixture(parts, row.gain))
                pinned = "cuda" in self.device and torch.cuda.is_available()
                loaded.append((row, tensor.pin_memory() if pinned else tensor))
        return loaded

    def _checked(self, clip: int) -> Tensor | None:
        try:
            return self.read(clip)
        except AacselError as error:
            if str(error) not in self.reported:
                self.reported.add(str(error))
                log.warning("%s It is skipped.", error)
            return None


class Waves:
    """Reads waveforms. Files are never held. Of audio that a reader generates, the first GiB is."""

    def __init__(self, corpus: Corpus, sample_rate: int, max_seconds: float) -> None:
        self._clips, self._sample_rate, self._max_seconds = corpus.clips, sample_rate, max_seconds
        self._generated: dict[int, Tensor] = {}
        self._samples_kept = 0

    def __call__(self, index: int) -> Tensor:
        if index in self._generated:
            return self._generated[index]
        clip = self._clips[index]
        wave = waveform(audio_of(clip, self._max_seconds), self._sample_rate)
        if callable(clip.audio) and self._samples_kept < _GENERATED_SAMPLES_KEPT:
            self._generated[index] = wave
            self._samples_kept += len(wave)
        return wave


def stored_arrays(corpus: Corpus, most_steps: int, width: int) -> Read:
    return lambda index: torch.from_numpy(features_of(corpus.clips[index], width)[:most_steps])


@dataclass
class Encoded:
    """The features that a frozen encoder gives for `inputs`, computed anew for each batch."""

    inputs: Inputs
    model: Model

    def stream(self, batches: Iterable[Sequence[Row]]) -> Iterator[Loaded]:
        for loaded in self.inputs.stream(batches):
            with evaluating(self.model):
                features = self.model.encode([wave for _, wave in loaded]) if loaded else []
            yield [(row, one.float()) for (row, _), one in zip(loaded, features, strict=True)]


class FeatureFiles:
    """A frozen encoder's features for a corpus, computed once and kept in the model's folder.

    They are a stage's working data and not a cache: every step needs them, so none may be evicted,
    and they move with the run, are shared by its machines, and are removed when it ends.

    Each file holds a group of clips: a NumPy array of their shapes, then their raw float32
    features. A file appears whole or not at all, so a stopped run goes on with the next.
    """

    def __init__(self, seconds: Sequence[float], folder: Path) -> None:
        self._seconds, self._folder = seconds, folder
        longest_first = sorted(range(len(seconds)), key=lambda index: -seconds[index])
        self._groups = {
            folder / f"{start}.bin": longest_first[start : start + _CLIPS_PER_FILE]
            for start in range(0, len(seconds), _CLIPS_PER_FILE)
        }
        self._places: dict[int, tuple[Path, int, tuple[int, int]]] = {}

    def have_room(self, encoded: Encoded) -> bool:
        """Whether those that are missing fit in half of the disk's free space."""
        missing = [c for path, clips in self._groups.items() if not path.exists() for c in clips]
        median = [Row((clip,)) for clip in missing[len(missing) // 2 :][:1]]
        needed = len(missing) * sum(one.nbytes for _, one in next(encoded.stream([median])))
        present = next(path for path in self._folder.absolute().parents if path.exists())
        return needed < shutil.disk_usage(present).free / 2

    def fill(self, encoded: Encoded, processes: Processes) -> None:
        if wanted := self._to_encode(encoded.inputs, processes.share([*self._groups])):
            self._encode(encoded, wanted, processes.device)
        processes.wait()
        for path, clips in self._groups.items():
            shapes, offset = _header(path)
            for clip, (steps, width) in zip(clips, shapes, strict=True):
                if steps:
                    self._places[clip] = path, offset, (steps, width)
                offset += steps * width * np.float32().nbytes

    def read(self, clip: int) -> Tensor | None:
        if clip not in self._places:
            return None
        path, offset, (steps, width) = self._places[clip]
        values = np.fromfile(path, np.float32, steps * width, offset=offset)
        return torch.from_numpy(values).view(steps, width)

    def _to_encode(self, waves: Inputs, paths: Sequence[Path]) -> list[Path]:
        """The missing files, and those with a clip that could not be read then but can now."""
        wanted = {path for path in paths if not path.exists()}
        failed = {
            clip: path
            for path in set(paths) - wanted
            for clip, (steps, _) in zip(self._groups[path], _header(path)[0], strict=True)
            if not steps
        }
        for loaded in waves.stream([Row((clip,))] for clip in failed):
            wanted.update(failed[row.clips[0]] for row, _ in loaded)
        return [path for path in paths if path in wanted]

    def _encode(self, encoded: Encoded, paths: Sequence[Path], device: str) -> None:
        samples = _SAMPLES_AT_ONCE_ON_CUDA if "cuda" in device else _SAMPLES_AT_ONCE

        def batches(path: Path) -> list[list[Row]]:
            rows = [Row((clip,)) for clip in self._groups[path]]
            longest = self._seconds[rows[0].clips[0]] * encoded.model.sample_rate
            size = min(max(1, int(samples / max(1, longest))), _MAX_CLIPS_AT_ONCE)
            return [rows[start : start + size] for start in range(0, len(rows), size)]

        stream = encoded.stream(batch for path in paths for batch in batches(path))
        total = sum(len(self._groups[path]) for path in paths)
        with progress.task("Encoding audio", total) as advance:
            for path in paths:
                found: dict[int, NDArray[np.float32]] = {}
                for planned in batches(path):
                    found |= {row.clips[0]: one.cpu().numpy() for row, one in next(stream)}
                    advance(len(planned))
                arrays = [found.get(clip, np.empty((0, 0))) for clip in self._groups[path]]
                with replacing(path) as scratch, scratch.open("wb") as file:
                    np.save(file, [array.shape for array in arrays])
                    file.writelines(array.tobytes() for array in arrays)


def _header(path: Path) -> tuple[list[list[int]], int]:
    """Each clip's steps and width, 0 if it could not be read, and where the features start."""
    with path.open("rb") as file:
        return np.load(file).tolist(), file.tell()
