"""Views of errors by sound."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from aacsel.report.tables import Block, Table
from aacsel.scoring.score_report import ScoreReport
from aacsel.scoring.sounds.errors import SoundErrors

MOST_INSTEAD = 3
SOUNDS_NOTE = (
    "Clips: those whose references have the sound. Named and missed: those of them on which the "
    "caption has it, or lacks it. Added: clips on which the caption has it, and no reference or "
    "tag supports it. A sound that no annotator mentioned may still be real, and sounds are read "
    "from English words, so these counts are approximate."
)
NO_SOUNDS = "No known sound is named in these references and captions. Only English is read."
_CLIPS_PER_COMMON_SOUND = 50


def common(errors: Iterable[SoundErrors], clips: int) -> list[SoundErrors]:
    """The sounds that 2% of the clips have, or that the system adds to as many."""
    fewest = max(1, clips / _CLIPS_PER_COMMON_SOUND)
    return [one for one in errors if max(len(one.clips), len(one.added)) >= fewest]


def share_named(errors: SoundErrors) -> str:
    return f"{len(errors.named) / len(errors.clips):.0%}" if errors.clips else "-"


def _table(errors: Sequence[SoundErrors]) -> Table:
    rows = []
    for one in errors:
        instead = [f"{sound} {len(clips)}" for sound, clips in one.instead.items()]
        having, named, missed, added = (
            str(len(clips)) for clips in (one.clips, one.named, one.missed, one.added)
        )
        said = ", ".join(instead[:MOST_INSTEAD])
        rows.append([one.sound, having, named, share_named(one), missed, added, said])
    headers = ["Sound", "Clips", "Named", "Share", "Missed", "Added", "Says instead"]
    return Table(headers, rows, text_columns=(0, 6))


def errors_view(report: ScoreReport) -> list[Block]:
    blocks: list[Block] = []
    for system in report.ranked():
        if errors := common(system.errors or (), len(system.captions)):
            blocks += [f"{system.name}: errors by sound", _table(errors)]
    return [*blocks, SOUNDS_NOTE if blocks else NO_SOUNDS]
