"""What every stage does with a `Trainable`."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from typing import TYPE_CHECKING

import torch
from torch import Tensor, nn

from aacsel.api import Audio, Hypotheses, ModelTraits, StepModel, Trainable
from aacsel.data.resampling import waveforms
from aacsel.training.bart_model import TrainableBart

if TYPE_CHECKING:

    class Model(nn.Module, Trainable):
        """A protocol cannot say that it is also a module."""
else:
    Model = nn.Module


@contextmanager
def evaluating(model: Model) -> Iterator[None]:
    """Without dropout, gradients or new statistics for batch norm."""
    was_training = model.training
    try:
        model.eval()
        with torch.no_grad():
            yield
    finally:
        model.train(was_training)


def tokens_of(model: Model, caption: str, most: float) -> list[int]:
    """With the end token, unless the caption is cut to `most` tokens."""
    tokens, end = list(model.vocabulary.encode(caption)), model.vocabulary.end_token
    if tokens[-1:] != [end]:
        tokens.append(end)
    return tokens[: int(min(most, sys.maxsize))]


def forced(
    model: Model, features: Sequence[Tensor], captions: Sequence[Sequence[Sequence[int]]]
) -> tuple[Tensor, Tensor]:
    """The [tokens, vocabulary] logits of each clip's captions, and the tokens that they predict."""
    logits = model.logits(features, captions).float()
    targets = torch.tensor([*chain.from_iterable(chain(*captions))])
    return logits, targets.to(logits.device, non_blocking=True)


def step_model(model: Model, device: str) -> StepModel:
    """The model as `aacsel caption` would decode it."""
    return model.captioner if isinstance(model, TrainableBart) else _Steps(model, device)


class _Steps:
    def __init__(self, model: Model, device: str) -> None:
        self._model, self._device, self.vocabulary = model, device, model.vocabulary
        vars(self).update(vars(ModelTraits.of(model)))

    def start(self, clips: Sequence[Audio]) -> Hypotheses:
        waves = waveforms(clips, self._model.sample_rate, self._device)
        return self._model.hypotheses([one.float() for one in self._model.encode(waves)])
