"""Caption one batch of audio, or judge captions for it, within the memory that the device has."""

from __future__ import annotations

import logging
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any, TypeVar

import torch

from aacsel.api import AacselError, Audio, Captioner, ModelTraits, StepModel
from aacsel.data.audio import fingerprint
from aacsel.decoding.guard import Candidates, dangles, fluent_first, without_dangling_end
from aacsel.decoding.options import DecodingOptions
from aacsel.decoding.search import beam_search, mean_log_prob, scored_roll_out, teacher_force
from aacsel.models.loading import Model, is_out_of_memory, threads_for
from aacsel.models.runtime import Runtime

log = logging.getLogger(__name__)

_TEXTS_AT_ONCE = 512
T = TypeVar("T")


class Decoder:
    """One run of captioning, during which no model's weights change."""

    def __init__(
        self, options: DecodingOptions, n_best: int | None = None, samples: int = 0
    ) -> None:
        """A clip gets its `n_best` beams, or all, and then `samples` sampled captions."""
        self._options, self._n_best, self._samples = options, n_best, samples
        self._runtime = Runtime(
            options.precision.replace("auto", "float32"),
            cache_features=options.cache_features is not False,
        )
        self._fitting = math.inf

    def candidates(self, models: Sequence[Model], clips: Sequence[Audio]) -> list[list[Candidates]]:
        """For each clip, each model's captions with their mean log-probabilities per token."""

        def decode(part: slice) -> list[list[Candidates]]:
            by_model = [self._candidates_of(model, clips[part]) for model in models]
            return [*map(list, zip(*by_model, strict=True))]

        rows = min(ModelTraits.of(model).max_hypotheses for model in models)
        return self._in_parts(
            decode, len(clips), rows / max(self._options.beam_size, self._samples)
        )

    def likelihoods(
        self, model: Model, clips: Sequence[Audio], texts: Sequence[Sequence[str]]
    ) -> list[list[float]]:
        """For each clip, the mean log-probability per token of each of its texts."""
        pairs = [(clip, text) for clip, own in zip(clips, texts, strict=True) for text in own]

        def judge(part: slice) -> list[float]:
            with torch.inference_mode(), threads_for(model):
                return _likelihoods(model, pairs[part])

        most = min(ModelTraits.of(model).max_hypotheses, _TEXTS_AT_ONCE)
        values = iter(self._in_parts(judge, len(pairs), most))
        return [list(islice(values, len(own))) for own in texts]

    def _in_parts(self, work: Callable[[slice], list[T]], count: int, most: float) -> list[T]:
        """A result for each of `count` items. Where memory runs out, fewer go at once."""
        done: list[T] = []
        while len(done) < count:
            size = max(1, int(min(count - len(done), most, self._fitting)))
            try:
                with self._runtime.batch():
                    done += work(slice(len(done), len(done) + size))
                continue
            except (RuntimeError, MemoryError, AacselError) as error:
                if not is_out_of_memory(error):
                    raise
            # Out here the error is gone, and with it the tensors that its traceback held.
            if size == 1:
                raise AacselError(
                    "The device has too little memory for even one clip. Use a smaller "
                    "--beam-size, fewer members, shorter clips, or another --device."
                )
            self._fitting = size // 2
            log.warning("Out of memory. Going on with a batch of %d.", self._fitting)
            torch.cuda.empty_cache()
        return done

    def _candidates_of(self, model: Model, clips: Sequence[Audio]) -> list[Candidates]:
        with torch.inference_mode(), threads_for(model):
            if not isinstance(model, StepModel):
                return _offered(model, clips, self._n_best or 1, self._samples)
            options = replace(self._options, max_tokens=self._options.max_tokens or 30)
            lists = [found[: self._n_best] for found in _beams(model, clips, options)]
            if self._samples:
                drawn = _samples(model, clips, options.max_tokens, self._samples)
                lists = [beams + samples for beams, samples in zip(lists, drawn, strict=True)]
        return lists


def _method(owner: object, name: str) -> Any:
    """One that the protocols leave optional, or None."""
    found = getattr(owner, name, None)
    return found if callable(found) else None


def _offered(
    model: Captioner, clips: Sequence[Audio], n_best: int, samples: int
) -> list[Candidates]:
    if caption_lists := _method(model, "caption_lists"):
        lists = [list(one)[: n_best + samples] for one in caption_lists(clips, n_best, samples)]
    else:
        lists = [[(text, math.nan)] for text in model.caption(clips)]
    if len(lists) != len(clips):
        raise AacselError(f"The model gave {len(lists)} captions for {len(clips)} clips.")
    return lists


def _beams(model: StepModel, clips: Sequence[Audio], options: DecodingOptions) -> list[Candidates]:
    traits = ModelTraits.of(model)
    if options.max_tokens > traits.max_tokens:
        raise AacselError(f"The model writes at most {traits.max_tokens} tokens. Lower max_tokens.")
    words, rules = model.vocabulary, traits.search_rules
    dangling = (lambda tokens: dangles(words.decode(tokens))) if options.guard else None
    lists = []
    for beams in beam_search(model.start(clips), words.end_token, options, dangling, rules):
        log_probs: dict[str, float] = {}
        for beam in beams:
            kept = without_dangling_end(beam[0], words) if options.guard else beam[0]
            log_probs.setdefault(words.decode(kept), mean_log_prob(beam, options, rules))
        lists.append(list(log_probs.items()))
    return fluent_first(lists) if options.guard else lists


def _samples(
    model: StepModel, clips: Sequence[Audio], max_tokens: int, count: int
) -> list[Candidates]:
    """The audio seeds them, so they are the same in any batch, process or resumed run."""
    seeded = (torch.Generator().manual_seed(int(fingerprint(clip)[:15], 16)) for clip in clips)
    draws = torch.cat([torch.rand(count, max_tokens, generator=one) for one in seeded])
    words, rules = model.vocabulary, ModelTraits.of(model).search_rules
    end, hypotheses = words.end_token, model.start(clips)
    drawn = scored_roll_out(hypotheses, end, max_tokens, samples=count, draws=draws, rules=rules)
    return [
        [(words.decode([t for t in tokens if t != end]), log_prob) for tokens, log_prob in rows]
        for rows in drawn
    ]


def gives_likelihoods(model: Model) -> bool:
    if isinstance(model, StepModel):
        return bool(_method(model.vocabulary, "encode"))
    return bool(_method(model, "caption_likelihoods"))


def _likelihoods(model: Model, pairs: Sequence[tuple[Audio, str]]) -> list[float]:
    texts: dict[Audio, list[str]] = {}
    for clip, text in pairs:
        texts.setdefault(clip, []).append(text)
    if not isinstance(model, StepModel):
        found = _method(model, "caption_likelihoods")([*texts], [*texts.values()])
        return [value for own in found for value in own]
    encode, end = _method(model.vocabulary, "encode"), model.vocabulary.end_token
    longest, rows = ModelTraits.of(model).max_tokens, {clip: row for row, clip in enumerate(texts)}
    captions = []
    for clip, text in pairs:
        tokens = [*(token for token in encode(text) if token != end), end]
        # A text that the model has no room for is judged by its start.
        captions.append((rows[clip], tokens[: int(min(len(tokens), longest))]))
    return teacher_force(model.start([*texts]), captions)
