"""ensembles.toml: the data, the pool of models, and named ensembles, to read and to add to."""

from __future__ import annotations

import logging
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, fields, replace
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any

from aacsel.api import AacselError, Component
from aacsel.data.fields import INFERRED, FieldNames
from aacsel.data.layouts import read_table
from aacsel.data.sources import DataSource
from aacsel.data.split import TEST, VALIDATION
from aacsel.decoding.options import DecodingOptions
from aacsel.ensembles.options import Combination
from aacsel.models.card import is_trained
from aacsel.models.hub.names import HUB_BACKEND, is_hub_folder, is_public_name
from aacsel.models.loading import StoredModel
from aacsel.plugins import registry
from aacsel.project_file import PROJECT_FILE as PROJECT_FILE
from aacsel.project_file import PROJECT_FORMAT, metric_tables, named_tables, project_path
from aacsel.scoring.scorer import MetricOptions
from aacsel.support import settings
from aacsel.support.files import STANDARD_STREAM, read_text, write_text
from aacsel.support.formats import read_toml, with_additions

if TYPE_CHECKING:
    from aacsel.ensembles.reranker import Reranker

log = logging.getLogger(__name__)

RECIPE_FILE = "recipe.toml"
_SECONDS_TO_WAIT_FOR_LOCK = 60
_RETIRED = "guard_by"
"""Stored projects may still choose between two guards, of which one is left."""
# A strategy may not have options of these names. Of an ensemble's other keys, its own comes first.
_RESERVED = {"members", "weights", "strategy", "options", "method", "average"}


@dataclass(frozen=True)
class _Data:
    validation: DataSource | None = None
    test: DataSource | None = None
    overlap: bool = False
    partial: bool = False


@dataclass(frozen=True)
class _PredictionFiles:
    validation: Path | None = None
    test: Path | None = None


def _by_split(splits: _Data | _PredictionFiles) -> dict[str, Any]:
    return {name: value for name in (VALIDATION, TEST) if (value := getattr(splits, name))}


@dataclass(frozen=True)
class ModelEntry:
    path: Path | None = None
    recipe: Path | None = None
    rl: bool | None = None
    predictions: Path | _PredictionFiles = field(default_factory=_PredictionFiles)
    scores: dict[str, float] = field(default_factory=dict)
    backend: str | None = None
    options: dict[str, Any] = field(default_factory=dict)
    name_field: str | None = None
    caption_field: str | None = None
    reference_field: tuple[str, ...] = ()
    prompt: str | None = None
    """Short for that key among `options`."""

    @property
    def fields(self) -> FieldNames:
        return FieldNames(self.name_field, self.caption_field, self.reference_field)

    @property
    def prediction_files(self) -> dict[str, Path]:
        """By split. A file given alone is for validation."""
        given = self.predictions
        return {VALIDATION: given} if isinstance(given, Path) else _by_split(given)

    @property
    def recipe_file(self) -> Path | None:
        if self.recipe is None and self.path and (self.path / RECIPE_FILE).is_file():
            return self.path / RECIPE_FILE
        return self.recipe

    @property
    def folder(self) -> Path | None:
        """Where its weights are or will be. Without `path`, that goes by the recipe."""
        return self.path or (self.recipe and folder_for(self.recipe))


def folder_for(recipe: Path) -> Path:
    """A recipe.toml trains into its own folder, and any other NAME.toml into NAME beside it."""
    return recipe.parent if recipe.name.lower() == RECIPE_FILE else recipe.with_suffix("")


@dataclass(frozen=True, kw_only=True)
class EnsembleEntry(Combination):
    """Fixed members with optional weights, or a strategy with its options."""

    members: tuple[str, ...] = ()
    weights: tuple[float, ...] | None = None
    strategy: str | None = None
    options: dict[str, Any] = field(default_factory=dict)
    reranker: Path | None = None

    def __post_init__(self) -> None:
        if bool(self.members) == bool(self.strategy):
            raise ValueError("give either a strategy or members")
        if self.strategy and self.weights:
            raise ValueError("weights go with members, not with a strategy")
        if self.reranker and (self.strategy or self.utility or self.method == "token-level"):
            raise ValueError("a reranker goes with members under consensus, and with no utility")
        super().__post_init__()


