"""Beam search, sampling and teacher forcing, each in batches over a model's `Hypotheses`.

The beam search ranks and stops as transformers' `generate` does. No step waits for the device:
finished rows are masked, and the host looks at the mask only now and then, to drop them.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from aacsel.api import AacselError, Hypotheses, ModelTraits, SearchRules, Vocabulary
from aacsel.decoding.endings import Endings
from aacsel.decoding.options import DecodingOptions
from aacsel.models.devices import upload

# Few captions are done within eight tokens.
_FIRST_LOOK, _STEPS_A_LOOK = 8, 4
# Not infinite: a model that allows nothing but a dangling end still gives its caption, trimmed.
_DANGLING_PENALTY = 1e4
Beam = tuple[list[int], float]
"""A finished caption's tokens without the end token, and its length-normalised log-probability."""


class _Finished:
    """Per clip, the scores and tokens of its `beam_size` best finished captions, best first."""

    def __init__(self, clips: int, beams: int, limit: int, end: int, device: torch.device) -> None:
        self._end = end
        self.scores = torch.full((clips, beams), -math.inf, device=device)
        self._tokens = torch.full((clips, beams, limit), end, device=device)

    def offer(self, clips: Tensor, scores: Tensor, tokens: Tensor) -> None:
        """`scores` is [clips, offers], -inf for no offer. `tokens` is [clips, offers, length]."""
        _, room, longest = self._tokens.shape
        padded = functional.pad(tokens, (0, longest - tokens.shape[2]), value=self._end)
        merged = torch.cat([self.scores[clips], scores], dim=1)
        scores, order = merged.sort(dim=1, descending=True, stable=True)
        self.scores[clips] = scores[:, :room]
        tokens = torch.cat([self._tokens[clips], padded], dim=1)
        self._tokens[clips] = tokens.take_along_dim(order[:, :room, None], dim=1)

    def beams(self) -> list[list[Beam]]:
        tokens, scores = _download(self._tokens, self.scores)
        if not np.isfinite(scores[:, 0]).all():
            raise AacselError("The model gives no caption a finite probability. Check its weights.")
        return [
            [
                (row[: row.index(self._end)] if self._end in row else row, score)
                for row, score in zip(rows, own, strict=True)
                if math.isfinite(score)
            ]
            for rows, own in zip(tokens.tolist(), scores.tolist(), strict=True)
        ]


def _download(tokens: Tensor, scores: Tensor) -> tuple[Any, Any]:
    """[..., length] tokens and their [...] scores as arrays, in one copy."""
    both = torch.cat([tokens.int(), scores.float()[..., None].view(torch.int32)], dim=-1)
    array = both.numpy(force=True)
    return array[..., :-1], array[..., -1].copy().view(np.float32)


def _looks(hypotheses: Hypotheses, length: int) -> bool:
    """Whether the host drops finished rows now. Other models need not take a token past the end."""
    now = length >= _FIRST_LOOK and not length % _STEPS_A_LOOK
    return now or not hasattr(hypotheses, "extend_clips")


def _extend(hypotheses: Hypotheses, rows: Tensor | None, tokens: Tensor, clips: list[int]) -> None:
    if hasattr(hypotheses, "extend_clips"):
        hypotheses.extend_clips(rows, tokens, clips)
    else:
        rows = torch.arange(len(tokens), device=tokens.device) if rows is None else rows
        hypotheses.extend(rows, tokens)


def beam_scores(hypotheses: Hypotheses, beams: int) -> Tensor:
    if hasattr(hypotheses, "next_scores"):
        return hypotheses.next_scores(beams)  # type: ignore[no-any-return]
    return hypotheses.next_log_probs()


def _bar_repeats(scores: Tensor, history: Tensor, size: int) -> None:
    """In each row of `scores`, rule out the tokens that would repeat a run of `size` tokens."""
    if history.shape[1] >= size:
        runs = history.unfold(1, size, 1)
        repeats = (runs[:, :, :-1] == runs[:, -1:, 1:]).all(dim=2)
        scores.scatter_add_(1, runs[:, :, -1], torch.where(repeats, -math.inf, 0.0))


