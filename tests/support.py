"""Helpers that several test modules share."""

import csv
import os
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

REPOSITORY = Path(__file__).resolve().parent.parent
SHARED = REPOSITORY.parent / "shared"


def require(condition, reason):
    """Skip where something optional is absent. CI has everything, so there it is a failure."""
    if not condition:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def shared(relative):
    """A path under ../shared, the folder of public data that is not part of the repository."""
    path = SHARED / relative
    require(path.exists(), f"../shared/{relative} is absent")
    return path


def read_rows(path):
    with Path(path).open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def damage_cache(folder, entries=-1):
    """Cut short some of a cache's values, by default all, as a failing disk might."""
    with closing(sqlite3.connect(Path(folder, "values.db"))) as database, database:
        query = "SELECT rowid, value FROM entries LIMIT ?"
        for row, value in database.execute(query, [entries]).fetchall():
            database.execute("UPDATE entries SET value = ? WHERE rowid = ?", [value[:-4], row])
