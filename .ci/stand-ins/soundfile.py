"""For `.ci/gpu`, where soundfile cannot be had. It reads and writes only 16-bit WAV files."""

import os
import wave

import numpy as np


class LibsndfileError(Exception):
    pass


class SoundFile(wave.Wave_read):
    format, subtype, extra_info = "WAV", "PCM_16", ""

    def __init__(self, source):
        self._stream = os.fdopen(source, "rb") if isinstance(source, int) else source.open("rb")
        super().__init__(self._stream)
        self.channels, _, self.samplerate, self.frames, *_ = self.getparams()
        self.seek = self.setpos

    def __exit__(self, *_):
        self._stream.close()

    def seekable(self):
        return True

    def read(self, frames, dtype, always_2d):
        pcm = np.frombuffer(self.readframes(frames), "<i2").reshape(-1, self.channels)
        return pcm.copy() if dtype == "int16" else pcm / np.float32(2**15)


def write(file, samples, rate, subtype=None, **_):
    with wave.open(file, "wb") as sound:
        sound.setparams((1, 2, rate, len(samples), "NONE", ""))
        sound.writeframes(np.clip(np.rint(samples * 2**15), -(2**15), 2**15 - 1).astype("<i2"))
