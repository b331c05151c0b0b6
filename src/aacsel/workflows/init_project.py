"""`aacsel.init_project`: pair each system's files by its name, and draft an ensembles.toml."""

from __future__ import annotations

import logging
import os
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import tomlkit

from aacsel.api import AacselError
from aacsel.data.fields import FieldNames
from aacsel.data.folders import Listing
from aacsel.data.path_words import name_key, spelling_free, system_parts, whole_words
from aacsel.data.split import TEST, VALIDATION
from aacsel.project_file import PROJECT_FILE, PROJECT_FORMAT
from aacsel.report.tables import printable
from aacsel.support import settings
from aacsel.support.files import STANDARD_STREAM, write_text
from aacsel.support.spelling import setting
from aacsel.workflows.survey import Found, Group, Survey

log = logging.getLogger(__name__)

_SKIPS_NAMED, _SKIPS_LISTED = 20, 500
_RL = whole_words("rl scst")
_NO_RL = re.compile(r"(?<![a-z])(no|non|not|wo|without|pre|before)[\W_]*(rl|scst)", re.IGNORECASE)


@dataclass
class System:
    name: str
    files: dict[str, Found] = field(default_factory=dict)
    """Its captions, by split."""
    folder: Path | None = None
    rl: bool | None = None
    """What the user or its files say."""

    @property
    def seems_rl(self) -> bool:
        return self.rl is None and bool(_RL.search(self.name)) and not _NO_RL.search(self.name)


@dataclass(frozen=True)
class Draft:
    path: Path
    data: Mapping[str, Group]
    models: Sequence[System]
    skipped: Mapping[Path, str]
    """Why each other file was left out."""

    @property
    def has_references(self) -> bool:
        return VALIDATION in self.data and self.data[VALIDATION].references is not None

    def to_json(self) -> dict[str, Any]:
        data = {
            name: {
                "clips": len(g.clips),
                "references": _text(g.references),
                "audio": _text(g.audio),
            }
            for name, g in self.data.items()
        }
        models = [
            {"name": one.name, "path": _text(one.folder), "rl": one.rl or one.seems_rl}
            | {"predictions": {split: _text(file) for split, file in one.files.items()}}
            for one in self.models
        ]
        skipped = [{"path": str(path), "reason": why} for path, why in self.skipped.items()]
        found = {"data": data, "models": models, "skipped": skipped}
        return {"format": 1, "path": str(self.path), **found}

    def toml(self) -> str:
        lines = ["# Written by `aacsel init`. Paths are relative to this file."]
        lines += [f"format = {PROJECT_FORMAT}", "", "[data]"]
        lines += [] if self.has_references else ['# validation = "references.csv"']
        for name, group in self.data.items():
            if (own := group.references) and (group.audio or own.fields.given):
                table = {"path": own.path, "audio": group.audio, **own.fields.to_table()}
                lines.append(f"{name} = {{ {', '.join(self._pairs(table))} }}")
            else:
                lines += self._pairs({name: own.path if own else group.audio})
        if any(share < 1 for group in self.data.values() for share in group.systems.values()):
            lines.append("overlap = true # some files lack clips, so use those that all have")
        for model in self.models:
            lines += ["", f"[models.{tomlkit.key(model.name).as_string()}]"]
            if model.seems_rl:
                lines.append("rl = true # guessed from its name")
            elif model.rl or model.files:  # One that is yet to be trained will record it.
                lines.append(f"rl = {'true' if model.rl else 'false'}")
            table = {"path": model.folder}
            for split, file in model.files.items():
                table |= {**file.fields.to_table(), f"predictions.{split}": file.path}
            lines += self._pairs(table)
        for strategy in ("all", "greedy")[: 1 + self.has_references]:
            if len(self.models) > 1 and all(model.name != strategy for model in self.models):
                lines += ["", f"[ensembles.{strategy}]", f'strategy = "{strategy}"']
        lines += ["", "# Left out:"] if self.skipped else []
        for path, why in list(self.skipped.items())[:_SKIPS_LISTED]:
            text = printable(f"# {self._relative(path)}: {why}")
            lines.append(text.encode(errors="replace").decode())  # A name need not be Unicode.
        return "\n".join(lines) + "\n"

    def _pairs(self, table: Mapping[str, Any]) -> list[str]:
        plain = {k: self._relative(v) if isinstance(v, Path) else v for k, v in table.items() if v}
        return [f"{key} = {tomlkit.item(value).as_string()}" for key, value in plain.items()]

    def _relative(self, path: Path) -> str:
        base = self.path.parent.resolve()
        # A link within the project moves with it. Elsewhere, `..` would lead astray after one.
        is_inside = path.absolute().is_relative_to(base) and ".." not in path.parts
        path = path.absolute() if is_inside else path.resolve()
        if path.parts[:2] != base.parts[:2]:  # It shares no folder that could move.
            return path.as_posix()
        relative = Path(os.path.relpath(path, base)).as_posix()
        return f"./{relative}" if relative.startswith("~") else relative


def _text(found: Found | Path | None) -> str | None:
    return str(getattr(found, "path", found)) if found else None


