"""Read audio of any sample rate and channel count as mono. Threads may read at the same time."""

from __future__ import annotations

import logging
import math
import os
import re
import stat
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import lru_cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, TypeAlias

import numpy as np
import soundfile
import xxhash
from numpy.typing import NDArray

from aacsel.api import AacselError, Audio, Clip, Pcm16
from aacsel.data.joined import CUT_SHORT, DAMAGED, parts_of
from aacsel.support.files import replacing
from aacsel.support.spelling import either

if TYPE_CHECKING:
    from aacsel.data.containers import Container

    Sound: TypeAlias = "_SoundFile | Container"

log = logging.getLogger(__name__)

MAX_SECONDS = 3600
MIN_SAMPLE_RATE, MAX_SAMPLE_RATE = 1_000, 768_000
MAX_AMPLITUDE = 2**32
"""Full scale is 1, but some programs store integer values as floats. Far more overflows a model."""
_SAMPLES_AT_ONCE = 2**19
_USUAL_WINDOW_SECONDS = 30
_UNKNOWN_LENGTH = 2**63 - 1
_MP3_OR_OGG = (b"ID3", b"\xff", b"OggS")
# libsndfile reads WAV, AIFF and AU as far as they go, and says so only in its log.
_STATED_AND_FOUND = re.compile(
    r"^ *(?:data|SSND|Data Size|riff|Riff size) *: (\d+) \(should be (\d+)\)", re.MULTILINE
)
# What programs that write to a pipe put in place of a size.
_PLACEHOLDER_BYTES = 0x7F000000
_HEADER_BYTES = 1024
# Channels cancel if their mean has under this share of the power that unrelated ones would give.
_CANCELLED, _SILENT_POWER = 0.1, 1e-7

Block = NDArray[Any]
"""Samples: int16 from a mono 16-bit file, and float32 from any other."""


class TooLong(AacselError):
    def __init__(self, where: object, seconds: float, limit: float) -> None:
        whose = "the limit is" if limit == MAX_SECONDS else "the model takes at most"
        window = f"{min(_USUAL_WINDOW_SECONDS, int(limit) or limit):g}"
        how = either(f"`aacsel caption --window {window}`", f"`window={window}`")
        super().__init__(
            f"{where}: is {seconds:.1f} s long, and {whose} {round(limit, 1):g} s. "
            f"Caption it in parts, with {how}."
        )


@contextmanager
def opened(path: Path, *, whole: bool = True) -> Iterator[Sound]:
    """The file past the checks of its header. What fails while it is read gets a message too.

    Unless the `whole` of it is wanted, a FLAC file is not searched for others joined to it.
    """
    try:
        with ExitStack() as stack:
            sound = _open(path, stack, whole)
            if not MIN_SAMPLE_RATE <= (rate := sound.rate) <= MAX_SAMPLE_RATE:
                raise AacselError(f"{path}: its sample rate of {rate} Hz is outside 1 to 768 kHz.")
            yield sound
    except OSError as error:
        raise AacselError(f"{path}: cannot be read ({error.strerror}).") from error


def _open(path: Path, stack: ExitStack, whole: bool) -> Sound:
    """What a file holds decides its reader, whatever its name says."""
    if stat.S_ISFIFO((status := path.stat()).st_mode):
        raise AacselError(f"{path}: is a pipe. Save the audio as a file.")
    if (suffix := path.suffix.lower()) == ".raw":
        raise AacselError(f"{path}: raw samples state no rate. Convert them to WAV or FLAC.")
    file = stack.enter_context(path.open("rb", buffering=0))
    if not (head := file.read(8)):
        raise AacselError(f"{path}: is empty.")
    is_joined = whole and head.startswith(b"fLaC") and len(parts_of(file)) > 1
    if head.startswith(_MP3_OR_OGG) or is_joined or _outlasts_header(file, head, status.st_size):
        return _container(path, file)
    try:
        # A descriptor is read without the GIL, and libsndfile closes it even if it fails. Given a
        # name, it takes any bytes for samples, but SD2's header is a second file.
        file.seek(0)
        source = os.fsencode(path) if suffix == ".sd2" else os.dup(file.fileno())
        sound = stack.enter_context(soundfile.SoundFile(source))
        if not sound.frames and status.st_size <= _HEADER_BYTES:
            raise AacselError(f"{path}: holds no samples.")
        if 0 < sound.frames < _UNKNOWN_LENGTH:
            if sound.format == "FLAC":
                sound.seek(sound.frames - 1)  # This fails if the file is cut short.
            return _SoundFile(path, file, sound)
    except soundfile.LibsndfileError:
        pass
    return _container(path, file)


