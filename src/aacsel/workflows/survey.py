"""For `aacsel init`: sort what lies in some folders into captions, references, models and audio."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from aacsel.api import AacselError
from aacsel.data.captions import Predictions, References, read_predictions, read_reference_file
from aacsel.data.fields import INFERRED, FieldNames
from aacsel.data.folders import AUDIO_SUFFIXES
from aacsel.data.layouts import read_table
from aacsel.data.path_words import split_named, whole_words
from aacsel.models.card import MODEL_FILES, is_trained, read_card
from aacsel.project import RECIPE_FILE
from aacsel.training.runs import CHECKPOINTS, LOGS
from aacsel.workflows.inputs import CAPTION_SUFFIXES

MAX_FILES = 1_000_000
_MAX_BARE_BYTES = 16 * 2**20
_REFERENCES = whole_words("ref refs reference references gt gts groundtruth truth annotations")


@dataclass(eq=False)
class Found:
    """A file of captions or references, or a folder of audio or of a model."""

    path: Path
    parts: Sequence[str]
    """Its folders, from the one that holds everything given, then its stem."""
    clips: Collection[str] = ()
    predictions: Predictions | None = None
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
        if path.is_file() and (
            is_likely or not (path.suffix or path.stat().st_size > _MAX_BARE_BYTES)
        ):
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
                lists = as_references(file, file.fields).references.values()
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
            return as_references(file, file.fields)
        file.clips, file.predictions, file.rl = own.captions, own, own.about.get("rl")
        file.references = own.references if len(own.references) == len(own.captions) else {}
        return file


def as_references(file: Found, fields: FieldNames, others: Sequence[Collection[str]] = ()) -> Found:
    """Read it as such, with its clips named as in the `others`."""
    read = read_reference_file(file.path, fields, others)
    file.clips = file.references = read.references
    file.fields = read.fields
    return file
