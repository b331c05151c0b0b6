"""Measure errors by sound, for docs/errors.md.

On ESC-50 scenes, a made-up system mishears known events, so each cell's true clips are known.
"""

import argparse
from collections import Counter, defaultdict
from pathlib import Path

from numpy.random import RandomState

import aacsel
from aacsel.examples.soundscapes.esc50 import describe
from aacsel.scoring.sounds.errors import errors_by_sound

# Each class's sound, where that is not its own name. The vocabulary lacks an opened can.
RENAMED = {
    **{"brushing_teeth": "brushing", "car_horn": "horn", "chirping_birds": "bird"},
    **{"church_bells": "bell", "clapping": "applause", "clock_alarm": "alarm"},
    **{"clock_tick": "ticking", "coughing": "cough", "crackling_fire": "fire"},
    **{"crickets": "cricket", "crying_baby": "baby", "door_wood_creaks": "creak"},
    **{"door_wood_knock": "knock", "drinking_sipping": "drinking", "glass_breaking": "glass"},
    **{"hand_saw": "saw", "hen": "chicken", "insects": "insect", "keyboard_typing": "typing"},
    **{"laughing": "laughter", "mouse_click": "computer mouse", "pouring_water": "pouring"},
    **{"sea_waves": "waves", "sheep": "sheep or goat", "sneezing": "sneeze"},
    **{"thunderstorm": "thunder", "toilet_flush": "toilet", "water_drops": "drip"},
}
DROPPED, CONFUSED, ADDED = 0.15, 0.25, 0.2
CELLS = ("clips", "named", "missed", "added")


def sound_of(kind):
    return RENAMED.get(kind, kind.replace("_", " "))


def sounds_of(kinds):
    return {sound_of(kind) for kind in kinds}


def agreement(found, true):
    return {"precision": len(found & true) / len(found), "recall": len(found & true) / len(true)}


def mishear(clips, random):
    """What the system hears in each clip, and the one class that it mistakes each class for."""
    kinds = sorted({kind for clip in clips for kind in clip.tags})
    ring = [kinds[index] for index in random.permutation(len(kinds))]
    mistaken = dict(zip(ring, [*ring[1:], ring[0]], strict=True))
    heard = {}
    for clip in clips:
        draws = [(kind, random.uniform()) for kind in clip.tags]
        own = [mistaken[k] if p < DROPPED + CONFUSED else k for k, p in draws if p >= DROPPED]
        if not own or (len(own) < 3 and random.uniform() < ADDED):
            own.append(kinds[random.randint(len(kinds))])
        heard[clip.name] = list(dict.fromkeys(own))
    return heard, mistaken


def on_scenes(esc50, count):
    source = {"reader": "esc50-scenes", "path": esc50, "folds": [5], "split": "sounds"}
    clips, random = aacsel.read_clips(source | {"clips": count}), RandomState(0)
    heard, mistaken = mishear(clips, random)
    captions = {name: describe([[k] for k in own], 1, random)[0] for name, own in heard.items()}
    true = defaultdict(set)
    for clip in clips:
        present, said = sounds_of(clip.tags), sounds_of(heard[clip.name])
        cells = (present, present & said, present - said, said - present)
        for cell, sounds in zip(CELLS, cells, strict=True):
            true[cell] |= {(sound, clip.name) for sound in sounds}
    classes = sounds_of(mistaken)
    errors = errors_by_sound({"": captions}, clips, None)[""]
    rows = {one.sound: one for one in errors if one.sound in classes}
    found = {c: {(s, clip) for s, row in rows.items() for clip in getattr(row, c)} for c in CELLS}
    listed = sum(
        sound_of(kind) in rows and sound_of(other) in list(rows[sound_of(kind)].instead)[:3]
        for kind, other in mistaken.items()
    )
    wrong = Counter(sound for cell in CELLS[1:] for sound, _ in found[cell] ^ true[cell])
    return {cell: agreement(found[cell], true[cell]) for cell in CELLS} | {
        "confusions listed": f"{listed} of {len(mistaken)}",
        "most often wrong": [sound for sound, _ in wrong.most_common(5)],
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("esc50", type=Path, help="ESC-50's folder")
    parser.add_argument("--clips", type=int, default=2000)
    arguments = parser.parse_args()
    for name, value in on_scenes(arguments.esc50, arguments.clips).items():
        print(f"{name}: {value}")


if __name__ == "__main__":
    main()