def _barred(rules: SearchRules, device: torch.device) -> tuple[Tensor, Tensor]:
    """The tokens that the rules bar as a caption's first, and later."""
    first, later = rules.barred | rules.barred_first, rules.barred
    return upload(np.array([*first], np.int64), device), upload(
        np.array([*later], np.int64), device
    )


def mean_log_prob(beam: Beam, options: DecodingOptions, rules: SearchRules) -> float:
    """A beam's log-probability per token, without the penalties that it was ranked by."""
    tokens, score = beam
    length = min(len(tokens) + 1, options.max_tokens or ModelTraits.caption_tokens)
    total: float = score * (length + rules.counted_prefix) ** options.length_penalty
    return (total + _DANGLING_PENALTY if total <= -_DANGLING_PENALTY else total) / length


def beam_search(
    hypotheses: Hypotheses,
    end: int,
    options: DecodingOptions,
    guarded: Vocabulary | None = None,
    rules: SearchRules = SearchRules(),  # noqa: B008 (it is frozen)
) -> list[list[Beam]]:
    """The finished captions of each row's clip, best first. With a `guarded` vocabulary none has a
    dangling end, unless the length limit or the model forces it to."""
    log_probs = beam_scores(hypotheses, options.beam_size)
    (count, vocabulary), device = log_probs.shape, log_probs.device
    limit = options.max_tokens or ModelTraits.caption_tokens
    finished = _Finished(count, options.beam_size, limit, end, device)
    barred = _barred(rules, device)
    endings = None if guarded is None else Endings(guarded, vocabulary, device)
    # The clips that still have a row per beam, on the host and on the device.
    clips, active = np.arange(count), torch.arange(count, device=device)
    totals, states = torch.zeros(count, 1, device=device), torch.zeros_like(active)
    history = torch.empty(count, 0, dtype=torch.long, device=device)

    for length in range(1, limit + 1):
        beams = totals.shape[1]
        candidates = log_probs.contiguous().view(-1, beams, vocabulary) + totals[:, :, None]
        candidates.index_fill_(2, barred[length > 1], -math.inf)
        if rules.no_repeat:
            _bar_repeats(candidates.view(-1, vocabulary), history, rules.no_repeat)
        if length <= options.min_tokens:
            candidates[:, :, end].fill_(-math.inf)
        elif endings:
            candidates[:, :, end].sub_(_DANGLING_PENALTY * endings.dangle(states).view_as(totals))
        # Each beam can end in one way, so twice the beam size leaves enough that go on.
        scores, places = candidates.flatten(1).topk(min(2 * options.beam_size, beams * vocabulary))
        first_rows = torch.arange(len(active), device=device)[:, None] * beams
        parents, tokens = first_rows + places // vocabulary, places % vocabulary
        sequences = torch.cat([history[parents], tokens[:, :, None]], dim=2)

        ends = (tokens == end) | (length == limit)
        scale = (length + rules.counted_prefix) ** options.length_penalty
        offers = (scores / scale).masked_fill(~ends, -math.inf)
        finished.offer(active, offers[:, : options.beam_size], sequences)
        if length == limit:
            break

        width = min(options.beam_size, ends.shape[1])
        totals, kept = scores.masked_fill(ends, -math.inf).topk(width)
        parents, tokens = parents.gather(1, kept), tokens.gather(1, kept)
        worst = finished.scores[active, -1]
        if rules.stop_early:  # Captions that the guard barred do not count as finished.
            worst = worst.masked_fill(worst > -_DANGLING_PENALTY / 2 / scale, math.inf)
        improving = totals[:, 0] / scale > worst
        # A clip that is done offers nothing more, however long its rows stay.
        totals = totals.masked_fill(~improving[:, None], -math.inf)
        if _looks(hypotheses, length):
            if not len(left := np.flatnonzero(improving.numpy(force=True))):
                break
            clips, index = clips[left], upload(left, device)
            active, totals, parents, tokens = (t[index] for t in (active, totals, parents, tokens))
        parents, tokens = parents.flatten(), tokens.flatten()
        history = torch.cat([history[parents], tokens[:, None]], dim=1)
        if endings:
            states = endings.after(states[parents], tokens)
        _extend(hypotheses, parents, tokens, clips.repeat(width).tolist())
        log_probs = beam_scores(hypotheses, options.beam_size)

    return finished.beams()


