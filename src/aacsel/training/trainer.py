"""Run recipes stage by stage. A stage that any model has finished is not run again."""

from __future__ import annotations

import logging
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import nullcontext, suppress
from itertools import zip_longest
from pathlib import Path
from typing import Any

from aacsel.api import AacselError
from aacsel.models.card import BACKEND
from aacsel.models.loading import threads_for
from aacsel.support.files import write_text
from aacsel.training.checkpoints import Checkpoints, StageState
from aacsel.training.failure import require_learning
from aacsel.training.first_model import stored_init
from aacsel.training.loop import Loop, recent_means
from aacsel.training.model import Model
from aacsel.training.preparation import Preparation
from aacsel.training.recipe import Recipe
from aacsel.training.runs import (
    CHECKPOINTS,
    SAVED_RECIPE_HEADING,
    Job,
    card_if_any,
    feature_folders,
    locked,
    log_folder,
    stage_folders,
)
from aacsel.training.stages import Scst, Stage
from aacsel.training.wording import WordingWatch

log = logging.getLogger(__name__)


def last_stage_to_repeat(job: Job, wanted: str) -> Checkpoints | None:
    """A forced run does train, even if nothing has changed since the model's last stage ran."""
    checkpoints = Checkpoints(job.folder / CHECKPOINTS / wanted)
    if job.anew and wanted == _last_stage(job.folder):
        state = checkpoints.last()
        return checkpoints if state and state.finished else None
    return None


def finished_stage(
    name: str, model_folders: Iterable[Path]
) -> tuple[Checkpoints, StageState] | None:
    for folder in model_folders:
        checkpoints = Checkpoints(folder / CHECKPOINTS / name)
        if (state := checkpoints.last()) and state.finished:
            return checkpoints, state
    return None


