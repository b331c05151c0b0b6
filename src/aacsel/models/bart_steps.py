"""Run a transformers BART decoder one token at a time, with a key-value cache.

This reads the decoder's layers directly. Their names are fixed by the published checkpoints,
while transformers' cache classes change between releases and cost more than a small model's step.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

_POSITION_OFFSET = 2
KeysAndValues = tuple[Tensor, Tensor]


class BartHypotheses:
    """The `Hypotheses` of a BART without dropout. Call it with gradients off."""

    def __init__(self, bart: Any, memory: Tensor, mask: Tensor, prefix: Sequence[int]) -> None:
        """`memory` is the encoder's [clips, steps, width] output; `mask` marks its real steps."""
        self._bart = bart
        self._decoder = bart.model.decoder
        self._heads: int = bart.config.decoder_attention_heads
        self._mask = mask[:, None, None, :]
        self._audio = [self._project(layer.encoder_attn, memory) for layer in self._decoder.layers]
        self._past: list[KeysAndValues] = []
        self._clip_of_row = torch.arange(len(memory), device=memory.device)
        self._position = 0
        for token in prefix:
            self._read(torch.full_like(self._clip_of_row, token))

    def next_log_probs(self) -> Tensor:
        logits = self._bart.lm_head(self._hidden) + self._bart.final_logits_bias
        return functional.log_softmax(logits.float(), dim=-1)

    def extend(self, rows: Tensor, tokens: Tensor) -> None:
        self._past = [(keys[rows], values[rows]) for keys, values in self._past]
        clips = self._clip_of_row[rows]
        # Beams of one clip swap rows at every step, but they all attend to the same audio.
        if not torch.equal(clips, self._clip_of_row):
            self._audio = [(keys[rows], values[rows]) for keys, values in self._audio]
            self._mask, self._clip_of_row = self._mask[rows], clips
        self._read(tokens)

    def _read(self, tokens: Tensor) -> None:
        decoder = self._decoder
        position = decoder.embed_positions.weight[self._position + _POSITION_OFFSET]
        x = decoder.layernorm_embedding(decoder.embed_tokens(tokens[:, None]) + position)
        past = []
        for index, layer in enumerate(decoder.layers):
            keys, values = self._project(layer.self_attn, x)
            if self._past:
                keys = torch.cat([self._past[index][0], keys], dim=2)
                values = torch.cat([self._past[index][1], values], dim=2)
            past.append((keys, values))
            x = layer.self_attn_layer_norm(x + self._attend(layer.self_attn, x, past[-1], None))
            heard = self._attend(layer.encoder_attn, x, self._audio[index], self._mask)
            x = layer.encoder_attn_layer_norm(x + heard)
            x = layer.final_layer_norm(x + layer.fc2(layer.activation_fn(layer.fc1(x))))
        self._past, self._hidden = past, x[:, 0]
        self._position += 1

    def _by_head(self, x: Tensor) -> Tensor:
        """[rows, steps, width] to [rows, heads, steps, width / heads]."""
        return x.view(*x.shape[:2], self._heads, -1).transpose(1, 2)

    def _project(self, attention: Any, x: Tensor) -> KeysAndValues:
        return self._by_head(attention.k_proj(x)), self._by_head(attention.v_proj(x))

    def _attend(self, attention: Any, x: Tensor, seen: KeysAndValues, mask: Tensor | None) -> Any:
        queries = self._by_head(attention.q_proj(x))
        mixed = functional.scaled_dot_product_attention(queries, *seen, attn_mask=mask)
        return attention.out_proj(mixed.transpose(1, 2).flatten(2))
