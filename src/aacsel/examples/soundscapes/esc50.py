"""The `esc50-scenes` reader: one to three real recordings, in sequence or overlapping.

A scene's captions are generated from its labels and their timing.
"""

from __future__ import annotations

import logging
import re
import zlib
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.random import RandomState
from numpy.typing import NDArray

from aacsel.api import AacselError, Audio, Clip
from aacsel.data.audio import read_audio
from aacsel.data.esc50 import recordings
from aacsel.data.matching import examples
from aacsel.examples.soundscapes.esc50_words import WORDS
from aacsel.examples.soundscapes.synthetic import CAPTIONS_PER_CLIP, SAMPLE_RATE, TOGETHER, pick
from aacsel.support import settings
from aacsel.support.settings import counted

if TYPE_CHECKING:
    from aacsel.builtin.readers import Esc50SceneOptions

log = logging.getLogger(__name__)

MOST_EVENTS = 3
# Events per moment, for scenes of several: half are in sequence, and a third have three events.
_LAYOUTS = (*[(1, 1), (2,)] * 4, (1, 1, 1), (1, 1, 1), (2, 1), (1, 2))


@dataclass(frozen=True)
class Scene:
    clip: Clip
    moments: Sequence[Sequence[Path]]
    """The recordings that sound together, one moment after another."""

    @property
    def kind(self) -> str:
        if any(len(moment) > 1 for moment in self.moments):
            return "overlapping"
        return "sequence" if len(self.moments) > 1 else "single"


def read_scenes(path: Path, options: Esc50SceneOptions) -> list[Clip]:
    return [scene.clip for scene in scenes(path, options)]


def scenes(path: Path, options: Esc50SceneOptions) -> list[Scene]:
    files = files_by_class(path, options.folds)
    classes = sorted(files)
    made = []
    for index in range(options.clips):
        seed = [zlib.crc32(options.split.encode()), index]
        random = RandomState(seed)
        single = random.uniform() < options.single_share
        layout = (1,) if single else _LAYOUTS[random.randint(len(_LAYOUTS))]
        drawn = iter(random.permutation(len(classes)))
        kinds = [[classes[next(drawn)] for _ in range(events)] for events in layout]
        moments = tuple(
            tuple(files[kind][random.randint(len(files[kind]))] for kind in moment)
            for moment in kinds
        )
        clip = Clip(
            name=f"{options.split}-{index:04d}.wav",
            audio=partial(render, moments, (*seed, 1)),
            captions=describe(kinds, CAPTIONS_PER_CLIP, random),
            tags=tuple(kind for moment in kinds for kind in moment),
        )
        made.append(Scene(clip, moments))
    return made


def files_by_class(path: Path, folds: Collection[int]) -> dict[str, list[Path]]:
    """Without the few clips whose source recording is in two folds, so that splits share none."""
    folds_of = defaultdict(set)
    for entry in recordings(path):
        folds_of[entry.source].add(entry.fold)
    files, missing = defaultdict(list), []
    for entry in sorted(recordings(path, folds), key=lambda entry: entry.name):
        if entry.category not in WORDS:
            raise AacselError(
                f"{path}: {entry.name}: {settings.unknown('class', entry.category, WORDS)}"
            )
        if entry.path is None:
            missing.append(entry.name)
        elif len(folds_of[entry.source]) == 1:
            files[entry.category].append(entry.path)
    if len(files) < MOST_EVENTS:
        raise AacselError(
            f"{path}: scenes need audio of {MOST_EVENTS} classes, and the folds {list(folds)} have "
            f"it for {len(files)}. ESC-50's folder holds meta/esc50.csv and the folder audio."
        )
    if missing:
        log.warning(
            "%s: left out %s without audio: %s.",
            path,
            counted(len(missing), "clip"),
            examples(missing),
        )
    return files


Moment = Sequence[str]
"""The classes that sound together. A scene is one moment after another."""

FEWEST_WORDS, MOST_WORDS = 8, 20
"""Clotho's limits."""

_VERB = re.compile(r"(\w+)/(\w+)")
_NEXT = {
    "present": ("and then", "before", "and after that"),
    "progressive": ("and then", "and after that"),
}
_ALONE = ("with nothing else to be heard", "against a quiet background", "for a few seconds")


