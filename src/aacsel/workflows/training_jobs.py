"""Which recipes a training command means, and into which folders they go.

The models that a command has saved are marked until all of it is done. The same command, repeated
after an interruption, then neither refuses those nor trains them again.
"""

from __future__ import annotations

import logging
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from aacsel.api import AacselError
from aacsel.models.card import BACKEND, MODEL_FILES, is_trained, read_card, write_card
from aacsel.models.hub.names import is_hub_folder
from aacsel.project import (
    RECIPE_FILE,
    Project,
    folder_for,
    load_project,
    project_if_any,
)
from aacsel.support import settings
from aacsel.support.files import read_text
from aacsel.support.formats import read_toml_as_written
from aacsel.support.spelling import setting
from aacsel.training.recipe import (
    RECIPE_FORMAT,
    BackendRecipe,
    Recipe,
    overrides_name,
    read_backend_recipe,
    read_recipe,
    stages_meant,
)
from aacsel.training.runs import SAVED_RECIPE_HEADING, Job, card_if_any, stage_folders
from aacsel.training.stages import OPEN_SETTINGS, STAGES

log = logging.getLogger(__name__)

Targets = str | Path | Sequence[str | Path]
_UNFINISHED = "unfinished_command"


@dataclass
class Jobs:
    """A recipe and a folder by name, checked so that no later one fails for a reason known now."""

    project: Project
    own: dict[str, Job] = field(default_factory=dict)
    of_plugins: dict[str, tuple[BackendRecipe, Path]] = field(default_factory=dict)
    already_trained: list[str] = field(default_factory=list)
    command: dict[str, Path] = field(default_factory=dict)
    """The folder of every model that the command means, whether or not it is left to train."""

    @property
    def folders(self) -> dict[str, Path]:
        own = {name: job.folder for name, job in self.own.items()}
        return own | {name: folder for name, (_, folder) in self.of_plugins.items()}

    @property
    def project_folders(self) -> list[Path]:
        return [entry.folder for entry in self.project.models.values() if entry.folder]


def find_jobs(
    targets: Targets,
    output: str | Path | None,
    force: bool,
    config: str | Path | None,
    overrides: Mapping[str, Any],
) -> Jobs:
    wanted = [str(targets)] if isinstance(targets, str | Path) else list(map(str, targets))
    jobs = Jobs(project_if_any(config) if wanted else load_project(config, without="Give a recipe"))
    project = jobs.project
    if not wanted:
        names = [name for name, entry in project.models.items() if entry.recipe_file]
        if not names:
            raise AacselError(f"{project.path}: no model has a recipe. Give one a {RECIPE_FILE}.")
        jobs.already_trained = [name for name in names if not force and _has_weights(project, name)]
        jobs.command = {name: _job(project, name)[2] for name in names}
        wanted = [name for name in names if name not in jobs.already_trained]
    if output is not None and len(wanted) != 1:
        raise AacselError(f"{_output()} is one model's folder, so give it one recipe or data set.")
    found = [_job(project, target) for target in dict.fromkeys(wanted)]
    if output is None and (data := [path for _, path, _ in found if _is_data(path)]):
        raise AacselError(f"{data[0]}: is a data set, so name the model's folder with {_output()}.")
    if output is not None:
        found = [(str(output), found[0][1], Path(output))]
    jobs.command |= {name: folder for name, _, folder in found}
    recipes = [_add(jobs, *job, force, overrides) for job in found]
    _check_overridden_stages(overrides, [one for one in recipes if isinstance(one, Recipe)])
    return jobs


def _add(
    jobs: Jobs, name: str, path: Path, folder: Path, force: bool, overrides: Mapping[str, Any]
) -> Recipe | BackendRecipe:
    recipe: Recipe | BackendRecipe
    if _is_data(path):
        recipe = read_recipe(saved := folder / RECIPE_FILE, overrides, data=path)
        if saved.exists() and not read_text(saved).startswith(SAVED_RECIPE_HEADING.strip()):
            raise AacselError(
                f"{saved}: would be replaced. Train that recipe, or name a new folder."
            )
    else:
        recipe = read_backend_recipe(path, overrides) or read_recipe(path, overrides)
    card = card_if_any(folder)
    resumed = is_from_unfinished(card, jobs.command)
    unchanged = isinstance(recipe, BackendRecipe) or _agrees(recipe.record(), card.get("recipe"))
    if resumed and unchanged and not force:
        log.info("%s was trained before the interruption, and is kept.", name)
        jobs.already_trained.append(name)
        return recipe
    earlier = [taken.resolve() for taken in jobs.folders.values()]
    _check_destination(folder, force, earlier)
    if isinstance(recipe, BackendRecipe):
        jobs.of_plugins[name] = recipe, folder
        return recipe
    if isinstance(init := recipe.start.init, Path) and init.resolve() not in earlier:
        if init.is_file() and not recipe.start.backend:
            raise AacselError(
                f"{path}: init names a file, and needs a model folder. `aacsel import` makes one "
                "from a checkpoint of WavCaps."
            )
        if not (recipe.start.backend or is_hub_folder(init)):
            read_card(init)
        if init.resolve() == folder.resolve() and card.get("backend") != BACKEND:
            raise AacselError(f"{folder}: is the model to start from. Train into another folder.")
    jobs.own[name] = Job(recipe, folder, anew=force and not resumed)
    return recipe


