"""A data set as a recipe or ensembles.toml names it: a reader, a path and the reader's options."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from aacsel import settings
from aacsel.api import AacselError, Clip
from aacsel.data.readers import clotho_splits
from aacsel.plugins import registry


@dataclass(frozen=True)
class DataSource:
    reader: str
    path: Path | None
    options: Any

    @classmethod
    def from_setting(cls, value: object, where: str, base: Path = Path()) -> DataSource:
        """`value` is a path, or a table of `reader`, `path` and the reader's options."""
        table = (
            settings.normal_keys(value, where) if isinstance(value, Mapping) else {"path": value}
        )
        path = settings.convert(Path | None, table.pop("path", None), where, base)
        name = settings.convert(str | None, table.pop("reader", None), f"{where}: reader")
        if name is None:
            if path is None:
                raise AacselError(f"{where}: needs a path or a reader.")
            name = _reader_for(path, table)
        try:
            reader = registry.find("reader", name)
        except AacselError as error:
            raise AacselError(f"{where}: {error}") from error
        return cls(reader.name, path, registry.options_for(reader, table, where, base))

    def __str__(self) -> str:
        return str(self.path or self.reader)

    def read(self) -> list[Clip]:
        read = registry.resolve(registry.find("reader", self.reader).target)
        clips = list(read(self.path or Path(), self.options))
        if not clips or not all(isinstance(clip, Clip) for clip in clips):
            raise AacselError(f"{self}: the reader {self.reader} found no clips there.")
        return clips


def _reader_for(path: Path, options: Mapping[str, object]) -> str:
    if "split" in options or clotho_splits(path):
        return "clotho"
    return "folder" if path.is_dir() else "manifest"
