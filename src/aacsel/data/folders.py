"""Find audio and tables in the folders of a data set, however their names are spelt."""

from __future__ import annotations

import logging
import os
import re
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from aacsel.api import AacselError, Clip
from aacsel.data.path_words import split_named
from aacsel.support.settings import counted
from aacsel.support.spelling import either

log = logging.getLogger(__name__)

_USUAL_FORMATS = "aif aiff au caf flac m4a mp3 oga ogg opus wav"
# The rest of libsndfile's that have a header, and then PyAV's.
_OTHER_FORMATS = """8svx aifc avr bwf htk iff ircam mat mat4 mat5 mp1 mp2 mpc mpc2k nist paf pvf
    rf64 sd2 sds sf snd sph svx voc w64 wave wavex wve xi
    3gp aac m4b m4v mka mkv mov mp4 weba webm"""
_USUAL_SUFFIXES = frozenset(f".{name}" for name in _USUAL_FORMATS.split())
AUDIO_SUFFIXES = _USUAL_SUFFIXES.union(f".{name}" for name in _OTHER_FORMATS.split())
_HIDDEN, _MOST_NAMED = "hidden", 20


def folded(name: str) -> str:
    """`name` whatever its letter case, spacing or punctuation."""
    return re.sub(r"[\W_]", "", name.casefold())


def stem(name: str) -> str:
    """`name` without an audio extension."""
    start, dot, suffix = name.rpartition(".")
    return start if f"{dot}{suffix}".lower() in AUDIO_SUFFIXES else name


def is_audio_name(name: str) -> bool:
    return stem(name.strip()) != name.strip()


def children(folder: Path) -> Iterator[os.DirEntry[str]]:
    """What a folder holds, if it is one. Hidden files, such as macOS leaves, do not count."""
    try:
        with os.scandir(folder) as entries:
            yield from (entry for entry in entries if not entry.name.startswith("."))
    except (FileNotFoundError, NotADirectoryError):
        return
    except OSError as error:
        raise AacselError(f"{folder}: cannot be read ({error.strerror}).") from error


def child(folder: Path, *names: str) -> Path | None:
    """The first of `names` that the folder holds, in any letter case."""
    present = {entry.name.casefold(): entry.name for entry in children(folder)}
    return next((folder / present[n.casefold()] for n in names if n.casefold() in present), None)


def has_usual_format(name: str) -> bool:
    """Of dog.wav and dog.webm, this one is the clip `dog`. The other is likely its source."""
    return Path(name).suffix.lower() in _USUAL_SUFFIXES


def audio_by_stem(folder: Path) -> dict[str, Path]:
    """The audio directly in a folder, whatever format it was converted to."""
    names = sorted(entry.name for entry in children(folder) if stem(entry.name) != entry.name)
    usual = {stem(name): folder / name for name in names if has_usual_format(name)}
    return {stem(name): folder / name for name in names} | usual


