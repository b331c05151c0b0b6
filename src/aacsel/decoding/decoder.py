"""Caption one batch of audio, or judge captions for it, within the memory that the device has."""

from __future__ import annotations

import logging
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any, NamedTuple, TypeVar

import torch

from aacsel.api import AacselError, Audio, Captioner, ModelTraits, Pcm16, StepModel
from aacsel.decoding.guard import Listed, dangles, fluent_first, without_dangling_end
from aacsel.decoding.options import DecodingOptions
from aacsel.decoding.search import beam_search, mean_log_prob, roll_out, teacher_force
from aacsel.models.loading import Model, is_out_of_memory, threads_for
from aacsel.models.runtime import BATCH_SECONDS, Runtime
from aacsel.support.spelling import setting

log = logging.getLogger(__name__)

_CLIPS, _TEXTS_AT_ONCE = 32, 512
# These bound the host's memory, which holds two such batches of audio.
_GPU_CLIPS, _GPU_SECONDS = 512, 512 * 30
T = TypeVar("T")
U = TypeVar("U")


class Captions(NamedTuple):
    """What a model says of one clip."""

    listed: Listed
    cut: bool = False
    """Whether the first one was still going on at the limit of tokens."""


class Decoder:
    """One run of captioning, during which the model's weights do not change."""

    def __init__(
        self, model: Model, options: DecodingOptions, n_best: int | None = None, samples: int = 0
    ) -> None:
        """A clip gets its `n_best` beams, or all, and then `samples` sampled captions."""
        self._model, self._n_best, self._samples = model, n_best, samples
        self.traits = traits = ModelTraits.of(model)
        usual = min(max(traits.caption_tokens, options.min_tokens), traits.max_tokens)
        self._max_tokens = options.max_tokens or int(usual)
        if isinstance(model, StepModel) and self._max_tokens > traits.max_tokens:
            most = f"The model writes at most {traits.max_tokens} tokens."
            raise AacselError(f"{most} Lower {setting('max_tokens')}.")
        self._options = replace(options, max_tokens=self._max_tokens)
        self._on_cuda = torch.cuda.is_initialized()
        precision = traits.precision if options.precision == "auto" else options.precision
        # The cache takes about 500 clips' features a second, which would cap a fast GPU.
        cached = not self._on_cuda if options.cache_features is None else options.cache_features
        self.runtime = Runtime(precision, cache_features=cached)
        self._most_clips = traits.max_hypotheses / max(options.beam_size, samples)
        self._fitting = math.inf

    def batch_limits(self) -> tuple[int, float]:
        """The most clips, and the most seconds of audio, in one search."""
        if self._on_cuda and self._most_clips < math.inf:
            size = self._options.batch_size or max(1, int(min(self._most_clips, _GPU_CLIPS)))
            return size, _GPU_SECONDS
        return self._options.batch_size or _CLIPS, BATCH_SECONDS

    def prepared(self, clip: Audio) -> Audio:
        """All that can be done for a clip on the thread that read it."""
        if self._on_cuda and isinstance(clip, Pcm16) and len(clip.pcm):
            pinned = torch.empty(len(clip.pcm), dtype=torch.int16, pin_memory=True).numpy()
            pinned[:] = clip.pcm
            clip = Pcm16(pinned, clip.sample_rate, clip.features)
        if self._samples or self.runtime.cache:
            self.runtime.fingerprint(clip)
        return clip

    def captions(self, clips: Sequence[Audio]) -> list[Captions]:
        return self._in_parts(self._captions, clips, self._most_clips)

    @property
    def gives_likelihoods(self) -> bool:
        if isinstance(self._model, StepModel):
            return bool(_method(self._model.vocabulary, "encode"))
        return bool(_method(self._model, "caption_likelihoods"))

    def likelihoods(
        self, clips: Sequence[Audio], texts: Sequence[Sequence[str]]
    ) -> list[list[float]]:
        """For each clip, the mean log-probability per token of each of its texts."""
        pairs = [(clip, text) for clip, own in zip(clips, texts, strict=True) for text in own]
        rows = self.traits.max_hypotheses
        most = rows if self._on_cuda and rows < math.inf else min(rows, _TEXTS_AT_ONCE)
        values = iter(self._in_parts(partial(_likelihoods, self._model), pairs, most))
        return [list(islice(values, len(own))) for own in texts]

    def _in_parts(
        self, work: Callable[[Sequence[T]], list[U]], items: Sequence[T], most: float
    ) -> list[U]:
        """A result for each item. Where memory runs out, fewer go at once."""
        done: list[U] = []
        while len(done) < len(items):
            size = max(1, int(min(len(items) - len(done), most, self._fitting)))
            try:
                with self.runtime.batch(), torch.inference_mode(), threads_for(self._model):
                    done += work(items[len(done) : len(done) + size])
                continue
            except (RuntimeError, MemoryError, AacselError) as error:
                if not is_out_of_memory(error):
                    raise
            # Out here the error is gone, and with it the tensors that its traceback held.
            if size == 1:
                raise AacselError(
                    "The device has too little memory for even one clip. Use a smaller "
                    f"{setting('beam_size')}, fewer members, shorter clips, or another "
                    f"{setting('device')}."
                )
            self._fitting = size // 2
            log.warning("Out of memory. Going on with a batch of %d.", self._fitting)
            torch.cuda.empty_cache()
        return done

    def _captions(self, clips: Sequence[Audio]) -> list[Captions]:
        model = self._model
        if not isinstance(model, StepModel):
            return [*map(Captions, _offered(model, clips, self._n_best or 1, self._samples))]
        found = self._beams(model, clips)
        drawn = self._drawn(model, clips) if self._samples else [[] for _ in clips]
        return [
            Captions(one.listed[: self._n_best] + samples, one.cut)
            for one, samples in zip(found, drawn, strict=True)
        ]

    def _beams(self, model: StepModel, clips: Sequence[Audio]) -> list[Captions]:
        options, words, rules = self._options, model.vocabulary, self.traits.search_rules
        guarded = words if options.guard else None
        lists, cuts = [], []
        for beams in beam_search(model.start(clips), words.end_token, options, guarded, rules):
            log_probs: dict[str, float] = {}
            cut: dict[str, bool] = {}
            for beam in beams:
                text = words.decode(tokens := beam[0])
                if options.guard and dangles(text):
                    text = words.decode(without_dangling_end(tokens, words))
                log_probs.setdefault(text, mean_log_prob(beam, options, rules))
                cut.setdefault(text, len(tokens) == self._max_tokens)
            lists.append(list(log_probs.items()))
            cuts.append(cut)
        lists = fluent_first(lists) if options.guard else lists
        return [Captions(one, cut[one[0][0]]) for one, cut in zip(lists, cuts, strict=True)]

    def _drawn(self, model: StepModel, clips: Sequence[Audio]) -> list[Listed]:
        """The audio seeds the samples, so they are the same in any batch or resumed run."""
        count, limit, rules = self._samples, self._max_tokens, self.traits.search_rules
        seeds = (int(self.runtime.fingerprint(clip)[:8], 16) for clip in clips)
        generators = (torch.Generator().manual_seed(seed) for seed in seeds)
        draws = torch.cat([torch.rand(count, limit, generator=one) for one in generators])
        words, end = model.vocabulary, model.vocabulary.end_token
        drawn = roll_out(model.start(clips), end, limit, samples=count, draws=draws, rules=rules)
        return [
            [(words.decode([t for t in tokens if t != end]), log_prob) for tokens, log_prob in rows]
            for rows in drawn
        ]


def _method(owner: object, name: str) -> Any:
    """One that the protocols leave optional, or None."""
    found = getattr(owner, name, None)
    return found if callable(found) else None


def _offered(model: Captioner, clips: Sequence[Audio], n_best: int, samples: int) -> list[Listed]:
    if caption_lists := _method(model, "caption_lists"):
        lists = [list(one)[: n_best + samples] for one in caption_lists(clips, n_best, samples)]
    else:
        lists = [[(text, math.nan)] for text in model.caption(clips)]
    if len(lists) != len(clips):
        raise AacselError(f"The model gave {len(lists)} captions for {len(clips)} clips.")
    return lists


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
