"""The project that `aacsel init` drafts, as ensembles.toml and as JSON."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import tomlkit

from aacsel.data.fields import FieldNames
from aacsel.data.split import VALIDATION
from aacsel.project_file import PROJECT_FORMAT

_SKIPS_LISTED = 500


@dataclass(frozen=True)
class DraftSplit:
    clips: int
    references: Path | None
    audio: Path | None
    missing: Sequence[str]
    """The clips that some system lacks, which are left out for all."""
    needs_overlap: bool
    fields: FieldNames


@dataclass(frozen=True)
class DraftModel:
    predictions: Mapping[str, Path]
    """By split."""
    folder: Path | None
    rl: bool
    rl_guessed: bool
    fields: FieldNames

    @property
    def paths(self) -> list[Path]:
        return [*self.predictions.values(), *filter(None, [self.folder])]


@dataclass(frozen=True)
class Draft:
    path: Path
    data: Mapping[str, DraftSplit]
    models: Mapping[str, DraftModel]
    skipped: Mapping[Path, str]
    """Why each other file was left out."""

    @property
    def has_references(self) -> bool:
        return VALIDATION in self.data and self.data[VALIDATION].references is not None

    @cached_property
    def used(self) -> set[Path]:
        paths = [path for split in self.data.values() for path in (split.references, split.audio)]
        paths += [path for model in self.models.values() for path in model.paths]
        return {path.resolve() for path in paths if path}

    def to_json(self) -> dict[str, Any]:
        data = {
            name: {"clips": s.clips, "references": _text(s.references), "audio": _text(s.audio)}
            | ({"missing": list(s.missing)} if s.missing else {})
            for name, s in self.data.items()
        }
        models = [
            {"name": name, "path": _text(model.folder), "rl": model.rl}
            | {"predictions": {split: str(path) for split, path in model.predictions.items()}}
            for name, model in self.models.items()
        ]
        skipped = [{"path": str(path), "reason": why} for path, why in self.skipped.items()]
        return {
            "format": 1,
            "path": str(self.path),
            "data": data,
            "models": models,
            "skipped": skipped,
        }

    def toml(self) -> str:
        lines = ["# Written by `aacsel init`. Paths are relative to this file."]
        lines += [f"format = {PROJECT_FORMAT}", "", "[data]"]
        if not self.has_references:
            lines.append('# validation = "references.csv"')
        for name, split in self.data.items():
            options = ({"audio": split.audio} if split.audio else {}) | split.fields.to_table()
            if split.references and options:
                pairs = self._pairs({"path": split.references, **options})
                lines.append(f"{name} = {{ {', '.join(pairs)} }}")
            else:
                lines += self._pairs({name: split.references or split.audio})
        if any(split.needs_overlap for split in self.data.values()):
            lines.append("overlap = true # use the clips that every model has")
        for name, model in self.models.items():
            lines += ["", f"[models.{tomlkit.key(name).as_string()}]"]
            if model.rl or model.predictions:  # A model that is yet to be trained will record it.
                lines.append(
                    f"rl = {str(model.rl).lower()}" + " # guessed from its name" * model.rl_guessed
                )
            files = {f"predictions.{split}": path for split, path in model.predictions.items()}
            lines += self._pairs({"path": model.folder, **model.fields.to_table(), **files})
        for strategy in ("all", "greedy")[: 1 + self.has_references]:
            if len(self.models) > 1 and strategy not in self.models:
                lines += ["", f"[ensembles.{strategy}]", f'strategy = "{strategy}"']
        lines += ["", "# Left out:"] if self.skipped else []
        for path, why in list(self.skipped.items())[:_SKIPS_LISTED]:
            text = f"# {self._relative(path)}: {why}"
            lines.append("".join(one if one.isprintable() else "?" for one in text))
        return "\n".join(lines) + "\n"

    def _pairs(self, table: Mapping[str, Any]) -> list[str]:
        plain = {k: self._relative(v) if isinstance(v, Path) else v for k, v in table.items() if v}
        return [f"{key} = {tomlkit.item(value).as_string()}" for key, value in plain.items()]

    def _relative(self, path: Path) -> str:
        base = self.path.parent.resolve()
        if not path.absolute().is_relative_to(base) or ".." in path.parts:
            path = path.resolve()
        # What shares no folder with the project would not move with it either.
        if not path.absolute().is_relative_to(Path(*base.parts[:2])):
            return path.as_posix()
        relative = Path(os.path.relpath(path, base)).as_posix()
        return f"./{relative}" if relative.startswith("~") else relative


def _text(path: Path | None) -> str | None:
    return None if path is None else str(path)
