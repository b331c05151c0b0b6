"""A token-level ensemble. It is itself a step model, so the search knows nothing of ensembles."""

from __future__ import annotations

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from aacsel.api import AacselError, Audio, Hypotheses, StepModel
from aacsel.decoding.options import Average


class TokenEnsemble:
    def __init__(
        self, members: Sequence[StepModel], weights: Sequence[float], average: Average
    ) -> None:
        if len({member.vocabulary.fingerprint for member in members}) != 1:
            raise AacselError("Models can share a search only if they share a vocabulary.")
        self._members = members
        self._weights = [weight / sum(weights) for weight in weights]
        self._average = average
        self.vocabulary = members[0].vocabulary
        self.size = max(getattr(member, "size", math.inf) for member in members)
        self.max_seconds = min(getattr(member, "max_seconds", math.inf) for member in members)
        self.max_tokens = min(getattr(member, "max_tokens", math.inf) for member in members)

    def start(self, clips: Sequence[Audio]) -> Hypotheses:
        started = [member.start(clips) for member in self._members]
        return _JointHypotheses(started, self._weights, self._average)


class _JointHypotheses:
    def __init__(
        self, members: Sequence[Hypotheses], weights: Sequence[float], average: Average
    ) -> None:
        self._members, self._weights, self._average = members, weights, average

    def next_log_probs(self) -> Tensor:
        log_probs = torch.stack([member.next_log_probs() for member in self._members])
        weights = log_probs.new_tensor(self._weights)[:, None, None]
        if self._average == "probabilities":
            return (log_probs + weights.log()).logsumexp(dim=0)
        return (log_probs * weights).sum(dim=0).log_softmax(dim=-1)

    def extend(self, rows: Tensor, tokens: Tensor) -> None:
        for member in self._members:
            member.extend(rows, tokens)
