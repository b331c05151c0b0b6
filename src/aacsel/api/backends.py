"""What a backend loads. Its target is `load(path, device, options) -> StepModel | Captioner`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Protocol, runtime_checkable

from aacsel.api.clips import Audio

if TYPE_CHECKING:
    from torch import Tensor


class Vocabulary(Protocol):
    @property
    def fingerprint(self) -> str:
        """Equal only where every token id means the same; equal sizes prove nothing."""

    @property
    def end_token(self) -> int: ...

    def decode(self, tokens: Sequence[int]) -> str: ...


class Hypotheses(Protocol):
    """Captions in the making, one per row, with the model's cache for them."""

    def next_log_probs(self) -> Tensor:
        """[rows, vocabulary] normalised log-probabilities. Called once per step."""

    def extend(self, rows: Tensor, tokens: Tensor) -> None:
        """Make row i the old row `rows[i]` followed by `tokens[i]`. Rows may repeat or drop out."""


@runtime_checkable
class StepModel(Protocol):
    """A model that can be decoded token by token, and so can join a token-level ensemble."""

    @property
    def vocabulary(self) -> Vocabulary: ...

    def start(self, clips: Sequence[Audio]) -> Hypotheses:
        """One empty hypothesis per clip. Clips come at any sample rate and length."""


@runtime_checkable
class Captioner(Protocol):
    """A model that only returns text. It joins ensembles at caption level."""

    def caption(self, clips: Sequence[Audio]) -> Sequence[str]: ...
