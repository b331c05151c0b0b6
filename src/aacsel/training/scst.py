"""Self-critical sequence training (Rennie et al., 2017), and its anchors."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from random import Random

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from aacsel.api import Clip, ModelTraits
from aacsel.decoding.guard import fault_levels
from aacsel.decoding.search import roll_out
from aacsel.scoring.ngrams import Floats
from aacsel.scoring.tokenizer import prepare
from aacsel.training.batches import Row
from aacsel.training.model import Model, forced, tokens_of
from aacsel.training.objectives import Objective, trained_by
from aacsel.training.reward import Reward
from aacsel.training.stages import Scst


def advantages(rewards: Tensor, baseline: str) -> Tensor:
    """[clips, samples] rewards above the baseline. A greedy caption's is the last column."""
    if baseline == "greedy":
        return rewards[:, :-1] - rewards[:, -1:]
    mean_of_others = (rewards.sum(dim=1, keepdim=True) - rewards) / (rewards.shape[1] - 1)
    return rewards - mean_of_others


def policy_loss(logits: Tensor, targets: Tensor, advantage: Tensor, lengths: list[int]) -> Tensor:
    """Its gradient is REINFORCE's: minus the mean of advantage x the caption's log-probability."""
    by_token = advantage.repeat_interleave(torch.tensor(lengths))
    token_losses = functional.cross_entropy(logits, targets, reduction="none")
    return (token_losses * by_token.to(logits.device, non_blocking=True)).sum() / len(lengths)


def divergence(logits: Tensor, start_logits: Tensor) -> Tensor:
    """KL(policy || start), summed over tokens. Each term is exact, over the whole vocabulary."""
    ours, theirs = logits.log_softmax(dim=1), start_logits.log_softmax(dim=1)
    return (ours.exp() * (ours - theirs)).sum()


def estimated_figures(stage: Scst, reward: Reward) -> tuple[str, ...]:
    parts = reward.scorer.estimated
    total = ["reward"] if stage.fluency_penalty or parts else []
    return (*total, "flagged", *parts)


class ScstObjective(Objective):
    """An example is one clip. The encoder is frozen."""

    def __init__(self, model: Model, clips: Sequence[Clip], stage: Scst) -> None:
        super().__init__(model, stage)
        # Dropout stays off, so that the gradient is for the very policy that was sampled.
        model.eval()
        self._stage, self._most_tokens = stage, ModelTraits.of(model).max_tokens
        captioned = [index for index, clip in enumerate(clips) if clip.captions]
        self._clips, self._reward = clips, Reward(stage, [clips[index] for index in captioned])
        self._references_of = {clip: place for place, clip in enumerate(captioned)}
        self.examples = [Row((index,)) for index in captioned]
        self._scores_shown = [*self._reward.weights]
        self.figures = ("reward", "flagged", *self._scores_shown)
        self.estimated = estimated_figures(stage, self._reward)
        if stage.anchor:
            self.figures += (stage.anchor.loss.replace("-", "_"),)
        if stage.anchor and stage.anchor.loss == "kl":
            # A resumed stage is set up before its checkpoint is read, so this is its start too.
            self._start = [(part, part.detach().clone()) for part in trained_by(stage, model)]

    def loss(self, rows: Sequence[Row], inputs: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        stage, anchor, device = self._stage, self._stage.anchor, inputs[0].device
        rolled = self._roll_out(rows, inputs)
        sampled = [captions[: stage.samples] for captions in rolled]
        if anchor and anchor.loss == "kl":  # A GPU works on this while the rewards are computed.
            with self._start_weights():
                start_logits = self.model.logits(inputs, sampled).float() / stage.temperature
        logits, targets = forced(self.model, inputs, sampled)
        logits = logits / stage.temperature
        rewards, *shown = self._rewards(rows, rolled, device)
        advantage = advantages(torch.tensor(rewards).float(), stage.baseline).flatten()
        lengths = [len(tokens) for captions in sampled for tokens in captions]
        loss = policy_loss(logits, targets, advantage, lengths) * len(rows)
        sums = [values[:, : stage.samples].sum() / stage.samples for values in (rewards, *shown)]
        figures = torch.tensor(sums, dtype=torch.float32).to(device, non_blocking=True)
        if anchor is None:
            return loss, figures
        if anchor.loss == "kl":
            distance = divergence(logits, start_logits) / stage.samples
        else:
            distance = self._cross_entropy(rows, inputs)
        return loss + anchor.weight * distance, torch.cat([figures, distance.detach()[None]])

    @contextmanager
    def _start_weights(self) -> Iterator[None]:
        """The model as the stage found it. Only trained weights are held twice, as an adapter's.

        Turning an adapter off would anchor to the base, without what earlier stages taught it.
        """
        present = [part.data for part, _ in self._start]
        for part, start in self._start:
            part.data = start
        try:
            with torch.no_grad():
                yield
        finally:
            for (part, _), data in zip(self._start, present, strict=True):
                part.data = data
            torch.clear_autocast_cache()

    def _cross_entropy(self, rows: Sequence[Row], features: Sequence[Tensor]) -> Tensor:
        """Of one reference for each clip, summed over tokens as the policy's loss is."""
        texts = (Random(row.seed).choice(self._clips[row.clips[0]].captions) for row in rows)
        tokens = [[tokens_of(self.model, text, self._most_tokens)] for text in texts]
        return functional.cross_entropy(*forced(self.model, features, tokens), reduction="sum")

    def _roll_out(self, rows: Sequence[Row], features: Sequence[Tensor]) -> list[list[list[int]]]:
        stage, greedy = self._stage, self._stage.baseline == "greedy"
        longest = int(min(stage.max_tokens, self._most_tokens))
        shape = (stage.samples + greedy, longest)
        draws = [torch.rand(shape, generator=torch.Generator().manual_seed(r.seed)) for r in rows]
        with torch.no_grad():
            rolled = roll_out(
                self.model.hypotheses(features),
                self.model.vocabulary.end_token,
                longest,
                samples=stage.samples,
                greedy=greedy,
                draws=torch.cat(draws),
                temperature=stage.temperature,
            )
        # Mixed precision would reuse the weights that it cast here, which carry no gradient.
        torch.clear_autocast_cache()
        return [[tokens for tokens, _ in captions] for captions in rolled]

    def _rewards(
        self, rows: Sequence[Row], rolled: Sequence[Sequence[list[int]]], device: torch.device
    ) -> list[Floats]:
        """[clips, captions] rewards, flags, and the scores that are logged."""
        vocabulary = self.model.vocabulary
        captions = [tokens for clip in rolled for tokens in clip]
        texts = [vocabulary.decode(tokens) for tokens in captions]
        ended = [tokens[-1] == vocabulary.end_token for tokens in captions]
        clips = [self._references_of[row.clips[0]] for row in rows for _ in rolled[0]]
        # A metric may run a model of its own.
        with torch.no_grad(), torch.autocast(device.type, enabled=False):
            rewards, scores = self._reward(texts, ended, clips)
        flagged = (fault_levels([*map(prepare, texts)]) > 0).astype(np.float64)
        # A reward below zero must not gain from losing a share.
        rewards = rewards * (1 - self._stage.fluency_penalty * flagged * np.sign(rewards))
        shown = (scores[name] for name in self._scores_shown)
        return [values.reshape(len(rows), -1) for values in (rewards, flagged, *shown)]
