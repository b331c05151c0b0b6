"""A stage's length and learning rate, where a recipe leaves them to what is trained."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

from aacsel.training.stages import CaptionStage, Stage

# By stage and whether its weights start out trained: the usual epochs, the steps that little data
# gets more epochs to reach, and the share of the rate that random weights would bear.
_USUAL = {
    ("tagging", False): (20, 1000, 1.0),
    ("tagging", True): (5, 100, 0.3),
    ("captions", False): (10, 600, 1.0),
    ("captions", True): (5, 200, 0.3),
    ("scst", False): (5, 100, 0.1),
    ("scst", True): (5, 100, 0.1),
}
_MAX_EPOCHS, _MAX_VALIDATIONS = 100, 5
_MAX_RATE = 3e-3


def completed(stage: Stage, kind: str, per_epoch: int, trained: int, pretrained: bool) -> Stage:
    """`stage` with nothing left open. `trained` is how many parameters it changes."""
    epochs, steps, share = _USUAL.get((kind, pretrained)) or _USUAL["captions", pretrained]
    epochs = min(max(epochs, math.ceil(steps / per_epoch)), _MAX_EPOCHS)
    # This gives the rates in common use: 1.5e-3 for a new BART of a million weights, 4e-5 for
    # bart-base, and 1e-4 for a LoRA on a 7B model.
    rate = share * min(_MAX_RATE, 1.5 / math.sqrt(max(1, trained)))
    values: dict[str, Any] = {
        "epochs": stage.epochs or float(1 if stage.steps else epochs),
        "learning_rate": stage.learning_rate or float(f"{rate:.1e}"),
        "schedule": stage.schedule or ("constant" if stage.learning_rate else "cosine"),
    }
    if isinstance(stage, CaptionStage):
        every = 1 if stage.epochs or stage.steps else math.ceil(epochs / _MAX_VALIDATIONS)
        values["validate_every"] = stage.validate_every or float(every)
    return replace(stage, **values)
