"""aacsel's own model, an audio encoder and a BART, as a `Trainable`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence
from torch.utils.checkpoint import checkpoint

from aacsel.api import Hypotheses, ModelTraits
from aacsel.api.training import Augment
from aacsel.models.caption_model import CaptionModel, Standardiser
from aacsel.models.card import WEIGHTS_FILE
from aacsel.models.checkpoint import load_weights, save_model
from aacsel.models.encoders.base import valid_steps


class TrainableBart(nn.Module):
    """Nothing here reads a tensor's values, so a step never waits for the device."""

    def __init__(self, model: CaptionModel) -> None:
        super().__init__()
        # The parts are its own children, so that weights have the names of the model's files.
        self.encoder, self.projection, self.bart = model.encoder, model.projection, model.bart
        self._model, self.vocabulary = (model,), model.vocabulary
        self.sample_rate = model.encoder.sample_rate if model.needs_samples else 0
        vars(self).update(vars(ModelTraits.of(model)))

    @property
    def captioner(self) -> CaptionModel:
        return self._model[0]

    @property
    def unfitted_standardiser(self) -> Standardiser | None:
        first = self.projection[0]
        return first if isinstance(first, Standardiser) and not first.fitted else None

    def checkpoint_layers(self) -> None:
        """transformers' own switch has no effect in eval mode, where SCST trains."""
        for layer in (*self.bart.model.encoder.layers, *self.bart.model.decoder.layers):
            layer.forward = partial(checkpoint, layer.forward, use_reentrant=False)

    def encode(self, waves: Sequence[Tensor], augment: Augment | None = None) -> list[Tensor]:
        if augment or torch.is_grad_enabled():
            return list(self.encoder(waves, augment))
        return self.encoder.infer(waves)

    def logits(
        self, features: Sequence[Tensor], captions: Sequence[Sequence[Sequence[int]]]
    ) -> Tensor:
        memory, mask = self._memory(features)
        rows, prefix = [*chain(*captions)], self.vocabulary.prefix
        if len(rows) > len(captions):
            clips = self._sent([clip for clip, own in enumerate(captions) for _ in own])
            memory, mask = memory[clips], mask[clips]
        width = len(prefix) - 1 + max(map(len, rows))
        padding = [self.vocabulary.pad_token] * width
        inputs = self._sent([[*prefix, *row[:-1], *padding][:width] for row in rows])
        causal = mask.new_ones(1, width, width).tril()
        states = self.bart.model.decoder(
            input_ids=inputs,
            attention_mask=_additive(causal).expand(len(rows), -1, -1, -1),
            encoder_hidden_states=memory,
            encoder_attention_mask=_additive(mask[:, None]),
            use_cache=False,
        ).last_hidden_state
        # Padding gets no logits, which are the largest tensor of a step.
        starts = range(len(prefix) - 1, len(rows) * width, width)
        real = [start + i for start, row in zip(starts, rows, strict=True) for i in range(len(row))]
        chosen = states.flatten(0, 1)[self._sent(real)]
        logits: Tensor = self.bart.lm_head(chosen).float() + self.bart.final_logits_bias
        return logits

    def hypotheses(self, features: Sequence[Tensor]) -> Hypotheses:
        return self.captioner.hypotheses(*self._memory(features))

    def trained_parameters(self, encoder: bool) -> Iterator[nn.Parameter]:
        parts = [self.encoder] * encoder + [self.projection, self.bart]
        return chain.from_iterable(part.parameters() for part in parts)

    def save(self, folder: Path) -> None:
        save_model(self.captioner, folder)

    def restore(self, folder: Path) -> None:
        load_weights(self.captioner, folder / WEIGHTS_FILE)

    def _memory(self, features: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        """What the decoder attends to, [clips, steps, width], and the mask of its real steps."""
        padded = pad_sequence(list(features), batch_first=True)
        mask = valid_steps(self._sent([len(clip) for clip in features]), padded.shape[1])
        encoded = self.bart.model.encoder(
            inputs_embeds=self.projection(padded), attention_mask=_additive(mask[:, None])
        )
        return encoded.last_hidden_state, mask

    def _sent(self, values: Sequence[object]) -> Tensor:
        return torch.tensor(values).to(self.bart.device, non_blocking=True)


def _additive(mask: Tensor) -> Tensor:
    """For a [rows, queries, keys] mask. To build its own, transformers would read the device."""
    return torch.where(mask, 0.0, -torch.inf)[:, None]
