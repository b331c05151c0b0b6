"""Pair the clips of two files whose names differ by a rule, and agree in all else they state."""

from __future__ import annotations

import logging
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from itertools import product
from os.path import commonprefix
from pathlib import Path
from typing import TypeVar
from urllib.parse import unquote

from aacsel.api import AacselError
from aacsel.data.folders import Listing, has_usual_format, stem
from aacsel.data.path_words import TRAINING, split_named
from aacsel.data.split import VALIDATION
from aacsel.data.texts import DATA_SUFFIXES
from aacsel.support.settings import counted
from aacsel.support.spelling import setting

log = logging.getLogger(__name__)

T = TypeVar("T")
Starts = Mapping[str, float]
"""Where in its recording each clip starts, if a field of the file says so."""
_YOUTUBE_CLIP = re.compile(
    r"\[?Y?([\w-]{11})\]?(?:[_-]\[?(\d+(?:\.\d+)?)(?:[_-]\d+(?:\.\d+)?)?\]?)?", re.ASCII
)


def clip_stem(name: str) -> str:
    """Without the extensions of audio and of its features, as in dog.wav.npy."""
    # Clotho has a KOOKABURRA..WAV.wav.
    return stem(
        stem(name.rpartition(".")[0] if name.lower().endswith(DATA_SUFFIXES) else name)
    ).strip()


def youtube_clip(name: str, start: float | None = None) -> tuple[str | None, float | None]:
    """The video's id, and the start that the name states or else `start`."""
    match = _YOUTUBE_CLIP.fullmatch(clip_stem(name))
    start = float(match[2]) if match and match[2] else start
    while start and start % 1000 == 0:  # Some write it in milliseconds.
        start /= 1000
    return match[1] if match else None, start


def _folded(name: str) -> str:
    from html import unescape  # Slow to import.

    return " ".join(unescape(clip_stem(name)).casefold().split())


def _unpunctuated(name: str) -> str:
    """Only numbers stay apart: take_1_0 is not take_10."""
    return re.sub(r"(?<!\d)_|_(?!\d)", "", re.sub(r"[\W_]+", "_", _folded(unquote(name)))) or name


# From the strictest to the loosest, with what each one ignores.
_SPELLINGS: dict[Callable[[str], str], str] = {
    str: "folders",
    clip_stem: "folders and extensions",
    _folded: "letter case",
    lambda name: re.sub(r"^0*(\d+)(\.0)?$", r"\1", clip_stem(name)): "leading zeros and a final .0",
    lambda name: clip_stem(name.partition("#t=0,")[0]): "the times of a recording's only window",
    lambda name: re.sub(r"\W", "_", stem(name)): "underscores, spaces and punctuation",
    _unpunctuated: "underscores, spaces and punctuation",
}


@dataclass(frozen=True)
class _Names:
    """One file's names, each as its folders and its last part."""

    paths: Mapping[str, Sequence[str]]
    starts: Starts
    affix: str = ""
    """What was cut from all the last parts. It may name their split."""

    @classmethod
    def of(cls, names: Collection[str], starts: Starts) -> _Names:
        plain = (unicodedata.normalize("NFC", name).replace("\\", "/") for name in names)
        paths = ([part.strip() for part in name.split("/") if part != "."] for name in plain)
        return cls({name: path or [name] for name, path in zip(names, paths, strict=True)}, starts)

    @cached_property
    def has_several_folders(self) -> bool:
        return len({path[-2] for path in self.paths.values() if len(path) > 1}) > 1

    @cached_property
    def are_numbered(self) -> bool:
        return len({re.sub(r"\d+", "", path[-1]) for path in self.paths.values()}) == 1

    @cached_property
    def videos(self) -> dict[str, tuple[str | None, float | None]]:
        paths = self.paths.items()
        return {name: youtube_clip(path[-1], self.starts.get(name)) for name, path in paths}

    def spelt(self, name: str, parts: int, spell: Callable[[str], str]) -> tuple[str, ...]:
        return (*self.paths[name][-parts:-1], spell(self.paths[name][-1]))

    def split(self, name: str) -> str:
        return _split_of(*self.paths[name][:-1], self.affix)


@lru_cache(maxsize=1024)
def _split_of(*folders: str) -> str:
    """That of the innermost folder which is named as one. `dev` may stand for either of two."""
    named = (f"{TRAINING} {VALIDATION}" if f == "dev" else split_named(f) for f in folders[::-1])
    return next(filter(None, named), "")


