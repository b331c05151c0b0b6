"""Errors by sound: where each system names, misses and adds the sounds of the references."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import TYPE_CHECKING, Any

from aacsel.api import Clip
from aacsel.scoring.tokenizer import prepare

if TYPE_CHECKING:
    from aacsel.scoring.metrics.sentences import SentenceModel
    from aacsel.scoring.sounds.findings import Findings, Scene


@dataclass
class SoundErrors:
    """One system on one sound. Each list holds clips' names, in the order of the references."""

    sound: str
    clips: list[str] = field(default_factory=list)
    """Where a reference has the sound. Each of them is in `named` or in `missed`."""
    named: list[str] = field(default_factory=list)
    missed: list[str] = field(default_factory=list)
    added: list[str] = field(default_factory=list)
    """Where the system invents it. "no rain" is the sound of a wrong denial."""
    instead: dict[str, list[str]] = field(default_factory=dict)
    """Among the missed clips, where it invents each other sound. The commonest comes first."""

    def to_json(self) -> dict[str, Any]:
        return {
            "sound": self.sound,
            "clips": len(self.clips),
            "named": len(self.named),
            "missed": len(self.missed),
            "added": len(self.added),
            "instead": {sound: len(clips) for sound, clips in self.instead.items()},
            "missed_clips": self.missed,
            "added_clips": self.added,
        }


def errors_by_sound(
    systems: Mapping[str, Mapping[str, str]], clips: Sequence[Clip], model: SentenceModel | None
) -> dict[str, list[SoundErrors]]:
    """Every system gets the same sounds: all that anyone names, the references' commonest first.

    It counts the findings that `invented` and `missed` show, if those have the same `model`.
    """
    from aacsel.scoring.sounds.findings import Scene  # Plain scoring never waits for these.
    from aacsel.scoring.sounds.similarity import word_space

    space = word_space(model)
    references = {clip.name: [prepare(text).text for text in clip.captions] for clip in clips}
    said = {name: {c: prepare(own[c]).text for c in references} for name, own in systems.items()}
    space.learn(text for clip in clips for text in (*references[clip.name], *clip.tags))
    space.learn(text for own in said.values() for text in own.values())
    scenes = {clip.name: Scene(references[clip.name], clip.tags, space) for clip in clips}
    judge = cache(lambda clip, text: scenes[clip].judge(text))
    tables = {
        system: _counted(scenes, {clip: judge(clip, text) for clip, text in own.items()})
        for system, own in said.items()
    }
    having = {sound: len(row.clips) for table in tables.values() for sound, row in table.items()}
    sounds = sorted(having, key=lambda sound: (-having[sound], sound))
    return {
        system: [table.get(sound) or SoundErrors(sound) for sound in sounds]
        for system, table in tables.items()
    }


def _counted(scenes: Mapping[str, Scene], found: Mapping[str, Findings]) -> dict[str, SoundErrors]:
    rows: dict[str, SoundErrors] = {}
    for clip, scene in scenes.items():
        missed = {sound.name for sound in found[clip].missed}
        invented = [sound.name for sound in found[clip].invented]
        for name in invented:
            rows.setdefault(name, SoundErrors(name)).added.append(clip)
        for name in (sound.name for sound in scene.heard):
            row = rows.setdefault(name, SoundErrors(name))
            row.clips.append(clip)
            (row.missed if name in missed else row.named).append(clip)
            for other in invented if name in missed else ():
                row.instead.setdefault(other, []).append(clip)
    for row in rows.values():
        row.instead = dict(sorted(row.instead.items(), key=lambda one: (-len(one[1]), one[0])))
    return rows
