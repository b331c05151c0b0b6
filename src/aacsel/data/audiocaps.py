"""AudioCaps: a table per split as published, with audio however its downloader named it."""

from __future__ import annotations

import contextlib
import logging
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from aacsel.api import AacselError, Clip
from aacsel.data import folders
from aacsel.data.tables import read_columns, starts_with_columns
from aacsel.support import settings

if TYPE_CHECKING:
    from aacsel.builtin.readers import AudioCapsOptions

log = logging.getLogger(__name__)

CLIP_SECONDS = 10
_COLUMNS = ("youtube_id", "start_time", "caption")
_SPLIT = re.compile(r"train|val|test")
_SPELLINGS = {"training": "train", "valid": "val", "validation": "val"}
_TABLE_FOLDER = re.compile(
    r"(audiocaps|dataset|csvfiles|csvs?|captions|meta(data)?)v?(?P<version>\d?)\d*"
)
_AUDIO_FOLDER = re.compile(rf"audio|wav|flac|mp3|clips|data|{_SPLIT.pattern}")


def is_table(path: Path) -> bool:
    return starts_with_columns(path, *_COLUMNS)


def _split_named(name: str) -> str:
    name = re.sub(r"^audiocaps[\W_]*", "", name.strip().lower())
    return _SPELLINGS.get(name, name)


def tables(path: Path) -> dict[int, dict[str, Path]]:
    """The caption files by version and split, given the data set's folder or one such file."""
    if path.is_file():
        return {1: {_split_named(path.stem): path}}
    found: dict[int, dict[str, Path]] = {}
    for folder in folders.walk(path, _TABLE_FOLDER.fullmatch, depth=2):
        named = (_TABLE_FOLDER.fullmatch(folders.folded(p)) for p in folder.relative_to(path).parts)
        version = max((int(name["version"] or 1) for name in named if name), default=1)
        for file in sorted(folder / entry.name for entry in folders.children(folder)):
            if file.suffix.lower() in (".csv", ".tsv") and is_table(file):
                found.setdefault(version, {}).setdefault(_split_named(file.stem), file)
    return found


def _first_version(path: Path) -> dict[str, Path]:
    """The versions divide the clips differently, so their splits are never mixed."""
    versions = [splits for _, splits in sorted(tables(path).items())]
    if len(versions) > 1:
        first, other = (next(iter(splits.values())).parent for splits in versions[:2])
        log.warning(
            "%s: read the captions in %s. For those in %s, name it as the path.", path, first, other
        )
    return next(iter(versions), {})


def read_audiocaps(path: Path, options: AudioCapsOptions) -> list[Clip]:
    folders.require_folder(options.audio, path)
    present = _first_version(path)
    if not present:
        raise AacselError(
            f"{path}: holds no train.csv, val.csv or test.csv with the columns "
            f"{', '.join(_COLUMNS)}. Name AudioCaps' folder."
        )
    if not options.split and len(present) > 1:
        raise AacselError(f"{path}: 'split' is required. Choose from: {', '.join(present)}.")
    clips = []
    for split in dict.fromkeys(map(_split_named, options.split or present)):
        if split not in present:
            raise AacselError(f"{path}: {settings.unknown('split', split, present)}")
        above = path if path.is_dir() and present[split].parent != path else None
        clips += _read_table(present[split], options.audio or above)
    return clips


def completed(clips: Sequence[Clip], table: Path, audio: Path | None) -> list[Clip]:
    """The table's clips as a manifest gave them, with the audio that it missed."""
    files = {}
    with contextlib.suppress(AacselError):  # A manifest may hold what AudioCaps never would.
        files = {clip.name: clip.audio for clip in _read_table(table, audio)}
    return [replace(clip, audio=clip.audio or files.get(clip.name)) for clip in clips]


def _read_table(table: Path, root: Path | None) -> list[Clip]:
    split, parts = _split_named(table.stem), _parts(table)
    files = _audio(root or table.parent, split)
    inside = _TABLE_FOLDER.fullmatch(folders.folded(table.parent.name))
    if root is None and inside and "audiocaps" not in inside[0]:
        files = {**_audio(table.parent.parent, split), **files}
    counts = Counter(video for video, _ in parts)
    clips = []
    for (video, start), rows in parts.items():
        alone = counts[video] == 1
        stems = _stems(video, start, [one for _, *ids in rows for one in ids], alone)
        file = next((files[stem] for stem in stems if stem in files), None)
        name = video if alone else f"{video}_{start:g}"
        clips.append(
            Clip(name, file, tuple(row[0] for row in rows if row[0]), origin=f"youtube:{video}")
        )
    return clips


def _parts(table: Path) -> dict[tuple[str, float], list[list[str]]]:
    """By video and start, each row's caption and any `audiocap_id`."""
    parts = defaultdict(list)
    numbered = ["audiocap_id"] if starts_with_columns(table, "audiocap_id") else []
    for place, (video, start, *row) in read_columns(table, *_COLUMNS, *numbered):
        if not re.fullmatch(r"[\w-]+", video, re.ASCII):
            raise AacselError(
                f"{place}: {video[:40]!r} is no YouTube id. Spreadsheets damage those that start "
                "with -, so fetch the file again."
            )
        parts[video, settings.convert(float, start, f"{place}: start_time")].append(row)
    return parts


def _stems(video: str, start: float, caption_ids: Sequence[str], alone: bool) -> Iterator[str]:
    """The names that downloaders give a clip. A bare id is unclear if a video has two clips."""
    end = start + CLIP_SECONDS
    times = [
        *(f"_{start:g}", f"_{start:.1f}", f"_{start:06.0f}", f"_{start * 1000:.0f}"),
        *(f"_{start:.{digits}f}_{end:.{digits}f}" for digits in (0, 1, 3)),
        f"_{start * 1000:.0f}_{end * 1000:.0f}",
        *([""] if alone else []),
    ]
    yield from (f"{prefix}{video}{time}" for time in times for prefix in ("", "Y"))
    yield from caption_ids


def _audio(root: Path, split: str) -> Mapping[str, Path]:
    """The audio below `root` by stem, leaving out the folders of other splits."""
    ours = _SPLIT.search(split)

    def enter(name: str) -> bool:
        theirs = _SPLIT.findall(name)
        return bool(_AUDIO_FOLDER.search(name)) and (not theirs or not ours or ours[0] in theirs)

    files: dict[str, Path] = {}
    for folder in folders.walk(root, enter, depth=3):
        files = folders.audio_by_stem(folder) | files
    return files
