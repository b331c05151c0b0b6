"""What a backend offers so that `aacsel train` can run its stages on the backend's models."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Protocol, runtime_checkable

from aacsel.api.backends import Hypotheses, Vocabulary

if TYPE_CHECKING:
    from torch import Tensor, nn

Augment = Callable[["Tensor"], "Tensor"]
"""Edits one clip's [frames, mels] spectrogram, whose mean is about 0."""


@dataclass(frozen=True)
class Tuning:
    """How the user wants a pretrained model to be trained."""

    lora_rank: int | None = 8
    """None trains the weights themselves."""
    gradient_checkpointing: bool = False


class TrainingVocabulary(Vocabulary, Protocol):
    def encode(self, text: str) -> Sequence[int]:
        """The tokens that the model writes for a caption. Training adds a missing end token."""


@runtime_checkable
class Trainable(Protocol):
    """A `torch.nn.Module` that holds all of a model's weights. It may have any `ModelTraits`.

    Training sets its mode, which parameters need gradients, and the precision (by autocast).
    All tensors come on the model's device.
    """

    @property
    def vocabulary(self) -> TrainingVocabulary: ...

    @property
    def sample_rate(self) -> int:
        """That of the waveforms that `encode` takes."""

    def encode(self, waves: Sequence[Tensor], augment: Augment | None = None) -> Sequence[Tensor]:
        """[steps, width] features for each waveform, whatever else is in the batch.

        While the encoder is frozen, they are computed once and come back as float32. A model with
        a spectrogram passes each clip's through `augment`, once and in order.
        """

    def logits(
        self, features: Sequence[Tensor], captions: Sequence[Sequence[Sequence[int]]]
    ) -> Tensor:
        """[tokens, vocabulary]: what predicts each token of each clip's captions, in that order.

        A caption is its tokens with any end token. Prompts and padding get no rows.
        """

    def hypotheses(self, features: Sequence[Tensor]) -> Hypotheses:
        """An empty hypothesis for each clip. Its log-probabilities are those of `logits`."""

    def trained_parameters(self, encoder: bool) -> Iterable[nn.Parameter]:
        """What training may change. Those that `encode` uses count only with `encoder`."""

    def save(self, folder: Path) -> None:
        """Write into an empty folder what the backend loads. aacsel then adds model.json."""

    def restore(self, folder: Path) -> None:
        """Copy the weights that `save` wrote into the present parameters."""
