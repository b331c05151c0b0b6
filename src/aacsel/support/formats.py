"""Versioned files: their format numbers, and TOML to read and to add to."""

from __future__ import annotations

import tomllib
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from aacsel.api import AacselError
from aacsel.support import settings
from aacsel.support.files import read_text

MAX_TOML_BYTES = 4 * 2**20


def check_format(version: object, supported: int, where: object) -> None:
    number = settings.convert(int, version, f"{where}: format")
    if not 1 <= number <= supported:
        raise AacselError(
            f"{where}: has format {number}, and this aacsel reads format {supported}. "
            "Upgrade aacsel, or correct the number."
        )


def read_toml(path: Path, supported_format: int) -> dict[str, Any]:
    """The top-level table, without its `format` key. A file that has none is format 1."""
    return settings.normal_keys(read_toml_as_written(path, supported_format), str(path))


def read_toml_as_written(path: Path, supported_format: int) -> dict[str, Any]:
    """For a plugin's settings, two of which may differ only in letter case."""
    try:
        table = tomllib.loads(read_text(path, MAX_TOML_BYTES))
    except tomllib.TOMLDecodeError as error:
        raise AacselError(f"{path}: not valid TOML: {error}.") from error
    except RecursionError as error:
        raise AacselError(f"{path}: nested far deeper than any aacsel file.") from error
    check_format(settings.pop(table, "format", str(path), default=1), supported_format, path)
    return table


def with_additions(text: str, heading: str, additions: Mapping[str, object], where: object) -> str:
    """`text` with these keys under the top-level table `heading`, in whatever letter case."""
    import tomlkit  # Slow to import, and only saving needs it.

    expected = tomllib.loads(text)
    key = next((key for key in expected if key.strip().lower() == heading), heading)
    added = tomlkit.dumps({key: additions})
    expected[key] = expected.get(key, {}) | tomllib.loads(added)[key]
    ending = "\r\n" if "\r\n" in text else "\n"
    gap = ending * (2 - text.endswith("\n") - text.endswith(ending * 2))

    def appended() -> str:
        return text + gap + added.replace("\n", ending)

    def edited() -> str:
        document: Any = tomlkit.parse(text)
        for name, value in additions.items():
            document[key][name] = value
        return tomlkit.dumps(document)

    # A table that is inline, or has its heading already, can only be edited in place. That comes
    # second, since among dotted keys it can move the keys that follow into the new table.
    for attempt in (appended, edited):
        with suppress(tomllib.TOMLDecodeError):
            if tomllib.loads(result := attempt()) == expected:
                return result
    raise AacselError(f"{where}: its layout cannot take this. Add it by hand: {added}")
