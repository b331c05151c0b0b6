"""The official parts: their files, where those are kept, and a quick test of whether one is ready.

Nothing here imports torch or starts Java.
"""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath

import platformdirs

from aacsel.api import AacselError
from aacsel.scoring.official.jvm import java_problem
from aacsel.support.cache import home_folder
from aacsel.support.files import sha256


def parts_folder() -> Path:
    return home_folder("parts", platformdirs.user_data_path("aacsel", appauthor=False))


@contextmanager
def writing() -> Iterator[None]:
    """One process at a time may change the parts folder."""
    import filelock

    try:
        parts_folder().mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(parts_folder() / ".lock"):
            yield
    except OSError as error:
        raise AacselError(
            f"{parts_folder()}: cannot be written ({error.strerror or error}). "
            "Set AACSEL_HOME to a folder with 2 GB free."
        ) from error


@dataclass(frozen=True)
class File:
    place: str
    """Under the parts folder. The jars lie as in pycocoevalcap, where SPICE's manifest looks."""
    size: int | None
    sha256: str

    @property
    def name(self) -> str:
        return PurePosixPath(self.place).name

    @property
    def path(self) -> Path:
        return parts_folder() / self.place

    def matches(self, path: Path, *, checksum: bool = True) -> bool:
        """Without the checksum it is a quick test, of the size alone."""
        try:
            fits = path.is_file() and self.size in (None, path.stat().st_size)
            return fits and (not checksum or sha256(path) == self.sha256)
        except (OSError, AacselError):
            return False


@dataclass(frozen=True)
class Part:
    name: str
    title: str
    files: tuple[File, ...]
    needs_java: bool


_LINES = Path(__file__).with_name("checksums.txt").read_text(encoding="ascii").splitlines()
FILES = {
    place: File(place, None if size == "-" else int(size), checksum)
    for checksum, size, place in (line.split() for line in _LINES if not line.startswith("#"))
}
PARTS = {
    name: Part(name, title, tuple(f for f in FILES.values() if f.place.startswith(name)), java)
    for name, title, java in [
        ("meteor", "METEOR 1.5", True),
        ("spice", "SPICE 1.0 on CoreNLP 3.6.0", True),
        ("detector", "FENSE's error detector", False),
        ("sbert", "FENSE's sentence model", False),  # Its files are not pinned: see sbert.py.
        ("wordnet", "WordNet 3.0", False),
    ]
}


def files_problem(part: Part, *, checksums: bool = False) -> str | None:
    for file in part.files:
        if not file.matches(file.path, checksum=checksums):
            state = f"has a damaged {file.name}" if os.path.lexists(file.path) else "is not set up"
            return f"{part.title} {state}: run `aacsel setup {part.name}`."
    return None


def problem(name: str) -> str | None:
    return files_problem(PARTS[name]) or (java_problem() if PARTS[name].needs_java else None)


meteor_problem, spice_problem = partial(problem, "meteor"), partial(problem, "spice")
detector_problem = partial(problem, "detector")
