"""Self-critical sequence training (Rennie et al., 2017), and its anchors."""

from __future__ import annotations

from collections.abc import Sequence
from copy import deepcopy
from random import Random

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from aacsel.api import Clip
from aacsel.decoding.search import roll_out
from aacsel.models.caption_model import IGNORED, CaptionModel
from aacsel.scoring.estimates.fluency import faults
from aacsel.scoring.ngrams import Floats
from aacsel.scoring.tokenizer import prepare
from aacsel.training.batches import Row
from aacsel.training.objectives import Objective
from aacsel.training.reward import Reward
from aacsel.training.stages import Scst


def advantages(rewards: Tensor, baseline: str) -> Tensor:
    """[clips, samples] rewards above the baseline. A greedy caption's is the last column."""
    if baseline == "greedy":
        return rewards[:, :-1] - rewards[:, -1:]
    mean_of_others = (rewards.sum(dim=1, keepdim=True) - rewards) / (rewards.shape[1] - 1)
    return rewards - mean_of_others


def policy_loss(logits: Tensor, targets: Tensor, advantage: Tensor) -> Tensor:
    """Its gradient is REINFORCE's: minus the mean of advantage x the caption's log-probability."""
    real = targets != IGNORED
    token_losses = functional.cross_entropy(logits, targets[real], reduction="none")
    return (token_losses * advantage[:, None].expand_as(real)[real]).sum() / len(targets)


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

    def __init__(self, model: CaptionModel, clips: Sequence[Clip], stage: Scst) -> None:
        # Dropout stays off, so that the gradient is for the very policy that was sampled.
        super().__init__(model.eval(), [model.projection, model.bart])
        self._stage = stage
        captioned = [index for index, clip in enumerate(clips) if clip.captions]
        self._clips, self._reward = clips, Reward(stage, [clips[index] for index in captioned])
        self._references_of = {clip: place for place, clip in enumerate(captioned)}
        self.examples = [Row((index,)) for index in captioned]
        self._scores_shown = [*self._reward.weights] if stage.reward else []
        self.figures = ("reward", "flagged", *self._scores_shown)
        self.estimated = estimated_figures(stage, self._reward)
        if stage.anchor:
            self.figures += (stage.anchor.loss.replace("-", "_"),)
        if stage.anchor and stage.anchor.loss == "kl":
            # A resumed stage is set up before its checkpoint is read, so this is its start too.
            kept = {id(part): part for part in (model.encoder, model.vocabulary)}
            # In a tuple it is no submodule, so it is neither trained nor saved.
            self._start = (deepcopy(model, kept).requires_grad_(False),)

    def loss(self, rows: Sequence[Row], inputs: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        model, samples = self.model, self._stage.samples
        memory, mask = model.memory(inputs)
        rolled = self._roll_out(rows, memory, mask)
        rewards, *shown = self._rewards(rows, rolled, memory.device)
        advantage = advantages(torch.tensor(rewards).float(), self._stage.baseline).flatten()
        sampled = [tokens for clip in rolled for tokens in clip[:samples]]

        def forced(by: CaptionModel, memory: Tensor) -> tuple[Tensor, Tensor]:
            repeated = [one.repeat_interleave(samples, dim=0) for one in (memory, mask)]
            logits, targets = by.teacher_forced(repeated[0], repeated[1], sampled)
            return logits / self._stage.temperature, targets

        logits, targets = forced(model, memory)
        loss = policy_loss(logits, targets, advantage.to(logits.device)) * len(rows)
        sums = [values[:, :samples].sum() / samples for values in (rewards, *shown)]
        if (anchor := self._stage.anchor) is None:
            return loss, loss.new_tensor(sums)
        if anchor.loss == "kl":
            (start,) = self._start
            start_logits, _ = forced(start, start.memory(inputs)[0])
            distance = divergence(logits, start_logits) / samples
        else:
            distance = self._cross_entropy(rows, memory, mask)
        figures = torch.cat([loss.new_tensor(sums), distance.detach()[None]])
        return loss + anchor.weight * distance, figures

    def _cross_entropy(self, rows: Sequence[Row], memory: Tensor, mask: Tensor) -> Tensor:
        """Of one reference for each clip, summed over tokens as the policy's loss is."""
        texts = (Random(row.seed).choice(self._clips[row.clips[0]].captions) for row in rows)
        tokens = [*map(self.model.vocabulary.encode, texts)]
        logits, targets = self.model.teacher_forced(memory, mask, tokens)
        return functional.cross_entropy(logits, targets[targets != IGNORED], reduction="sum")

    def _roll_out(self, rows: Sequence[Row], memory: Tensor, mask: Tensor) -> list[list[list[int]]]:
        stage, greedy = self._stage, self._stage.baseline == "greedy"
        shape = (stage.samples + greedy, stage.max_tokens)
        draws = [torch.rand(shape, generator=torch.Generator().manual_seed(r.seed)) for r in rows]
        with torch.no_grad():
            rolled = roll_out(
                self.model.hypotheses(memory, mask),
                self.model.vocabulary.end_token,
                stage.max_tokens,
                samples=stage.samples,
                greedy=greedy,
                draws=torch.cat(draws),
                temperature=stage.temperature,
            )
        # Mixed precision would reuse the weights that it cast here, which carry no gradient.
        torch.clear_autocast_cache()
        return rolled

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
        reasons = faults([prepare(text).tokens for text in texts], thorough=True)
        flagged = np.array([reason is not None for reason in reasons], np.float64)
        # A reward below zero must not gain from losing a share.
        rewards = rewards * (1 - self._stage.fluency_penalty * flagged * np.sign(rewards))
        shown = (scores[name] for name in self._scores_shown)
        return [values.reshape(len(rows), -1) for values in (rewards, flagged, *shown)]
