"""A stage's clips, as waveforms at the model's rate and captions in the form that it writes."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from aacsel import progress
from aacsel.api import AacselError, Audio, Clip
from aacsel.data.audio import audio_of, readable
from aacsel.data.sources import DataSource
from aacsel.models.cnn14 import Cnn14, waveform

_CACHED_SAMPLES = 2**28
_SAMPLES_AT_ONCE = 2**21
_WORD = re.compile(r"[^\W_]+(?:['-][^\W_]+)*")


def training_text(caption: str) -> str:
    """Lower case without punctuation, since no metric sees either."""
    return " ".join(_WORD.findall(caption.lower().replace("’", "'")))


def read_captioned(source: DataSource) -> list[Clip]:
    clips = source.read()
    if not any(clip.captions or clip.tags for clip in clips):
        raise AacselError(f"{source}: has audio but no captions. Name a file of captions.")
    if not any(clip.audio for clip in clips):
        raise AacselError(
            f"{source}: found no audio for its clips, such as {clips[0].name!r}. "
            "Name their folder: data = { path = ..., audio = ... }."
        )
    return [
        replace(clip, captions=tuple(filter(None, map(training_text, clip.captions))))
        for clip in clips
    ]


class Examples:
    """The clips whose audio is usable. The first GiB of it stays in memory."""

    def __init__(self, clips: Sequence[Clip], sample_rate: int, max_seconds: float) -> None:
        self._sample_rate, self._max_seconds = sample_rate, max_seconds
        self.clips: list[Clip] = []
        self._cached: list[Tensor] = []
        held = 0
        with progress.task("Reading audio", len(clips)) as advance:
            for clip, audio in readable(clips):
                self.clips.append(clip)
                if held < _CACHED_SAMPLES:
                    self._cached.append(self._prepared(audio))
                    held += len(self._cached[-1])
                advance()
            advance(len(clips) - len(self.clips))

    def _prepared(self, audio: Audio) -> Tensor:
        start = audio.samples[: max(1, int(self._max_seconds * audio.sample_rate))]
        return waveform(Audio(start, audio.sample_rate), self._sample_rate)

    def wave(self, index: int) -> Tensor:
        if index < len(self._cached):
            return self._cached[index]
        return self._prepared(audio_of(self.clips[index]))

    def features(self, encoder: Cnn14) -> list[Tensor]:
        """Each clip through a frozen encoder, kept on the CPU."""
        features: list[Tensor] = []
        waiting: list[Tensor] = []
        encoder.eval()
        with torch.no_grad():
            for index in range(len(self.clips)):
                waiting.append(self.wave(index))
                padded = len(waiting) * max(map(len, waiting))
                if padded >= _SAMPLES_AT_ONCE or index == len(self.clips) - 1:
                    features += [clip.cpu().clone() for clip in encoder(waiting)]
                    waiting = []
        return features
