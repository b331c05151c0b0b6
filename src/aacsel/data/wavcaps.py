"""WavCaps: a JSON file and a folder of audio per subset, and blacklists of other sets' clips."""

from __future__ import annotations

import logging
import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from aacsel.api import AacselError, Clip
from aacsel.data.captions import read_references
from aacsel.data.fields import FieldNames
from aacsel.data.folders import Listing, by_stem, folded, require_folder, stem
from aacsel.data.json_layouts import json_documents
from aacsel.data.records import is_list_of
from aacsel.data.tables import read_columns, starts_with_columns
from aacsel.data.texts import name_in
from aacsel.support import settings
from aacsel.support.files import read_text

if TYPE_CHECKING:
    from aacsel.builtin.readers import WavCapsOptions

log = logging.getLogger(__name__)

# By subset, how the name of its caption file starts, and the site of its ids.
_SUBSETS = {
    "AudioSet_SL": ("as", "youtube"),
    "BBC_Sound_Effects": ("bbc", "bbc"),
    "FreeSound": ("fsd", "freesound"),
    "SoundBible": ("sb", "soundbible"),
}
_TEST_ONLY, _WHOLE_DATA_SETS = "test_ac", ("all_ac", "ub8k_esc50_vggsound")
_JSON_FOLDERS = ("wavcaps", "data", "jsonfiles", "json", "blacklist")
_ID_COLUMNS = ("sound_id", "freesound_id", "youtube_id", "ytid", "id", "fname", "file_name")
_FIELDS = FieldNames("id", None, ("caption",))
_NO_ID = ("", "notfound", "na", "nan", "none", "null")


@cache
def _subset(name: str) -> str | None:
    """The one that a folder or a user names, as AudioSet_SL_flac, AudioSet and `as` do."""
    for subset, (short, _) in _SUBSETS.items():
        if (key := folded(name)) == short or key.startswith(folded(subset.partition("_")[0])):
            return subset
    return None


def subset_of(file_name: str) -> str | None:
    match = re.fullmatch(r"(?:.*_)?(as|bbc|fsd|sb)_final(?:_2s)?\.json", file_name.lower())
    return _subset(match[1]) if match else None


def _origin(subset: str, clip_id: str) -> str:
    """AudioSet's ids are YouTube's, with a Y in front."""
    is_video = (site := _SUBSETS[subset][1]) == "youtube" and len(clip_id) != len("r1nicOVtvkQ")
    return f"{site}:{clip_id.removeprefix('Y') if is_video else clip_id}"


def _tables(root: Path) -> list[Path]:
    def enter(folder: Path) -> object:
        return folded(name := folder.name) in _JSON_FOLDERS or (
            _subset(name) and "flac" not in name
        )

    listing = Listing(root, enter)
    return [f for n, f in listing.files.items() if n.lower().endswith((".json", ".csv", ".tsv"))]


def caption_files(root: Path) -> dict[str, Path]:
    """By subset. fsd_final_2s.json is a part of fsd_final.json, which sorts before it."""
    found = {subset_of(file.name): file for file in reversed(_tables(root))}
    return {subset: found[subset] for subset in _SUBSETS if subset in found}


def read_wavcaps(path: Path, options: WavCapsOptions) -> list[Clip]:
    require_folder(options.audio, path)
    only = subset_of(path.name) if path.is_file() else None
    above = (one.parent for one in (path.absolute() / "_").parents[:3] if one.name == "json_files")
    root = next(above, path.parent if only else path)
    present = caption_files(root)
    if not (offered := {only: path} if only else present):
        raise AacselError(
            f"{path}: holds none of WavCaps' caption files, such as "
            "json_files/SoundBible/sb_final.json. Name the folder that holds json_files."
        )
    subsets = [_subset(name) or name for name in options.subsets] or list(offered)
    if absent := [subset for subset in subsets if subset not in offered]:
        raise AacselError(f"{path}: {settings.unknown('subset', absent[0], offered)}")
    lists = _blacklists(root, options.blacklist)
    barred = {origin for file in lists for origin in _read_blacklist(file)}
    clips, left_out = [], []
    for subset, audio in _audio(options.audio or root, subsets, len(present) <= 1).items():
        if not audio:
            log.warning(
                "%s: found no audio of %s. Unpack it there, or name its folder: audio = ...",
                *(options.audio or root, subset),
            )
        captions = read_references(offered[subset], _FIELDS)
        kept = [
            Clip(f"{subset}/{key}.flac", audio.get(key), texts, origin=origin)
            for key, texts in zip(map(_key, captions), captions.values(), strict=True)
            if (origin := _origin(subset, key)) not in barred
        ]
        left_out.append(f"{len(captions) - len(kept):,} of {subset}")
        clips += kept
    names = ", ".join(file.name for file in lists) or "no blacklist"
    log.info("%s: clips left out by %s: %s.", path, names, ", ".join(left_out))
    return clips