def describe(moments: Sequence[Moment], count: int, random: RandomState) -> tuple[str, ...]:
    """So many different captions, each of which names every event."""
    captions: dict[str, None] = {}
    while len(captions) < count:
        caption = _caption(moments, random)
        if FEWEST_WORDS <= len(caption.split()) <= MOST_WORDS:
            captions[f"{caption.capitalize()}."] = None
    return tuple(captions)


def _caption(moments: Sequence[Moment], random: RandomState) -> str:
    form = pick(random, ("present", "progressive"))
    caption = _moment(moments[0], form, random)
    for index, moment in enumerate(moments[1:], 2):
        # What "followed by" brings has no finite verb, so it must be the last, and one event.
        closing = index == len(moments) and len(moment) == 1
        link = pick(random, (*_NEXT[form], "followed by") if closing else _NEXT[form])
        clause = _moment(moment, "participle" if link == "followed by" else form, random)
        caption += f" {link} {clause}"
    if sum(map(len, moments)) == 1 and random.uniform() < 0.5:
        caption += f" {pick(random, _ALONE)}"
    return caption


def _moment(kinds: Moment, form: str, random: RandomState) -> str:
    clauses = [_clause(kinds[index], form, random) for index in random.permutation(len(kinds))]
    return f" {pick(random, TOGETHER)} ".join(clauses)


def _clause(kind: str, form: str, random: RandomState) -> str:
    words = WORDS[kind]
    parts = [pick(random, words.subjects)]
    if form == "progressive":
        parts.append("are" if words.plural else "is")
    parts.append(_VERB.sub(r"\1" if form == "present" else r"\2", pick(random, words.verbs)))
    if random.uniform() < 0.5:
        parts.append(pick(random, words.manners))
    return " ".join(parts)


Samples = NDArray[np.float32]

SCENE_SAMPLES = 61_440
"""3.84 s, which is six steps of the small CNN14: each of up to three moments has whole ones."""

_FRAME = 320
_AUDIBLE = 1e-3
"""A frame with less than this share of the loudest one's power, or -30 dB, counts as silence."""
_LONGEST_PAUSE_FRAMES = 20
_LEVEL, _LEVEL_SPREAD_DB, _NOISE = 0.04, 3.0, 3e-4
_FADE = np.linspace(0, 1, 80, dtype=np.float32)


def render(moments: Sequence[Sequence[Path]], seed: Sequence[int]) -> Audio:
    """The moments share the time equally, and each recording sounds throughout its moment."""
    random = RandomState(seed)
    length = SCENE_SAMPLES // len(moments)
    parts = [np.sum([_excerpt(path, length, random) for path in m], axis=0) for m in moments]
    mix = np.concatenate(parts) + random.uniform(-_NOISE, _NOISE, SCENE_SAMPLES)
    return Audio((mix / max(1.0, np.abs(mix).max())).astype(np.float32), SAMPLE_RATE)


def _excerpt(path: Path, length: int, random: RandomState) -> Samples:
    """From any point of the recording, which starts over when it ends."""
    sound = _sound(path)
    start = random.randint(len(sound))
    rest = sound[start : start + length]
    excerpt: Samples = np.concatenate([rest, np.resize(sound, length - len(rest))])
    excerpt[: len(_FADE)] *= _FADE
    excerpt[-len(_FADE) :] *= _FADE[::-1]
    excerpt *= np.float32(10 ** (random.uniform(-1, 1) * _LEVEL_SPREAD_DB / 20))
    return excerpt


# Scenes use each recording many times. All 2,000 take at most 640 MB.
@lru_cache(maxsize=2000)
def _sound(path: Path) -> Samples:
    """The recording at a standard level, with its pauses cut short.

    Many are mostly silence. Uncut, an excerpt could miss its event, and two could fail to overlap.
    """
    from aacsel.data.resampling import waveform  # Listing scenes should not import torch.

    samples = waveform(read_audio(path), SAMPLE_RATE).numpy()
    frames = np.pad(samples, (0, -len(samples) % _FRAME)).reshape(-1, _FRAME)
    power = frames.var(axis=1)
    if not power.any():
        raise AacselError(f"{path}: holds only silence.")
    audible = power > _AUDIBLE * power.max()
    # A sound keeps its decay, and the frame before its onset.
    near = np.convolve(audible, np.ones(_LONGEST_PAUSE_FRAMES))[1 : len(audible) + 1] > 0
    sound: Samples = frames[near].ravel() * np.float32(_LEVEL / np.sqrt(power[audible].mean()))
    return sound
