"""`aacsel.train` and `aacsel.plan_training`.

Training keeps a model's prediction files in step with its weights, without losing anyone's. The
model's card lists files by their digests: under `predictions` those that training wrote, and under
`outdated_predictions` those that are not from the present weights.
"""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

from aacsel.api import AacselError, Clip
from aacsel.data.captions import read_predictions, write_predictions
from aacsel.data.split import Split
from aacsel.models.card import is_trained, read_card, write_card
from aacsel.models.loading import Model, StoredModel
from aacsel.project import Project
from aacsel.support import settings
from aacsel.support.devices import metrics_follow_device, pick_device
from aacsel.support.files import sha256
from aacsel.support.installation import torchaudio_explained
from aacsel.training.runs import RunOptions, card_if_any
from aacsel.workflows.training_jobs import (
    Jobs,
    Targets,
    find_jobs,
    remove_marks,
    unfinished_mark,
)

if TYPE_CHECKING:
    from aacsel.training.dry_run import TrainingPlan
    from aacsel.training.preparation import Preparation

log = logging.getLogger(__name__)
_WRITER = "aacsel train"
_WRITTEN, _OUTDATED = "predictions", "outdated_predictions"


@dataclass(frozen=True)
class TrainedModel:
    name: str
    path: Path
    rl: bool


@metrics_follow_device
def train(
    targets: Targets = (),
    *,
    init: str | Path | None = None,
    output: str | Path | None = None,
    force: bool = False,
    config: str | Path | None = None,
    device: str = "auto",
    overrides: Mapping[str, Any] | None = None,
    **options: Any,
) -> list[TrainedModel]:
    """Train on a data set, by recipes, or models of the ensembles.toml `config` by name.

    With no target, that is each of its models that has a recipe and no weights. A stopped run goes
    on. `init` is a model to start from, `output` is the folder for a single target, and `force`
    replaces weights that exist. `overrides` replaces values of the recipes, as
    `{"finetune.epochs": 3}`. The `options` are `precision`, `accumulate`,
    `gradient_checkpointing`, `workers`, `checkpoint_minutes` and `checkpoint_steps`.
    """
    jobs = find_jobs(targets, output, force, config, _with_init(overrides, init))
    project, trained = jobs.project, []
    listed = {
        name: entry.prediction_files
        for name, entry in project.models.items()
        if entry.folder and jobs.command.get(name) == entry.folder
    }
    former = {name: card_if_any(folder) for name, folder in jobs.folders.items()}

    def details(name: str) -> dict[str, object]:
        files = listed.get(name, {})
        mark = unfinished_mark(jobs.command) if files or len(jobs.command) > 1 else {}
        return outdated_predictions(files, former[name]) | mark

    with _prepared(jobs, device, options) as prepared:
        is_first, device = prepared.processes.is_first, prepared.processes.device
        needed = {split for files in listed.values() for split in files} & project.data.keys()
        found = {split: prepared.corpora.read(project.data[split]) for split in sorted(needed)}
        splits = {split: clips for split, clips in found.items() if Split(split, clips).has_audio}
        for name in chain(jobs.already_trained, _train_all(jobs, prepared, details)):
            if folder := jobs.folders.get(name):
                trained.append(TrainedModel(name, folder, read_card(folder)["rl"]))
            if name in listed and is_first:
                update_predictions(project, name, splits, device, new=folder is not None)
        if is_first:
            remove_marks(jobs.command.values())
        prepared.processes.wait()
    return trained


@metrics_follow_device
def plan_training(
    targets: Targets = (),
    *,
    init: str | Path | None = None,
    output: str | Path | None = None,
    force: bool = False,
    config: str | Path | None = None,
    device: str = "auto",
    overrides: Mapping[str, Any] | None = None,
    **options: Any,
) -> TrainingPlan:
    """Check the data and weights of the same call to `train`, and estimate its time and memory."""
    with torchaudio_explained():
        from aacsel.training.dry_run import plan

    jobs = find_jobs(targets, output, force, config, _with_init(overrides, init))
    for name in jobs.of_plugins:
        log.warning("%s is trained by a plugin, so only its settings are checked.", name)
    with _prepared(jobs, device, options) as prepared:
        if prepared.processes.count > 1:
            raise AacselError("A dry run times one process. Start it without a launcher.")
        return plan(jobs.own, prepared, jobs.project_folders)


