"""Estimates of the bytes that one process needs for a stage."""

from __future__ import annotations

import math
from collections.abc import Iterable

import torch
from torch import Tensor

from aacsel.training.inputs import Inputs
from aacsel.training.model import Model
from aacsel.training.objectives import Objective, trained_by
from aacsel.training.runs import RunOptions
from aacsel.training.stages import Scst, Stage
from aacsel.training.steps import TrainingProcesses

_COPIES_OF_TRAINED = 3  # The gradient, and Adam's two moments.
_AUDIO_TOKENS_A_SECOND, _PROMPT_TOKENS, _CAPTION_TOKENS = 25, 30, 20
_SHARE_WITH_CHECKPOINTING = 1 / 16  # Each layer's input, and all of one layer.


def measured(
    objective: Objective, inputs: Inputs, stage: Stage, processes: TrainingProcesses
) -> int:
    """From what the backward pass needs of the objective's first example."""
    (loaded,) = inputs.stream([objective.examples[:1]])
    saved: list[Tensor] = []
    hooks = torch.autograd.graph.saved_tensors_hooks(saved.append, lambda _: torch.empty(0))
    with hooks, processes.accelerator.autocast():
        objective([row for row, _ in loaded], [one for _, one in loaded])
    # Weights, and mixed precision's copies of them, are the same for all rows.
    shapes = {tuple(sorted(part.shape)) for part in objective.parameters()}
    copies = (one for one in saved if one.ndim > 1 and tuple(sorted(one.shape)) in shapes)
    weights = _storages([*objective.state_dict().values(), *copies])
    row = sum(size for address, size in _storages(saved).items() if address not in weights)
    return _total(objective.model, stage, processes.options, sum(weights.values()), row)


def from_shapes(model: Model, stage: Stage, options: RunOptions, seconds: float) -> int:
    """For a chat model that is not loaded: each token keeps every trained layer's two ends."""
    captions = stage.samples if isinstance(stage, Scst) else 1
    tokens = _AUDIO_TOKENS_A_SECOND * seconds + _PROMPT_TOKENS + captions * _CAPTION_TOKENS
    widths = sum(sum(part.shape) for part in trained_by(stage, model) if part.ndim == 2)
    share = _SHARE_WITH_CHECKPOINTING if options.gradient_checkpointing else 1
    weights = sum(part.nbytes for part in model.parameters())
    return _total(model, stage, options, weights, tokens * widths * share * torch.float32.itemsize)


def _total(model: Model, stage: Stage, options: RunOptions, weights: int, row: float) -> int:
    anchored = isinstance(stage, Scst) and bool(stage.anchor and stage.anchor.loss == "kl")
    trained = sum(part.nbytes for part in trained_by(stage, model))
    rows = math.ceil(stage.batch_size / options.accumulate)
    return round(weights + (_COPIES_OF_TRAINED + anchored) * trained + rows * row)


def _storages(tensors: Iterable[Tensor]) -> dict[int, int]:
    """The bytes of each block of memory that they use, by its address."""
    return {one.data_ptr(): one.nbytes() for one in map(Tensor.untyped_storage, tensors)}
