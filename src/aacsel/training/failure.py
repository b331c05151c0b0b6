"""Tell a model that learned nothing, and the likely cause."""

from __future__ import annotations

import logging
import math
from collections.abc import Mapping, Sized
from dataclasses import replace
from pathlib import Path

from aacsel.api import AacselError
from aacsel.training.checkpoints import StageState
from aacsel.training.model import Model
from aacsel.training.preparation import Preparation
from aacsel.training.recipe import Recipe
from aacsel.training.stages import CrossEntropy

log = logging.getLogger(__name__)

_LEAST_CIDER_D = 0.01
_SHARE_OF_CHANCE = 0.95
_MOST_TRIAL_STEPS = 20


def require_learning(
    prepared: Preparation,
    recipe: Recipe,
    model: Model,
    states: Mapping[str, StageState],
    checkpoint: Path,
) -> None:
    """A trial, whose stages each state a few `steps`, gets a warning in place of the error."""
    if not (sign := _sign(prepared, recipe, model, states)):
        return
    message = f"{recipe.source}: the model learned nothing: {sign}. "
    message += _likely_cause(prepared, recipe, model, states)
    stages = (stage for kind, stage in recipe.stages.items() if kind != "tagging")
    if not all((stage.steps or math.inf) <= _MOST_TRIAL_STEPS for stage in stages):
        raise AacselError(f"{message} No model was saved, and its weights are in {checkpoint}.")
    log.warning("%s", message)


def _sign(
    prepared: Preparation, recipe: Recipe, model: Model, states: Mapping[str, StageState]
) -> str | None:
    *_, (kind, stage) = recipe.stages.items()
    validation = prepared.validation(recipe, stage)
    cider_d = states[kind].best_scores.get("cider_d", math.inf)
    if validation and validation.varied and cider_d < _LEAST_CIDER_D:
        return f"its CIDEr-D on the validation clips is {cider_d:.3f}"
    captioning = [kind for kind, one in recipe.stages.items() if isinstance(one, CrossEntropy)]
    if captioning and isinstance(model.vocabulary, Sized):
        loss = min((figures["loss"] for figures in states[captioning[-1]].recent), default=0)
        if loss > _SHARE_OF_CHANCE * (chance := math.log(len(model.vocabulary))):
            return f"its loss is still {loss:.2f}, where guessing gives {chance:.2f}"
    return None


def _likely_cause(
    prepared: Preparation, recipe: Recipe, model: Model, states: Mapping[str, StageState]
) -> str:
    unset = {
        kind: replace(stage, epochs=None, steps=None, learning_rate=None)
        for kind, stage in recipe.stages.items()
    }
    usual = prepared.completed(replace(recipe, stages=unset), model).stages
    kind = next(kind for kind in usual if kind != "tagging")
    if kind == "scst" and not recipe.start.init:
        return "SCST cannot start from random weights. Add [finetune], or name a model as init."
    rate, usual_rate = recipe.stages[kind].learning_rate or 0, usual[kind].learning_rate or 0
    steps, usual_steps = (
        states[kind].steps,
        usual[kind].length(prepared.steps_per_epoch(recipe, kind)),
    )
    if not usual_rate / 10 < rate < usual_rate * 10:
        return (
            f"The learning_rate of [{kind}], {rate:g}, is probably too "
            f"{'low' if rate < usual_rate else 'high'}. Without that setting it is {usual_rate:g}."
        )
    if steps < usual_steps:
        return (
            f"[{kind}] is probably too short. Without epochs or steps, it takes {usual_steps} "
            f"steps in place of {steps}."
        )
    return "Check that the captions belong to the clips, and that the validation clips are alike."
