"""Read audio of any sample rate and channel count as mono."""

from __future__ import annotations

import logging
import os
import re
import stat
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Protocol

import numpy as np
import soundfile
import xxhash
from numpy.typing import NDArray

from aacsel.api import AacselError, Audio, Clip, Pcm16
from aacsel.support.files import replacing

log = logging.getLogger(__name__)

MAX_SECONDS = 3600
MIN_SAMPLE_RATE, MAX_SAMPLE_RATE = 1_000, 768_000
MAX_AMPLITUDE = 2**32
"""Full scale is 1, but some programs store integer values as floats. Far more overflows a model."""
_SAMPLES_AT_ONCE = 2**19
_UNRECOGNISED_FORMAT = 1
_SECONDS_OF_PADDING = 0.5
_USUAL_WINDOW_SECONDS = 30
_UNKNOWN_LENGTH = 2**63 - 1
# libsndfile reads WAV, AIFF and AU as far as they go, and says so only in its log.
_STATED_AND_FOUND = re.compile(
    r"^ *(?:data|SSND|Data Size|riff|Riff size) *: (\d+) \(should be (\d+)\)", re.MULTILINE
)
# What programs that write to a pipe put in place of a size.
_PLACEHOLDER_BYTES = 0x7F000000


class Sound(Protocol):
    """An open file."""

    rate: int

    def length(self) -> int:
        """Its number of frames, at no cost for decoding."""

    def blocks(self, most: int) -> Iterator[NDArray[np.float32]]:
        """Its mono samples from the start, up to `most` of them."""


@contextmanager
def opened(path: Path) -> Iterator[Sound]:
    """The file past the checks of its header. What fails while it is read gets a message too."""
    try:
        with ExitStack() as stack:
            sound = _open(path, stack)
            if not MIN_SAMPLE_RATE <= (rate := sound.rate) <= MAX_SAMPLE_RATE:
                raise AacselError(f"{path}: its sample rate of {rate} Hz is outside 1 to 768 kHz.")
            yield sound
    except soundfile.LibsndfileError as error:
        raise AacselError(
            f"{path}: not readable as audio ({error.error_string}) Convert it to WAV or FLAC."
        ) from error
    except OSError as error:
        raise AacselError(f"{path}: cannot be read ({error.strerror}).") from error


def _open(path: Path, stack: ExitStack) -> Sound:
    """What a file holds decides its reader, whatever its name says."""
    if stat.S_ISFIFO(path.stat().st_mode):
        raise AacselError(f"{path}: is a pipe. Save the audio as a file.")
    if path.suffix.lower() == ".raw":
        raise AacselError(f"{path}: raw samples state no rate. Convert them to WAV or FLAC.")
    file = stack.enter_context(path.open("rb"))
    try:
        # Given a name, libsndfile takes any bytes for samples. But SD2's header is a second file.
        source = os.fsencode(path) if path.suffix.lower() == ".sd2" else file
        sound = stack.enter_context(soundfile.SoundFile(source))
        if sound.format != "MP3" or _states_mp3_length(path):
            return _SoundFile(path, sound)
    except soundfile.LibsndfileError as error:
        if error.code != _UNRECOGNISED_FORMAT or not path.stat().st_size:
            raise
    from aacsel.data import containers

    return stack.enter_context(containers.opened(path, file))


def _states_mp3_length(path: Path) -> bool:
    """Otherwise libsndfile guesses one from the first frame's bit rate, and stops reading there."""
    with path.open("rb") as file:
        tag = file.read(10)
        size = sum(byte << 7 * place for place, byte in enumerate(reversed(tag[6:])))
        file.seek(10 + size if tag.startswith(b"ID3") else 0)
        return bool(re.search(b"Xing|Info", file.read(64)))


class _SoundFile:
    def __init__(self, path: Path, file: soundfile.SoundFile) -> None:
        self._path, self._file, self.rate = path, file, int(file.samplerate)
        if not file.frames:
            raise AacselError(f"{path}: holds no samples.")
        if file.frames == _UNKNOWN_LENGTH:
            raise AacselError(
                f"{path}: states no length, as when it is cut short or was written to a pipe. "
                "Fetch or convert it again."
            )
        # libsndfile takes any matrix of MATLAB's for sound at 44.1 kHz.
        if file.format == "MAT5" and "samplerate" not in file.extra_info:
            raise AacselError(f"{path}: has no variable `samplerate`, so it is not audio.")

    def length(self) -> int:
        """A FLAC file that is cut short is refused. Such a WAV file is named, and used as it is."""
        file = self._file
        sizes = (map(int, pair) for pair in _STATED_AND_FOUND.findall(file.extra_info))
        # A size is padded to whole words, which some programs count and do not write.
        if any(found + 8 < stated < _PLACEHOLDER_BYTES for stated, found in sizes):
            _warn_once(self._path, file.frames / self.rate)
        if file.format == "FLAC":
            try:
                file.seek(file.frames - 1)
                file.seek(0)
            except soundfile.LibsndfileError as error:
                raise AacselError(
                    f"{self._path}: ends before the length that it states. Fetch it again."
                ) from error
        return int(file.frames)

    def blocks(self, most: int) -> Iterator[NDArray[np.float32]]:
        size = _SAMPLES_AT_ONCE // max(2, self._file.channels)
        # A header may promise more than the file holds.
        while len(block := self._file.read(min(most, size), "float32", always_2d=True)):
            with np.errstate(over="ignore", invalid="ignore"):
                mono = block.mean(axis=1)
            yield mono
            most -= len(block)


