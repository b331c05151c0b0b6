"""The readers of manifests and of Clotho, which is a manifest per split."""

from __future__ import annotations

import logging
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING

from aacsel.api import AacselError, Clip
from aacsel.data import audiocaps
from aacsel.data.captions import read_clips
from aacsel.data.fields import INFERRED, FieldNames
from aacsel.data.folders import audio_by_stem, child, require_folder, split_tables, stem
from aacsel.data.matching import match_audio
from aacsel.data.tables import read_columns

if TYPE_CHECKING:
    from aacsel.builtin.readers import ClothoOptions, ManifestOptions

log = logging.getLogger(__name__)

_CLOTHO_TABLES = "clotho_csv_files"
_CLOTHO_FILE = re.compile(r"clotho_captions_(\w+)\.csv", re.IGNORECASE)


def read_manifest(path: Path, options: ManifestOptions) -> list[Clip]:
    require_folder(options.audio, path)
    fields = FieldNames(options.name_field, None, options.reference_field)
    clips = _with_audio(path, options.audio, fields)
    return audiocaps.with_audio(clips, path, options.audio) if audiocaps.is_table(path) else clips


def _with_audio(path: Path, folder: Path | None, fields: FieldNames = INFERRED) -> list[Clip]:
    clips, origins = read_clips(path, fields), {}
    if split := _CLOTHO_FILE.fullmatch(path.name):
        folder = folder or _clotho_audio(path.parent, split[1])
        origins = _clotho_origins(path.parent, split[1])
    bases = [folder] if folder else [path.parent, path.parent / "audio"]
    find = partial(_file_of, bases=bases, listed=cache(audio_by_stem))
    files = {clip.name: file for clip in clips if (file := find(clip))}
    # Only a folder that is known to hold this split is searched: names repeat between splits.
    if folder is not None and len(files) < len(clips):
        files = match_audio(folder, [clip.name for clip in clips], path) | files
    return [
        replace(c, audio=files.get(c.name), origin=origins.get(c.name.strip(), c.origin))
        for c in clips
    ]


def _file_of(
    clip: Clip, bases: Sequence[Path], listed: Callable[[Path], Mapping[str, Path]]
) -> Path | None:
    """The file as written, else as Windows or a shell means it, in any audio format."""
    names = [str(clip.audio), clip.name] if clip.audio else [clip.name]
    for base, name in product(bases, names):
        with suppress(AacselError, OSError, RuntimeError, ValueError):  # A name may be no path.
            if (file := base / name).is_file():
                return file
            file = base / Path(name.strip().replace("\\", "/")).expanduser()
            if found := file if file.is_file() else listed(file.parent).get(stem(file.name)):
                return found
    return None


def _clotho_audio(tables: Path, split: str) -> Path:
    """The split's folder: beside its captions as published, or where aac-datasets puts it."""
    if tables.name == _CLOTHO_TABLES and not (tables / split).is_dir():
        return tables.parent / "clotho_audio_files" / split
    return tables / split


def _clotho_origins(tables: Path, split: str) -> dict[str, str]:
    try:
        metadata = child(tables, f"clotho_metadata_{split}.csv")
        rows = read_columns(metadata, "file_name", "sound_id") if metadata else ()
        ids = {name: number.removesuffix(".0") for _, (name, number) in rows}
        # A few clips have "Not found" for an id.
        return {name: f"freesound:{number}" for name, number in ids.items() if number.isdecimal()}
    except AacselError as error:
        log.warning("%s Without it, overlap with other data sets may go unseen.", error)
        return {}


def clotho_splits(folder: Path) -> dict[str, Path]:
    paths = [*sorted(folder.glob(f"{_CLOTHO_TABLES}/*")), *sorted(folder.glob("*"))]
    names = ((_CLOTHO_FILE.fullmatch(path.name), path) for path in paths)
    return {match[1].lower(): path for match, path in names if match}


def read_clotho(path: Path, options: ClothoOptions) -> list[Clip]:
    if not (present := clotho_splits(path)):
        raise AacselError(f"{path}: holds no clotho_captions_<split>.csv. Check the path.")
    tables = split_tables(path, present, map(str.lower, options.split))
    return [clip for table in tables for clip in _with_audio(table, None)]
