"""Find the training clips that are also held out, within a data set or across several."""

from __future__ import annotations

import filecmp
import hashlib
import os
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from aacsel.api import Clip
from aacsel.data.folders import folded

_SAMPLED_BYTES = 4096
_NAMESAKES, _COPIES = "the same name and captions", "files with the same content"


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
    held_out, known = list(held_out), defaultdict(list)
    sizes = {status.st_size for clip in held_out if (status := _status(clip))}
    for clip in held_out:
        for mark in _marks(clip, sizes):
            known[mark].append(clip)

    def overlaps(clip: Clip) -> Iterator[Overlap]:
        for reason, key in _marks(clip, sizes):
            twins = (twin for twin in known.get((reason, key), ()) if _holds(reason, clip, twin))
            yield from (Overlap(clip, twin, reason) for twin in twins)

    return [found for clip in training if (found := next(overlaps(clip), None))]


def _marks(clip: Clip, sizes: Collection[int]) -> Iterator[tuple[str, Hashable]]:
    """Each reason for which it could overlap, with what the other clip would have to share."""
    status = _status(clip) if sizes else None
    if status:  # Some file systems number no files.
        yield "the same file", (status.st_dev, status.st_ino or clip.audio)
    if clip.origin:
        yield f"the same recording, {clip.origin}", None
    yield _NAMESAKES, clip.name
    # Files are compared by size, then by a few bytes, and only then in full.
    if status and status.st_size in sizes:
        digest = hashlib.sha256()
        with suppress(OSError), Path(str(clip.audio)).open("rb", buffering=0) as file:
            for start in (0, status.st_size // 4, status.st_size // 2):  # Silence is often shared.
                file.seek(start)
                digest.update(file.read(_SAMPLED_BYTES))
            yield _COPIES, (status.st_size, digest.digest())


def _holds(reason: str, clip: Clip, twin: Clip) -> bool:
    if reason == _NAMESAKES:  # Names repeat between splits, so captions count if a file is missing.
        comparable = isinstance(clip.audio, Path) and isinstance(twin.audio, Path)
        words = [set(map(folded, one.captions)) for one in (clip, twin)]
        return not comparable and bool(clip.captions) and words[0] == words[1]
    return reason != _COPIES or filecmp.cmp(str(clip.audio), str(twin.audio), shallow=False)


def _status(clip: Clip) -> os.stat_result | None:
    """None without a file. An empty one counts as none, since it would equal every other."""
    try:
        status = clip.audio.stat() if isinstance(clip.audio, Path) else None
    except OSError:
        return None
    return status if status and status.st_size else None
