"""Run a transformers BART for inference: its encoder at once, its decoder a token at a time.

This reads the layers directly. Their names are fixed by the published checkpoints, while
transformers' cache classes change between releases and cost more than a small model's step.
Activations are [rows, width], with no padding but inside attention. Call it with gradients off.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from aacsel.models.devices import upload

_POSITION_OFFSET = 2
CACHED_POSITIONS = 32
"""The keys and values of so many tokens are allocated at once."""
Apply = Callable[[nn.Linear, Tensor], Tensor]
"""Runs a linear layer, at whatever precision."""


class Grid:
    """Where each row stands in a [clips, width] table."""

    def __init__(self, clips: int, width: int, places: Tensor | None) -> None:
        """`places` is None where the rows fill the table in order."""
        self._clips, self._width, self._places = clips, width, places

    @classmethod
    def of(cls, clip_of_row: Any, device: torch.device) -> Grid:
        """From each row's clip, as the host knows it. Every clip up to the last has a row."""
        counts, rows = np.bincount(clip_of_row), np.arange(len(clip_of_row))
        width, order = int(counts.max()), np.argsort(clip_of_row, kind="stable")
        places = np.empty_like(rows)
        places[order] = rows + np.repeat(
            np.arange(len(counts)) * width - counts.cumsum() + counts, counts
        )
        filled = len(counts) * width == len(rows) and np.array_equal(places, rows)
        return cls(len(counts), width, None if filled else upload(places, device))

    def table(self, x: Tensor) -> Tensor:
        """[rows, values] to [clips, width, values]."""
        if self._places is not None:
            table = x.new_zeros(self._clips * self._width, x.shape[1])
            table[self._places] = x
            x = table
        return x.view(self._clips, self._width, -1)

    def by_head(self, x: Tensor, heads: int) -> Tensor:
        """[rows, values] to [clips, heads, width, values / heads]."""
        return self.table(x).view(self._clips, self._width, heads, -1).transpose(1, 2)

    def rows(self, table: Tensor) -> Tensor:
        """[clips, width, ...] to [rows, values]."""
        x = table.reshape(self._clips * self._width, -1)
        return x if self._places is None else x[self._places]


def _attend(
    attention: Any, x: Tensor, grid: Grid, seen: Sequence[Tensor], mask: Tensor | None, apply: Apply
) -> Tensor:
    queries = grid.by_head(apply(attention.q_proj, x), attention.num_heads)
    mixed = functional.scaled_dot_product_attention(queries, seen[0], seen[1], attn_mask=mask)
    return apply(attention.out_proj, grid.rows(mixed.transpose(1, 2)))


def _keys_and_values(attention: Any, x: Tensor, grid: Grid, apply: Apply) -> list[Tensor]:
    layers = attention.k_proj, attention.v_proj
    return [grid.by_head(apply(layer, x), attention.num_heads) for layer in layers]


def _feed_forward(layer: Any, x: Tensor, apply: Apply) -> Any:
    return layer.final_layer_norm(x + apply(layer.fc2, layer.activation_fn(apply(layer.fc1, x))))


def encode(
    bart: Any, embedded: Tensor, lengths: Sequence[int], apply: Apply
) -> tuple[Tensor, Tensor]:
    """BART's encoder on clips that lie end to end: [clips, longest, width], and its mask."""
    encoder, real = bart.model.encoder, np.arange(max(lengths)) < np.array(lengths)[:, None]
    clips, steps = real.nonzero()
    grid, mask = Grid.of(clips, embedded.device), upload(real, embedded.device)
    positions = encoder.embed_positions.weight[upload(steps + _POSITION_OFFSET, embedded.device)]
    x: Tensor = encoder.layernorm_embedding(embedded.to(positions.dtype) + positions)
    for layer in encoder.layers:
        seen = _keys_and_values(layer.self_attn, x, grid, apply)
        mixed = _attend(layer.self_attn, x, grid, seen, mask[:, None, None, :], apply)
        x = _feed_forward(layer, layer.self_attn_layer_norm(x + mixed), apply)
    return grid.table(x), mask


