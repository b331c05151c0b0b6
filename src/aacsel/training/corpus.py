"""Check every data set before training: what can be read, how long it is, and what is held out."""

from __future__ import annotations

import hashlib
import json
import logging
import re
import unicodedata
import zlib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path

from aacsel.api import AacselError, Clip
from aacsel.data.audio import audio_of, duration_of
from aacsel.data.features import NOMINAL_STEPS_A_SECOND, features_of
from aacsel.data.overlap import find_overlap
from aacsel.data.sources import DataSource
from aacsel.plugins import registry
from aacsel.support import progress
from aacsel.support.cache import digest as json_digest
from aacsel.support.processes import Processes
from aacsel.support.settings import counted

log = logging.getLogger(__name__)

_SKIPS_NAMED, _OVERLAPS_NAMED = 20, 3
_THREADS, _FILES_AT_ONCE = 8, 1024
_SAMPLED_BYTES = 4096
_FEWEST_TO_HOLD_OUT_FROM, _MAX_HELD_OUT = 20, 500
Probe = tuple[float, int] | tuple[float, int, int] | str
"""A clip's seconds, a checksum and its stored features' width, or why it cannot be used."""
_WORD = re.compile(r"[^\W_]+(?:['-][^\W_]+)*")


def digest(*parts: object) -> str:
    return json_digest(parts)[:12]


@dataclass(frozen=True, eq=False)
class Corpus:
    """Clips whose audio, or else whose stored features, can be used."""

    clips: Sequence[Clip]
    seconds: Sequence[float]
    digest: str
    """Of the content, so it stays the same when the files move."""

    def only(self, indices: Sequence[int]) -> Corpus:
        clips, seconds = [self.clips[i] for i in indices], [self.seconds[i] for i in indices]
        return Corpus(clips, seconds, digest(self.digest, list(indices)))

    @classmethod
    def joined(cls, parts: Sequence[Corpus]) -> Corpus:
        return cls(
            [clip for part in parts for clip in part.clips],
            [seconds for part in parts for seconds in part.seconds],
            digest([part.digest for part in parts]),
        )


@dataclass
class DataCheck:
    """What was found in one data set."""

    source: str
    clips: int
    hours: float
    unusable: dict[str, str]
    """The cause, by clip name."""
    overlap: dict[str, str]
    """How each such clip is also held out, by its name."""


