"""The data of the page's table of clips, which its script turns into rows, and their MP3 audio."""

from __future__ import annotations

import base64
import io
import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import soundfile

from aacsel.api import AacselError, Audio, Clip
from aacsel.data.audio import audio_of
from aacsel.data.split import Split
from aacsel.report.contents import Contents
from aacsel.report.figures import fault_metric
from aacsel.scoring.catalog import label
from aacsel.scoring.sounds import mentions
from aacsel.selection.leaderboards import Board, Entry
from aacsel.support import progress
from aacsel.support.settings import counted

log = logging.getLogger(__name__)

MAX_SECONDS = 60
SAMPLE_RATE = 22_050
_MP3 = {"format": "MP3", "bitrate_mode": "VARIABLE", "compression_level": 0.9}  # About 25 kbit/s.


def clip_tables(contents: Contents, audio_bytes: float) -> list[dict[str, Any]]:
    """One for each split. The budget for audio is spent in their order."""
    tables = []
    for split, models in contents.splits:
        board = next((board for board in contents.boards if board.split is split), None)
        further = contents.audio.get(split.name, {})
        clips = [replace(clip, audio=further.get(clip.name, clip.audio)) for clip in split.clips]
        audio = embedded_audio(clips, audio_bytes, f"Embedding {split.name} audio")
        audio_bytes -= sum(len(text) for text in audio if text)
        sounds = {"audio": audio, "has_audio": any(clip.audio for clip in clips)}
        tables.append(_table(contents, split, models, board) | sounds)
    return tables


def _table(
    contents: Contents, split: Split, models: Mapping[str, Mapping[str, str]], board: Board | None
) -> dict[str, Any]:
    clips = [clip.name for clip in split.clips]
    texts: dict[str, int] = {}

    def system(entry: Entry, captions: Mapping[str, str]) -> dict[str, Any]:
        result = entry.result
        details, flag = (result.details.items(), result.fault_metric) if result else ((), None)
        return {
            "name": entry.name,
            "rl": entry.rl,
            "ensemble": entry.is_ensemble,
            "standing": entry.standing,
            "said": [texts.setdefault(captions[clip], len(texts)) for clip in clips],
            "scores": result.per_clip[board.metric].round(3).tolist() if result and board else None,
            "flags": [[places[one.clip], one.reason] for one in result.faults] if result else [],
            "details": [{"name": name, **vars(one)} for name, one in details if one.metric != flag],
        }

    places = {clip: place for place, clip in enumerate(clips)}
    if board:
        systems = [system(e, e.result.captions) for e in board.entries if e.result]
    else:
        systems = [
            system(Entry(name, {}, is_ensemble=True), chosen.captions_by_split[split.name])
            for name, chosen in contents.selections.items()
            if split.name in chosen.captions_by_split
        ]
        systems += [system(Entry(n, {}, rl=contents.rl[n]), said) for n, said in models.items()]
    names = [entry["name"] for entry in systems]
    has_missed = any(one["name"] == "missed" for own in systems for one in own["details"])
    featured = contents.featured and contents.featured.name
    return {
        "name": split.name,
        "clips": clips,
        "references": [clip.captions for clip in split.clips] if board else None,
        "synonyms": [_synonyms(clip.captions) for clip in split.clips] if has_missed else None,
        "texts": list(texts),
        "systems": systems,
        "shown": names.index(featured) if featured in names else 0,
        "baseline": names.index(board.baseline) if board and board.baseline in names else None,
        "metric": label(board.metric) if board else None,
        "estimated": {
            "score": bool(board and board.metric in board.estimated),
            "flag": bool(board and fault_metric(board) in board.estimated),
        },
    }


def _synonyms(references: Sequence[str]) -> list[list[str]]:
    """Their different words for one sound, so that a missed sound is marked in each of them."""
    words = defaultdict(set)
    for text in references:
        for mention in (one for clause in mentions.read(text) for one in clause.mentions):
            if mention.is_sound and mention.stance != mentions.DENIED:
                words[mention.sound].add(text[mention.start : mention.end].lower())
    return [sorted(own) for own in words.values() if len(own) > 1]


def embedded_audio(
    clips: Sequence[Clip], budget: float, task: str = "Embedding audio"
) -> list[str | None]:
    """Each clip's MP3 in base64, for as many from the start as fit in `budget` bytes."""
    found: list[str | None] = [None] * len(clips)
    sounding = [index for index, clip in enumerate(clips) if clip.audio is not None]
    if not sounding or budget <= 0:
        return found
    left, failures = budget, []
    with progress.task(task, len(sounding)) as advance:
        for index in sounding:
            advance()
            try:
                text = base64.b64encode(_mp3(audio_of(clips[index], MAX_SECONDS))).decode()
            except AacselError as error:
                failures.append(error)
                continue
            if (left := left - len(text)) < 0:
                advance(sum(later > index for later in sounding))
                break
            found[index] = text
    if failures:
        count = counted(len(failures), "clip gets", "clips get")
        log.warning("%s no player. The first: %s", count, failures[0])
    return found


def _mp3(audio: Audio) -> bytes:
    """FFmpeg resamples it, since a report on caption files imports no torch."""
    import av

    frame = av.AudioFrame.from_ndarray(np.array([audio.samples], np.float32), "flt", "mono")
    frame.rate, resampler = audio.sample_rate, av.AudioResampler(rate=SAMPLE_RATE)
    frames, file = [*resampler.resample(frame), *resampler.resample(None)], io.BytesIO()
    try:
        samples = np.concatenate([one.to_ndarray()[0] for one in frames]).clip(-1, 1)
        soundfile.write(file, samples, SAMPLE_RATE, **_MP3)
    except (soundfile.LibsndfileError, ValueError) as error:
        raise AacselError(f"It cannot be written as MP3 ({error}).") from error
    return file.getvalue()
