"""What a backend loads. Its target is `load(path, device, options) -> StepModel | Captioner`."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Protocol, runtime_checkable

from aacsel.api.clips import Audio

if TYPE_CHECKING:
    from torch import Tensor, nn


class Vocabulary(Protocol):
    """With an optional `encode(text) -> Sequence[int]`, its model can judge any caption."""

    @property
    def fingerprint(self) -> str:
        """Equal only where every token id means the same; equal sizes prove nothing."""

    @property
    def end_token(self) -> int: ...

    def decode(self, tokens: Sequence[int]) -> str: ...


class Hypotheses(Protocol):
    """Captions in the making, one per row, with the model's cache for them.

    It may also have either of these methods.

    - `extend_clips(rows, tokens, clips)` is called in place of `extend`. The list `clips` holds the
      clip of each new row, by its place in `start`, so that the model need not ask the device.
      `rows` is None where each row stays in its place. The search then waits for the device only
      now and then, and so extends a finished caption for a few more steps.
    - `next_scores(beams)` is called by beam search in place of `next_log_probs`. It gives the
      log-probabilities after the model's own penalties, for a search with so many beams.
    """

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
    """A model that only returns text. It joins ensembles at caption level.

    It may also have either of these methods. A log-probability is the mean per token, with the end
    token, or NaN where it is unknown.

    - `caption_lists(clips, n_best, samples)` gives each clip a list of (text, log-probability):
      up to `n_best` captions, best first, and then `samples` sampled ones.
    - `caption_likelihoods(clips, texts)` gives each clip the log-probability of each of its texts.
    """

    def caption(self, clips: Sequence[Audio]) -> Sequence[str]: ...


@dataclass(frozen=True)
class SearchRules:
    """What a published model's own code searches with, so that it gives its own captions."""

    no_repeat: int = 0
    """No run of this many tokens comes twice; 0 allows any."""
    stop_early: bool = False
    """A clip is done with `beam_size` finished captions, even if a better one might follow."""
    counted_prefix: int = 0
    """Forced tokens before the first word that count towards a caption's length."""
    barred: frozenset[int] = frozenset()
    """Tokens that are never chosen. The probabilities of the others stay as they are."""
    barred_first: frozenset[int] = frozenset()
    """Further tokens that no caption starts with."""


@dataclass(frozen=True)
class ModelTraits:
    """The attributes that any model may have, with what is assumed of one that lacks them."""

    max_seconds: float = math.inf
    """The longest clip that it takes."""
    max_tokens: float = math.inf
    """The longest caption that a step model writes."""
    caption_tokens: int = 30
    """Where a step model's caption is cut, unless the user sets `max_tokens`."""
    precision: str = "float32"
    """What its weights were loaded as, and so what it runs at unless the user sets another."""
    size: float = math.inf
    """Its number of parameters. A tiny model runs on one thread."""
    search_rules: SearchRules = SearchRules()
    feature_shape: tuple[int, int] | None = None
    """The most steps and the width of the stored features that it takes, as `Audio.features`."""
    needs_samples: bool = True
    """If not, no audio is read for it, and `Audio.samples` is empty."""
    max_hypotheses: float = math.inf
    """How many rows a step model has memory for. One clip's beams or samples are never parted."""

    @classmethod
    def of(cls, model: object) -> ModelTraits:
        found = {field.name: getattr(model, field.name, None) for field in fields(cls)}
        # A plugin may use these names for something else.
        if not isinstance(found["search_rules"], SearchRules):
            del found["search_rules"]
        if found["precision"] != "bfloat16":
            del found["precision"]
        return cls(**{name: value for name, value in found.items() if value is not None})


class Run:
    """What a model may ask of the captioning that it is part of. See `current_run`.

    This class stands for no run, as when a model is called directly: it converts and keeps nothing.
    """

    precision: str = "float32"
    """What the user asked for: float32, bfloat16 or int8."""

    def linear(self, layer: nn.Linear, x: Tensor) -> Tensor:
        """`layer` on [rows, inputs] at `precision`. The layer keeps its own weights."""
        return layer.forward(x)

    def features(
        self,
        encoder: str | None,
        clips: Sequence[Audio],
        encode: Callable[[Sequence[Audio]], Sequence[Tensor]],
        device: str = "cpu",
    ) -> list[Tensor]:
        """A tensor per clip, on `device`. `encode` gets only the clips that have none yet, in
        batches of like length that suit the device.

        Models that name the same `encoder` share the tensors, also through the disk cache. So the
        name must change with the encoder's weights and code, and the tensors must not be edited.
        Those of the encoder None are not shared.
        """
        return [features.to(device) for features in encode(clips)]

    @contextmanager
    def batch(self) -> Iterator[None]:
        """Be the current run. aacsel does this around each batch of clips."""
        token = _current.set(self)
        try:
            yield
        finally:
            _current.reset(token)


_current: ContextVar[Run | None] = ContextVar("run", default=None)


def current_run() -> Run:
    """The run that is calling a model's `start` or `caption`, or its hypotheses."""
    return _current.get() or Run()