@lru_cache(maxsize=1024)
def _warn_once(path: Path, seconds: float) -> None:
    log.warning("%s: is cut short. The %.1f s that it holds are used.", path, seconds)


def read_audio(path: Path, max_seconds: float | None = None) -> Audio:
    """The whole file, or its first `max_seconds` at no cost for the rest."""
    with opened(path) as sound:
        limit = MAX_SECONDS * sound.rate
        frames = _frames_within(max_seconds, limit + 1, sound.rate)
        # Whoever streams the starts of files has checked them first.
        stated = sound.length() if frames > limit else 0
        if stated > limit:
            raise AacselError(
                f"{path}: longer than the limit of {MAX_SECONDS} s. {window_advice(MAX_SECONDS)}"
            )
        audio = checked_audio(list(sound.blocks(frames)), sound.rate, path)
    if seconds(audio) < stated / sound.rate - _SECONDS_OF_PADDING:
        _warn_once(path, seconds(audio))
    return audio


def window_advice(max_seconds: float) -> str:
    window = min(_USUAL_WINDOW_SECONDS, int(max_seconds) or max_seconds)
    return f"Caption it in parts, with `aacsel caption --window {window:g}`."


def checked_audio(blocks: Sequence[NDArray[np.float32]], rate: int, where: object) -> Audio:
    if not any(map(len, blocks)):
        raise AacselError(f"{where}: holds no samples.")
    samples = np.concatenate(blocks)
    if not np.isfinite(peak := max(samples.max(), -samples.min())):
        raise AacselError(f"{where}: holds samples that are not finite numbers.")
    if peak > MAX_AMPLITUDE:
        raise AacselError(
            f"{where}: holds samples as large as {peak:.0e}, where full scale is 1. It is damaged, "
            "or has to be normalised."
        )
    return Audio(samples, rate)


def _frames_within(max_seconds: float | None, frames: int, rate: int) -> int:
    return frames if max_seconds is None else max(1, int(min(frames, max_seconds * rate)))


def audio_of(clip: Clip, max_seconds: float | None = None) -> Audio:
    """The clip's audio, or its first `max_seconds`."""
    if clip.audio is None:
        raise AacselError(f"{clip.name}: no audio file was found for it.")
    if isinstance(clip.audio, Path):
        return read_audio(clip.audio, max_seconds)
    audio = clip.audio()
    frames = _frames_within(max_seconds, len(audio.samples), audio.sample_rate)
    return Audio(audio.samples[:frames], audio.sample_rate)


def duration_of(clip: Clip) -> float:
    """The clip's seconds, from its file's header.

    Audio that a function makes has to be made, unless the function has `seconds`.
    """
    if known := getattr(clip.audio, "seconds", None):
        return float(known)
    if not isinstance(clip.audio, Path):
        audio = audio_of(clip)
        if not len(audio.samples):
            raise AacselError(f"{clip.name}: holds no samples.")
        return seconds(audio)
    with opened(clip.audio) as sound:
        if not (frames := sound.length()):
            raise AacselError(f"{clip.audio}: holds no samples.")
        return frames / sound.rate


def fingerprint(audio: Audio) -> str:
    """A digest of the sound, whatever its name or file."""
    digest = xxhash.xxh3_128(seed=audio.sample_rate)
    stored = audio.pcm if isinstance(audio, Pcm16) else audio.samples
    digest.update(np.ascontiguousarray(stored).data)
    if audio.features is not None:
        digest.update(audio.features.data)
    return digest.hexdigest()


def seconds(audio: Audio) -> float:
    return audio.seconds


def write_audio(path: Path, audio: Audio, subtype: str | None = None) -> None:
    with replacing(path) as scratch, scratch.open("wb") as file:
        soundfile.write(file, audio.samples, audio.sample_rate, subtype, format=path.suffix[1:])