def _agree(ours: _Names, our: str, theirs: _Names, their: str) -> bool:
    """Whether two like names could be one clip, by their start times and their folders."""
    unknown = {None, 1} if ours.starts or theirs.starts else {None}  # A final _1 may be a count.
    may_differ = len(unknown) > 1 or ours.paths[our][-1] != theirs.paths[their][-1]
    if may_differ and len({ours.videos[our][1], theirs.videos[their][1]} - unknown) > 1:
        return False
    one, other = ours.split(our), theirs.split(their)
    if one not in other and other not in one:
        return False
    short, long = sorted((ours.paths[our][:-1], theirs.paths[their][:-1]), key=len)
    if not short or long[-len(short) :] == short:
        return True
    # Each file may keep its clips under a root of its own, if their names alone tell them apart.
    folders_tell = ours.are_numbered or (ours.has_several_folders and theirs.has_several_folders)
    return not folders_tell or short[-1].casefold() in map(str.casefold, long)


def _by_spelling(ours: _Names, theirs: _Names) -> tuple[dict[str, str], list[str]]:
    """Each of our names' pair, and what had to be ignored to find them."""
    sides, ignored, most = (ours, theirs), [], min(len(ours.paths), len(theirs.paths))
    same = (name for name, path in ours.paths.items() if path == theirs.paths.get(name))
    matched = {name: name for name in same if _agree(ours, name, theirs, name)}

    def pair(what: str, key: Callable[[_Names, str], object]) -> None:
        """Those that are left, where one on each side has a key."""
        if len(matched) == most:
            return
        unique = []
        for side, paired in zip(sides, (matched, set(matched.values())), strict=True):
            keys = {name: key(side, name) for name in side.paths if name not in paired}
            uses = Counter(keys.values())
            unique.append({own: name for name, own in keys.items() if own and uses[own] == 1})
        for own, name in unique[0].items():
            if own in unique[1] and _agree(ours, name, theirs, unique[1][own]):
                matched[name] = unique[1][own]
                ignored.append(what)

    def repeat_within(side: _Names, parts: int) -> bool:
        return len({tuple(path[-parts:]) for path in side.paths.values()}) < len(side.paths)

    pair("spaces around them", lambda side, name: tuple(side.paths[name]))
    # Where one file name stands in several folders, as many of those count as tell them apart.
    depth, deepest = 1, min(max(map(len, side.paths.values())) for side in sides)
    while depth < deepest and any(repeat_within(side, depth) for side in sides):
        depth += 1
    for parts, spell in product(dict.fromkeys((depth, 1)), _SPELLINGS):
        pair(_SPELLINGS[spell], partial(_Names.spelt, parts=parts, spell=spell))
    are_videos = (sum(bool(v[0]) for v in s.videos.values()) > len(s.paths) / 2 for s in sides)
    if len(matched) < most and all(are_videos):
        pair("all but the YouTube id and start", lambda s, n: s.videos[n][0] and s.videos[n])
        pair("all but the YouTube id", lambda side, name: side.videos[name][0])
    return matched, list(dict.fromkeys(ignored))


