"""Beam search, sampling and teacher forcing, each in batches over a model's `Hypotheses`.

The beam search ranks and stops as transformers' `generate` does.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor
from torch.nn import functional

from aacsel.api import AacselError, Hypotheses, SearchRules
from aacsel.decoding.options import DecodingOptions

# Not infinite: a model that allows nothing but a dangling end still gives its caption, trimmed.
_DANGLING_PENALTY = 1e4
Beam = tuple[list[int], float]
"""A finished caption's tokens without the end token, and its length-normalised log-probability."""


class _Finished:
    """Per clip, the scores and tokens of its `beam_size` best finished captions, best first."""

    def __init__(
        self, clips: int, end: int, options: DecodingOptions, device: torch.device
    ) -> None:
        self._end = end
        self.scores = torch.full((clips, options.beam_size), -math.inf, device=device)
        self._tokens = torch.full((*self.scores.shape, options.max_tokens), end, device=device)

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
        if not self.scores[:, 0].isfinite().all():
            raise AacselError("The model gives no caption a finite probability. Check its weights.")
        return [
            [
                (row[: row.index(self._end)] if self._end in row else row, score)
                for row, score in zip(rows, scores, strict=True)
                if math.isfinite(score)
            ]
            for rows, scores in zip(self._tokens.tolist(), self.scores.tolist(), strict=True)
        ]


def _bar_repeats(scores: Tensor, history: Tensor, size: int) -> None:
    """In each row of `scores`, rule out the tokens that would repeat a run of `size` tokens."""
    if history.shape[1] >= size:
        runs = history.unfold(1, size, 1)
        repeats = (runs[:, :, :-1] == runs[:, -1:, 1:]).all(dim=2)
        scores.scatter_add_(1, runs[:, :, -1], torch.where(repeats, -math.inf, 0.0))


def _bar_tokens(scores: Tensor, length: int, rules: SearchRules) -> None:
    """In `scores`, rule out what the rules bar as a caption's token number `length`."""
    if barred := (rules.barred | rules.barred_first if length == 1 else rules.barred):
        scores[..., sorted(barred)] = -math.inf


def mean_log_prob(beam: Beam, options: DecodingOptions, rules: SearchRules) -> float:
    """A beam's log-probability per token, without the penalties that it was ranked by."""
    tokens, score = beam
    length = min(len(tokens) + 1, options.max_tokens)
    total: float = score * (length + rules.counted_prefix) ** options.length_penalty
    return (total + _DANGLING_PENALTY if total <= -_DANGLING_PENALTY else total) / length


def beam_search(
    hypotheses: Hypotheses,
    end: int,
    options: DecodingOptions,
    dangling: Callable[[list[int]], bool] | None = None,
    rules: SearchRules = SearchRules(),  # noqa: B008 (it is frozen)
) -> list[list[Beam]]:
    """The finished captions of each row's clip, best first. None ends where `dangling` holds,
    unless the length limit or the model forces it to."""
    log_probs = hypotheses.next_log_probs()
    (count, vocabulary), device = log_probs.shape, log_probs.device
    finished = _Finished(count, end, options, device)
    # Only clips that may still improve stay in `active`, each with a row per beam.
    active = torch.arange(count, device=device)
    totals = torch.zeros(count, 1, device=device)
    history = torch.empty(count, 0, dtype=torch.long, device=device)

    for length in range(1, options.max_tokens + 1):
        beams = totals.shape[1]
        candidates = (
            log_probs.contiguous().view(len(active), beams, vocabulary) + totals[:, :, None]
        )
        _bar_tokens(candidates, length, rules)
        if rules.no_repeat:
            _bar_repeats(candidates.view(-1, vocabulary), history, rules.no_repeat)
        if length <= options.min_tokens:
            candidates[:, :, end] = -math.inf
        elif dangling:
            # One copy to the host for all rows of a step.
            barred = totals.new_tensor([dangling(row) for row in history.tolist()])
            candidates[:, :, end] -= _DANGLING_PENALTY * barred.view_as(totals)
        # Each beam can end in one way, so twice the beam size leaves enough that go on.
        scores, places = candidates.flatten(1).topk(min(2 * options.beam_size, beams * vocabulary))
        first_rows = torch.arange(len(active), device=device)[:, None] * beams
        parents, tokens = first_rows + places // vocabulary, places % vocabulary
        sequences = torch.cat([history[parents], tokens[:, :, None]], dim=2)

        ends = (tokens == end) | (length == options.max_tokens)
        scale = (length + rules.counted_prefix) ** options.length_penalty
        offers = (scores / scale).masked_fill(~ends, -math.inf)
        finished.offer(active, offers[:, : options.beam_size], sequences)

        totals, kept = scores.masked_fill(ends, -math.inf).topk(
            min(options.beam_size, ends.shape[1])
        )
        worst = finished.scores[active, -1]
        if rules.stop_early:  # Captions that the guard barred do not count as finished.
            worst = worst.masked_fill(worst > -_DANGLING_PENALTY / 2 / scale, math.inf)
        improving = (totals[:, 0] / scale > worst).nonzero()[:, 0]
        if not len(improving):
            break
        active, totals = active[improving], totals[improving]
        going_on = improving[:, None], kept[improving]
        history = sequences[going_on].flatten(0, 1)
        hypotheses.extend(parents[going_on].flatten(), history[:, -1])
        log_probs = hypotheses.next_log_probs()

    return finished.beams()


