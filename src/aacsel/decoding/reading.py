"""The first stage of captioning: threads read clips ahead, into batches of like length."""

from __future__ import annotations

import logging
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from typing import NamedTuple

from aacsel.api import AacselError, Audio, Clip
from aacsel.data.audio import audio_of
from aacsel.data.features import model_input, nominal_seconds
from aacsel.data.windows import Excerpt
from aacsel.decoding.decoder import Decoder
from aacsel.models.runtime import longest_first
from aacsel.support.processes import usable_cores
from aacsel.support.spelling import setting
from aacsel.support.threads import mapped, one_ahead

log = logging.getLogger(__name__)

# Audio that is gathered for sorting by length, unless one batch takes more.
_SORTED_SECONDS = 2400
_SKIPS_NAMED = 20
# More would only queue for the interpreter's lock, in front of the search.
_MOST_THREADS = 8


class Loaded(NamedTuple):
    name: str
    audio: Audio


def batches(clips: Sequence[Clip], decoder: Decoder, faults: list[str]) -> Generator[list[Loaded]]:
    """Close it. A clip that cannot be used is named, in `faults` too, and skipped."""
    most = decoder.traits.max_seconds
    windows = [clip.audio for clip in clips if isinstance(clip.audio, Excerpt)]
    # Skipping would leave only the short last window of each recording.
    if any(window.seconds > most for window in windows):
        limit = f"the model takes at most {round(most, 1):g} s"
        raise AacselError(f"{setting('window')} is too long: {limit}.")
    read = partial(audio_of, limit=most)

    def load(clip: Clip) -> Loaded | str:
        try:
            return Loaded(clip.name, decoder.prepared(model_input(clip, decoder.traits, read)))
        except AacselError as error:
            return str(error)

    def grouped(results: Iterable[Loaded | str]) -> Iterator[list[Loaded]]:
        return _by_length(_usable(results, faults), *decoder.batch_limits())

    # A plugin's function may hold a connection that belongs to this thread.
    if not all(isinstance(clip.audio, Path | Excerpt | None) for clip in clips):
        yield from grouped(map(load, clips))
        return
    threads = min(usable_cores(), _MOST_THREADS)
    with ExitStack() as stack:
        results = stack.enter_context(closing(mapped(load, clips, threads)))
        yield from stack.enter_context(closing(one_ahead(grouped(results))))


def _usable(results: Iterable[Loaded | str], faults: list[str]) -> Iterator[Loaded]:
    for result in results:
        if isinstance(result, Loaded):
            yield result
        else:
            faults.append(result)
            log.log(logging.WARNING if len(faults) <= _SKIPS_NAMED else logging.DEBUG, "%s", result)


def _by_length(loaded: Iterable[Loaded], size: int, seconds: float) -> Iterator[list[Loaded]]:
    waiting: list[Loaded] = []
    held, alike = 0.0, True
    for clip in loaded:
        waiting.append(clip)
        held += _length(clip)
        # The windows of a recording may differ by a sample.
        alike = alike and abs(_length(clip) - _length(waiting[0])) < 0.01
        if (len(waiting) >= size or held > seconds) and (alike or held >= _SORTED_SECONDS):
            ready = list(longest_first(waiting, _length, size, seconds))
            waiting = ready.pop() if len(ready) > 1 and len(ready[-1]) < size else []
            held, alike = sum(map(_length, waiting)), alike or not waiting
            while ready:
                yield ready.pop(0)
    yield from longest_first(waiting, _length, size, seconds)


def _length(clip: Loaded) -> float:
    return nominal_seconds(clip.audio)