def _outlasts_header(file: BinaryIO, head: bytes, size: int) -> bool:
    """Whether a WAV file goes on past its stated size, as when streamed, joined or never closed."""
    end = 8 + int.from_bytes(head[4:], "little")
    if not head.startswith(b"RIFF") or size <= end + _HEADER_BYTES:
        return False
    file.seek(end + end % 2)
    return not file.read(4).startswith((b"ID3", b"id3", b"LIST"))


def _container(path: Path, file: BinaryIO) -> Sound:
    from aacsel.data.containers import Container  # Slow to import.

    return Container(path, file, partial(_warn_once, path))


class _SoundFile:
    """PCM and FLAC, through libsndfile."""

    def __init__(self, path: Path, file: BinaryIO, sound: soundfile.SoundFile) -> None:
        self._path, self._file, self._sound, self.rate = path, file, sound, int(sound.samplerate)
        self.is_float = sound.subtype in ("FLOAT", "DOUBLE")
        # libsndfile takes any matrix of MATLAB's for sound at 44.1 kHz.
        if sound.format == "MAT5" and "samplerate" not in sound.extra_info:
            raise AacselError(f"{path}: has no variable `samplerate`, so it is not audio.")

    def length(self) -> int:
        """Its number of frames, at no cost for decoding. A file that is cut short is named."""
        sound = self._sound
        sizes = (map(int, pair) for pair in _STATED_AND_FOUND.findall(sound.extra_info))
        # A size is padded to whole words, which some programs count and do not write.
        if any(found + 8 < stated < _PLACEHOLDER_BYTES for stated, found in sizes):
            _warn_once(self._path, CUT_SHORT.format(sound.frames / self.rate))
        return int(sound.frames)

    def blocks(self, most: int) -> Iterator[Block]:
        """[frames, channels] from its start, up to `most` frames in all."""
        sound, done = self._sound, 0
        is_pcm16 = sound.channels == 1 and sound.subtype == "PCM_16"
        # Most 16-bit clips fit in one block, and are then never copied.
        size = 4 * _SAMPLES_AT_ONCE if is_pcm16 else _SAMPLES_AT_ONCE // max(2, sound.channels)
        try:
            if sound.seekable():
                sound.seek(0)
            while count := min(size, min(most, sound.frames) - done):
                block = sound.read(count, "int16" if is_pcm16 else "float32", always_2d=True)
                if not len(block):  # A header may promise more than the file holds.
                    return
                yield block
                done += len(block)
        except soundfile.LibsndfileError:  # It stops at a damaged FLAC frame, and FFmpeg does not.
            _warn_once(self._path, DAMAGED)
            for block in _container(self._path, self._file).blocks(most):
                rest, done = block[done:], max(0, done - len(block))
                yield (rest * Pcm16.FULL_SCALE).astype(np.int16) if is_pcm16 else rest


@lru_cache(maxsize=4096)
def _warn_once(path: Path, message: str) -> None:
    log.warning("%s: %s", path, message)


def mono_blocks(sound: Sound, path: Path, most: int = 2**62) -> Iterator[Block]:
    """Up to `most` samples of one channel, with 1 as the full scale of floats."""
    scale = _full_scale(sound.blocks(most)) if sound.is_float else 1
    if scale > 1:
        _warn_once(path, f"holds floats at {scale.bit_length()}-bit scale, which are scaled to 1.")
    for block in sound.blocks(most):
        if len(block):
            mono = block[:, 0] if block.shape[1] == 1 else _mixed(block, path)
            yield mono / scale if scale > 1 else mono


def _full_scale(blocks: Iterator[Block]) -> int:
    """1, unless the floats are the values of integers. A spike or a loud passage is not enough."""
    peak = large = sounding = 0
    for block in blocks:
        peak = max(peak, (sizes := np.abs(block)).max(initial=0))
        large += int(np.count_nonzero(sizes > 16))
        sounding += int(np.count_nonzero(sizes))
    scales = [scale for scale in (2**15, 2**23, 2**31) if peak <= 2 * scale]
    return scales[0] if scales and peak > 64 and large > sounding / 100 else 1