@dataclass(frozen=True)
class Project:
    path: Path
    data: Mapping[str, DataSource] = field(default_factory=dict)
    models: Mapping[str, ModelEntry] = field(default_factory=dict)
    ensembles: Mapping[str, EnsembleEntry] = field(default_factory=dict)
    decoding: DecodingOptions = field(default_factory=DecodingOptions)
    metrics: MetricOptions = field(default_factory=dict)
    overlap: bool = False
    """Where the caption files differ in their clips, use the shared ones."""
    partial: bool = False
    """Or else let each file join on the clips that it has."""
    fields: FieldNames = INFERRED
    """Those that a command named, which come before the file's own."""

    def with_flags(self, overlap: bool, partial: bool) -> Project:
        """A command's way with missing clips comes before the file's."""
        return replace(self, overlap=overlap, partial=partial) if overlap or partial else self

    def weights(self, name: str) -> StoredModel | None:
        """The model's weights, if it has been trained."""
        entry, base = self.models[name], self.path.parent
        # A backend may need no files, as for a model that it fetches by name.
        folder, backend = entry.folder or base / name, entry.backend
        options = entry.options | ({} if entry.prompt is None else {"prompt": entry.prompt})
        written = (folder.relative_to(base) if folder.is_relative_to(base) else folder).as_posix()
        on_hub = not folder.exists() and is_public_name(written, base)
        # Beside any of these, `path` may be the folder of a model that aacsel is not meant to load.
        has_other_use = entry.recipe_file or entry.prediction_files or entry.scores
        if not (backend or has_other_use or is_trained(folder)):
            backend = HUB_BACKEND if on_hub or is_hub_folder(folder) else None
        if backend == HUB_BACKEND and on_hub:
            options = {"model": written} | options
        if backend or (entry.folder and is_trained(folder)):
            return StoredModel(folder, backend, options, base)
        return None

    def entry(self, name: str) -> EnsembleEntry:
        """With the paths among its strategy's options taken from the project's folder."""
        if name not in self.ensembles:
            raise AacselError(f"{self.path}: {settings.unknown('ensemble', name, self.ensembles)}")
        entry = self.ensembles[name]
        kind = registry.find("strategy", entry.strategy).options if entry.strategy else None
        if kind is None:
            return entry
        where = f"{self.path}: [ensembles.{name}]"
        typed = settings.converted(kind, entry.options, where, self.path.parent)
        paths = {key: value for key, value in typed.items() if isinstance(value, Path)}
        return replace(entry, options=settings.normal_keys(entry.options, where, typed) | paths)


def load_project(config: str | Path | None, *, without: str) -> Project:
    """For a command that needs a project. `without` says what to do if there is none."""
    if config is None and not Path(PROJECT_FILE).is_file():
        raise AacselError(
            f"{without}, or name an {PROJECT_FILE} with --config: there is none here."
        )
    return project_if_any(config)


def project_if_any(config: str | Path | None) -> Project:
    """The named file, else the one in this folder, else an empty project."""
    path = project_path(config)
    return Project(path) if config is None and not path.is_file() else read_project(path)


def read_project(path: Path) -> Project:
    table, base = read_toml(path, PROJECT_FORMAT), path.parent
    known = [
        setting.name
        for setting in fields(Project)
        if setting.name not in ("path", "overlap", "partial", "fields")
    ]
    for key in table.keys() - known:
        raise AacselError(f"{path}: {settings.unknown('table', key, known)}")
    models = {
        name: settings.build(ModelEntry, entry, f"{path}: [models.{name}]", base)
        for name, entry in named_tables(table, "models", path).items()
    }
    ensembles = {
        name: _ensemble(entry, f"{path}: [ensembles.{name}]", list(models), base)
        for name, entry in named_tables(table, "ensembles", path).items()
    }
    for name in ensembles.keys() & models.keys():
        raise AacselError(f"{path}: {name!r} is both a model and an ensemble. Rename one.")
    data = settings.build(_Data, table.get("data", {}), f"{path}: [data]", base)
    search = settings.normal_keys(table.get("decoding", {}), where := f"{path}: [decoding]")
    search.pop(_RETIRED, None)
    decoding = settings.build(DecodingOptions, search, where)
    metrics = metric_tables(table, path)
    return Project(
        path, _by_split(data), models, ensembles, decoding, metrics, data.overlap, data.partial
    )