class Corpora:
    """Reads and checks each data set once, however many stages use it.

    With a `width`, it is the clips' stored features that count, and they must be so wide.
    """

    def __init__(self, processes: Processes) -> None:
        self._processes = processes
        self.checks: dict[DataSource, DataCheck] = {}
        self._first_named: dict[DataSource, DataSource] = {}
        self._read = cache(DataSource.read)
        self._probed = cache(self._probe_all)
        self._usable = cache(self._check)
        self._overlapping = cache(self._find_overlap)
        self._for_training = cache(self._training_corpus)
        self.hold_out, self.without = cache(self._hold_out), cache(_without)

    def _known(self, source: DataSource) -> DataSource:
        """Recipes in different folders write different paths to one data set."""
        return self._first_named.setdefault(source.resolved, source)

    def read(self, source: DataSource) -> list[Clip]:
        return self._read(self._known(source))

    def feature_width(self, source: DataSource) -> int:
        """That of most of its stored features."""
        probes = self._probed(self._known(source), True)
        widths = Counter(probe[-1] for probe in probes if not isinstance(probe, str))
        width, count = widths.most_common(1)[0] if widths else (1, 0)
        if widths and 2 * count <= widths.total():
            raise AacselError(
                f"{source}: its stored features have {len(widths)} different widths. Save each as "
                "[steps, width], with the same width; they may be transposed."
            )
        return int(width)

    def for_validation(self, sources: Iterable[DataSource], width: int | None) -> Corpus:
        return Corpus.joined([self._usable(self._known(source), width) for source in sources])

    def for_training(
        self,
        sources: Iterable[DataSource],
        held_out: Iterable[DataSource],
        drop: bool,
        width: int | None,
    ) -> Corpus:
        others = tuple(dict.fromkeys(map(self._known, held_out)))
        return self._for_training(tuple(map(self._known, sources)), others, drop, width)

    def _hold_out(self, corpus: Corpus, share: float) -> Corpus | None:
        """Whole recordings, chosen by name alone, so that models with other seeds get the same."""
        recordings = defaultdict(list)
        for index, clip in enumerate(corpus.clips):
            if clip.captions:
                recordings[clip.origin or clip.name].append(index)
        if len(recordings) < _FEWEST_TO_HOLD_OUT_FROM:
            log.info("There are too few clips to hold any out, so the last weights are kept.")
            return None
        count = min(max(2, round(share * len(recordings))), _MAX_HELD_OUT)
        chosen = sorted(recordings, key=digest)[:count]
        held = corpus.only(sorted(index for name in chosen for index in recordings[name]))
        log.info("%d of the %d clips are held out to validate.", len(held.clips), len(corpus.clips))
        return held

    def _training_corpus(
        self,
        sources: tuple[DataSource, ...],
        held_out: tuple[DataSource, ...],
        drop: bool,
        width: int | None,
    ) -> Corpus:
        parts = []
        for source in sources:
            part = self._usable(source, width)
            shared = self._overlapping(source, held_out, drop, width)
            if drop and shared:
                part = part.only([i for i, clip in enumerate(part.clips) if id(clip) not in shared])
            parts.append(part)
        whole = Corpus.joined(parts)
        if not whole.clips:
            raise AacselError(
                f"{sources[0]}: every clip is held out. Train on other data, or keep them with "
                'overlap = "warn" in the recipe.'
            )
        clips = [
            replace(clip, captions=tuple(filter(None, map(training_text, clip.captions))))
            for clip in whole.clips
        ]
        return replace(whole, clips=clips)

    def _find_overlap(
        self, source: DataSource, held_out: tuple[DataSource, ...], drop: bool, width: int | None
    ) -> set[int]:
        others = [clip for other in held_out for clip in self.read(other)]
        found = find_overlap(self._usable(source, width).clips, others) if others else []
        if found:
            log.warning(
                "%s: %s also held out (%s%s). %s",
                *(source, counted(len(found), "training clip is", "training clips are")),
                "; ".join(map(str, found[:_OVERLAPS_NAMED])),
                "; ..." if len(found) > _OVERLAPS_NAMED else "",
                "They are left out." if drop else "The recipe keeps them.",
            )
        self.checks[source].overlap |= {overlap.clip.name: str(overlap) for overlap in found}
        return {id(overlap.clip) for overlap in found}

    def _probe_all(self, source: DataSource, stored: bool) -> list[Probe]:
        clips = self.read(source)
        _require_captions_and_input(source, clips, stored)
        # Built-in readers' audio follows from their settings, and its last bits vary by machine.
        opaque = registry.is_third_party(registry.find("reader", source.reader))
        probe = _probe_features if stored else partial(_probe, sum_generated=opaque)
        what = f"Checking {'features' if stored else 'audio'}"
        return self._processes.spread(partial(_probes, probe=probe, description=what), clips)

    def _check(self, source: DataSource, width: int | None) -> Corpus:
        clips, probes = self.read(source), self._probed(source, bool(width))
        what = "features" if width else "audio"
        usable, seconds, unusable = [], [], {}
        content = hashlib.sha256()
        for clip, probe in zip(clips, probes, strict=True):
            if width and not isinstance(probe, str) and probe[-1] != width:
                probe = _probe_features(clip, width)
            if isinstance(probe, str):
                unusable[clip.name] = probe
            else:
                usable.append(clip)
                seconds.append(probe[0])
                content.update(json.dumps([clip.name, clip.captions, clip.tags, probe]).encode())
        for count, cause in enumerate(unusable.values()):
            log.log(logging.WARNING if count < _SKIPS_NAMED else logging.DEBUG, "%s", cause)
        if not usable:
            raise AacselError(f"{source}: none of its {len(clips)} clips has usable {what}.")
        if skipped := len(clips) - len(usable):
            log.warning(
                "%s: skipped %d of %d clips, which have no usable %s.",
                *(source, skipped, len(clips), what),
            )
        hours = 0.0 if width else sum(seconds) / 3600
        self.checks[source] = DataCheck(str(source), len(usable), hours, unusable, {})
        return Corpus(usable, seconds, digest(content.hexdigest(), _settings_of(source, usable)))


