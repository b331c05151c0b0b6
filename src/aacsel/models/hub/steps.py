"""Step through a transformers network, so that aacsel's own search decodes it."""

from __future__ import annotations

import inspect
import math
import re
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence
from transformers import AttentionInterface, Cache, DynamicCache, EncoderDecoderCache
from transformers.integrations.sdpa_attention import sdpa_attention_forward
from transformers.modeling_outputs import BaseModelOutput

from aacsel.support.cache import digest

# Whisper's mean the same in all its models, though older tokenizers do not list them.
_TIMESTAMP = re.compile(r"<\|\d+\.\d\d\|>")
_END_OF_TURN = "<|im_end|>"
_SPARE_POSITIONS = 128


class HubVocabulary:
    def __init__(self, tokenizer: Any, size: int, ends: Sequence[int], before: str = "") -> None:
        """`ends` are all tokens that end a text. The model writes `before` ahead of a caption."""
        self._tokenizer, self._before = tokenizer, before
        table = {t: i for t, i in tokenizer.get_vocab().items() if not _TIMESTAMP.fullmatch(t)}
        self.ends = sorted(ends, key=lambda end: (end != table.get(_END_OF_TURN), end))
        self.end_token = self.ends[0]
        self.fingerprint = digest([size, self.ends, table])[:16]
        self._listed = len(tokenizer)

    def encode(self, text: str) -> list[int]:
        # A caption that holds the text "<|im_end|>" must not end there.
        options = {"add_special_tokens": False, "split_special_tokens": True}
        return list(self._tokenizer.encode(self._before + text if text else "", **options))

    def decode(self, tokens: Sequence[int]) -> str:
        # A network often has more outputs than its tokenizer has tokens.
        listed = [token for token in tokens if token < self._listed]
        options = {"skip_special_tokens": True, "clean_up_tokenization_spaces": False}
        return " ".join(self._tokenizer.decode(listed, **options).split())


def attention_mask(seen: Tensor, dtype: torch.dtype) -> Tensor:
    """From [clips, queries, keys]. transformers reads any other shape back from the device."""
    return torch.zeros_like(seen, dtype=dtype).masked_fill_(~seen, -math.inf)[:, None]


