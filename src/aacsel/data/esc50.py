"""ESC-50 as published: meta/esc50.csv beside the folder audio."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from aacsel.api import AacselError, Clip
from aacsel.data.folders import audio_by_stem, child, stem
from aacsel.data.tables import read_columns
from aacsel.support import settings

if TYPE_CHECKING:
    from aacsel.builtin.readers import Esc50Options

# The classes whose name does not follow "the sound of" as it stands.
_COUNTABLE = """can_opening car_horn cat chainsaw clock_alarm cow crackling_fire crow crying_baby
    dog frog hand_saw helicopter hen mouse_click pig rooster sheep siren thunderstorm train
    vacuum_cleaner washing_machine"""
_PHRASES = {name: f"a {name.replace('_', ' ')}" for name in _COUNTABLE.split()} | {
    "airplane": "an airplane",
    "clock_tick": "a clock ticking",
    "door_wood_creaks": "a wooden door creaking",
    "door_wood_knock": "knocking on a wooden door",
    "drinking_sipping": "drinking and sipping",
    "engine": "an engine",
    "keyboard_typing": "typing on a keyboard",
    "toilet_flush": "a toilet flushing",
}


@dataclass(frozen=True)
class Recording:
    name: str
    path: Path | None
    """None where the audio is missing."""
    fold: int
    category: str
    source: str
    """The Freesound id of the recording that the clip was cut from."""


def esc50_table(path: Path) -> Path | None:
    """The table of clips, given the data set's folder or the table itself."""
    if path.name.lower() == "esc50.csv" and path.is_file():
        return path
    return child(child(path, "meta") or path, "esc50.csv")


def recordings(path: Path, folds: Collection[int] | None = None) -> list[Recording]:
    """The clips of `folds`, or of all, in the table's order."""
    table = esc50_table(path)
    if table is None:
        raise AacselError(f"{path}: holds no meta/esc50.csv. Name ESC-50's folder.")
    above = table.parent.parent if table.parent.name else Path("..")
    folder = child(table.parent, "audio") or child(above, "audio")
    files = audio_by_stem(folder or table.parent)
    found: dict[str, Recording] = {}
    columns = ("filename", "fold", "category", "src_file")
    for place, (name, fold, category, source) in read_columns(table, *columns):
        if not (name and category):
            raise AacselError(f"{place}: needs a filename and a category.")
        number = settings.convert(int, fold, f"{place}: fold")
        origin = str(settings.convert(int, source, f"{place}: src_file"))
        entry = Recording(name, files.get(stem(name)), number, category.lower(), origin)
        if found.setdefault(name, entry) != entry:
            raise AacselError(f"{place}: {name!r} came earlier with other values. Keep one.")
    present = {entry.fold for entry in found.values()}
    if absent := set(folds or ()) - present:
        known = ", ".join(map(str, sorted(present))) or "none"
        raise AacselError(f"{table}: has no fold {min(absent)}. Its folds are {known}.")
    return [entry for entry in found.values() if folds is None or entry.fold in folds]


def read_esc50(path: Path, options: Esc50Options) -> list[Clip]:
    return [
        Clip(
            entry.name,
            entry.path,
            (f"The sound of {_PHRASES.get(entry.category, entry.category.replace('_', ' '))}.",),
            (entry.category,),
            f"freesound:{entry.source}",
        )
        for entry in recordings(path, options.folds)
    ]
