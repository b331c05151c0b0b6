"""Read audio of any sample rate and channel count as mono."""

from __future__ import annotations

import logging
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import soundfile

from aacsel.api import AacselError, Audio, Clip
from aacsel.data.files import replacing

log = logging.getLogger(__name__)

MAX_SECONDS = 3600
MIN_SAMPLE_RATE, MAX_SAMPLE_RATE = 1_000, 768_000
_FRAMES_AT_ONCE = 2**18
_SKIPS_NAMED = 20


def read_audio(path: Path) -> Audio:
    try:
        with path.open("rb") as file, soundfile.SoundFile(file) as sound:
            rate = sound.samplerate
            if not MIN_SAMPLE_RATE <= rate <= MAX_SAMPLE_RATE:
                raise AacselError(f"{path}: its sample rate of {rate} Hz is outside 1 to 768 kHz.")
            if sound.frames > MAX_SECONDS * rate:
                raise AacselError(f"{path}: longer than the limit of {MAX_SECONDS} s. Cut it up.")
            blocks = sound.blocks(_FRAMES_AT_ONCE, dtype="float32", always_2d=True)
            mono = [block.mean(axis=1) for block in blocks]
    except soundfile.LibsndfileError as error:
        raise AacselError(
            f"{path}: not readable as audio ({error.error_string}) Convert it to WAV or FLAC."
        ) from error
    except OSError as error:
        raise AacselError(f"{path}: cannot be read ({error.strerror}).") from error
    if not mono:
        raise AacselError(f"{path}: holds no samples.")
    samples = np.concatenate(mono)
    if not np.isfinite(samples).all():
        raise AacselError(f"{path}: holds samples that are not finite numbers.")
    return Audio(samples, rate)


def audio_of(clip: Clip) -> Audio:
    if clip.audio is None:
        raise AacselError(f"{clip.name}: no audio file was found for it.")
    return read_audio(clip.audio) if isinstance(clip.audio, Path) else clip.audio()


def seconds(audio: Audio) -> float:
    return len(audio.samples) / audio.sample_rate


def readable(
    clips: Iterable[Clip], max_seconds: float = MAX_SECONDS
) -> Iterator[tuple[Clip, Audio]]:
    """Each clip with its audio. One that cannot be used is named, skipped and counted."""
    skipped = total = 0
    for clip in clips:
        total += 1
        try:
            audio = audio_of(clip)
            if seconds(audio) > max_seconds:
                raise AacselError(
                    f"{clip.name}: the model takes at most {max_seconds:.0f} s. Cut it up."
                )
        except AacselError as error:
            skipped += 1
            log.log(logging.WARNING if skipped <= _SKIPS_NAMED else logging.DEBUG, "%s", error)
            continue
        yield clip, audio
    if skipped == total:
        raise AacselError(f"None of the {total} clips has usable audio.")
    if skipped:
        log.warning("Skipped %d of %d clips, which have no usable audio.", skipped, total)


def write_audio(path: Path, audio: Audio) -> None:
    with replacing(path) as scratch, scratch.open("wb") as file:
        soundfile.write(file, audio.samples, audio.sample_rate, format=path.suffix[1:])