class _Past:
    """Each layer's keys and values of the tokens so far, as [position, 2, row] rows of a buffer.

    Where rows change places, a layer is gathered into one spare buffer, and the two swap.
    """

    def __init__(self, layers: int, like: Tensor) -> None:
        self._spare = like.new_empty(0, like.shape[-1])
        self._buffers = [self._spare] * layers
        self.length = self._rows = 0

    def add_position(self, parents: Tensor | None, rows: int) -> None:
        """Make room for a token of each row. Without `parents`, the rows stay in their places."""
        size = 2 * rows * CACHED_POSITIONS * (self.length // CACHED_POSITIONS + 1)
        if parents is not None or len(self._buffers[0]) < size:
            device = self._spare.device
            parents = torch.arange(rows, device=device) if parents is None else parents
            blocks = torch.arange(2 * self.length, device=device) * self._rows
            sources = (blocks[:, None] + parents).flatten()
            for layer, old in enumerate(self._buffers):
                new = self._spare if len(self._spare) >= size else old.new_empty(size, old.shape[1])
                torch.index_select(old, 0, sources, out=new[: len(sources)])
                self._buffers[layer], self._spare = new, old
        self.length, self._rows = self.length + 1, rows

    def with_newest(self, layer: int, keys: Tensor, values: Tensor, heads: int) -> Sequence[Tensor]:
        """Store the newest token's, and give all as [rows, heads, positions, values / heads]."""
        used = self._buffers[layer][: self.length * 2 * self._rows]
        torch.cat([keys, values], out=used[-2 * self._rows :])
        return used.view(self.length, 2, self._rows, heads, -1).permute(1, 2, 3, 0, 4).unbind()


class BartHypotheses:
    """The `Hypotheses` of a BART without dropout. The rows of a clip share its audio's keys."""

    def __init__(
        self,
        bart: Any,
        memory: Tensor,
        mask: Tensor,
        prefix: Sequence[int],
        apply: Apply = nn.Linear.forward,
    ) -> None:
        """`memory` is the encoder's [clips, steps, width] output, and `mask` its real steps."""
        self._bart, self._apply, self._decoder = bart, apply, bart.model.decoder
        (count, steps), rows = mask.shape, memory.flatten(0, 1)
        self._audio = [
            _keys_and_values(layer.encoder_attn, rows, Grid(count, steps, None), apply)
            for layer in self._decoder.layers
        ]
        like = self._audio[0][0]
        self._mask = torch.where(mask, 0, -torch.inf).to(like.dtype)[:, None, None, :]
        self._past = _Past(len(self._audio), like.new_empty(0, memory.shape[2]))
        self._clip_of_row: Sequence[int] = list(range(count))
        self._clips, self._grid = np.arange(count), Grid(count, 1, None)
        for token in prefix:
            self._step(None, torch.full((count,), token, device=memory.device))

    @torch.no_grad()
    def next_log_probs(self) -> Tensor:
        head = self._bart.lm_head
        if head.weight.is_cuda and head.weight.dtype == torch.bfloat16:
            # bfloat16 would round a logit of 16 to an eighth, which makes many ties.
            logits = torch.mm(self._hidden, head.weight.T, out_dtype=torch.float32)
        else:
            logits = self._apply(head, self._hidden).float()
        return functional.log_softmax(logits.add_(self._bart.final_logits_bias), dim=-1)

    def extend(self, rows: Tensor, tokens: Tensor) -> None:
        self.extend_clips(rows, tokens, [self._clip_of_row[row] for row in rows.tolist()])

    def extend_clips(self, rows: Tensor | None, tokens: Tensor, clips: Sequence[int]) -> None:
        # Beams of one clip swap rows at every step, which leaves the clip of each row as it is.
        if clips != self._clip_of_row:
            left, places = np.unique(clips, return_inverse=True)
            self._clip_of_row, self._grid = clips, Grid.of(places, tokens.device)
            if len(left) < len(self._clips):
                kept = upload(np.searchsorted(self._clips, left), tokens.device)
                for audio in self._audio:
                    audio[:] = [one.transpose(1, 2)[kept].transpose(1, 2) for one in audio]
                self._clips, self._mask = left, self._mask[kept]
        self._step(rows, tokens)

    @torch.no_grad()
    def _step(self, rows: Tensor | None, tokens: Tensor) -> None:
        decoder, apply, alone = self._decoder, self._apply, Grid(len(tokens), 1, None)
        position = decoder.embed_positions.weight[self._past.length + _POSITION_OFFSET]
        x = decoder.layernorm_embedding(decoder.embed_tokens(tokens) + position)
        self._past.add_position(rows, len(tokens))
        for index, (layer, audio) in enumerate(zip(decoder.layers, self._audio, strict=True)):
            own = layer.self_attn
            keys, values = apply(own.k_proj, x), apply(own.v_proj, x)
            seen = self._past.with_newest(index, keys, values, own.num_heads)
            x = layer.self_attn_layer_norm(x + _attend(own, x, alone, seen, None, apply))
            attended = _attend(layer.encoder_attn, x, self._grid, audio, self._mask, apply)
            x = _feed_forward(layer, layer.encoder_attn_layer_norm(x + attended), apply)
        self._hidden: Tensor = x