def roll_out(
    hypotheses: Hypotheses,
    end: int,
    max_tokens: int,
    *,
    samples: int,
    greedy: bool,
    draws: Tensor | None = None,
    temperature: float = 1.0,
) -> list[list[list[int]]]:
    """Per clip: `samples` sampled captions, then the greedy one if asked. End tokens stay.

    `draws` holds a number from 0 to 1 for each caption and token. By default they are random.
    """
    rolled = scored_roll_out(
        hypotheses,
        end,
        max_tokens,
        samples=samples,
        greedy=greedy,
        draws=draws,
        temperature=temperature,
    )
    return [[tokens for tokens, _ in captions] for captions in rolled]


def scored_roll_out(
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
    """The captions of `roll_out`, each with its mean log-probability per token.

    Of the `rules`, only the barred tokens count.
    """
    first = hypotheses.next_log_probs()
    per_clip = samples + greedy
    alive = torch.arange(len(first) * per_clip, device=first.device)
    draws = (torch.rand(len(alive), max_tokens) if draws is None else draws).to(first.device)
    parents = alive // per_clip
    log_probs = first[parents]
    captions: list[list[int]] = [[] for _ in range(len(alive))]
    totals = torch.zeros(len(alive), device=first.device)
    for length in range(1, max_tokens + 1):
        if rules.barred or rules.barred_first:
            _bar_tokens(log_probs := log_probs.clone(), length, rules)
        shares = log_probs.exp() if temperature == 1 else (log_probs / temperature).softmax(dim=1)
        cumulative = shares.cumsum(dim=1)
        drawn = draws[alive, length - 1, None] * cumulative[:, -1:]
        tokens = torch.searchsorted(cumulative, drawn)[:, 0].clamp_max(first.shape[1] - 1)
        tokens = torch.where(alive % per_clip < samples, tokens, log_probs.argmax(dim=1))
        totals[alive] += log_probs.gather(1, tokens[:, None])[:, 0].detach()
        for row, token in zip(alive.tolist(), tokens.tolist(), strict=True):
            captions[row].append(token)
        going_on = (tokens != end).nonzero()[:, 0]
        if not len(going_on) or length == max_tokens:
            break
        hypotheses.extend(parents[going_on], tokens[going_on])
        alive, log_probs = alive[going_on], hypotheses.next_log_probs()
        parents = torch.arange(len(alive), device=alive.device)
    scored = [(row, total / len(row)) for row, total in zip(captions, totals.tolist(), strict=True)]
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
        parents, tokens = torch.tensor([*steps.values()], device=device).unbind(1)
        totals[[*steps]] += log_probs[parents, tokens]
        steps = {one: step for one, step in steps.items() if len(captions[one][1]) > position + 1}
        if branches := {step: row for row, step in enumerate(dict.fromkeys(steps.values()))}:
            hypotheses.extend(*torch.tensor([*branches], device=device).T.contiguous())
            log_probs = hypotheses.next_log_probs()
        rows = {caption: branches[step] for caption, step in steps.items()}
    return [total / len(one) for total, (_, one) in zip(totals.tolist(), captions, strict=True)]
