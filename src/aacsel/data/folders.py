"""Find audio and tables in the folders of a data set, however their names are spelt."""

from __future__ import annotations

import logging
import os
import re
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

from aacsel.api import AacselError, Clip
from aacsel.support.settings import counted, unknown
from aacsel.support.spelling import either

log = logging.getLogger(__name__)

_USUAL_FORMATS = "aif aiff au caf flac m4a mp3 oga ogg opus wav"
# The rest of libsndfile's that have a header, and then PyAV's.
_OTHER_FORMATS = """8svx aifc avr bwf htk iff ircam mat mat4 mat5 mp1 mp2 mpc mpc2k nist paf pvf
    rf64 sd2 sds sf snd sph svx voc w64 wave wavex wve xi
    3gp aac m4b m4v mka mkv mov mp4 weba webm"""
_USUAL_SUFFIXES = frozenset(f".{name}" for name in _USUAL_FORMATS.split())
AUDIO_SUFFIXES = _USUAL_SUFFIXES.union(f".{name}" for name in _OTHER_FORMATS.split())
MAX_FILES = 5_000_000
HIDDEN, _MOST_NAMED = "hidden", 20


def folded(name: str) -> str:
    """`name` whatever its letter case, spacing or punctuation."""
    return re.sub(r"[\W_]", "", name.casefold())


def stem(name: str) -> str:
    """`name` without an audio extension."""
    start, dot, suffix = name.rpartition(".")
    return start if f"{dot}{suffix}".lower() in AUDIO_SUFFIXES else name


def is_audio_name(name: str) -> bool:
    return stem(name.strip()) != name.strip()


def children(folder: Path) -> list[str]:
    """The names in a folder, if it is one. Hidden files, such as macOS leaves, do not count."""
    try:
        return sorted(name for name in os.listdir(folder) if name[0] != ".")  # noqa: PTH208
    except (FileNotFoundError, NotADirectoryError):
        return []
    except OSError as error:
        raise AacselError(f"{folder}: cannot be read ({error.strerror}).") from error


def child(folder: Path, name: str) -> Path | None:
    """What the folder holds under this name, in any letter case."""
    return next((folder / n for n in children(folder) if n.casefold() == name.casefold()), None)


def has_usual_format(name: str) -> bool:
    """Of dog.wav and dog.webm, this one is the clip `dog`. The other is likely its source."""
    return name[name.rfind(".") :].lower() in _USUAL_SUFFIXES


def by_stem(files: Iterable[Path]) -> dict[str, Path]:
    """The audio among them, whatever format it was converted to. The first of a name counts."""
    audio = [file for file in files if is_audio_name(file.name)][::-1]
    return {f.stem: f for f in sorted(audio, key=lambda file: has_usual_format(file.name))}


def audio_by_stem(folder: Path) -> dict[str, Path]:
    return by_stem(folder / name for name in children(folder))


class Listing:
    """All that lies below a folder: `files` by relative name, and what was `left_out`, by cause.

    Links are followed, since recordings often lie on another disk. No folder is entered twice, and
    none that lies above: a link to `..` or `/` would bring in everything beside the folder. Only
    the folders whose relative paths pass `enter` are looked into.
    """

    def __init__(self, root: Path, enter: Callable[[Path], object] = bool) -> None:
        self.root, self._enters = root, enter
        self.files: dict[str, Path] = {}
        self.left_out: dict[str, list[str]] = defaultdict(list)
        self._seen: set[Path] = set()
        # Links wait until last, so that a folder with two names goes by its own.
        self._waiting = deque([""])
        while self._waiting:
            self._enter(self._waiting.popleft())
            if len(self.files) > MAX_FILES:
                raise AacselError(f"{root}: holds over {MAX_FILES:,} files. Name a smaller folder.")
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
        # The methods of Path and DirEntry raise for a link to itself, or to somewhere closed.
        if entry.name.startswith("."):
            self.left_out[HIDDEN].append(name)
        elif entry.is_file(follow_symlinks=False) or os.path.isfile(entry):  # noqa: PTH113
            self.files[name] = self.root / name
        elif not os.path.isdir(entry):  # noqa: PTH112
            self.left_out["a broken link, a pipe or a device"].append(name)
        elif self._enters(Path(name)):
            self._waiting.insert(len(self._waiting) if entry.is_symlink() else 0, f"{name}/")

    @property
    def audio(self) -> dict[str, Path]:
        return {name: path for name, path in self.files.items() if stem(name) != name}

    def clips(self) -> list[Clip]:
        if not (files := self.audio):
            self.say_what_is_unused(())
            raise AacselError(f"{self.root}: no audio files in it (WAV, FLAC, MP3, M4A and so on).")
        return [Clip(name, file) for name, file in files.items()]

    def say_what_is_unused(self, clips: Iterable[Clip]) -> None:
        used = {file for clip in clips for file in (clip.audio, clip.features)}
        others = [name for name, path in self.files.items() if path not in used]
        for cause, names in {"not named as audio is": others, **self.left_out}.items():
            level = logging.INFO if cause == HIDDEN else logging.WARNING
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


def read_folder(path: Path, options: None = None) -> list[Clip]:
    return with_text_names(Listing(path).clips())


def split_tables(path: Path, present: Mapping[str, Path], splits: Iterable[str]) -> list[Path]:
    """The tables of the named splits, among those that are `present` in a data set's folder."""
    if not (names := dict.fromkeys(splits)):
        raise AacselError(f"{path}: 'split' is required. Choose from: {', '.join(present)}.")
    if absent := [name for name in names if name not in present]:
        raise AacselError(f"{path}: {unknown('split', absent[0], present)}")
    return [present[name] for name in names]


def require_folder(audio: Path | None, named_by: Path) -> None:
    if audio is not None and not audio.is_dir():
        raise AacselError(f"{audio}: no such folder, but {named_by} names it for its audio.")
