"""Self-critical sequence training (Rennie et al., 2017) on a CIDEr-D reward."""

from __future__ import annotations

from collections.abc import Sequence
from random import Random

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from aacsel.api import AacselError
from aacsel.decoding.sampling import roll_out
from aacsel.models.cnn14_bart import IGNORED, Cnn14Bart
from aacsel.scoring.cider import CiderIndex
from aacsel.scoring.ngrams import ClipNGrams
from aacsel.scoring.tokenizer import prepare
from aacsel.training.cross_entropy import language_parameters
from aacsel.training.examples import Examples
from aacsel.training.stages import Scst

# Tokens hold no plain space, so no caption can spell this.
_END_WORD = "end of caption"


class Reward:
    """CIDEr-D with the training set's document frequencies."""

    def __init__(self, references: Sequence[Sequence[str]], *, end_token: bool) -> None:
        if len(references) < 2:
            raise AacselError(
                "SCST needs at least two captioned clips: on one, CIDEr-D is always 0."
            )
        self._ending = (_END_WORD,) if end_token else ()
        tokens = [[prepare(text).tokens + self._ending for text in clip] for clip in references]
        self._index = CiderIndex(ClipNGrams(tokens))

    def __call__(
        self, captions: Sequence[str], ended: Sequence[bool], clips: Sequence[int]
    ) -> NDArray[np.float64]:
        """`ended` is false for a caption that was cut off at the length limit."""
        pairs = zip(captions, ended, strict=True)
        tokens = [prepare(text).tokens + (self._ending if whole else ()) for text, whole in pairs]
        return self._index.score(tokens, np.asarray(clips))


def advantages(rewards: Tensor, baseline: str) -> Tensor:
    """[clips, samples] rewards above the baseline. A greedy caption's is the last column."""
    if baseline == "greedy":
        return rewards[:, :-1] - rewards[:, -1:]
    mean_of_others = (rewards.sum(dim=1, keepdim=True) - rewards) / (rewards.shape[1] - 1)
    return rewards - mean_of_others


def policy_loss(logits: Tensor, targets: Tensor, advantage: Tensor) -> Tensor:
    """Its gradient is REINFORCE's: minus the mean of advantage x the caption's log-probability."""
    surprise = functional.cross_entropy(
        logits.flatten(0, 1), targets.flatten(), ignore_index=IGNORED, reduction="none"
    )
    return (surprise.view(targets.shape).sum(dim=1) * advantage).mean()


class ScstObjective:
    """An example is one clip. The encoder is frozen."""

    def __init__(self, model: Cnn14Bart, examples: Examples, stage: Scst, random: Random) -> None:
        # Dropout stays off, so that the gradient is for the very policy that was sampled.
        self._model, self._stage = model.eval(), stage
        captioned = [index for index, clip in enumerate(examples.clips) if clip.captions]
        references = [examples.clips[index].captions for index in captioned]
        self._reward = Reward(references, end_token=stage.reward_end_token)
        features = examples.features(model.encoder)
        self._features = [features[index] for index in captioned]
        self.size = len(captioned)
        self.parameters = language_parameters(model)

    def loss(self, batch: Sequence[int]) -> tuple[Tensor, dict[str, float]]:
        model, stage, end = self._model, self._stage, self._model.vocabulary.end_token
        memory, mask = model.memory([self._features[i].to(model.bart.device) for i in batch])
        with torch.no_grad():
            rolled = roll_out(
                model.hypotheses(memory, mask),
                end,
                stage.max_tokens,
                samples=stage.samples,
                greedy=stage.baseline == "greedy",
            )
        captions = [tokens for clip in rolled for tokens in clip]
        rewards = self._reward(
            [model.vocabulary.decode(tokens) for tokens in captions],
            [tokens[-1] == end for tokens in captions],
            [index for index in batch for _ in rolled[0]],
        ).reshape(len(batch), -1)
        advantage = advantages(memory.new_tensor(rewards), stage.baseline).flatten()
        logits, targets = model.teacher_forced(
            memory.repeat_interleave(stage.samples, dim=0),
            mask.repeat_interleave(stage.samples, dim=0),
            [tokens for clip in rolled for tokens in clip[: stage.samples]],
        )
        reward = float(rewards[:, : stage.samples].mean())
        return policy_loss(logits, targets, advantage), {"reward": reward}
