"""AudioCaps: a table per split as published, with audio however its downloader named it."""

from __future__ import annotations

import logging
import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from aacsel.api import AacselError, Clip
from aacsel.data import folders
from aacsel.data.captions import read_clips
from aacsel.data.matching import youtube_clip
from aacsel.data.rows import number_in
from aacsel.data.tables import read_columns, starts_with_columns

if TYPE_CHECKING:
    from aacsel.builtin.readers import AudioCapsOptions

log = logging.getLogger(__name__)

_COLUMNS = ("youtube_id", "start_time", "caption")
_SPLIT = re.compile(r"train|val|test")
_SPELLINGS = {"training": "train", "valid": "val", "validation": "val"}
# The first version's come first.
_TABLE_FOLDERS = ("", "dataset", "csv_files", "csv_files_v1", "dataset2.0", "csv_files_v2")
_AUDIO_FOLDER = re.compile(rf"audio|wav|flac|mp3|clips|data|{_SPLIT.pattern}")


def is_table(path: Path) -> bool:
    return starts_with_columns(path, *_COLUMNS)


def _split_named(name: str) -> str:
    name = re.sub(r"^audiocaps[\W_]*", "", name.strip().lower())
    return _SPELLINGS.get(name, name)


def tables(path: Path) -> list[dict[str, Path]]:
    """Each version's caption files by split, given the data set's folder or one such file."""
    if path.is_file():
        return [{_split_named(path.stem): path}]
    root, found = folders.child(path, "audiocaps") or path, []
    for folder in dict.fromkeys([path, *(root / name for name in _TABLE_FOLDERS)]):
        files = (folder / n for n in folders.children(folder) if n.lower().endswith(("csv", "tsv")))
        found.append({_split_named(file.stem): file for file in files if is_table(file)})
    return list(filter(None, found))


def read_audiocaps(path: Path, options: AudioCapsOptions) -> list[Clip]:
    folders.require_folder(options.audio, path)
    if not (versions := tables(path)):
        raise AacselError(
            f"{path}: holds no train.csv, val.csv or test.csv with the columns "
            f"{', '.join(_COLUMNS)}. Name AudioCaps' folder."
        )
    if versions[1:]:  # They divide the clips differently, so their splits are never mixed.
        first, other = (next(iter(splits.values())).parent for splits in versions[:2])
        log.warning(
            "%s: read the captions in %s. For those in %s, name it as the path.", path, first, other
        )
    names = options.split or (versions[0] if len(versions[0]) == 1 else ())
    chosen = folders.split_tables(path, versions[0], map(_split_named, names))
    return [c for table in chosen for c in with_audio(read_clips(table), table, options.audio)]


def with_audio(clips: Sequence[Clip], table: Path, root: Path | None) -> list[Clip]:
    """The table's clips, each with its file below `root` unless it has one."""
    inside = table.parent.name in _TABLE_FOLDERS[1:]
    files = _audio(root or table.parents[inside], _split_named(table.stem))
    parts: dict[tuple[str, float], list[str]] = defaultdict(list)
    numbered = ["audiocap_id"] if starts_with_columns(table, "audiocap_id") else []
    for place, (video, start, *ids) in read_columns(table, "youtube_id", "start_time", *numbered):
        if video.startswith("#"):
            raise AacselError(
                f"{place}: {video[:40]!r} is no YouTube id. Spreadsheets damage those that start "
                "with -, so fetch the file again."
            )
        parts[video, number_in(start)] += ids
    timed = {key: file for stem, file in files.items() if (key := youtube_clip(stem))[0]}
    counts, found = Counter(video for video, _ in parts), {}
    for (video, time), ids in parts.items():
        # A bare id is unclear if its video has two clips.
        own = [timed.get(youtube_clip(video, time)), *map(files.get, ids)]
        own += [timed.get((video, None))] if (alone := counts[video] == 1) else []
        found[video if alone else f"{video}_{time:g}"] = next(filter(None, own), None)
    return [replace(clip, audio=clip.audio or found.get(clip.name)) for clip in clips]


def _audio(root: Path, split: str) -> Mapping[str, Path]:
    """The audio below `root` by stem, leaving out the folders of other splits."""
    ours = _SPLIT.search(split)

    def enter(folder: Path) -> object:
        theirs = _SPLIT.findall(name := folder.name.lower())
        is_ours = not theirs or not ours or ours[0] in theirs
        return is_ours and len(folder.parts) <= 3 and _AUDIO_FOLDER.search(name)

    return folders.by_stem(folders.Listing(root, enter).files.values())