def _ensemble(table: object, where: str, models: Sequence[str], base: Path) -> EnsembleEntry:
    keys = table if isinstance(table, Mapping) else {}
    strategy = next((keys[key] for key in keys if key.strip().lower() == "strategy"), None)
    theirs = _options_of(strategy) if strategy else set()
    given = settings.normal_keys(table, where, theirs - _RESERVED)
    given.pop(_RETIRED, None)
    if strategy is not None:
        own = {setting.name for setting in fields(EnsembleEntry)} - (theirs - _RESERVED)
        options = {key: given.pop(key) for key in list(given) if key not in own}
        given["options"] = options | settings.normal_keys(given.get("options", {}), where, theirs)
    entry = settings.build(EnsembleEntry, given, where, base)
    if entry.sentence_model and (base / entry.sentence_model).is_dir():
        entry = replace(entry, sentence_model=str(base / entry.sentence_model))
    for member in entry.members:
        if member not in models:
            raise AacselError(f"{where}: {settings.unknown('model', member, models)}")
    return entry


def option_names(strategy: Component) -> set[str]:
    return {setting.name for setting in fields(strategy.options)} if strategy.options else set()


def _options_of(strategy: object) -> set[str]:
    try:
        return option_names(registry.find("strategy", str(strategy)))
    except AacselError:  # The command that runs it will say so.
        return set()


@dataclass(frozen=True)
class Saving:
    """Adds an ensemble to a project's file, which need not exist yet, and keeps its layout."""

    path: Path
    name: str
    files: Mapping[str, object] = field(default_factory=dict)
    """Where each system's captions came from, if they were given in place of the project's pool."""
    references: object = None
    overlap: bool = False
    file_fields: Mapping[str, FieldNames] = field(default_factory=dict)
    """For each of `files`, those that the user named."""
    fields: FieldNames = INFERRED
    partial: bool = False

    def check(self, project: Project) -> None:
        """Call it before the selection too, so that whatever would stop it costs no work."""
        if not self.name or self.name in {*project.models, *project.ensembles, *self.files}:
            raise AacselError(f"{self.path}: cannot take the name {self.name!r}. Choose a new one.")
        for name, file in self.files.items():
            if not _is_file(file):
                raise AacselError(f"--save needs a file for each system, and {name} has none.")
            listed = project.models[name].prediction_files if name in project.models else {}
            same = any(one.resolve() == Path(str(file)).resolve() for one in listed.values())
            if name in project.ensembles or (name in project.models and not same):
                raise AacselError(
                    f"{self.path}: has a {name!r} that is not {file}. Rename that file, or save "
                    "into a new project with --config."
                )

    def write(
        self, keys: Mapping[str, object], reranker: Reranker | None, rl: Sequence[str]
    ) -> None:
        """`keys` are the ensemble's, and `rl` names the models that were trained with RL."""
        with _locked(self.path):
            # Another command may have saved since this one began.
            exists = self.path.exists()
            self.check(project := read_project(self.path) if exists else Project(self.path))
            keys = {key: value for key, value in keys.items() if value is not None}
            if (model := keys.get("sentence_model")) and Path(str(model)).expanduser().is_dir():
                keys["sentence_model"] = self._relative(Path(str(model)).expanduser())
            if reranker:
                keys["reranker"] = (reranker_file := self._reranker_file()).name
            models = {
                name: {"predictions": self._relative(file), **({"rl": True} if name in rl else {})}
                | self.file_fields.get(name, INFERRED).to_table()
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

    def _data(self, project: Project) -> dict[str, object]:
        data: dict[str, object] = {}
        # References from the command line belong only in a project that has no pool of its own.
        is_new = self.files and not project.models and VALIDATION not in project.data
        if is_new and _is_file(self.references):
            path = self._relative(self.references)
            named = self.fields.within(read_table(str(self.references), self.fields))
            options = replace(named, caption_field=None).to_table()
            data[VALIDATION] = {"path": path, **options} if options else path
        if self.overlap and not project.overlap:
            data["overlap"] = True
        if self.partial and not project.partial:
            data["partial"] = True
        if data and (self.overlap or project.overlap) and (self.partial or project.partial):
            log.warning(
                "%s: now has both overlap and partial under [data], and all its ensembles go by "
                "partial. Pass --overlap to use one that was chosen that way.",
                self.path,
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
    return (
        isinstance(source, str | Path)
        and Path(source) != STANDARD_STREAM
        and Path(source).is_file()
    )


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
