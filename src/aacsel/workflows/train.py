"""`aacsel.train`."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from aacsel import settings
from aacsel.api import AacselError
from aacsel.data.captions import read_predictions, write_predictions
from aacsel.data.sources import DataSource
from aacsel.models.card import is_trained, read_card
from aacsel.models.loading import pick_device
from aacsel.selection.project import PROJECT_FILE, RECIPE_FILE, Project, folder_for, load_project
from aacsel.training.recipe import Recipe, read_recipe

log = logging.getLogger(__name__)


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
    project = Project(Path(PROJECT_FILE))
    if config is not None or project.path.is_file() or not wanted:
        project = load_project(config, without="Give a recipe")
    if not wanted:
        wanted = [name for name, entry in project.models.items() if entry.recipe_file]
        if not wanted:
            raise AacselError(f"{project.path}: no model has a recipe. Give one a {RECIPE_FILE}.")
        wanted = [name for name in wanted if force or project.weights(name) is None]
    if output is not None and len(wanted) != 1:
        raise AacselError("--output is one model's folder, so give one recipe with it.")
    jobs: dict[str, tuple[Recipe, Path]] = {}
    for target in dict.fromkeys(wanted):
        name, recipe, folder = _job(project, target)
        if output is not None:
            name, folder = str(output), Path(output)
        _check_destination(folder, force, [taken for _, taken in jobs.values()])
        jobs[name] = read_recipe(recipe), folder
    if not jobs:
        return []

    from aacsel.decoding.captioning import caption_clips
    from aacsel.training.trainer import train_all

    read = cache(DataSource.read)
    trained = []
    for name, model in train_all(jobs, pick_device(device)):
        folder = jobs[name][1]
        trained.append(TrainedModel(name, folder, read_card(folder)["rl"]))
        files = project.models[name].prediction_files if name in project.models else {}
        for split, path in files.items():
            clips = read(project.data[split]) if split in project.data else []
            if any(clip.audio for clip in clips) and _may_replace(path, name):
                captions = caption_clips(model, clips, project.decoding, f"  {split} captions")
                about = f"What {name} wrote for the {split} data ({project.data[split].reader})."
                write_predictions(
                    path,
                    {clip.name: captions.get(clip.name, "") for clip in clips},
                    model=name,
                    rl=trained[-1].rl,
                    description=about,
                )
            elif path.exists():
                log.warning("%s is left as it is, and is not from the new weights.", path)
    return trained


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
    if (folder / "model.safetensors").exists() and not force:
        raise AacselError(f"{folder}: holds other weights. Pass --force to replace them.")
    if any(folder.resolve() == other.resolve() for other in taken):
        raise AacselError(f"{folder}: two recipes would be trained into it. Give each its own.")
    if any(path.is_file() for path in (folder, *folder.parents)):
        raise AacselError(f"{folder}: cannot be a folder, as a file is in the way. Use --output.")


def _may_replace(path: Path, name: str) -> bool:
    """Only a file that aacsel wrote for this model: any other may be someone's only copy."""
    try:
        return not path.exists() or read_predictions(path).about.get("model") == name
    except AacselError:
        return False
