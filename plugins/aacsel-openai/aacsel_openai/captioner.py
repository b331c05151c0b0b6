"""The backend `openai`."""

import base64
import io
import logging
import math
from collections.abc import Sequence
from pathlib import Path

import soundfile
from aacsel.api import Audio

from . import CaptionOptions
from .server import Reply, Server

log = logging.getLogger("aacsel.openai")


class ServedCaptioner:
    """aacsel keeps each finished batch, so a stopped run resumes."""

    def __init__(self, path: Path, device: str, options: CaptionOptions) -> None:
        self._server, self._options, self.max_seconds = (
            Server(options),
            options,
            options.max_seconds,
        )

    def caption(self, clips: Sequence[Audio]) -> list[str]:
        return [listed[0][0] for listed in self.caption_lists(clips, 1, 0)]

    def caption_lists(
        self, clips: Sequence[Audio], n_best: int, samples: int
    ) -> list[list[tuple[str, float]]]:
        """A server has no beams, so a list is the greedy caption and then the samples."""
        count = 1 + samples
        replies = self._server.each(self._ask, [(c, n) for c in clips for n in range(count)])
        if cut := sum(reply.is_cut for reply in replies):
            log.warning(
                "%d of %d captions were cut at %d tokens. Raise the model's option `max_tokens`.",
                *(cut, len(replies), self._options.max_tokens),
            )
        texts = [(reply.text, math.nan) for reply in replies]
        return [texts[start : start + count] for start in range(0, len(texts), count)]

    def _ask(self, job: tuple[Audio, int]) -> Reply:
        clip, sample = job
        file, prompt = io.BytesIO(), self._options.prompt
        soundfile.write(file, clip.samples, clip.sample_rate, "PCM_16", format="WAV")
        audio = {"data": base64.b64encode(file.getvalue()).decode(), "format": "wav"}
        content = [{"type": "input_audio", "input_audio": audio}]
        content += [{"type": "text", "text": prompt}] if prompt else []
        sampling = {"temperature": 1, "seed": sample} if sample else {}
        return self._server.ask(content, lambda reply: reply, **sampling)
