"""The one training loop that every stage runs."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Iterator, Sequence
from itertools import islice
from random import Random
from statistics import fmean
from typing import Protocol

import torch
from torch import Tensor, nn

from aacsel import progress
from aacsel.api import AacselError
from aacsel.training.stages import Stage

_MAX_GRADIENT_NORM = 1.0
_WARM_UP_SHARE = 0.05
_STEPS_AVERAGED = 50


class Objective(Protocol):
    """What a stage trains and how. It puts the model into the mode that it needs."""

    size: int
    """Examples per epoch."""
    parameters: list[nn.Parameter]

    def loss(self, batch: Sequence[int]) -> tuple[Tensor, dict[str, float]]:
        """The loss on these examples, and figures to log."""


def _batches(size: int, batch_size: int, random: Random) -> Iterator[list[int]]:
    """Full batches for ever, through one shuffled epoch after another."""

    def shuffled() -> Iterator[int]:
        while True:
            yield from random.sample(range(size), size)

    stream = shuffled()
    while True:
        yield list(islice(stream, min(batch_size, size)))


def _rate_factor(stage: Stage, step: int, steps: int) -> float:
    if stage.schedule == "constant":
        return 1.0
    warm_up = min(1.0, (step + 1) / max(1.0, _WARM_UP_SHARE * steps))
    return warm_up * (1 + math.cos(math.pi * step / steps)) / 2


def run_stage(
    objective: Objective, stage: Stage, description: str, random: Random
) -> dict[str, float]:
    """Train with Adam. Returns the number of steps, and the logged figures of the last ones."""
    if not objective.size:
        raise AacselError(f"{description}: no clip has both audio and a caption.")
    per_batch = min(stage.batch_size, objective.size)
    steps = stage.steps or math.ceil(stage.epochs * objective.size / per_batch)
    optimizer = torch.optim.Adam(objective.parameters, stage.learning_rate, fused=True)
    recent: deque[dict[str, float]] = deque(maxlen=_STEPS_AVERAGED)
    with progress.task(description, steps) as advance:
        for step, batch in enumerate(islice(_batches(objective.size, per_batch, random), steps)):
            loss, figures = objective.loss(batch)
            optimizer.zero_grad()
            loss.backward()
            norm = nn.utils.clip_grad_norm_(objective.parameters, _MAX_GRADIENT_NORM)
            if not (loss + norm).isfinite():
                raise AacselError(
                    f"{description}: the loss is not finite at step {step + 1}. "
                    "Lower the stage's learning_rate."
                )
            optimizer.param_groups[0]["lr"] = stage.learning_rate * _rate_factor(stage, step, steps)
            optimizer.step()
            recent.append(figures)
            means = {name: fmean(past[name] for past in recent) for name in figures}
            advance(note=", ".join(f"{name} {value:.3f}" for name, value in means.items()))
    optimizer.zero_grad()
    return {"steps": steps, **means}
