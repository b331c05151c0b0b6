"""`aacsel.train`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from aacsel import settings
from aacsel.api import AacselError
from aacsel.models.card import MODEL_FILES, is_trained, read_card
from aacsel.models.loading import pick_device
from aacsel.selection.project import (
    RECIPE_FILE,
    Project,
    folder_for,
    load_project,
    project_if_any,
)
from aacsel.training.recipe import Recipe, read_recipe
from aacsel.workflows.predictions import missing_predictions, write_model_predictions


@dataclass(frozen=True)
class TrainedModel:
    name: str
    path: Path
    rl: bool


def train(
    targets: str | Path | Sequence[str | Path] = (),
    *,
    output: str | Path | None = None,
    force: bool = False,
    config: str | Path | None = None,
    device: str = "auto",
) -> list[TrainedModel]:
    """Train recipes, or models of the ensembles.toml `config` by name.

    With no target, that is each of its models that has a recipe and no weights. `output` is the
    folder for a single recipe, and `force` replaces weights that exist.
    """
    wanted = [str(targets)] if isinstance(targets, str | Path) else list(map(str, targets))
    project = project_if_any(config) if wanted else load_project(config, without="Give a recipe")
    already: list[str] = []
    if not wanted:
        names = [name for name, entry in project.models.items() if entry.recipe_file]
        if not names:
            raise AacselError(f"{project.path}: no model has a recipe. Give one a {RECIPE_FILE}.")
        already = [name for name in names if not force and project.weights(name)]
        wanted = [name for name in names if name not in already]
    jobs = _jobs(project, wanted, output, force)
    folders = {name: folder for name, (_, folder) in jobs.items()}
    listed = already + [
        n for n, entry in project.models.items() if folders.get(n, "") == entry.folder
    ]
    needed = {split for name in listed for split in project.models[name].prediction_files}
    found = {split: source.read() for split, source in project.data.items() if split in needed}
    splits = {split: clips for split, clips in found.items() if any(c.audio for c in clips)}

    for name in already:
        files, weights = missing_predictions(project, name, splits), project.weights(name)
        if files and weights and is_trained(weights.path):
            write_model_predictions(project, name, weights.load(device), files, splits, {})
    if not jobs:
        return []

    from aacsel.training.trainer import train_all

    former = {name: _former_card(folder) for name, (_, folder) in jobs.items()}
    trained = []
    for name, model in train_all(jobs, pick_device(device)):
        folder = jobs[name][1]
        trained.append(TrainedModel(name, folder, read_card(folder)["rl"]))
        if name in listed:
            files = project.models[name].prediction_files
            write_model_predictions(project, name, model, files, splits, former[name])
    return trained


def _former_card(folder: Path) -> dict[str, Any]:
    try:
        return read_card(folder)
    except AacselError:
        return {}


def _jobs(
    project: Project, targets: Sequence[str], output: str | Path | None, force: bool
) -> dict[str, tuple[Recipe, Path]]:
    """A recipe and a folder by name, checked so that no later one fails for a reason known now."""
    if output is not None and len(targets) != 1:
        raise AacselError("--output is one model's folder, so give one recipe with it.")
    jobs: dict[str, tuple[Recipe, Path]] = {}
    for target in dict.fromkeys(targets):
        name, path, folder = _job(project, target)
        if output is not None:
            name, folder = str(output), Path(output)
        earlier = [taken.resolve() for _, taken in jobs.values()]
        _check_destination(folder, force, earlier)
        recipe = read_recipe(path)
        if (init := recipe.start.init) and init.resolve() not in earlier:
            read_card(init)
        if (encoder := recipe.start.pretrained_encoder) and not encoder.exists():
            raise AacselError(f"{path}: its pretrained_encoder, {encoder}, does not exist.")
        jobs[name] = recipe, folder
    return jobs


def _job(project: Project, target: str) -> tuple[str, Path, Path]:
    """A target's name, recipe and folder."""
    if target in project.models:
        entry = project.models[target]
        if entry.recipe_file is None or entry.folder is None:
            raise AacselError(f"{project.path}: [models.{target}] has no recipe. Add one.")
        return target, entry.recipe_file, entry.folder
    recipe = Path(target) / RECIPE_FILE if Path(target).is_dir() else Path(target)
    if not recipe.is_file():
        if project.models and not recipe.suffix:
            raise AacselError(
                f"{project.path}: {settings.unknown('model', target, project.models)}"
            )
        raise AacselError(f"{recipe}: no such recipe.")
    for name, entry in project.models.items():
        if entry.recipe_file and entry.recipe_file.resolve() == recipe.resolve():
            return _job(project, name)
    return str(folder_for(recipe)), recipe, folder_for(recipe)


def _check_destination(folder: Path, force: bool, taken: Sequence[Path]) -> None:
    if is_trained(folder) and not force:
        raise AacselError(f"{folder}: holds a trained model. Pass --force to replace it.")
    for name in MODEL_FILES:
        if (folder / name).exists() and not force:
            raise AacselError(f"{folder}: holds another {name}. Pass --force to replace it.")
    if folder.resolve() in taken:
        raise AacselError(f"{folder}: two recipes would be trained into it. Give each its own.")
    if any(path.is_file() for path in (folder, *folder.parents)):
        raise AacselError(f"{folder}: cannot be a folder, as a file is in the way. Use --output.")