class Listing:
    """All that lies below a folder: `files` by relative name, and what was `left_out`, by cause.

    Links are followed, since recordings often lie on another disk. No folder is entered twice, and
    none that lies above: a link to `..` or `/` would bring in everything beside the folder.
    """

    def __init__(self, root: Path) -> None:
        self.root = root
        self.files: dict[str, Path] = {}
        self.left_out: dict[str, list[str]] = defaultdict(list)
        self._seen: set[Path] = set()
        # Links wait until last, so that a folder with two names goes by its own.
        self._waiting = deque([""])
        while self._waiting:
            self._enter(self._waiting.popleft())
        self.files = dict(sorted(self.files.items()))

    def _enter(self, name: str) -> None:
        folder = self.root / name
        if (real := Path(os.path.realpath(folder))) in self._seen:
            self.left_out["another name for a folder that was read"].append(name)
        elif name and any(real in one.resolve().parents for one in (self.root, folder.parent)):
            self.left_out["a link to a folder above"].append(name)
        else:
            self._seen.add(real)
            try:
                with os.scandir(folder) as entries:
                    for entry in sorted(entries, key=lambda entry: entry.name):
                        self._add(name + entry.name, entry)
            except OSError as error:
                self.left_out[f"not readable ({error.strerror})"].append(name or "./")

    def _add(self, name: str, entry: os.DirEntry[str]) -> None:
        if entry.name.startswith("."):
            self.left_out[_HIDDEN].append(name)
        elif not _is_folder(entry):
            if os.path.isfile(entry):  # noqa: PTH113 (Path's raises for a link to somewhere closed)
                self.files[name] = self.root / name
            else:
                self.left_out["a broken link, a pipe or a device"].append(name)
        elif entry.is_symlink():
            self._waiting.append(f"{name}/")
        else:
            self._waiting.appendleft(f"{name}/")

    @property
    def audio(self) -> dict[str, Path]:
        return {n: path for n, path in self.files.items() if path.suffix.lower() in AUDIO_SUFFIXES}

    def clips(self) -> list[Clip]:
        if not (files := self.audio):
            self.say_what_is_unused(())
            raise AacselError(f"{self.root}: no audio files in it (WAV, FLAC, MP3, M4A and so on).")
        return [Clip(name, file) for name, file in files.items()]

    def say_what_is_unused(self, clips: Iterable[Clip]) -> None:
        used = {file for clip in clips for file in (clip.audio, clip.features)}
        others = [name for name, path in self.files.items() if path not in used]
        for cause, names in {"not named as audio is": others, **self.left_out}.items():
            level = logging.INFO if cause == _HIDDEN else logging.WARNING
            _say_left_out(sorted(names), f"of {self.root}, as {cause}", level)


def _say_left_out(names: Sequence[str], why: str, level: int = logging.WARNING) -> None:
    shown = [os.fsencode(name).decode(errors="backslashreplace") for name in names]
    if len(shown) > _MOST_NAMED and not log.isEnabledFor(logging.DEBUG):
        how = either(", which --debug names")
        shown[_MOST_NAMED:] = [f"and {len(shown) - _MOST_NAMED} more{how}"]
    if shown:
        count = counted(len(names), "entry", "entries")
        log.log(level, "Left out %s %s: %s", count, why, ", ".join(shown))


def with_text_names(clips: Sequence[Clip]) -> list[Clip]:
    """Without those whose names no caption file could hold, which are named."""
    bad = dict.fromkeys(clip.name for clip in clips if re.search("[\ud800-\udfff]", clip.name))
    _say_left_out(list(bad), "to rename, as not named in UTF-8")
    if bad and len(bad) == len(clips):
        raise AacselError("No clip has a name in UTF-8. Rename the files.")
    return [clip for clip in clips if clip.name not in bad]


def audio_files(folder: Path) -> dict[str, Path]:
    """The audio below a folder, by relative name. Hidden files, such as macOS leaves, are not."""
    return Listing(folder).audio


def read_folder(path: Path, options: None = None) -> list[Clip]:
    return with_text_names(Listing(path).clips())


def walk(root: Path, enter: Callable[[str], object], depth: int) -> Iterator[Path]:
    """`root`, then level by level the folders below it whose folded names pass `enter`.

    Links are followed, since large data sets often lie on another disk.
    """
    waiting, seen = deque([(root, depth)]), set()
    while waiting:
        folder, left = waiting.popleft()
        real = os.path.realpath(folder)
        if real in seen or (folder is not root and not os.access(folder, os.R_OK | os.X_OK)):
            continue
        seen.add(real)
        yield folder
        if left:
            names = sorted(entry.name for entry in children(folder) if _is_folder(entry))
            waiting += [(folder / name, left - 1) for name in names if enter(folded(name))]


def _is_folder(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir()
    except OSError:  # A link that leads back to itself, or somewhere closed.
        return False


def split_folders(folder: Path, table: Path | None) -> list[Path]:
    """Where to look for a table's clips: first in the subfolder that is named for its split."""
    split = table and split_named(table.stem)
    own = [
        e.name for e in children(folder) if split and _is_folder(e) and split_named(e.name) == split
    ]
    return [folder / own[0], folder] if len(own) == 1 else [folder]


def require_folder(audio: Path | None, named_by: Path) -> None:
    if audio is not None and not audio.is_dir():
        raise AacselError(f"{audio}: no such folder, but {named_by} names it for its audio.")
