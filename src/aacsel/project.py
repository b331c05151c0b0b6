"""ensembles.toml: the data, the pool of models, and named ensembles."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any, Literal

from aacsel.api import AacselError
from aacsel.data.fields import INFERRED, FieldNames
from aacsel.data.sources import DataSource
from aacsel.data.split import TEST, VALIDATION
from aacsel.decoding.options import DecodingOptions
from aacsel.ensembles.entry import EnsembleEntry as EnsembleEntry
from aacsel.models.card import is_trained
from aacsel.models.hub.names import HUB_BACKEND, is_hub_folder, is_public_name
from aacsel.models.loading import StoredModel
from aacsel.plugins import registry
from aacsel.project_file import PROJECT_FILE as PROJECT_FILE
from aacsel.project_file import PROJECT_FORMAT, metric_tables, named_tables, project_path
from aacsel.scoring.scorer import MetricOptions
from aacsel.support import settings
from aacsel.support.formats import read_toml
from aacsel.support.spelling import setting

RECIPE_FILE = "recipe.toml"
_RETIRED = "guard_by"
"""A key of stored projects, which is dropped on reading. It chose between two guards."""
# These keys are always the ensemble's. Any other goes to a strategy that has an option of its name.
_RESERVED = {"members", "weights", "strategy", "options", "method", "average"}


@dataclass(frozen=True)
class _Data:
    validation: DataSource | None = None
    test: DataSource | None = None
    overlap: bool = False
    partial: bool = False


@dataclass(frozen=True)
class ModelEntry:
    path: Path | None = None
    recipe: Path | None = None
    rl: bool | None = None
    predictions: Path | dict[Literal["validation", "test"], Path] = field(default_factory=dict)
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
        return {VALIDATION: given} if isinstance(given, Path) else dict(given.items())

    def splits_of(self, file: str | Path) -> list[str]:
        """Those for which it lists this file as its predictions."""
        listed = self.prediction_files.items()
        return [split for split, path in listed if path.resolve() == Path(file).resolve()]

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
    """Let each caption file join on the clips that it has. This overrules `overlap`."""
    fields: FieldNames = INFERRED
    """The fields that a command named, which overrule those in the file."""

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
        if not (entry.component and (kind := entry.component.options)):
            return entry
        where = f"{self.path}: [ensembles.{name}]"
        typed = settings.converted(kind, entry.options, where, self.path.parent)
        return entry.with_options({key: one for key, one in typed.items() if isinstance(one, Path)})


def load_project(config: str | Path | None, *, without: str) -> Project:
    """For a command that needs a project. `without` says what to do if there is none."""
    if (path := project_path(config)) == Path(PROJECT_FILE) and not path.is_file():
        raise AacselError(
            f"{without}, or name an {PROJECT_FILE} with {setting('config')}: there is none here."
        )
    return read_project(path)


def project_if_any(config: str | Path | None) -> Project:
    """The named file, else the one in this folder, else an empty project."""
    path = project_path(config)
    return Project(path) if config is None and not path.is_file() else read_project(path)


def read_project(path: Path) -> Project:
    table, base = read_toml(path, PROJECT_FORMAT), path.parent
    known = ["data", "models", "ensembles", "decoding", "metrics"]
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
    splits = {name: source for name in (VALIDATION, TEST) if (source := vars(data)[name])}
    return Project(path, splits, models, ensembles, decoding, metrics, data.overlap, data.partial)


def _ensemble(table: object, where: str, models: Sequence[str], base: Path) -> EnsembleEntry:
    keys = table if isinstance(table, Mapping) else {}
    strategy = next((keys[key] for key in keys if key.strip().lower() == "strategy"), None)
    theirs: set[str] = set()
    if strategy:
        with suppress(AacselError):  # The command that runs it will say that it is unknown.
            theirs = set(registry.option_fields(registry.find("strategy", str(strategy))))
    given = settings.normal_keys(table, where, theirs - _RESERVED)
    given.pop(_RETIRED, None)
    if strategy is not None:
        own = {one.name for one in fields(EnsembleEntry)} - (theirs - _RESERVED)
        options = {key: given.pop(key) for key in list(given) if key not in own}
        given["options"] = options | settings.normal_keys(given.get("options", {}), where, theirs)
    entry = settings.build(EnsembleEntry, given, where, base)
    if entry.guard is None and _was_saved(entry):  # 0.1.0 left out `guard = false`.
        entry = replace(entry, guard=False)
    if entry.sentence_model and (base / entry.sentence_model).is_dir():
        entry = replace(entry, sentence_model=str(base / entry.sentence_model))
    for member in entry.members:
        if member not in models:
            raise AacselError(f"{where}: {settings.unknown('model', member, models)}")
    return entry


def _was_saved(entry: EnsembleEntry) -> bool:
    """`select --save` writes weights that add up to 1: equal ones, or with their method."""
    weights = entry.weights or ()
    return abs(sum(weights) - 1) < 1e-9 and bool(entry.method or len({*weights}) == 1)