def _agrees(wanted: Any, used: Any) -> bool:
    """Whether a recipe's record is the one that was used, but for what it leaves to defaults."""
    if not (isinstance(wanted, dict) and isinstance(used, dict)):
        return bool(wanted == used)
    stated = (key for key in wanted if wanted[key] is not None or key not in OPEN_SETTINGS)
    return wanted.keys() == used.keys() and all(_agrees(wanted[key], used[key]) for key in stated)


def _output() -> str:
    return setting("output", flag="-o")


def _is_data(path: Path) -> bool:
    """Anything but a TOML file, whatever that is called."""
    if path.is_file() and path.suffix.lower() != ".toml":
        with suppress(AacselError):
            return not read_toml_as_written(path, RECIPE_FORMAT)
        return True
    return path.is_dir()


def _has_weights(project: Project, name: str) -> bool:
    _, recipe, folder = _job(project, name)
    if is_trained(folder):
        return True
    # A backend that the project names may have weights that aacsel did not train.
    return project.weights(name) is not None and read_backend_recipe(recipe, {}) is None


def _check_overridden_stages(overrides: Mapping[str, Any], recipes: Sequence[Recipe]) -> None:
    """An override that would change no recipe is a mistake."""
    present = {kind for recipe in recipes for kind in recipe.stages}
    for key, value in overrides.items() if recipes else ():
        name, meant = key.partition(".")[0].strip().lower(), stages_meant(key)
        if meant and not present & set(meant) and value is not False:
            lacking = f"[{name}] stage" if name in STAGES else "stage with that setting"
            where = f"{overrides_name()} {key}"
            raise AacselError(f"{where}: no recipe has a {lacking}. Add one to a recipe.")


def _job(project: Project, target: str) -> tuple[str, Path, Path]:
    """A target's name, its recipe or data set, and its folder."""
    if target in project.models:
        entry = project.models[target]
        if entry.recipe_file is None or entry.folder is None:
            raise AacselError(f"{project.path}: [models.{target}] has no recipe. Add one.")
        return target, entry.recipe_file, entry.folder
    recipe = Path(target, RECIPE_FILE) if Path(target, RECIPE_FILE).is_file() else Path(target)
    if _is_data(recipe):
        return target, recipe, recipe
    if not recipe.is_file():
        if project.models and not recipe.suffix:
            raise AacselError(
                f"{project.path}: {settings.unknown('model', target, project.models)}"
            )
        raise AacselError(f"{recipe}: no such recipe or data set.")
    for name, entry in project.models.items():
        if entry.recipe_file and entry.recipe_file.resolve() == recipe.resolve():
            return _job(project, name)
    return str(folder_for(recipe)), recipe, folder_for(recipe)


def _check_destination(folder: Path, force: bool, taken: Sequence[Path]) -> None:
    replace = f"Pass {setting('force', True)} to replace it."
    if is_trained(folder) and not force:
        raise AacselError(f"{folder}: holds a trained model. {replace}")
    # Beside checkpoints, a model's files are from a run that was killed as it saved them.
    if not (is_trained(folder) or stage_folders(folder)):
        if is_hub_folder(folder):
            raise AacselError(f"{folder}: holds a Hugging Face model. Train into another folder.")
        for name in MODEL_FILES:
            if (folder / name).exists() and not force:
                raise AacselError(f"{folder}: holds another {name}. {replace}")
    if folder.resolve() in taken:
        raise AacselError(f"{folder}: two recipes would be trained into it. Give each its own.")
    if any(path.is_file() for path in (folder, *folder.parents)):
        raise AacselError(
            f"{folder}: cannot be a folder, as a file is in the way. Use {_output()}."
        )


def unfinished_mark(names: Iterable[str]) -> dict[str, object]:
    """What goes into a card. `names` are all the models of the command."""
    return {_UNFINISHED: sorted(Path(name).name for name in names)}


def is_from_unfinished(card: Mapping[str, Any], names: Iterable[str]) -> bool:
    return card.get(_UNFINISHED) == unfinished_mark(names)[_UNFINISHED]


def remove_marks(folders: Iterable[Path]) -> None:
    for folder in folders:
        card = card_if_any(folder)
        if card.pop(_UNFINISHED, None) is not None:
            write_card(folder, **card)