def _with_init(overrides: Mapping[str, Any] | None, init: str | Path | None) -> dict[str, Any]:
    return {**(overrides or {}), **({"init": init} if init else {})}


@contextmanager
def _prepared(jobs: Jobs, device: str, options: Mapping[str, Any]) -> Iterator[Preparation]:
    given = {name: value for name, value in options.items() if value is not None}
    chosen = settings.build(RunOptions, given, "train")

    with torchaudio_explained():
        from aacsel.training.preparation import Preparation
        from aacsel.training.steps import training_processes

    with training_processes(pick_device(device), chosen) as processes:
        yield Preparation([*jobs.own.values()], jobs.project.data.values(), processes)


def _train_all(
    jobs: Jobs, prepared: Preparation, details: Callable[[str], Mapping[str, object]]
) -> Iterator[str]:
    """Each model's name, once it is saved with its `details` in its card."""
    from aacsel.training.trainer import Trainer

    yield from Trainer(prepared, jobs.project_folders).train_all(jobs.own, details)
    for name, (recipe, folder) in jobs.of_plugins.items():
        recipe.train(folder, prepared.processes.device)
        prepared.processes.wait()
        if prepared.processes.is_first:
            rl = getattr(recipe.settings, "rl", None) is True
            write_card(folder, recipe.backend.name, rl=rl, **details(name))
        prepared.processes.wait()
        yield name


def outdated_predictions(
    files: Mapping[str, Path], former_card: Mapping[str, Any]
) -> dict[str, object]:
    """For the card of new weights, so that no kill can leave an old file passing for theirs."""
    present = [sha256(path) for path in files.values() if path.exists()]
    written = [digest for digest in present if digest in former_card.get(_WRITTEN, ())]
    return {_WRITTEN: written, _OUTDATED: present} if files else {}


def update_predictions(
    project: Project, name: str, splits: Mapping[str, Sequence[Clip]], device: str, *, new: bool
) -> None:
    """Write the model's files that are missing or outdated. `new` weights are just trained."""
    from aacsel.decoding.captioning import caption_clips

    entry, weights = project.models[name], project.weights(name)
    if entry.folder is None or not is_trained(entry.folder):
        return
    card = read_card(entry.folder)
    model: Model | None = None
    for split, path in entry.prediction_files.items():
        former = sha256(path) if path.exists() else None
        if former and former not in card.get(_OUTDATED, ()):
            continue
        if split not in splits or not _may_replace(path, name, card):
            if new and former:
                log.warning("%s is left as it is, and is not from the new weights.", path)
            continue
        model = model or (weights or StoredModel(entry.folder)).load(device)
        options = replace(project.decoding, guard=False, cache_features=False)
        captions = caption_clips(model, splits[split], options, f"  {split} captions")
        about = f"What {name} wrote for the {split} data ({project.data[split].reader})."
        rl = card.get("rl") is True
        write_predictions(path, captions, written_by=_WRITER, model=name, rl=rl, description=about)
        written, outdated = (list(card.get(key, ())) for key in (_WRITTEN, _OUTDATED))
        for digests in (written, outdated):
            if former in digests:
                digests.remove(former)
        card |= {_WRITTEN: [*written, sha256(path)], _OUTDATED: outdated}
        write_card(entry.folder, **card)


def _may_replace(path: Path, name: str, card: Mapping[str, Any]) -> bool:
    """Only a file that training wrote for this model: any other may be someone's only copy."""
    if not path.exists() or sha256(path) in card.get(_WRITTEN, ()):
        return True
    try:
        about = read_predictions(path).about
    except AacselError:
        return False
    return (about.get("written_by"), about.get("model")) == (_WRITER, name)