def _without_affixes(side: _Names, other: _Names) -> tuple[_Names, str] | None:
    """One file's names, less what it adds to all of them.

    Text that it has in place of the other's does not count: val_1 and test_1 are two clips.
    """
    stems = {name: clip_stem(path[-1]) for name, path in side.paths.items()}
    texts = sorted(set(stems.values()))
    starts = {name: start for name, (_, start) in side.videos.items() if start is not None}
    if len(texts) == 1:  # As in dog/audio.wav.
        folders = {name: path[:-1] or path for name, path in side.paths.items()}
        return _Names(folders, starts), "the file name after each clip's folder"
    known = {_unpunctuated(path[-1]) for path in other.paths.values()}
    probes = texts[:: 1 + len(texts) // 100]
    cuts = product(_cuts(texts), _cuts([text[::-1] for text in texts]))
    hits = {(a, b): sum(_unpunctuated(t[a : -b or None]) in known for t in probes) for a, b in cuts}
    start, end = max(hits, key=lambda cut: (hits[cut], sum(cut)))
    added = {"prefix": texts[0][:start], "suffix": texts[0][len(texts[0]) - end :]}
    paths = {n: [*side.paths[n][:-1], text[start : -end or None]] for n, text in stems.items()}
    what = " and ".join(f"the {kind} {text!r}" for kind, text in added.items() if text)
    cut = _Names(paths, starts, " ".join(added.values()))
    return (cut, what) if what and hits[start, end] else None


def _cuts(texts: Sequence[str]) -> list[int]:
    """Lengths of what all the texts start with, up to the end of a word but within no number."""
    shared = commonprefix(texts)  # noqa: RUF071
    words = (piece.end() for piece in re.finditer(r"[^\W\d_]+|.", shared))
    ends = list(dict.fromkeys([0, len(shared), len(shared[:1]), *words]))
    return [e for e in ends[:16] if not any(re.match(r"\d\d", t[e - 1 : e + 1]) for t in texts)]


def _match(
    given: Collection[str], wanted: Collection[str], starts: tuple[Starts, Starts] = ({}, {})
) -> tuple[dict[str, str], list[str]]:
    present = set(given)
    same = {name: name for name in wanted if name in present}
    most = min(len(given), len(wanted))
    differ = (starts[0].get(name, start) != start for name, start in starts[1].items())
    if len(same) == most and not (most and any(differ)):
        return same, []
    theirs, ours = _Names.of(given, starts[0]), _Names.of(wanted, starts[1])
    matched, ignored = _by_spelling(ours, theirs)
    for side, other in ((ours, theirs), (theirs, ours)):
        # The rule replaces the pairs so far: where it adds _0, take_0 is not take_0.wav.
        if len(matched) < most and (cut := _without_affixes(side, other)):
            pairs, more = _by_spelling(*((cut[0], theirs) if side is ours else (ours, cut[0])))
            if len(pairs) > max(len(matched), most / 2, 1):
                matched, ignored = pairs, [cut[1], *(what for what in more if "punct" in what)]
    # A clip that its own split lacks must not take another split's file of that name.
    splits = {name: theirs.split(name) for name in given}
    sizes, used = Counter(splits.values()), Counter(map(splits.get, matched.values()))
    named = filter(None, sizes) if len(sizes) > 1 else ()
    strays = {split for split in named if used[split] <= min(sizes[split], len(wanted)) / 2}
    kept = {n: own for n, own in matched.items() if splits[own] not in strays or ours.split(n)}
    return kept, ignored


def match_names(given: Collection[str], wanted: Collection[str]) -> dict[str, str]:
    """For each wanted name, the given one that is equal to it or is its only near match."""
    return _match(given, wanted)[0]


def match_files(
    files: Mapping[str, Path], wanted: Collection[str], table: Path | None = None
) -> dict[str, Path]:
    """Each wanted name's file, first in the subfolder that is named for the `table`'s split."""
    split = table and split_named(table.stem)
    folders = {name[: name.find("/") + 1] for name in files} if split else ()
    if len(own := [folder for folder in folders if split_named(folder) == split]) == 1:
        inside = {n.removeprefix(own[0]): file for n, file in files.items() if n.startswith(own[0])}
        if len(found := match_files(inside, wanted)) > len(wanted) / 2:
            return found
    if len(matched := match_names(files, wanted)) < len(wanted):
        matched = match_names([*filter(has_usual_format, files)], wanted) | matched
    return {name: files[found] for name, found in matched.items()}


def match_audio(
    folder: Path, wanted: Collection[str], table: Path | None = None
) -> dict[str, Path]:
    return match_files(Listing(folder).audio, wanted, table)


def mostly_match(ours: Collection[str], theirs: Collection[str]) -> bool:
    """Two splits may share a few names, but not half of them."""
    return len(match_names(ours, theirs)) > min(len(ours), len(theirs)) / 2


def examples(names: Sequence[str]) -> str:
    return ", ".join(map(repr, names[:3])) + (", ..." if len(names) > 3 else "")


def align(
    values: Mapping[str, T],
    wanted: Collection[str],
    *,
    source: str,
    other: str = "the references",
    overlap: bool = False,
    starts: tuple[Starts, Starts] = ({}, {}),
    fix: str = "",
) -> dict[str, T]:
    """`values` under the wanted names and in their order. Other clips are refused or dropped."""
    matched, ignored = _match(values, wanted, starts)
    taken = set(matched.values())
    missing = [name for name in wanted if name not in matched]
    extra = [name for name in values if name not in taken]
    if (missing or extra) and not (overlap and matched):
        message = f"{source}: has {counted(len(values), 'clip')}, against {len(wanted)} in {other}."
        sides = ((missing, starts[1], "missing from"), (extra, starts[0], "only in"))
        for names, own, where in sides:
            if shown := [f"{n} from {own[n]:g} s" if n in own else n for n in names[:4]]:
                message += f" {counted(len(names), 'is', 'are')} {where} it: {examples(shown)}."
        flag = setting("overlap", True)
        fix = fix or f"Use files of the same split, or pass {flag} for the clips they share."
        # Two splits may share a few names, and the score of those would mean nothing.
        if len(matched) < min(len(values), len(wanted)) / 2:
            shared = f"only {counted(len(matched), 'clip')}" if matched else "no clip"
            fix = f"They share {shared}. Use files of the same split, with the same names."
        raise AacselError(f"{message} {fix}")
    if near := [(theirs, ours) for ours, theirs in matched.items() if theirs != ours]:
        log.info(
            "%s: matched %s by ignoring %s, such as %r for %r.",
            *(source, counted(len(near), "name"), "; ".join(ignored), *near[0]),
        )
    return {name: values[matched[name]] for name in wanted if name in matched}
