"""The built-in readers of data sets on disk."""

from __future__ import annotations

import re
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from aacsel import settings
from aacsel.api import AacselError, Clip
from aacsel.data.captions import read_clips
from aacsel.data.matching import match_names
from aacsel.data.records import AUDIO_SUFFIXES

if TYPE_CHECKING:
    from aacsel.builtin.readers import ClothoOptions, ManifestOptions

_CLOTHO_FILE = re.compile(r"clotho_captions_(\w+)\.csv", re.IGNORECASE)


def audio_files(folder: Path) -> dict[str, Path]:
    """The audio below a folder, by relative name. Hidden files, such as macOS leaves, are not."""
    found = {path.relative_to(folder).as_posix(): path for path in folder.rglob("*")}
    return {
        name: path
        for name, path in sorted(found.items())
        if path.suffix.lower() in AUDIO_SUFFIXES and "/." not in f"/{name}" and path.is_file()
    }


def read_folder(path: Path, options: None = None) -> list[Clip]:
    files = audio_files(path)
    if not files:
        raise AacselError(f"{path}: no audio files in it ({', '.join(sorted(AUDIO_SUFFIXES))}).")
    return [Clip(name, file) for name, file in files.items()]


def read_manifest(path: Path, options: ManifestOptions) -> list[Clip]:
    if options.audio is not None and not options.audio.is_dir():
        raise AacselError(f"{options.audio}: no such folder, but {path} names it for its audio.")
    return _with_audio(path, options.audio)


def _with_audio(path: Path, folder: Path | None) -> list[Clip]:
    clips = read_clips(path)
    if folder is None and (split := _CLOTHO_FILE.fullmatch(path.name)):
        folder = path.parent / split[1]
    files = {clip.name: (folder or path.parent) / clip.name for clip in clips}
    files = {name: file for name, file in files.items() if _is_file(file)}
    # Only a folder that is known to hold this split is searched: names repeat between splits.
    if folder is not None and len(files) < len(clips):
        present = audio_files(folder)
        matched = match_names(present, [clip.name for clip in clips])
        files = {name: present[found] for name, found in matched.items()} | files
    return [replace(clip, audio=files.get(clip.name)) for clip in clips]


def _is_file(path: Path) -> bool:
    try:
        return path.is_file()
    except OSError:  # A clip's name need not be a possible path.
        return False


def clotho_splits(folder: Path) -> dict[str, Path]:
    names = ((_CLOTHO_FILE.fullmatch(path.name), path) for path in sorted(folder.glob("*")))
    return {match[1].lower(): path for match, path in names if match}


def read_clotho(path: Path, options: ClothoOptions) -> list[Clip]:
    splits = clotho_splits(path)
    if not splits:
        raise AacselError(f"{path}: holds no clotho_captions_<split>.csv. Check the path.")
    clips = []
    for split in options.split:
        if split.lower() not in splits:
            raise AacselError(f"{path}: {settings.unknown('split', split, splits)}")
        clips += _with_audio(splits[split.lower()], None)
    return clips
