"""Errors by sound: where each system names, misses and adds the sounds of the references."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any

from aacsel.api import Clip
from aacsel.scoring.tokenizer import prepare

if TYPE_CHECKING:
    from aacsel.scoring.metrics.sentences import SentenceModel
    from aacsel.scoring.sounds.findings import Sound


@dataclass(frozen=True)
class SoundErrors:
    """One system on one sound. Each list holds clips' names, in the order of the references."""

    sound: str
    clips: Sequence[str]
    """Where a reference has the sound. Each of them is in `named` or in `missed`."""
    named: Sequence[str]
    missed: Sequence[str]
    added: Sequence[str]
    """Where the system invents it. "no rain" is the sound of a wrong denial."""
    instead: Mapping[str, Sequence[str]]
    """Among the missed clips, where it invents each other sound. The commonest comes first."""

    def to_json(self) -> dict[str, Any]:
        return {
            "sound": self.sound,
            "clips": len(self.clips),
            "named": len(self.named),
            "missed": len(self.missed),
            "added": len(self.added),
            "instead": {sound: len(clips) for sound, clips in self.instead.items()},
            "missed_clips": list(self.missed),
            "added_clips": list(self.added),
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
    found = {name: {clip: judge(clip, own[clip]) for clip in own} for name, own in said.items()}
    having = _clips_by_sound((clip, _names(scene.heard)) for clip, scene in scenes.items())
    missed, added = (
        {
            name: _clips_by_sound((clip, _names(getattr(one, kind))) for clip, one in own.items())
            for name, own in found.items()
        }
        for kind in ("missed", "invented")
    )

    def errors(system: str, sound: str) -> SoundErrors:
        true, lacking = having.get(sound, {}), missed[system].get(sound, {})
        instead = _clips_by_sound((c, _names(found[system][c].invented)) for c in lacking)
        return SoundErrors(
            sound,
            list(true),
            named=[clip for clip in true if clip not in lacking],
            missed=list(lacking),
            added=list(added[system].get(sound, ())),
            instead={other: list(instead[other]) for other in _commonest_first(instead, instead)},
        )

    sounds = _commonest_first(set(having).union(*added.values()), having)
    return {system: [errors(system, sound) for sound in sounds] for system in systems}


def _names(sounds: Iterable[Sound]) -> list[str]:
    return [sound.name for sound in sounds]


def _clips_by_sound(clips: Iterable[tuple[str, list[str]]]) -> dict[str, dict[str, None]]:
    """Each sound's clips, as a set that keeps their order."""
    found: dict[str, dict[str, None]] = defaultdict(dict)
    for clip, sounds in clips:
        for sound in sounds:
            found[sound][clip] = None
    return dict(found)


def _commonest_first(sounds: Iterable[str], clips: Mapping[str, Mapping[str, None]]) -> list[str]:
    return sorted(sounds, key=lambda sound: (-len(clips.get(sound, ())), sound))