def grouped_attention(
    module: Any, query: Tensor, key: Tensor, value: Tensor, attention_mask: Any, **options: Any
) -> Any:
    """In a step, heads that share keys become more queries of one head.

    Given a mask, transformers would copy the keys and values for each of them.
    """
    (clips, heads, queries, width), (_, shared, keys, _) = query.shape, key.shape
    if attention_mask is None or queries == keys:
        return sdpa_attention_forward(module, query, key, value, attention_mask, **options)
    mask = attention_mask.repeat(1, 1, heads // shared, 1)
    mixed = functional.scaled_dot_product_attention(
        query.reshape(clips, shared, -1, width), key, value, mask, scale=options.get("scaling")
    )
    return mixed.reshape(query.shape).transpose(1, 2).contiguous(), None


GROUPED_ATTENTION = "aacsel_grouped"
AttentionInterface.register(GROUPED_ATTENTION, grouped_attention)


def encoder_output(features: Tensor) -> Any:
    output: Any = BaseModelOutput(features[None])
    output.attention_mask = None  # Moonshine's decoder asks for it.
    return output


class _Steps:
    """The rows stand in a grid with a line for each clip, so that they share the clip's audio."""

    _logits: Tensor

    def __init__(self, network: Any, prompt: Tensor, ends: Sequence[int], count: int) -> None:
        """The first of `ends` stands for the likeliest of them. The search bars the others."""
        self._network, self._ends = network, prompt.new_tensor(ends)
        self._penalty = network.generation_config.repetition_penalty or 1
        self._history = prompt.expand(count, -1)
        self._lines: list[int] = [*range(count)]
        self._lay_out(self._lines)

    def next_log_probs(self) -> Tensor:
        return self._with_one_end(self._logits.float().log_softmax(dim=-1))

    def next_scores(self, beams: int) -> Tensor:
        """`generate` penalises the logits in a greedy search, and else the log-probabilities."""
        if self._penalty == 1:
            return self.next_log_probs()
        scores = self._logits.float() if beams == 1 else self._logits.float().log_softmax(dim=-1)
        repeated = scores.gather(1, self._history)
        penalised = torch.where(repeated < 0, repeated * self._penalty, repeated / self._penalty)
        scores = scores.scatter(1, self._history, penalised)
        return self._with_one_end(scores.log_softmax(dim=-1) if beams == 1 else scores)

    def _with_one_end(self, scores: Tensor) -> Tensor:
        if len(self._ends) > 1:
            scores[:, self._ends] = scores[:, self._ends].sort(descending=True).values
        return scores

    def extend(self, rows: Tensor, tokens: Tensor) -> None:
        self.extend_clips(rows, tokens, [self._clips[row] for row in rows.tolist()])

    def extend_clips(self, rows: Tensor | None, tokens: Tensor, clips: Sequence[int]) -> None:
        tokens = tokens.to(self._history.device)
        kept = slice(None) if rows is None else rows.to(tokens.device)
        parents = self._columns[kept]
        if self._penalty != 1:
            self._history = torch.cat([self._history[kept], tokens[:, None]], dim=1)
        if list(clips) != self._clips:
            self._lay_out(clips)
        self._step(parents[self._grid], tokens[self._grid])

    def _lay_out(self, clips: Sequence[int]) -> None:
        rows_of: dict[int, list[int]] = {clip: [] for clip in sorted(set(clips))}
        columns = []
        for row, clip in enumerate(clips):
            columns.append(len(rows_of[clip]))
            rows_of[clip].append(row)
        if len(rows_of) < len(self._lines):
            self._keep([line for line, clip in enumerate(self._lines) if clip in rows_of])
        self._clips, self._lines, tensor = list(clips), list(rows_of), self._ends.new_tensor
        width, line_of = max(columns) + 1, {clip: line for line, clip in enumerate(rows_of)}
        # A clip with fewer rows than others fills its line with copies of its first.
        self._grid = tensor([own + own[:1] * (width - len(own)) for own in rows_of.values()])
        self._columns = tensor(columns)
        self._places = self._columns + width * tensor([line_of[clip] for clip in clips])

    def _keep(self, lines: list[int]) -> None:
        raise NotImplementedError

    def _step(self, parents: Tensor, tokens: Tensor) -> None:
        """Set `_logits`. Both are grids, and a parent is a column of the last step's line."""
        raise NotImplementedError


class _AppendedCache(DynamicCache):  # type: ignore[misc]
    """Keys and values in buffers with room to spare, where transformers' copies all each step."""

    def __init__(self) -> None:
        super().__init__()
        self.buffers: dict[tuple[int, int], Tensor] = {}
        self.length = 0

    def update(self, keys: Tensor, values: Tensor, layer: int, *_: Any, **__: Any) -> Any:
        end, whole = self.length + keys.shape[2], []
        for part, new in enumerate((keys, values)):
            buffer = self.buffers.get((layer, part), new[:, :, :0])
            if buffer.shape[2] < end:
                room = end + max(_SPARE_POSITIONS, end // 4 if self.length else 0)
                grown = new.new_empty(*new.shape[:2], room, new.shape[3])
                grown[:, :, : self.length] = buffer[:, :, : self.length]
                buffer = self.buffers[layer, part] = grown
            buffer[:, :, self.length : end] = new
            whole.append(buffer[:, :, :end])
        return tuple(whole)


class TreeHypotheses(_Steps):
    """A clip is one sequence: its prompt, then the tokens of all its rows, step after step.

    A mask shows each row only its own tokens. So reordering rows moves no keys or values.
    """

    def __init__(
        self,
        network: Any,
        prompt: Tensor,
        ends: Sequence[int],
        embedded: Sequence[Tensor],
        audio: Tensor | None = None,
    ) -> None:
        """`embedded` is each clip's prompt. A decoder with cross-attention attends to `audio`."""
        super().__init__(network, prompt, ends, len(embedded))
        self._decoder, self._own = network.get_decoder(), _AppendedCache()
        self._cross = DynamicCache()
        # transformers 5 renamed the argument.
        renamed = "cache" in inspect.signature(self._decoder.forward).parameters
        cache = self._own if audio is None else EncoderDecoderCache(self._own, self._cross)
        self._inputs: dict[str, Any] = {"cache" if renamed else "past_key_values": cache}
        self._audio = audio
        self._positions = prompt.new_tensor([[len(one)] for one in embedded])
        states = self._read(pad_sequence(list(embedded), batch_first=True))
        self._seen = (torch.arange(states.shape[1], device=prompt.device) < self._positions)[
            :, None
        ]
        self._predict(states.take_along_dim(self._positions[:, :, None] - 1, dim=1))

    def _read(self, embedded: Tensor, **inputs: Tensor) -> Tensor:
        if self._audio is not None:  # After the first call the cache has all that is needed of it.
            inputs["encoder_hidden_states"], self._audio = self._audio, self._audio[:, :0].clone()
        output = self._decoder(inputs_embeds=embedded, use_cache=True, **self._inputs, **inputs)
        self._own.length += embedded.shape[1]
        states: Tensor = output.last_hidden_state.to(embedded.device)
        return states

    def _predict(self, states: Tensor) -> None:
        logits = self._network.get_output_embeddings()(states.flatten(0, 1)[self._places])
        self._logits = logits.to(states.device)

    def _keep(self, lines: list[int]) -> None:
        kept = self._ends.new_tensor(lines)
        self._seen, self._positions = self._seen[kept], self._positions[kept]
        for key, buffer in self._own.buffers.items():
            self._own.buffers[key] = buffer[kept.to(buffer.device)]
        self._cross.reorder_cache(kept)

    def _step(self, parents: Tensor, tokens: Tensor) -> None:
        lines, width = tokens.shape
        itself = torch.eye(width, dtype=torch.bool, device=tokens.device).expand(lines, -1, -1)
        self._seen = torch.cat([self._seen.take_along_dim(parents[:, :, None], dim=1), itself], 2)
        embedded = self._network.get_input_embeddings()(tokens)
        mask, positions = attention_mask(self._seen, embedded.dtype), self._positions
        self._positions = positions + 1
        self._predict(
            self._read(embedded, attention_mask=mask, position_ids=positions.expand_as(tokens))
        )


class Seq2SeqHypotheses(_Steps):
    """For any speech model. Each masks padded audio in a way of its own, so clips go one by one."""

    def __init__(
        self, network: Any, prompt: Tensor, ends: Sequence[int], features: Sequence[Tensor]
    ) -> None:
        super().__init__(network, prompt, ends, len(features))
        self._inputs = [{"encoder_outputs": encoder_output(one)} for one in features]
        self._logits = torch.cat([self._read(inputs, prompt[None]) for inputs in self._inputs])

    def _read(self, inputs: dict[str, Any], tokens: Tensor) -> Tensor:
        output = self._network(**inputs, decoder_input_ids=tokens, use_cache=True)
        # It goes in under the name that it came out under, which transformers 5 changed.
        inputs |= {key: one for key, one in output.items() if isinstance(one, Cache)}
        logits: Tensor = output.logits[:, -1].to(tokens.device)
        return logits

    def _keep(self, lines: list[int]) -> None:
        self._inputs = [self._inputs[line] for line in lines]

    def _step(self, parents: Tensor, tokens: Tensor) -> None:
        logits = []
        for inputs, rows, own in zip(self._inputs, parents, tokens, strict=True):
            encoded, cache = inputs.values()
            cache.self_attention_cache.reorder_cache(rows)
            if len(rows) != len(encoded.last_hidden_state):
                cache.cross_attention_cache.reorder_cache(rows)
                encoded.last_hidden_state = encoded.last_hidden_state[:1].expand(len(rows), -1, -1)
            logits.append(self._read(inputs, own[:, None]))
        self._logits = torch.cat(logits)[self._places]
