"""Batched beam search, with the ranking and stopping rules of transformers' `generate`."""

from __future__ import annotations

import math

import torch
from torch import Tensor

from aacsel.api import AacselError, Hypotheses
from aacsel.decoding.options import DecodingOptions


class _Finished:
    """Per clip, the scores of its `beam_size` best finished captions, and the best one's tokens."""

    def __init__(
        self, clips: int, end: int, options: DecodingOptions, device: torch.device
    ) -> None:
        self.scores = torch.full((clips, options.beam_size), -math.inf, device=device)
        self.best = torch.full((clips, options.max_tokens), end, device=device)

    def offer(self, clips: Tensor, scores: Tensor, tokens: Tensor) -> None:
        """`scores` is [clips, offers], -inf for no offer. `tokens` is [clips, offers, length]."""
        top, place = scores.max(dim=1)
        improved = (top > self.scores[clips, 0])[:, None]
        offered = tokens[torch.arange(len(clips), device=clips.device), place]
        length = tokens.shape[2]
        self.best[clips, :length] = torch.where(improved, offered, self.best[clips, :length])
        merged = torch.cat([self.scores[clips], scores], dim=1)
        self.scores[clips] = merged.topk(self.scores.shape[1]).values


def beam_search(hypotheses: Hypotheses, end: int, options: DecodingOptions) -> list[list[int]]:
    """The best caption of each row's clip, as tokens without the end token."""
    log_probs = hypotheses.next_log_probs()
    (count, vocabulary), device = log_probs.shape, log_probs.device
    finished = _Finished(count, end, options, device)
    # Only clips that may still improve stay in `active`, each with a row per beam.
    active = torch.arange(count, device=device)
    totals = torch.zeros(count, 1, device=device)
    history = torch.empty(count, 0, dtype=torch.long, device=device)

    for length in range(1, options.max_tokens + 1):
        beams = totals.shape[1]
        candidates = log_probs.view(len(active), beams, vocabulary) + totals[:, :, None]
        if length <= options.min_tokens:
            candidates[:, :, end] = -math.inf
        # Each beam can end in one way, so twice the beam size leaves enough that go on.
        scores, places = candidates.flatten(1).topk(min(2 * options.beam_size, beams * vocabulary))
        first_rows = torch.arange(len(active), device=device)[:, None] * beams
        parents, tokens = first_rows + places // vocabulary, places % vocabulary
        sequences = torch.cat([history[parents], tokens[:, :, None]], dim=2)

        ends = (tokens == end) | (length == options.max_tokens)
        scale = length**options.length_penalty
        offers = (scores / scale).masked_fill(~ends, -math.inf)
        finished.offer(active, offers[:, : options.beam_size], sequences)

        totals, kept = scores.masked_fill(ends, -math.inf).topk(
            min(options.beam_size, ends.shape[1])
        )
        hopeful = (totals[:, 0] / scale > finished.scores[active, -1]).nonzero()[:, 0]
        if not len(hopeful):
            break
        active, totals = active[hopeful], totals[hopeful]
        going_on = hopeful[:, None], kept[hopeful]
        history = sequences[going_on].flatten(0, 1)
        hypotheses.extend(parents[going_on].flatten(), history[:, -1])
        log_probs = hypotheses.next_log_probs()

    if not finished.scores[:, 0].isfinite().all():
        raise AacselError("The model gives no caption a finite probability. Check its weights.")
    return [row[: row.index(end)] if end in row else row for row in finished.best.tolist()]