def init_project(
    paths: str | Path | Sequence[str | Path] = ".",
    refs: str | Path | None = None,
    *,
    test: str | Path | None = None,
    rl: Sequence[str] = (),
    output: str | Path = PROJECT_FILE,
    force: bool = False,
    name_field: str | None = None,
    caption_field: str | None = None,
    reference_field: str | Sequence[str] | None = (),
) -> Draft:
    """Write an ensembles.toml for the caption files and model folders in or under `paths`.

    `refs` names the validation references, and `test` the test clips: their references, their
    folder of audio, or any caption file of them. Both are otherwise looked for among the files.
    `rl` holds the names, or patterns such as `*-scst`, of models that were trained with RL.
    """
    output = Path(output, PROJECT_FILE) if Path(output).is_dir() else Path(output)
    if output != STANDARD_STREAM and output.suffix.lower() != ".toml":
        raise AacselError(f"{output}: is not a .toml file. Name one, such as {PROJECT_FILE}.")
    if output.exists() and not force:
        raise AacselError(f"{output}: exists. Name another, or pass {setting('force', True)}.")
    roots = [Path(paths)] if isinstance(paths, str | Path) else list(map(Path, paths))
    fields = FieldNames.of(name_field, caption_field, reference_field)
    named = [*roots, *(Path(path) for path in (refs, test) if path is not None)]
    survey, given = Survey(named, fields.for_predictions(refs)), {}
    survey.look_through(roots, output)
    if refs is not None:
        given[VALIDATION] = survey.found(Path(refs), fields=fields).as_references()
    if test is not None and Path(test).is_dir():
        given[TEST] = survey.found(Path(test), clips=Listing(Path(test)).audio)
    elif test is not None:
        given[TEST] = survey.read(Path(test))

    data = survey.splits(given)
    if not (models := _systems(data, survey)):
        wanted = f"captions for the clips of {refs}" if refs else "caption file or model folder"
        raise AacselError(f"{', '.join(map(str, roots))}: found no {wanted}. Name their folder.")
    for pattern in settings.convert(tuple[str, ...], rl, "rl"):
        for model in _matching(models, pattern):
            model.rl = True
    used = [file.path for model in models for file in model.files.values()]
    used += [group.references.path for group in data.values() if group.references]
    used = [path.resolve() for path in (*used, *(g.audio for g in data.values() if g.audio))]
    for file in (*survey.files, *survey.audio):
        if file.path.resolve() not in used:
            survey.skipped.setdefault(file.path, _why_unused(file, data))
    draft = Draft(output, data, models, survey.skipped)
    write_text(output, draft.toml())
    for path, why in list(draft.skipped.items())[:_SKIPS_NAMED]:
        log.warning("Skipped %s: %s.", path, why)
    if len(draft.skipped) > _SKIPS_NAMED:
        log.warning("Skipped %d in all. The file lists them.", len(draft.skipped))
    if not draft.has_references:
        lack = "Found no references, and scores need them. Name them"
        if TEST in data and (own := data[TEST].references):
            lack = f"{own.path} is a test, so no ensemble is chosen on it. To cross-fit, name it"
        log.warning("%s with %s and %s.", lack, setting("refs"), setting("force", True))
    return draft


def _named(files: Sequence[Found], folders: Sequence[Found] = ()) -> dict[str, Found]:
    """Each by the shortest end of its path that no other has. A model's only file has its name."""
    owners: dict[Found, Found] = {}
    for folder in sorted(folders, key=lambda folder: len(folder.parts)):
        inside = [file for file in files if file.path.is_relative_to(folder.path)]
        owners |= {file: folder for file in inside if len(inside) == 1}
    options = {}
    for file in files:
        parts = system_parts(owners.get(file, file).parts) or [file.path.stem]
        ends = ["-".join(parts[-count:]) for count in range(1, len(parts) + 1)]
        # A bare number, as in bart/1.csv, is a name only beside its folder's.
        ends = [end for end in ends if re.search(r"[^\W\d]", end)]
        options[file] = [*ends, file.path.name, str(file.path)]
    uses = Counter(key for names in options.values() for key in set(map(name_key, names)))
    return {
        next((n for n in own if uses[name_key(n)] == 1), own[-1]): f for f, own in options.items()
    }


def _systems(data: Mapping[str, Group], survey: Survey) -> list[System]:
    found: dict[str, System] = {}
    for split, files in (("", survey.models), *((s, list(data[s].systems)) for s in data)):
        for name, file in _named(files, survey.models if split else ()).items():
            system = found.setdefault(
                name_key(name), System(name, {}, None if split else file.path)
            )
            system.files |= {split: file} if split else {}
            if system.rl is None and isinstance(file.rl, bool):
                system.rl = file.rl
    # One model without a validation score would keep every strategy from ranking the pool.
    has_audio = VALIDATION in data and data[VALIDATION].audio
    kept = [one for one in found.values() if VALIDATION in one.files or (has_audio and one.folder)]
    for system in found.values():
        paths = [file.path for file in system.files.values()]
        if kept and system not in kept:
            why = f"no validation captions are named {system.name!r}"
            survey.skipped |= dict.fromkeys(filter(None, (*paths, system.folder)), why)
        words = [{*spelling_free(system_parts(file.parts))} for file in system.files.values()]
        if len(words) == 2 and words[0] - words[1] and words[1] - words[0]:
            log.warning("Took %s and %s for one system.", *paths)
    return sorted(kept or found.values(), key=lambda system: system.name)


def _matching(models: Sequence[System], pattern: str) -> list[System]:
    names = [model.name for model in models]
    if found := [m for m in models if pattern == m.name or fnmatchcase(m.name, pattern)]:
        return found
    raise AacselError(f"{setting('rl')}: {settings.unknown('model', pattern, names)}")


def _why_unused(file: Found, data: Mapping[str, Group]) -> str:
    kind = "captions" if file.is_system else "references" if file.references else "audio"
    for split, own in data.items():
        if file in own.files:
            return f"further {kind}, for {len(file.clips)} clips where {split} has {len(own.clips)}"
    return f"{kind} for {settings.counted(len(file.clips), 'other clip')}"
