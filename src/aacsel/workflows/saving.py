"""`select --save`: add an ensemble to an ensembles.toml, and keep the file's layout."""

from __future__ import annotations

import logging
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import count, product
from pathlib import Path

from aacsel.api import AacselError
from aacsel.data.captions import CaptionSource, Predictions
from aacsel.data.layouts import read_table
from aacsel.data.split import TEST, VALIDATION
from aacsel.ensembles.entry import EnsembleEntry
from aacsel.project import Project, read_project
from aacsel.project_file import PROJECT_FORMAT
from aacsel.selection.result import Selection
from aacsel.support.files import STANDARD_STREAM, read_text, write_text
from aacsel.support.formats import with_additions
from aacsel.support.spelling import setting

log = logging.getLogger(__name__)

_SECONDS_TO_WAIT_FOR_LOCK = 60


@dataclass(frozen=True)
class Saving:
    """The project's file need not exist yet."""

    project: Project
    """As the command read it, with its flags."""
    name: str
    files: Mapping[str, Predictions]
    """The caption files, if they were given in place of the project's pool."""
    references: CaptionSource | None

    def __post_init__(self) -> None:
        """Whatever would stop the saving is found before the selection, and so costs no work."""
        self._check(self.project)
        # A saved entry does not record its clips, so no later command can tell.
        pairs = product(self.project.models.values(), self.files.values())
        if any(TEST in entry.splits_of(file.source) for entry, file in pairs):
            log.warning(
                "These are test predictions in %s, so its test scores of this ensemble will not be "
                "held out. Select on the validation files.",
                self.path,
            )

    @property
    def path(self) -> Path:
        return self.project.path

    def _check(self, project: Project) -> None:
        if not self.name or self.name in {*project.models, *project.ensembles, *self.files}:
            raise AacselError(f"{self.path}: cannot take the name {self.name!r}. Choose a new one.")
        for name, file in self.files.items():
            if not _is_file(file.source):
                raise AacselError(
                    f"{setting('save')} needs a file for each system, and {name} has none."
                )
            entry = project.models.get(name)
            if name in project.ensembles or (entry and not entry.splits_of(file.source)):
                raise AacselError(
                    f"{self.path}: has a {name!r} that is not {file.source}. Rename that file, or "
                    f"save into a new project with {setting('config')}."
                )

    def write(self, selection: Selection, given: EnsembleEntry) -> None:
        entry, reranker = selection.ensemble.to_entry(), selection.ensemble.reranker
        if not selection.method:  # It stays open until the members are trained.
            listed = {key: vars(entry)[key] for key in ("members", "weights", "guard")}
            entry = replace(given, strategy=None, options={}, reranker=None, **listed)
        rl = [model.name for model in selection.candidates if model.rl]
        with _locked(self.path):
            # Another command may have saved since this one began.
            exists = self.path.exists()
            self._check(project := read_project(self.path) if exists else Project(self.path))
            keys = {key: value for key, value in vars(entry).items() if value not in (None, {})}
            if (model := entry.sentence_model) and Path(model).expanduser().is_dir():
                keys["sentence_model"] = self._relative(Path(model).expanduser())
            if reranker:
                keys["reranker"] = (reranker_file := self._reranker_file()).name
            models = {
                name: {"predictions": self._relative(file.source)}
                | ({"rl": True} if name in rl else {})
                | file.fields.to_table()
                for name, file in self.files.items()
                if name not in project.models
            }
            additions: dict[str, Mapping[str, object]] = {
                "data": self._data(project),
                "models": models,
                "ensembles": {self.name: keys},
            }
            text = read_text(self.path) if exists else f"format = {PROJECT_FORMAT}\n"
            for heading, added in additions.items():
                text = with_additions(text, heading, added, self.path) if added else text
            if reranker:
                reranker.write(reranker_file)
            write_text(self.path, text)
        log.info("Saved the ensemble as %s in %s.", self.name, self.path)

    def _data(self, project: Project) -> dict[str, object]:
        data: dict[str, object] = {}
        # References from the command line belong only in a project that has no pool of its own.
        is_new = self.files and not project.models and VALIDATION not in project.data
        if is_new and _is_file(self.references):
            path, fields = self._relative(self.references), self.project.fields
            named = fields.within(read_table(str(self.references), fields))
            options = replace(named, caption_field=None).to_table()
            data[VALIDATION] = {"path": path, **options} if options else path
        gaps = [k for k in ("overlap", "partial") if vars(self.project)[k] or vars(project)[k]]
        data |= {key: True for key in gaps if not vars(project)[key]}
        if data and len(gaps) == 2:
            log.warning(
                "%s: now has both overlap and partial under [data], and all its ensembles go by "
                "partial. Pass %s to use one that was chosen that way.",
                *(self.path, setting("overlap", True)),
            )
        return data

    def _reranker_file(self) -> Path:
        stem = re.sub(r"[^\w-]+", "-", self.name)[:100].strip("-") or "ensemble"
        names = (
            f"{stem}-{n}.reranker.json" if n > 1 else f"{stem}.reranker.json" for n in count(1)
        )
        return next(path for path in map(self.path.with_name, names) if not path.exists())

    def _relative(self, file: object) -> str:
        path = Path(str(file)).absolute()
        try:
            relative = os.path.relpath(path.parent.resolve(), self.path.parent.resolve())
        except ValueError:  # Another drive.
            return path.as_posix()
        return Path(relative, path.name).as_posix()


def _is_file(source: object) -> bool:
    path = Path(source) if isinstance(source, str | Path) else STANDARD_STREAM
    return path != STANDARD_STREAM and path.is_file()


@contextmanager
def _locked(path: Path) -> Iterator[None]:
    """A lock that is a file's presence works on network folders too, and leaves nothing behind."""
    import filelock

    lock = path.resolve().with_name(f".{path.resolve().name}.lock")
    try:
        with filelock.SoftFileLock(lock, timeout=_SECONDS_TO_WAIT_FOR_LOCK):
            yield
    except filelock.Timeout as error:
        raise AacselError(f"{path}: is locked. If no command is saving, remove {lock}.") from error
    except OSError as error:
        raise AacselError(f"{path}: cannot be written ({error.strerror}).") from error
