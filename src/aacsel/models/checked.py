"""Check what a plugin's model returns as it runs, so that the error names the plugin."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from numbers import Integral
from typing import Any

import torch
from torch import Tensor

from aacsel.api import AacselError, Audio, Captioner, Component, Hypotheses, StepModel
from aacsel.plugins import registry

# Room for a softmax that was taken in half precision.
_SUM_TOLERANCE = 0.03


def checked(model: StepModel | Captioner, backend: Component) -> StepModel | Captioner:
    kind = _CheckedStepModel if isinstance(model, StepModel) else _CheckedCaptioner
    return kind(model, backend)


def described(name: str, model: object) -> str:
    """A member's name in a message, with the plugin that its model comes from."""
    return f"{name} (the {registry.named(model.backend)})" if isinstance(model, _Checked) else name


def _fault(backend: Component, what: str) -> AacselError:
    return AacselError(f"The {registry.named(backend)} {what}. Report this to its authors.")


class _Checked:
    def __init__(self, inner: Any, backend: Component) -> None:
        self._inner, self.backend = inner, backend

    def __getattr__(self, name: str) -> Any:
        """Its optional parts, such as `max_seconds`."""
        found = getattr(self._inner, name)
        check: Callable[..., object] | None = getattr(type(self), f"_checked_{name}", None)
        if not (check and callable(found)):
            return found

        def optional_method(*arguments: Any) -> object:
            with registry.isolated(self.backend):
                return check(self, found(*arguments), *arguments)

        return optional_method


class _CheckedCaptioner(_Checked):
    def caption(self, clips: Sequence[Audio]) -> list[str]:
        with registry.isolated(self.backend):
            given = self._inner.caption(clips)
            if given is None or isinstance(given, str | dict):
                raise _fault(self.backend, f"returned a {type(given).__name__}, not a list")
            captions = list(given)
        if len(captions) != len(clips):
            raise _fault(self.backend, f"returned {len(captions)} captions for {len(clips)} clips")
        for caption in captions:
            if not isinstance(caption, str):
                raise _fault(self.backend, f"returned a {type(caption).__name__} as a caption")
        return captions

    def _checked_caption_lists(
        self, given: Any, clips: Sequence[Audio], *_: int
    ) -> list[list[tuple[str, float]]]:
        lists = [[(text, self._log_prob(value)) for text, value in one] for one in given]
        are_texts = all(isinstance(text, str) for one in lists for text, _ in one)
        if len(lists) != len(clips) or not all(lists) or not are_texts:
            raise _fault(self.backend, "did not give each clip a list of (text, log-probability)")
        return lists

    def _checked_caption_likelihoods(
        self, given: Any, _: Sequence[Audio], texts: Sequence[Sequence[str]]
    ) -> list[list[float]]:
        values = [[self._log_prob(value) for value in one] for one in given]
        if [*map(len, values)] != [*map(len, texts)]:
            raise _fault(self.backend, "did not give a log-probability for each text")
        return values

    def _log_prob(self, value: Any) -> float:
        if (number := math.nan if value is None else float(value)) > _SUM_TOLERANCE:
            raise _fault(self.backend, f"returned {number:.3g} as a log-probability")
        return number


class _CheckedVocabulary(_Checked):
    def __init__(self, inner: Any, backend: Component) -> None:
        super().__init__(inner, backend)
        self.fingerprint, self.end_token = inner.fingerprint, inner.end_token
        if not isinstance(self.fingerprint, str) or not self.fingerprint:
            raise _fault(backend, "has a vocabulary whose fingerprint is not a text")
        if not isinstance(self.end_token, Integral) or self.end_token < 0:
            raise _fault(backend, f"has a vocabulary whose end token is {self.end_token!r}")

    def decode(self, tokens: Sequence[int]) -> str:
        with registry.isolated(self.backend):
            text = self._inner.decode(tokens)
        if not isinstance(text, str):
            raise _fault(self.backend, f"decoded tokens to a {type(text).__name__}, not a text")
        return text

    def _checked_encode(self, given: Any, _: str) -> list[int]:
        tokens = list(given)
        if not all(isinstance(token, Integral) and int(token) >= 0 for token in tokens):
            raise _fault(self.backend, "did not encode a text to a list of token numbers")
        return [int(token) for token in tokens]


class _CheckedStepModel(_Checked):
    def __init__(self, inner: Any, backend: Component) -> None:
        super().__init__(inner, backend)
        with registry.isolated(backend):
            self.vocabulary = _CheckedVocabulary(inner.vocabulary, backend)

    def start(self, clips: Sequence[Audio]) -> Hypotheses:
        with registry.isolated(self.backend):
            hypotheses = self._inner.start(clips)
        return _CheckedHypotheses(hypotheses, self.backend, len(clips), self.vocabulary.end_token)


class _CheckedHypotheses(_Checked):
    def __init__(self, inner: Hypotheses, backend: Component, rows: int, end: int) -> None:
        super().__init__(inner, backend)
        self._rows, self._end = rows, end
        self._tokens: int | None = None

    def _checked_extend_clips(self, _: None, rows: object, tokens: Tensor, clips: object) -> None:
        self._rows = len(tokens)

    def _checked_next_scores(self, given: Tensor, _: int) -> Tensor:
        return given.float()

    def next_log_probs(self) -> Tensor:
        with registry.isolated(self.backend):
            log_probs: Tensor = self._inner.next_log_probs()
        if fault := self._fault_of(log_probs):
            raise _fault(self.backend, f"returned {fault}")
        return log_probs.float()

    def _fault_of(self, log_probs: object) -> str | None:
        if not isinstance(log_probs, Tensor) or not log_probs.is_floating_point():
            kind = getattr(log_probs, "dtype", "") if isinstance(log_probs, Tensor) else ""
            return f"a {kind or type(log_probs).__name__}, not a float tensor of log-probabilities"
        shape = list(log_probs.shape)
        if len(shape) != 2 or shape != [self._rows, self._tokens or shape[1]]:
            expected = f"[{self._rows}, {self._tokens or 'vocabulary'}]"
            return f"log-probabilities of shape {shape}, where {expected} was due"
        self._tokens = shape[1]
        if self._end >= self._tokens:
            return f"{self._tokens} log-probabilities, though its end token is {self._end}"
        sums = log_probs.float().logsumexp(dim=1)
        if sums.abs().max() <= _SUM_TOLERANCE:
            return None
        if (log_probs.isnan() | log_probs.isposinf()).any() or sums.isneginf().any():
            return "log-probabilities that are not finite"
        worst = torch.exp(sums[sums.abs().argmax()].double())
        return f"log-probabilities that are not normalised (they sum to {worst:.3g}, not 1)"

    def extend(self, rows: Tensor, tokens: Tensor) -> None:
        self._rows = len(rows)
        with registry.isolated(self.backend):
            self._inner.extend(rows, tokens)