class Trainer:
    def __init__(self, preparation: Preparation, other_folders: Iterable[Path]) -> None:
        """`other_folders` are those of the project's models, whose finished stages also count."""
        self._prepared, self._processes = preparation, preparation.processes
        self._folders = list(other_folders)
        self._seen: set[str] = set()

    def train_all(
        self, jobs: Mapping[str, Job], details: Callable[[str], Mapping[str, object]]
    ) -> Iterator[str]:
        """Yield each model's name once it is saved, with its `details` in its card."""
        folders = [job.folder for job in jobs.values()]
        self._folders += folders
        for (name, job), following in zip_longest(jobs.items(), folders[1:]):
            with locked(job.folder) if self._processes.is_first else nullcontext():
                self._train(name, job, details)
                if self._processes.is_first:
                    self._hand_over_features(job.folder, following)
            self._processes.wait()
            yield name

    def _train(self, name: str, job: Job, details: Callable[[str], Mapping[str, object]]) -> None:
        folder, model = job.folder, self._prepared.first_model(job.recipe)
        recipe = self._prepared.completed(job.recipe, model)
        stages = self._prepared.stage_names(recipe, model)
        if self._processes.is_first:
            self._review_checkpoints(job, recipe, list(stages.values()))
        self._processes.wait()
        init, record = recipe.start.init, recipe.record()
        backend = stored_init(recipe).component().name if init else BACKEND
        rl = isinstance(init, Path) and bool(card_if_any(init).get("rl"))
        card = {"backend": backend, "rl": rl, "recipe": record}
        states, reached = {}, None
        for kind in recipe.stages:
            card["rl"] = rl = rl or kind == "scst"
            found = finished_stage(stages[kind], [folder, *self._folders])
            if found and stages[kind] not in self._seen:
                log.info("The %s of %s is taken from %s.", kind, name, found[0].folder)
            if found is None:
                self._warn_if_begun_elsewhere(stages[kind], folder)
                if reached:
                    reached[0].load_model(model, reached[1].result_step)
                checkpoints = Checkpoints(folder / CHECKPOINTS / stages[kind])
                with threads_for(model):
                    state = self._run(model, recipe, kind, checkpoints, f"{kind} ({name})", card)
                self._processes.accelerator.free_memory()
                self._processes.wait()
                found = checkpoints, state
            self._seen.add(stages[kind])
            states[kind], reached = found[1], found
        assert reached is not None
        checkpoints, step = reached[0], reached[1].result_step
        require_learning(self._prepared, recipe, model, states, checkpoints.at(step))
        if self._processes.is_first:
            if recipe.source != recipe.path:
                write_text(recipe.path, SAVED_RECIPE_HEADING + recipe.toml())
            history = {k: self._summary(recipe, recipe.stages[k], states[k]) for k in states}
            card |= {"training": history, "stages": stages, **details(name)}
            checkpoints.publish(step, folder, card)

    def _run(
        self,
        model: Model,
        recipe: Recipe,
        kind: str,
        checkpoints: Checkpoints,
        description: str,
        card: Mapping[str, object],
    ) -> StageState:
        prepared, stage = self._prepared, recipe.stages[kind]
        corpus = prepared.corpus(recipe, stage)
        steps = prepared.steps(model, kind, stage, corpus, recipe.start.seed)
        inputs = prepared.inputs(model, stage, corpus, checkpoints.folder.parent.parent)
        validation, every = prepared.validation(recipe, stage), getattr(stage, "validate_every", 1)
        loop = Loop(description, steps, validation, every, checkpoints, card, self._processes)
        if isinstance(stage, Scst) and self._processes.is_first:
            loop.wording = WordingWatch(model, steps.objective.examples, inputs, stage.max_tokens)
        return loop.run(inputs)

    def _summary(self, recipe: Recipe, stage: Stage, state: StageState) -> dict[str, Any]:
        summary: dict[str, Any] = {"steps": state.steps, **recent_means(state)}
        if estimated := self._prepared.estimated(recipe, stage):
            summary["estimated"] = list(estimated)
        if validation := self._prepared.validation(recipe, stage):
            summary["best_step"] = state.best_step
            summary["validation"] = {"scores": state.best_scores, "estimated": validation.estimated}
        return summary

    def _review_checkpoints(self, job: Job, recipe: Recipe, wanted: list[str]) -> None:
        """Say what cannot be resumed, and drop what has to run again."""
        used = card_if_any(job.folder).get("stages") or {}
        for path in stage_folders(job.folder):
            state = _state_if_whole(path)
            if state and path.name not in wanted and not (state.finished and used):
                checkpoint = Checkpoints(path).at(state.step)
                log.warning(
                    "%s stopped at step %d with %s, so it is not resumed. It is left as it is. "
                    'To go on from its weights, set init = "%s".',
                    *(path, state.step, _difference(checkpoint, recipe), checkpoint.as_posix()),
                )
        if repeated := last_stage_to_repeat(job, wanted[-1]):
            repeated.remove_all()
            shutil.rmtree(log_folder(repeated.folder), ignore_errors=True)

    def _warn_if_begun_elsewhere(self, stage: str, folder: Path) -> None:
        """It is not taken over, since another command may be at work on it."""
        own = _stopped_at(folder / CHECKPOINTS / stage)
        for other in dict.fromkeys(self._folders) if self._processes.is_first else ():
            if (step := _stopped_at(other / CHECKPOINTS / stage)) > own:
                log.warning(
                    "%s has got to step %d of the same stage. Finish that model first, and this "
                    "one need not run it.",
                    *(other / CHECKPOINTS / stage, step),
                )

    def _hand_over_features(self, folder: Path, following: Path | None) -> None:
        """The next model may well have the same encoder. Otherwise they are of no more use."""
        for path in feature_folders(folder):
            if following and path in self._prepared.features_used:
                with suppress(OSError):
                    (following / CHECKPOINTS).mkdir(parents=True, exist_ok=True)
                    path.rename(following / CHECKPOINTS / path.name)
            shutil.rmtree(path, ignore_errors=True)


def _state_if_whole(stage_folder: Path) -> StageState | None:
    with suppress(AacselError):  # Only a stage that is needed has to be whole.
        return Checkpoints(stage_folder).last()
    return None


def _stopped_at(stage_folder: Path) -> int:
    """The last step of a stage that can go on, or 0."""
    state = _state_if_whole(stage_folder)
    return state.step if state and not state.finished else 0


def _difference(checkpoint: Path, recipe: Recipe) -> str:
    """The settings of a checkpoint's stage that the recipe no longer has."""
    kind = checkpoint.parent.name.partition("-")[0]
    then, now = card_if_any(checkpoint).get("recipe", {}).get(kind), recipe.record().get(kind, {})
    keys = [key for key in then if key not in ("data", "validation")] if then and now else []
    changed = [key for key in keys if then[key] != now.get(key)]
    return f"other settings ({', '.join(changed)})" if changed else "other settings or data"


def _last_stage(folder: Path) -> str | None:
    """The name of the stage that the folder's trained model came from."""
    stages = card_if_any(folder).get("stages")
    return str([*stages.values()][-1]) if stages and isinstance(stages, dict) else None
