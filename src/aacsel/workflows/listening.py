"""`--audio`: the sound behind the clips of caption files."""

from __future__ import annotations

import logging
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NoReturn

from aacsel.api import AacselError
from aacsel.data.captions import Predictions
from aacsel.data.matching import examples, match_audio
from aacsel.data.split import Split
from aacsel.support.settings import counted
from aacsel.support.spelling import setting

log = logging.getLogger(__name__)


def no_audio(problem: str = "One of the metrics needs the clips' audio") -> AacselError:
    return AacselError(f"{problem}. Name the folder of the clips with {setting('audio')}.")


def with_audio(split: Split, folder: str | Path) -> Split:
    """Each clip with the file below `folder` that has its name. One without fails when read."""
    if not Path(folder).is_dir():
        raise no_audio(f"{folder}: no such folder")
    if not (files := match_audio(Path(folder), split.names)):
        raise AacselError(
            f"{folder}: holds the audio of none of the clips, such as "
            f"{examples(list(split.names))}. Check the path."
        )
    sounds = {name: files.get(name) or partial(_absent, name, folder) for name in split.names}
    return replace(split, clips=[replace(clip, audio=sounds[clip.name]) for clip in split.clips])


def _absent(name: str, folder: str | Path) -> NoReturn:
    raise AacselError(f"{name}: has no audio file in {folder}.")


def on_audible_clips(
    files: Mapping[str, Predictions], split: Split, folder: str | Path | None, overlap: bool
) -> tuple[dict[str, Predictions], Split]:
    """For a score, which clips without audio would lower. Only `overlap` leaves them out."""
    from aacsel.data.audio import duration_of

    if folder is not None:
        split = with_audio(split, folder)
    elif not any(clip.audio for clip in split.clips):
        raise no_audio()
    faults = {}
    for clip in split.clips:
        try:
            duration_of(clip)
        except AacselError as error:
            faults[clip.name] = str(error)
    if not faults:
        return dict(files), split
    kept = [clip for clip in split.clips if clip.name not in faults]
    problem = (
        f"Of {counted(len(split.clips), 'clip')}, {counted(len(faults), 'has', 'have')} no usable "
        f"audio: {examples(list(faults))}. {next(iter(faults.values()))}"
    )
    if not (overlap and kept):
        fix = f" Pass {setting('overlap', True)} to score the others." if kept else ""
        raise AacselError(problem + fix)
    log.warning("%s Scores of the others do not compare with scores of all.", problem)
    names = {clip.name: clip.name for clip in kept}
    return {name: file.renamed(names) for name, file in files.items()}, replace(split, clips=kept)
