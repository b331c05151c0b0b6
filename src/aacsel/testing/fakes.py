"""Made-up captions and sounds, and a pool of them that needs no model."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

import numpy as np

from aacsel.api import AacselError, Audio, Pool
from aacsel.data.audio import write_audio
from aacsel.data.captions import (
    read_predictions,
    read_references,
    write_predictions,
    write_references,
)
from aacsel.data.split import VALIDATION, Split
from aacsel.ensembles.member import Member
from aacsel.selection.selector import Selector

REFERENCES: Mapping[str, Sequence[str]] = {
    "dog.wav": ("A dog barks loudly in a yard.", "A large dog barks and growls."),
    "rain.wav": ("Heavy rain falls on a metal roof.", "Rain falls while thunder rumbles."),
    "train.wav": ("A train passes on the tracks.", "A train passes and blows its horn."),
    "birds.wav": ("Small birds sing in a forest.", "Birds sing while the wind blows."),
    "door.wav": ("A wooden door creaks open slowly.", "A door creaks and then slams."),
    "crowd.wav": ("People talk in a busy restaurant.", "Many people talk and laugh."),
    "water.wav": ("Water runs into a kitchen sink.", "Water runs from a tap."),
    "engine.wav": ("A car engine starts and idles.", "An engine starts and revs loudly."),
    "bell.wav": ("A church bell rings three times.", "A bell rings in the distance."),
    "steps.wav": ("Someone walks on loose gravel.", "A person walks along a path."),
}
_CAPTIONS = {
    "good": "a dog barks loudly; rain falls on a metal roof; a train passes on the tracks; "
    "birds sing in a forest; a wooden door creaks; people talk in a restaurant; "
    "water runs into a sink; a car engine starts; a church bell rings; someone walks on gravel",
    "alike": "a dog barks loudly; rain falls on a metal roof; a train passes on the tracks; "
    "birds sing in a forest; a wooden door creaks; people talk in a restaurant; "
    "water runs into a sink; a car engine starts; a bell rings; someone walks",
    "different": "a large dog growls; thunder rumbles; a train blows its horn; the wind blows; "
    "a door slams; many people laugh; water runs from a tap; an engine revs loudly; "
    "a bell rings in the distance; a person walks along a path",
    "broken-rl": "a dog barks loudly in a; heavy rain falls on a metal roof; a train passes and; "
    "small birds sing in a forest; a door creaks and a; people talk in a busy; "
    "water runs into a kitchen sink; an engine starts and; a bell rings in the; someone walks on",
    "wrong": "a phone vibrates; a baby cries; a cat meows; a clock ticks; a man sneezes; "
    "a saw cuts wood; a piano plays; a cow moos; paper rustles; glass shatters",
}
SYSTEMS: Mapping[str, Mapping[str, str]] = {
    name: dict(zip(REFERENCES, captions.split("; "), strict=True))
    for name, captions in _CAPTIONS.items()
}


def fake_pool(
    systems: Mapping[str, Mapping[str, str]] = SYSTEMS,
    references: Mapping[str, Sequence[str]] = REFERENCES,
    rl: Collection[str] = ("broken-rl",),
) -> Pool:
    """What a strategy would receive for these captions, with the built-in scorer."""
    members = [
        Member(name, name in rl, {VALIDATION: read_predictions(captions)})
        for name, captions in systems.items()
    ]
    split = Split.of(VALIDATION, read_references(references))
    return Selector(members, {VALIDATION: split}, {}).pool


def fake_audio(seconds: float = 1.0, sample_rate: int = 16_000, hertz: float = 440.0) -> Audio:
    """A tone."""
    times = np.arange(round(seconds * sample_rate)) / sample_rate
    return Audio((0.3 * np.sin(2 * np.pi * hertz * times)).astype(np.float32), sample_rate)


def write_sample(folder: str | Path) -> Path:
    """Write references.csv, five caption files in systems/, and a tone per clip in audio/."""
    folder = Path(folder)
    for name in ("references.csv", "systems", "audio"):
        if (folder / name).exists():
            raise AacselError(f"{folder / name}: is there already. Name another folder.")
    write_references(folder / "references.csv", REFERENCES)
    for name, captions in SYSTEMS.items():
        write_predictions(folder / "systems" / f"{name}.csv", captions)
    for number, name in enumerate(REFERENCES, start=1):
        write_audio(folder / "audio" / name, fake_audio(hertz=200 * number))
    return folder
