"""Pre-training on augmented waveforms, and fine-tuning on a frozen encoder's features."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from random import Random

import torch
from torch import Tensor, nn
from torch.nn import functional

from aacsel.models.cnn14_bart import IGNORED, Cnn14Bart
from aacsel.training.augment import pair_mix, spec_augment
from aacsel.training.examples import Examples
from aacsel.training.stages import CrossEntropy, Finetune, Pretrain
from aacsel.training.synonyms import substitute
from aacsel.training.thesaurus import load_thesaurus


def language_parameters(model: Cnn14Bart) -> list[nn.Parameter]:
    """Everything but the CNN14."""
    return [*model.projection.parameters(), *model.bart.parameters()]


class _CaptionObjective:
    """An example is one caption of one clip."""

    def __init__(self, model: Cnn14Bart, examples: Examples, stage: CrossEntropy) -> None:
        self._model, self._smoothing = model.train(), stage.label_smoothing
        self._pairs = [
            (index, caption)
            for index, clip in enumerate(examples.clips)
            for caption in clip.captions
        ]
        self.size = len(self._pairs)
        self.parameters = language_parameters(model)

    def _unpack(self, batch: Sequence[int]) -> tuple[list[int], list[str]]:
        return [self._pairs[i][0] for i in batch], [self._pairs[i][1] for i in batch]

    def _caption_loss(
        self, features: Sequence[Tensor], captions: Sequence[str]
    ) -> tuple[Tensor, dict[str, float]]:
        tokens = [self._model.vocabulary.encode(caption) for caption in captions]
        logits, targets = self._model.teacher_forced(*self._model.memory(features), tokens)
        real = targets != IGNORED
        loss = functional.cross_entropy(
            logits[real], targets[real], label_smoothing=self._smoothing
        )
        return loss, {"loss": loss.item()}


class PretrainObjective(_CaptionObjective):
    def __init__(
        self, model: Cnn14Bart, examples: Examples, stage: Pretrain, random: Random
    ) -> None:
        super().__init__(model, examples, stage)
        self._examples, self._stage, self._random = examples, stage, random
        options = stage.spec_augment
        self._augment = options and partial(spec_augment, options=options, random=random)
        model.encoder.train(not stage.freeze_encoder)
        if not stage.freeze_encoder:
            self.parameters += model.encoder.parameters()

    def loss(self, batch: Sequence[int]) -> tuple[Tensor, dict[str, float]]:
        clips, captions = self._unpack(batch)
        waves = [self._examples.wave(index) for index in clips]
        if self._stage.pairmix:
            waves, captions = pair_mix(waves, captions, self._stage.pairmix, self._random)
        with torch.set_grad_enabled(not self._stage.freeze_encoder):
            features = self._model.encoder(waves, self._augment)
        return self._caption_loss(features, captions)


class FinetuneObjective(_CaptionObjective):
    def __init__(
        self, model: Cnn14Bart, examples: Examples, stage: Finetune, random: Random
    ) -> None:
        super().__init__(model, examples, stage)
        self._substitute = stage.synonyms and partial(
            substitute,
            share=stage.synonyms.share,
            thesaurus=load_thesaurus(stage.synonyms.source),
            random=random,
        )
        self._features = examples.features(model.encoder)

    def loss(self, batch: Sequence[int]) -> tuple[Tensor, dict[str, float]]:
        clips, captions = self._unpack(batch)
        features = [self._features[index].to(self._model.bart.device) for index in clips]
        return self._caption_loss(
            features, self._substitute(captions) if self._substitute else captions
        )
