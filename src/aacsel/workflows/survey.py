"""For `aacsel init`: find captions, references, models and audio, and group them by their clips."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from aacsel.api import AacselError
from aacsel.data.captions import References, read_predictions, read_reference_file
from aacsel.data.fields import INFERRED, FieldNames
from aacsel.data.folders import AUDIO_SUFFIXES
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

MAX_FILES = 1_000_000
_NEARLY_ALL = 0.9
_MAX_BARE_BYTES = 16 * 2**20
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
    is_given: bool = False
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
    def systems(self) -> list[Found]:
        """A file far shorter than the rest is an unfinished run, and would cost them clips."""
        shares = {file: self.share(file) for file in self.files if file.is_system}
        return [file for file in shares if shares[file] >= _NEARLY_ALL * max(shares.values())]

    @cached_property
    def missing(self) -> list[str]:
        """The clips that some system lacks, which are left out for all."""
        matched = [match_names(file.clips, self.clips) for file in self.systems]
        return [clip for clip in self.clips if not all(clip in names for names in matched)]

    @cached_property
    def references(self) -> Found | None:
        if self.is_given and self.files[0].references:
            return self.files[0]
        holders = [file for file in self.files if file.references]
        plain = [file for file in holders if not file.is_system]
        holders = [file for file in plain if file.is_named_references] or plain or holders
        for other in holders[1:]:
            if not all(agreeing_references(holders[0].references, other.references).values()):
                raise AacselError(
                    f"{holders[0].path} and {other.path} hold different references for the same "
                    f"clips. Name the right one with {setting('refs')} or {setting('test')}."
                )
        return next(iter(holders), None)

    def rank(self) -> tuple[bool, bool, bool, int]:
        has_references = any(file.references for file in self.files)
        return bool(self.systems), has_references, self.split == VALIDATION, len(self.systems)


class Survey:
    def __init__(self, given: Sequence[Path], fields: FieldNames, output: Path) -> None:
        self.files: list[Found] = []
        self.audio: list[Found] = []
        self.models: list[Found] = []
        self.skipped: dict[Path, str] = {}
        self._fields, self._seen = fields, {os.path.realpath(output)}
        folders = [(path if path.is_dir() else path.parent).absolute() for path in given]
        shared = Path(os.path.commonpath([*map(os.path.normpath, folders)]))
        # As in `aacsel init runs/test`. A longer name, such as my-test, may be the whole project's.
        is_split = shared != Path.cwd() and shared.name.isalpha() and split_named(shared.name)
        self._base = shared.parent.parent if is_split else shared.parent

    def found(self, path: Path) -> Found:
        *folders, name = Path(os.path.relpath(path, self._base)).parts or [""]
        return Found(path, [*folders, name if path.is_dir() else path.stem])

    def _is_new(self, path: Path) -> bool:
        if (real := os.path.realpath(path)) in self._seen:
            return False
        self._seen.add(real)
        if len(self._seen) > MAX_FILES:
            raise AacselError(f"Found over {MAX_FILES:,} files. Name a folder with fewer.")
        if is_unwritable := bool(re.search("[\ud800-\udfff]", str(path))):
            self.skipped[path] = "its name is not valid Unicode. Rename it"
        return not is_unwritable

    def add(self, root: Path) -> None:
        if not root.exists():
            raise AacselError(f"{root}: no such file or folder. Check the path.")
        if not root.is_dir():
            return self._add_file(root, is_given=True)

        def unreadable(error: OSError) -> None:
            self.skipped[Path(error.filename)] = f"cannot be read ({error.strerror})"

        for place, folders, names in os.walk(root, onerror=unreadable, followlinks=True):
            if "pyvenv.cfg" in names or not self._is_new(folder := Path(place)):
                folders.clear()
                continue
            names = sorted(name for name in names if not name.startswith("."))
            audio = dict.fromkeys(n for n in names if Path(n).suffix.lower() in AUDIO_SUFFIXES)
            if audio:
                self.audio.append(Found(folder, self.found(folder).parts, audio))
            ignored = {"__pycache__", "__MACOSX", "node_modules", *audio}
            if (is_trained(folder) or RECIPE_FILE in names) and self._add_model(folder):
                ignored |= {*MODEL_FILES, RECIPE_FILE, CHECKPOINTS, LOGS}
            folders[:] = sorted(name for name in folders if name[0] != "." and name not in ignored)
            for name in names:
                if name not in ignored:
                    self._add_file(folder / name)
        return None

    def _add_model(self, folder: Path) -> bool:
        try:
            rl = read_card(folder).get("rl") if is_trained(folder) else None
        except AacselError:  # Another program's model.json.
            return False
        self.models.append(Found(folder, self.found(folder).parts, rl=rl))
        return True

    def _add_file(self, path: Path, is_given: bool = False) -> None:
        if not self._is_new(path):
            return
        is_likely = is_given or path.suffix.lower() in CAPTION_SUFFIXES
        self.skipped[path] = "not a caption file"
        # Kaldi's `text` has no extension. Nor have programs and weights, but those are larger.
        is_bare = not path.suffix and path.is_file() and path.stat().st_size <= _MAX_BARE_BYTES
        if is_bare or (is_likely and path.is_file()):
            try:
                self.files.append(self.read(path))
                del self.skipped[path]
            except AacselError as error:
                if is_likely:
                    self.skipped[path] = str(error).removeprefix(str(path)).strip(":,. ")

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
        groups = [Group([file], is_given=True) for file in given.values()]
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
        usable = [
            g for g in groups[len(given) :] if (g.systems or self.models) and g.split != TRAINING
        ]
        usable.sort(key=Group.rank, reverse=True)
        # An ensemble that is chosen on test clips would make their scores worthless.
        early = [group for group in usable if group.split != TEST and any(group.rank()[:2])]
        if early and VALIDATION not in chosen:
            chosen[VALIDATION] = first = early[0]
            if early[1:] and first.references and first.rank() == early[1].rank():
                raise AacselError(
                    f"{first.files[0].path} and {early[1].files[0].path} hold references for "
                    f"different clips. Name those for validation with {setting('refs')}."
                )
        for group in usable:
            if group.split == TEST or (
                group.systems and not group.split and group not in chosen.values()
            ):
                chosen.setdefault(TEST, group)
        for group in chosen.values():
            own = (
                group.files[:1] if group.files[0].path.is_dir() else filter(group.fits, self.audio)
            )
            folder = max(own, key=lambda f: len(match_names(f.clips, group.clips)), default=None)
            # Without references the folder itself lists the clips, so it must hold exactly these.
            if folder and (group.references or group.share(folder) == 1):
                group.audio = folder.path
        return {split: chosen[split] for split in (VALIDATION, TEST) if split in chosen}