def _without(corpus: Corpus, held: Corpus) -> Corpus:
    shared = {id(overlap.clip) for overlap in find_overlap(corpus.clips, held.clips)}
    return corpus.only([i for i, clip in enumerate(corpus.clips) if id(clip) not in shared])


def _settings_of(source: DataSource, clips: Sequence[Clip]) -> object:
    """What stands in for the checksums where a reader makes the audio itself."""
    if all(isinstance(clip.audio, Path) for clip in clips) or source.options is None:
        return None
    given = vars(source.options).items()
    return {key: repr(value) for key, value in given if not isinstance(value, Path)}


def _probes(clips: Sequence[Clip], probe: Callable[[Clip], Probe], description: str) -> list[Probe]:
    probes: list[Probe] = []
    with (
        progress.task(description, len(clips)) as advance,
        ThreadPoolExecutor(_THREADS) as pool,
    ):
        for start in range(0, len(clips), _FILES_AT_ONCE):
            some = clips[start : start + _FILES_AT_ONCE]
            # Threads hide a network disk's delays, but a plugin's function may not be thread-safe.
            on_disk = not any(callable(clip.audio) for clip in some)
            probes += pool.map(probe, some) if on_disk else map(probe, some)
            advance(len(some))
    return probes


def _probe(clip: Clip, sum_generated: bool) -> Probe:
    try:
        if sum_generated and callable(clip.audio):
            audio = audio_of(clip)
            return duration_of(Clip(clip.name, lambda: audio)), zlib.crc32(audio.samples.tobytes())
        seconds = duration_of(clip)
        if not isinstance(clip.audio, Path):
            return seconds, 0
        with clip.audio.open("rb", buffering=0) as file:
            file.seek(clip.audio.stat().st_size // 2)
            return seconds, zlib.crc32(file.read(_SAMPLED_BYTES))
    except (AacselError, OSError) as error:
        return str(error)


def _probe_features(clip: Clip, width: int | None = None) -> Probe:
    try:
        features = features_of(clip, width)
    except AacselError as error:
        return str(error)
    return len(features) / NOMINAL_STEPS_A_SECOND, zlib.crc32(features.data), features.shape[1]


def training_text(caption: str) -> str:
    """Lower case without punctuation, since no metric sees either."""
    composed = unicodedata.normalize("NFC", caption)
    return " ".join(_WORD.findall(composed.lower().replace("’", "'")))


def _require_captions_and_input(source: DataSource, clips: list[Clip], stored: bool) -> None:
    if not any(clip.captions or clip.tags for clip in clips):
        raise AacselError(f"{source}: has audio but no captions. Name a file of captions.")
    has_features = any(clip.features for clip in clips)
    if stored and not has_features:
        raise AacselError(
            f"{source}: gives no stored features, and the model takes those. "
            "Name their folder: data = { path = ..., features = ... }."
        )
    if not stored and not any(clip.audio for clip in clips):
        if has_features:
            raise AacselError(
                f"{source}: gives only stored features, and the model's encoder takes audio. "
                "Name the folder of its audio, or remove pretrained_encoder or init."
            )
        raise AacselError(
            f"{source}: found no audio for its clips, such as {clips[0].name!r}. "
            "Name their folder: data = { path = ..., audio = ... }."
        )