def _short_name(blacklist: Path) -> str:
    name = blacklist.name.lower().replace("-", "_")
    return re.sub(r"^(blacklist_)?(exclude_)?|\.(json|[ct]sv)$", "", name)


def _blacklists(root: Path, setting: bool | tuple[Path, ...]) -> list[Path]:
    present = {
        _short_name(file): file
        for file in _tables(root)
        if re.search("blacklist|/.*exclude", f"{file.parent.name}/{file.name}".lower())
        and not subset_of(file.name)
    }
    if setting is not True:
        lists = [f if f.is_file() else present.get(_short_name(f), f) for f in setting or ()]
        if absent := [file.name for file in lists if not file.is_file()]:
            raise AacselError(f"{root}: {settings.unknown('blacklist', absent[0], present)}")
        return lists
    if not present:
        log.warning(
            "%s: has no blacklist, and WavCaps holds many test clips of Clotho and AudioCaps. "
            "Add json_files/blacklist/blacklist_exclude_test_ac.json, or set blacklist = false.",
            root,
        )
    # The stricter ones remove training splits too, which is needless loss where tests are safe.
    needless = _WHOLE_DATA_SETS if _TEST_ONLY in present else ()
    return [file for name, file in present.items() if name not in needless]


def _key(clip_id: object) -> str:
    return stem((name_in(clip_id) or "").strip()).removesuffix(".0")


def _read_blacklist(path: Path) -> list[str]:
    if not (text := read_text(path)).lstrip().startswith(("{", "[")):
        if not (origins := list(_read_table_of_ids(path))):
            raise AacselError(f"{path}: lists no ids. Fetch it again, or remove it.")
        return origins
    (_, document), origins = next(json_documents(text, str(path))), []
    for name, ids in document.items() if isinstance(document, dict) else [("", document)]:
        if not (subset := _subset(name)) or not is_list_of(str | int | float, ids):
            shape = '{"AudioSet": ["Y....wav"], "FreeSound": ["1234"]}'
            raise AacselError(f"{path}: needs a list of ids for each subset, as in {shape}.")
        origins += [_origin(subset, _key(clip_id)) for clip_id in ids]
    return origins


def _read_table_of_ids(path: Path) -> Iterator[str]:
    """DCASE's and aac-datasets' lists name no subset: a number is Freesound's id."""
    column = next((name for name in _ID_COLUMNS if starts_with_columns(path, name)), "id")
    for place, (cell,) in read_columns(path, column):
        if (key := _key(cell)).isdecimal():
            yield _origin("FreeSound", str(int(key)))
        elif re.fullmatch(r"Y?[\w-]{11}", key, re.ASCII):
            yield _origin("AudioSet_SL", key)
        elif folded(key) not in _NO_ID:
            raise AacselError(f"{place}: {key[:40]!r} is no id of Freesound or YouTube. Mend it.")


def _audio(root: Path, subsets: Collection[str], alone: bool) -> dict[str, dict[str, Path]]:
    """Subsets share ids, so a folder's name must say whose its audio is, unless it is alone."""
    files = defaultdict(list)
    listing = Listing(root, lambda folder: _subset(folder.name) in (None, *subsets))
    for name, file in listing.files.items():
        owners = filter(None, map(_subset, [*name.split("/")[-2::-1], root.name]))
        # Other data sets may lie below the same root, and name their files by number too.
        is_plain = alone and re.fullmatch("(?i)((audio|wav|flac)[^/]*/)?[^/]+", name)
        files[next(owners, "" if is_plain else None)].append(file)
    return {subset: by_stem(files[subset]) or by_stem(files[""]) for subset in subsets}
