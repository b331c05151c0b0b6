"""A token-level ensemble. It is itself a step model, so the search knows nothing of ensembles."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace

import torch
from torch import Tensor

from aacsel.api import AacselError, Audio, Hypotheses, ModelTraits, SearchRules, StepModel
from aacsel.decoding.options import Average
from aacsel.decoding.search import beam_scores
from aacsel.models.checked import described
from aacsel.support.spelling import setting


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
        traits = [ModelTraits.of(member) for member in members]
        self.size = max(one.size for one in traits)
        self.max_seconds = min(one.max_seconds for one in traits)
        self.max_tokens = min(one.max_tokens for one in traits)
        shapes = [one.feature_shape for one in traits if one.feature_shape]
        if len({width for _, width in shapes}) > 1:
            raise AacselError("The models take stored features of different widths.")
        self.feature_shape = min(shapes, default=None)
        self.needs_samples = any(one.needs_samples for one in traits)
        # The members share one device's memory.
        load = sum(1 / max(one.max_hypotheses, 1) for one in traits)
        self.max_hypotheses = 1 / load if load else math.inf
        self.caption_tokens = max(one.caption_tokens for one in traits)
        precisions = {one.precision for one in traits}
        self.precision = precisions.pop() if len(precisions) == 1 else "float32"
        self.search_rules = _joint_rules([one.search_rules for one in traits])

    def start(self, clips: Sequence[Audio]) -> Hypotheses:
        started = [member.start(clips) for member in self._members]
        return _JointHypotheses(started, self._weights, self._average, self._members)


def _joint_rules(rules: Sequence[SearchRules]) -> SearchRules:
    """A token that any member bars is barred. The other rules hold if all members have them."""
    barring = SearchRules(
        barred=frozenset().union(*(one.barred for one in rules)),
        barred_first=frozenset().union(*(one.barred_first for one in rules)),
    )
    joint = {replace(r, barred=barring.barred, barred_first=barring.barred_first) for r in rules}
    return joint.pop() if len(joint) == 1 else barring


class _JointHypotheses:
    def __init__(
        self,
        members: Sequence[Hypotheses],
        weights: Sequence[float],
        average: Average,
        models: Sequence[StepModel],
    ) -> None:
        self._members, self._weights, self._average = members, weights, average
        self._models = models
        if all(hasattr(member, "extend_clips") for member in members):
            self.extend_clips = self._extend_clips

    def next_log_probs(self) -> Tensor:
        return self._mean(member.next_log_probs() for member in self._members)

    def next_scores(self, beams: int) -> Tensor:
        return self._mean(beam_scores(member, beams) for member in self._members)

    def _mean(self, tables: Iterable[Tensor]) -> Tensor:
        """Members join a running total, so memory does not grow with their number."""
        terms = map(self._weighted, tables, self._weights)
        total = next(terms)
        for index, term in enumerate(terms, 1):
            if term.shape != total.shape:
                names = [described(f"member {i + 1}", self._models[i]) for i in (0, index)]
                raise AacselError(
                    f"The vocabularies of {names[0]} and {names[1]} have one fingerprint, but "
                    f"{total.shape[1]} and {term.shape[1]} tokens. "
                    f"Use {setting('method', 'consensus')}."
                )
            join = torch.logaddexp if self._average == "probabilities" else torch.add
            join(total, term.to(total.device), out=total)
        return total if self._average == "probabilities" else total.log_softmax(dim=-1)

    def _weighted(self, log_probs: Tensor, weight: float) -> Tensor:
        log_probs = log_probs.detach()
        if self._average == "probabilities":
            return log_probs + (math.log(weight) if weight else -math.inf)
        return log_probs * weight

    def extend(self, rows: Tensor, tokens: Tensor) -> None:
        for member in self._members:
            member.extend(rows, tokens)

    def _extend_clips(self, rows: Tensor | None, tokens: Tensor, clips: Sequence[int]) -> None:
        for member in self._members:
            member.extend_clips(rows, tokens, clips)  # type: ignore[attr-defined]
