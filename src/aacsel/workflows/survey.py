"""For `aacsel init`: find captions, references, models and audio, and group them by their clips."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from os.path import realpath
from pathlib import Path
from typing import Any

from aacsel.api import AacselError
from aacsel.data.captions import References, read_predictions, read_reference_file
from aacsel.data.fields import INFERRED, FieldNames
from aacsel.data.folders import HIDDEN, Listing, is_audio_name
from aacsel.data.layouts import read_table
from aacsel.data.matching import match_names, mostly_match
from aacsel.data.path_words import TRAINING, split_named, whole_words
from aacsel.data.split import TEST, VALIDATION
from aacsel.models.card import MODEL_FILES, is_trained, read_card
from aacsel.project import RECIPE_FILE
from aacsel.scoring.sanity import agreeing_references
from aacsel.support.spelling import setting
from aacsel.training.runs import CHECKPOINTS, LOGS
from aacsel.workflows.inputs import CAPTION_SUFFIXES

_NEARLY_ALL = 0.9
_IGNORED = ("__pycache__", "__MACOSX", "node_modules")
_REFERENCES = whole_words("ref refs reference references gt gts groundtruth truth annotations")


@dataclass(eq=False)
class Found:
    """A file of captions or references, or a folder of audio or of a model."""

    path: Path
    parts: Sequence[str]
    """Its folders, from the one that holds everything given, then its stem."""
    clips: Collection[str] = ()
    is_system: bool = False
    references: References = field(default_factory=dict)
    fields: FieldNames = INFERRED
    rl: object = None
    """What its model card or its JSON records."""

    @property
    def split(self) -> str | None:
        """The one that its path names innermost. The folder that all files share does not count."""
        return next(filter(None, map(split_named, self.parts[:0:-1])), None)

    @property
    def is_named_references(self) -> bool:
        is_clothos = self.parts[-1].lower().startswith("clotho_captions")
        return is_clothos or any(map(_REFERENCES.search, self.parts[1:][-2:]))

    def as_references(self, others: Sequence[Collection[str]] = ()) -> Found:
        """Read it as such, with its clips named as in the `others`."""
        read = read_reference_file(self.path, self.fields, others)
        self.clips = self.references = read.references
        self.fields = replace(read.fields, caption_field=None)
        return self


@dataclass(eq=False)
class Group:
    """The files of one set of clips, which are those of the first."""

    files: list[Found]
    references: Found | None = None
    audio: Path | None = None

    @property
    def clips(self) -> Collection[str]:
        return self.files[0].clips

    @property
    def split(self) -> str | None:
        return next((file.split for file in self.files if file.split), None)

    def fits(self, file: Found) -> bool:
        """Two splits may both number their clips from 1. Only their paths tell those apart."""
        return len({self.split, file.split} - {None}) < 2 and mostly_match(file.clips, self.clips)

    def share(self, file: Found) -> float:
        return len(match_names(file.clips, self.clips)) / max(len(self.clips), len(file.clips))

    @cached_property
    def systems(self) -> dict[Found, float]:
        """With their shares. A far shorter file is an unfinished run, and would cost them clips."""
        shares = {file: self.share(file) for file in self.files if file.is_system}
        return {f: own for f, own in shares.items() if own >= _NEARLY_ALL * max(shares.values())}

    def rank(self) -> tuple[bool, bool, bool, int]:
        has_references = any(file.references for file in self.files)
        return bool(self.systems), has_references, self.split == VALIDATION, len(self.systems)


def _references_among(files: Sequence[Found]) -> Found | None:
    holders = [file for file in files if file.references]
    plain = [file for file in holders if not file.is_system]
    holders = [file for file in plain if file.is_named_references] or plain or holders
    for other in holders[1:]:
        if not all(agreeing_references(holders[0].references, other.references).values()):
            raise _two_references(holders[0], other, "different references for the same clips")
    return next(iter(holders), None)


def _two_references(one: Found, other: Found, what: str) -> AacselError:
    fix = f"Name those for validation with {setting('refs')}, and any test with {setting('test')}."
    return AacselError(f"{one.path} and {other.path} hold {what}. {fix}")


def _is_model(folder: Path) -> bool:
    return is_trained(folder) or (folder / RECIPE_FILE).is_file()


def _may_hold_results(root: Path, name: Path) -> bool:
    is_a_models = name.name in (CHECKPOINTS, LOGS) and _is_model(root / name.parent)
    is_environment = os.access(root / name / "pyvenv.cfg", os.F_OK)
    return not (is_a_models or is_environment or name.name in _IGNORED)


class Survey:
    def __init__(self, given: Sequence[Path], fields: FieldNames) -> None:
        self.files: list[Found] = []
        self.audio: list[Found] = []
        self.models: list[Found] = []
        self.skipped: dict[Path, str] = {}
        self._fields = fields
        folders = [(path if path.is_dir() else path.parent).absolute() for path in given]
        shared = Path(os.path.commonpath([*map(os.path.normpath, folders)]))
        # As in `aacsel init runs/test`. A longer name, such as my-test, may be the whole project's.
        is_split = shared != Path.cwd() and shared.name.isalpha() and split_named(shared.name)
        self._base = shared.parent.parent if is_split else shared.parent

    def found(self, path: Path, **known: Any) -> Found:
        *folders, name = Path(os.path.relpath(path, self._base)).parts or [""]
        return Found(path, [*folders, name if path.is_dir() else path.stem], **known)

    def look_through(self, roots: Sequence[Path], output: Path) -> None:
        paths: dict[str, Path] = {}  # By their real paths, so that a file counts once.
        for root in roots:
            if not root.exists():
                raise AacselError(f"{root}: no such file or folder. Check the path.")
            listing = Listing(root, partial(_may_hold_results, root)) if root.is_dir() else None
            for cause, names in listing.left_out.items() if listing else ():
                self.skipped |= {root / name: cause for name in names if cause != HIDDEN}
            for path in listing.files.values() if listing else [root]:
                paths.setdefault(str(path) if is_audio_name(path.name) else realpath(path), path)
        paths.pop(realpath(output), None)
        audio, models = defaultdict(list), {}
        for path in paths.values():
            try:
                if re.search("[\ud800-\udfff]", str(path)):
                    raise AacselError("its name is not valid Unicode. Rename it")
                if is_audio_name(path.name):
                    audio[path.parent].append(path.name)
                elif path.name in (*MODEL_FILES, RECIPE_FILE) and _is_model(folder := path.parent):
                    card = read_card(folder) if is_trained(folder) else {}
                    models[folder] = self.found(folder, rl=card.get("rl"))
                elif path in roots or path.suffix.lower() in CAPTION_SUFFIXES:
                    self.files.append(self.read(path))
                else:
                    raise AacselError("not named as a caption file")
            except AacselError as error:
                self.skipped[path] = str(error).removeprefix(str(path)).strip(":,. ")
        self.audio = [self.found(folder, clips=names) for folder, names in audio.items()]
        self.models = list(models.values())

    def read(self, path: Path) -> Found:
        """Under a neutral heading, several captions a clip are references, or the name decides."""
        file, table = self.found(path), read_table(path, self._fields)
        file.fields = self._fields.within(table)
        try:
            own = read_predictions(table, file.fields)
        except AacselError as not_predictions:
            try:
                lists = file.as_references().references.values()
            except AacselError:
                raise not_predictions from None
            # A system's file with a few conflicting rows is broken, and no set of references.
            several = sum(len(texts) > 1 for texts in lists)
            if 0 < several <= len(lists) / 2 and not file.is_named_references:
                raise
            return file
        if not own.named:
            raise AacselError("has no clip names. Add a file_name column.")
        if "members" in own.about:
            raise AacselError("an ensemble's captions, from `aacsel select`.")
        if file.is_named_references and (file.fields.reference_field or not own.references):
            return file.as_references()
        file.clips, file.is_system, file.rl = own.captions, True, own.about.get("rl")
        file.references = own.references if len(own.references) == len(own.captions) else {}
        return file

    def _groups(self, given: Mapping[str, Found]) -> list[Group]:
        files = self.files
        for own in given.values():  # A file with predictions beside its references is a system too.
            both = [f for f in files if f.is_system and f.references and not own.is_system]
            files = [file for file in files if file in both or not file.path.samefile(own.path)]
        # References may have several fields that name a clip, and the systems say which is meant.
        names = [file.clips for file in files if file.is_system]
        for file in (*given.values(), *files):
            if names and file.references and not any(mostly_match(file.clips, n) for n in names):
                file.as_references(names)
        files.sort(key=lambda f: (f.is_system, f.split != VALIDATION, not f.split, -len(f.clips)))
        groups = [Group([file], file if file.references else None) for file in given.values()]
        for file in (*files, *self.audio):
            if home := next((group for group in groups if group.fits(file)), None):
                home.files.append(file)
            else:
                groups.append(Group([file]))
        return groups

    def splits(self, given: Mapping[str, Found]) -> dict[str, Group]:
        """The validation and the test clips. `given` are the files that the user named for them."""
        groups = self._groups(given)
        chosen = dict(zip(given, groups, strict=False))
        if len(given) == 2 and chosen[VALIDATION].fits(given[TEST]):
            raise AacselError(f"{setting('refs')} and {setting('test')} hold the same clips.")
        usable = [g for g in groups[len(given) :] if g.systems or self.models]
        usable = sorted((g for g in usable if g.split != TRAINING), key=Group.rank, reverse=True)
        # An ensemble that is chosen on test clips would make their scores worthless.
        early = [group for group in usable if group.split != TEST and any(group.rank()[:2])]
        if early and chosen.setdefault(VALIDATION, best := early[0]) is best:
            usable.remove(best)
            if early[1:] and best.rank() == early[1].rank() and _references_among(best.files):
                raise _two_references(best.files[0], early[1].files[0], "different clips")
        if tests := [g for g in usable if g.split == TEST or (g.systems and not g.split)]:
            chosen.setdefault(TEST, tests[0])
        for group in chosen.values():
            group.references = group.references or _references_among(group.files)
            own = [file for file in (group.files[0], *self.audio) if file.path.is_dir()]
            own = list(filter(group.fits, own))
            folder = max(own, key=lambda f: len(match_names(f.clips, group.clips)), default=None)
            # Without references the folder itself lists the clips, so it must hold exactly these.
            if folder and (group.references or group.share(folder) == 1):
                group.audio = folder.path
        return {split: chosen[split] for split in (VALIDATION, TEST) if split in chosen}