@np.errstate(over="ignore", invalid="ignore")
def _mixed(block: Block, path: Path) -> Block:
    """The mean of the channels, or the loudest of them where they cancel."""
    channels = np.ascontiguousarray(block.T)
    mean, powers = channels.mean(axis=0), channels.var(axis=1)
    if powers.max() > _SILENT_POWER and mean.var() < _CANCELLED * powers.mean() / len(powers):
        _warn_once(path, "its channels cancel each other, so the loudest is used alone.")
        mean = channels[powers.argmax()].copy()
    return np.asarray(mean)


def read_audio(path: Path, max_seconds: float | None = None, *, limit: float = math.inf) -> Audio:
    """The whole file, or its first `max_seconds` at no cost for the rest.

    If that is over `limit` seconds, or an hour, `TooLong` is raised before anything is decoded.
    """
    limit = min(limit, MAX_SECONDS)
    seconds = math.inf if max_seconds is None else max_seconds
    with opened(path, whole=(whole := seconds > limit)) as sound:
        # Whoever reads only the starts of files has checked them with `duration_of`.
        if whole and (length := sound.length() / sound.rate) > limit:
            raise TooLong(path, length, limit)
        frames = int(limit * sound.rate + 1e-6) if whole else max(1, int(seconds * sound.rate))
        return checked_audio(list(mono_blocks(sound, path, frames)), sound.rate, path)


def checked_audio(blocks: Sequence[Block], rate: int, where: object) -> Audio:
    if not any(map(len, blocks)):
        raise AacselError(f"{where}: holds no samples.")
    samples = blocks[0] if len(blocks) == 1 else np.concatenate(blocks)
    if samples.dtype == np.int16:
        return Pcm16(samples, rate)
    if not np.isfinite(peak := max(samples.max(), -samples.min())):
        raise AacselError(f"{where}: holds samples that are not finite numbers.")
    if peak > MAX_AMPLITUDE:
        raise AacselError(
            f"{where}: holds samples as large as {peak:.0e}, where full scale is 1. It is damaged, "
            "or has to be normalised."
        )
    return Audio(samples, rate)


def audio_of(clip: Clip, max_seconds: float | None = None, *, limit: float = math.inf) -> Audio:
    """The clip's audio, or its first `max_seconds`. Over `limit` seconds raise `TooLong`."""
    if clip.audio is None:
        raise AacselError(f"{clip.name}: no audio file was found for it.")
    if isinstance(clip.audio, Path):
        return read_audio(clip.audio, max_seconds, limit=limit)
    audio = clip.audio()
    if max_seconds is not None:
        frames = max(1, int(min(2**62, max_seconds * audio.sample_rate)))
        audio = Audio(audio.samples[:frames], audio.sample_rate)
    if audio.seconds > limit:
        raise TooLong(clip.name, audio.seconds, limit)
    return audio


def duration_of(clip: Clip) -> float:
    """The clip's seconds, from its file's header.

    Audio that a function makes has to be made, unless the function has `seconds`.
    """
    if isinstance(clip.audio, Path):
        with opened(clip.audio, whole=False) as sound:
            where, seconds = str(clip.audio), sound.length() / sound.rate
    else:
        where, seconds = clip.name, getattr(clip.audio, "seconds", 0) or audio_of(clip).seconds
    if not seconds:
        raise AacselError(f"{where}: holds no samples.")
    return seconds


def fingerprint(audio: Audio) -> str:
    """A digest of the sound, whatever its name or file."""
    digest = xxhash.xxh3_128(seed=audio.sample_rate)
    stored = audio.pcm if isinstance(audio, Pcm16) else audio.samples
    digest.update(np.ascontiguousarray(stored).data)
    if audio.features is not None:
        digest.update(audio.features.data)
    return digest.hexdigest()


def write_audio(path: Path, audio: Audio, subtype: str | None = None) -> None:
    with replacing(path) as scratch, scratch.open("wb") as file:
        soundfile.write(file, audio.samples, audio.sample_rate, subtype, format=path.suffix[1:])
