"""Find the training clips that are also held out, within a data set or across several."""

from __future__ import annotations

import filecmp
import hashlib
import os
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from aacsel.api import Clip
from aacsel.data.folders import folded

_SAMPLED_BYTES = 4096


@dataclass(frozen=True)
class Overlap:
    clip: Clip
    held_out: Clip
    reason: str
    """Such as "the same file"."""

    def __str__(self) -> str:
        return f"{self.clip.name!r} and the held-out {self.held_out.name!r}: {self.reason}"


def find_overlap(training: Iterable[Clip], held_out: Iterable[Clip]) -> list[Overlap]:
    """One entry for each training clip that is held out too, in order. No audio is decoded."""
    by_key: dict[Hashable, Clip] = {}
    by_name, by_size = defaultdict(list), defaultdict(list)
    for clip in held_out:
        by_name[clip.name].append(clip)
        for key, _ in _keys(clip, status := _status(clip)):
            by_key.setdefault(key, clip)
        if status:
            by_size[status.st_size].append(clip)

    @cache
    def by_sample(size: int) -> dict[bytes | None, list[Clip]]:
        groups = defaultdict(list)
        for clip in by_size[size]:
            groups[_sample(clip, size)].append(clip)
        return groups

    def overlaps(clip: Clip) -> Iterator[Overlap]:
        status = _status(clip) if by_size else None
        yield from (Overlap(clip, by_key[k], why) for k, why in _keys(clip, status) if k in by_key)
        for namesake in by_name.get(clip.name, ()):
            # Names repeat between splits. Captions settle it where there are no files to compare.
            comparable = isinstance(clip.audio, Path) and isinstance(namesake.audio, Path)
            if not comparable and clip.captions and _words(clip) == _words(namesake):
                yield Overlap(clip, namesake, "the same name and captions")
        # Files are compared by size, then by a few bytes, and only then in full.
        if status and (size := status.st_size) in by_size and (sample := _sample(clip, size)):
            for twin in by_sample(size).get(sample, ()):
                with suppress(OSError):
                    if filecmp.cmp(str(clip.audio), str(twin.audio), shallow=False):
                        yield Overlap(clip, twin, "files with the same content")

    return [found for clip in training if (found := next(overlaps(clip), None))]


def _keys(clip: Clip, status: os.stat_result | None) -> Iterator[tuple[Hashable, str]]:
    if status:
        # Some file systems number no files.
        yield (status.st_dev, status.st_ino or clip.audio), "the same file"
    if clip.origin:
        yield clip.origin, f"the same recording, {clip.origin}"


def _words(clip: Clip) -> set[str]:
    return set(map(folded, clip.captions))


def _status(clip: Clip) -> os.stat_result | None:
    """None without a file. An empty one counts as none, since it would equal every other."""
    try:
        status = clip.audio.stat() if isinstance(clip.audio, Path) else None
    except OSError:
        return None
    return status if status and status.st_size else None


def _sample(clip: Clip, size: int) -> bytes | None:
    """A digest of a few places, since clips of one length often share a size and some silence."""
    digest = hashlib.sha256()
    try:
        with Path(str(clip.audio)).open("rb", buffering=0) as file:
            for start in (0, size // 4, size // 2):
                file.seek(start)
                digest.update(file.read(_SAMPLED_BYTES))
    except OSError:
        return None
    return digest.digest()