def roll_out(
    hypotheses: Hypotheses,
    end: int,
    max_tokens: int,
    *,
    samples: int,
    greedy: bool = False,
    draws: Tensor | None = None,
    temperature: float = 1.0,
    rules: SearchRules = SearchRules(),  # noqa: B008 (it is frozen)
) -> list[list[tuple[list[int], float]]]:
    """Per clip: `samples` sampled captions, then the greedy one if asked.

    Each is its tokens with any end token, and their mean log-probability. `draws` holds a number
    from 0 to 1 for each caption and token. Of the `rules`, only the barred tokens count.
    """
    first = hypotheses.next_log_probs()
    per_clip, device = samples + greedy, first.device
    count, barred = len(first) * per_clip, _barred(rules, device)
    draws = upload(torch.rand(count, max_tokens) if draws is None else draws, device)
    # The captions that still have a row, on the host and on the device.
    captions, alive = np.arange(count), torch.arange(count, device=device)
    table = torch.full((count, max_tokens), -1, device=device)
    totals, ended = torch.zeros(count, device=device), torch.zeros_like(alive, dtype=torch.bool)
    parents: Tensor | None = alive // per_clip
    log_probs = first.detach()[parents]
    for length in range(1, max_tokens + 1):
        if len(barred[length > 1]):
            log_probs = log_probs.index_fill(1, barred[length > 1], -math.inf)
        shares = log_probs.exp() if temperature == 1 else (log_probs / temperature).softmax(dim=1)
        cumulative = shares.cumsum(dim=1)
        drawn = draws[alive, length - 1, None] * cumulative[:, -1:]
        tokens = torch.searchsorted(cumulative, drawn)[:, 0].clamp_max(first.shape[1] - 1)
        if greedy:
            tokens = torch.where(alive % per_clip < samples, tokens, log_probs.argmax(dim=1))
        totals[alive] += log_probs.gather(1, tokens[:, None])[:, 0].masked_fill(ended, 0)
        table[alive, length - 1] = tokens.masked_fill(ended, -1)
        ended = ended | (tokens == end)
        if length == max_tokens:
            break
        if _looks(hypotheses, length):
            if not len(left := np.flatnonzero(~ended.numpy(force=True))):
                break
            captions, index = captions[left], upload(left, device)
            alive, ended, tokens = alive[index], ended[index], tokens[index]
            parents = index if parents is None else parents[index]
        _extend(hypotheses, parents, tokens, (captions // per_clip).tolist())
        parents, log_probs = None, hypotheses.next_log_probs().detach()
    rows, sums = _download(table, totals)
    lengths = (rows >= 0).sum(axis=1).tolist()
    scored = [
        (row[:length], total / length)
        for row, total, length in zip(rows.tolist(), sums.tolist(), lengths, strict=True)
    ]
    return [scored[start : start + per_clip] for start in range(0, len(scored), per_clip)]


def teacher_force(
    hypotheses: Hypotheses, captions: Sequence[tuple[int, Sequence[int]]]
) -> list[float]:
    """The mean log-probability per token of each caption, given as its clip's row and its tokens.

    A clip's captions share one row for as long as they start alike.
    """
    log_probs = hypotheses.next_log_probs()
    device = log_probs.device
    totals = torch.zeros(len(captions), device=device)
    rows = {caption: row for caption, (row, _) in enumerate(captions)}
    for position in range(max(len(tokens) for _, tokens in captions)):
        steps = {caption: (row, captions[caption][1][position]) for caption, row in rows.items()}
        table = [(caption, *step) for caption, step in steps.items()]
        places, parents, tokens = upload(table, device).unbind(1)
        totals[places] += log_probs[parents, tokens]
        steps = {one: step for one, step in steps.items() if len(captions[one][1]) > position + 1}
        clips = {step: captions[one][0] for one, step in steps.items()}
        if branches := {step: row for row, step in enumerate(clips)}:
            parents, tokens = upload([*branches], device).T.contiguous()
            _extend(hypotheses, parents, tokens, [*clips.values()])
            log_probs = hypotheses.next_log_probs()
        rows = {caption: branches[step] for caption, step in steps.items()}
    return [total / len(one) for total, (_, one) in zip(totals.tolist(), captions, strict=True)]
