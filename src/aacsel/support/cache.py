"""The one disk cache. It only saves time, so whatever goes wrong with it is a miss."""

from __future__ import annotations

import hashlib
import json
import logging
import os
import sqlite3
import threading
import time
import zlib
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from contextlib import closing, suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import platformdirs

from aacsel.support.files import sha256, stamp

log = logging.getLogger(__name__)

GIB = 2**30
_SECONDS_BETWEEN_SAVES = 2
_BYTES_IN_MEMORY, _BYTES_PER_KEY = GIB // 2, 300
_SECONDS_TO_WAIT = 2
# SQLite's write-ahead log is unsafe on a cluster's network folders, so it is not used.
_BEFORE_WRITING = """
PRAGMA journal_mode = truncate; PRAGMA synchronous = off; PRAGMA secure_delete = off;
CREATE TABLE IF NOT EXISTS entries (place BLOB PRIMARY KEY, value BLOB);
BEGIN IMMEDIATE"""
_SELECT = "SELECT value FROM entries WHERE place = ?"
_BYTES_USED = """SELECT (page_count - freelist_count) * page_size
FROM pragma_page_count, pragma_freelist_count, pragma_page_size"""
_DROP_OLDEST = "DELETE FROM entries WHERE rowid = (SELECT min(rowid) FROM entries)"
_ADVICE = " To keep its work, set AACSEL_CACHE to a writable folder on a local disk."
_locks: dict[Path, threading.Lock] = {}
"""This process's threads take turns, so that none of them finds a file busy."""
_busy: set[Path] = set()
"""Files that were waited for in vain. They get no further wait until a write succeeds."""
K = TypeVar("K", bound=Hashable)


def home_folder(name: str, default: Path) -> Path:
    home = os.environ.get("AACSEL_HOME")
    return (Path(home).expanduser().absolute() if home else default) / name


def cache_folder() -> Path:
    if folder := os.environ.get("AACSEL_CACHE"):
        return Path(folder).expanduser().absolute()
    return home_folder("cache", platformdirs.user_cache_path("aacsel", appauthor=False))


def digest(value: object) -> str:
    """Of a JSON value. Anything else in it counts by its text."""
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()


def files_digest(files: Iterable[Path]) -> str:
    """Of their contents. A file is read again only when its size or times have changed."""
    stamps = [stamp(file) for file in files]
    return digest(Cache("checksums").texts(stamps, lambda new: (sha256(Path(s[0])) for s in new)))


class Cache:
    """Bytes by key, in an SQLite file that runs and threads may share. A key is any JSON value."""

    def __init__(self, name: str, version: object = "", max_bytes: float = 2 * GIB) -> None:
        """`version` must change whenever the values do. Past `max_bytes`, the oldest make room."""
        self._file = cache_folder() / name / "values.db"
        self._version, self._max_bytes = version, max_bytes
        self._known: dict[Any, bytes] = {}

    def read(self, keys: Iterable[K]) -> dict[K, bytes]:
        """The values that are there, and whole."""
        places, found = {key: self._place(key) for key in keys}, {}

        def select(database: sqlite3.Connection) -> None:
            database.execute("BEGIN")
            if database.execute("PRAGMA table_info(entries)").fetchall():
                for key, at in places.items():
                    for (data,) in database.execute(_SELECT, [at]):
                        if isinstance(data, bytes) and data[:4] == _checksum(at, data[4:]):
                            found[key] = data[4:]

        if places and os.path.isfile(self._file):  # noqa: PTH113  # Path's raises if it is barred.
            self._use(select)
        return found

    def write(self, values: Mapping[K, bytes]) -> None:
        placed = ((self._place(key), data) for key, data in values.items())
        if rows := [(at, _checksum(at, data) + data) for at, data in placed]:
            self._change("REPLACE INTO entries VALUES (?, ?)", rows)

    def values(
        self, keys: Sequence[K], compute: Callable[[list[K]], Iterable[bytes]]
    ) -> list[bytes]:
        """A value per key. `compute` gets the distinct keys that no run has a value for.

        Its values are saved as they come, so an interrupted run keeps most of its work.
        """
        known = self._known  # Another thread may replace the attribute.
        if new := [key for key in dict.fromkeys(keys) if key not in known]:
            known |= self.read(new)
        if new := [key for key in new if key not in known]:
            unsaved, saved_at = {}, time.monotonic()
            try:
                for key, value in zip(new, compute(new), strict=True):
                    known[key] = unsaved[key] = value
                    if time.monotonic() - saved_at >= _SECONDS_BETWEEN_SAVES:
                        self.write(unsaved)
                        unsaved, saved_at = {}, time.monotonic()
            finally:
                self.write(unsaved)
        if keys and len(known) * (len(known[keys[0]]) + _BYTES_PER_KEY) > _BYTES_IN_MEMORY:
            self._known = {}  # A training loop asks for new values without end.
        return [known[key] for key in keys]

    def texts(self, keys: Sequence[K], compute: Callable[[list[K]], Iterable[str]]) -> list[str]:
        found = self.values(keys, lambda new: (text.encode() for text in compute(new)))
        return [data.decode() for data in found]

    def _place(self, key: object) -> bytes:
        return bytes.fromhex(digest([self._version, key]))

    def _change(self, statement: str, rows: Sequence[Sequence[bytes]]) -> None:
        def change(database: sqlite3.Connection) -> None:
            database.executescript(_BEFORE_WRITING)
            database.executemany(statement, rows)
            while database.execute(_BYTES_USED).fetchone()[0] > self._max_bytes:
                if not database.execute(_DROP_OLDEST).rowcount:
                    break
            database.commit()
            _busy.discard(self._file)

        self._use(change)

    def _use(self, action: Callable[[sqlite3.Connection], None]) -> None:
        file = self._file
        with _locks.setdefault(file, threading.Lock()):
            try:
                file.parent.mkdir(parents=True, exist_ok=True)
                seconds = 0 if file in _busy else _SECONDS_TO_WAIT
                with closing(sqlite3.connect(file, seconds, isolation_level=None)) as database:
                    action(database)
            except (OSError, sqlite3.OperationalError, sqlite3.DataError) as error:
                if is_locked := "locked" in str(error):
                    _busy.add(file)
                _warn_once(
                    file.parent, "another process has locked it" if is_locked else str(error)
                )
            except sqlite3.DatabaseError as error:
                _warn_once(file.parent, f"it is damaged, and starts afresh: {error}", "")
                with suppress(OSError):
                    file.unlink()


class Journal(Cache):
    """The work of one command, kept only until that command is done."""

    def __init__(self, name: str, version: object) -> None:
        super().__init__(name, version)
        self._asked: list[Hashable] = []

    def read(self, keys: Iterable[K]) -> dict[K, bytes]:
        self._asked += (keys := list(keys))
        return super().read(keys)

    def finish(self) -> None:
        self._change("DELETE FROM entries WHERE place = ?", [[self._place(k)] for k in self._asked])


def _checksum(place: bytes, data: bytes) -> bytes:
    return zlib.crc32(data, zlib.crc32(place)).to_bytes(4, "big")


@cache
def _warn_once(folder: Path, cause: str, advice: str = _ADVICE) -> None:
    log.warning("The cache %s cannot be used (%s). The run goes on.%s", folder, cause, advice)
