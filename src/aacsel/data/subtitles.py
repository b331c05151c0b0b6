"""The captions of one recording's windows, as SubRip (.srt) or WebVTT (.vtt)."""

from __future__ import annotations

import html
from pathlib import Path

from aacsel.api import AacselError
from aacsel.data.provenance import Captions

_SUBRIP, _WEBVTT = ".srt", ".vtt"
# SubRip has no escapes, and players take <b> and {\an8} for markup. These only look alike.
_NOT_MARKUP = str.maketrans("<>{}", "\u2039\u203a\uff5b\uff5d")


def is_subtitle_file(path: str | Path | None) -> bool:
    return path is not None and Path(path).suffix.lower() in (_SUBRIP, _WEBVTT)


def subtitle_text(captions: Captions, path: str | Path) -> str:
    """A cue for each window that has a caption, in the format that `path` ends in."""
    if len({window.file_name for window in captions.windows.values()}) != 1:
        raise AacselError(
            f"{path}: subtitles need the windows of one recording, as `aacsel caption --window` "
            "writes them. Name a .csv or .json file instead."
        )
    is_web = Path(path).suffix.lower() == _WEBVTT
    cues = []
    for clip, caption in captions.items():
        if text := " ".join(caption.split()):
            window, mark = captions.windows[clip], "." if is_web else ","
            text = html.escape(text, quote=False) if is_web else text.translate(_NOT_MARKUP)
            cues.append(f"{_clock(window.start, mark)} --> {_clock(window.end, mark)}\n{text}\n\n")
    if is_web:
        return "WEBVTT\n\n" + "".join(cues)
    return "".join(f"{number}\n{cue}" for number, cue in enumerate(cues, 1))


def _clock(seconds: float, decimal_mark: str) -> str:
    whole, rest = divmod(round(seconds * 1000), 1000)
    return f"{whole // 3600:02}:{whole // 60 % 60:02}:{whole % 60:02}{decimal_mark}{rest:03}"
