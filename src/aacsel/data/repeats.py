"""Files that give a clip a row for each of its references, and no name that those rows share."""

from __future__ import annotations

import math
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Sequence

from aacsel.api import AacselError

_NUMBERED = re.compile(r"(.+?)(?:[-_#:./]| \()(?:cap|caption|ref)?_?(\d\d?)\)?(\.[a-z][a-z\d]+|)")
_MOST_ROWS = 10


def count_rows(names: Collection[str]) -> bool:
    counts = (set(map(str, range(first, first + len(names)))) for first in (0, 1))
    return "row 1" in names or ("1" in names and set(names) in counts)


def unnumbered(names: Sequence[str]) -> list[str] | None:
    """Each one's clip, if the names count every clip's rows: dog#0, dog#1."""
    clips, numbers = [], defaultdict(list)
    for name in names:
        if not (match := _NUMBERED.fullmatch(name)):
            return None
        clips.append(match[1] + match[3])
        numbers[clips[-1]].append(match[2])
    are_counts = all(1 < len(own) <= _MOST_ROWS and count_rows(own) for own in numbers.values())
    return clips if are_counts else None


def clips_of_rows(names: Sequence[str], said: Sequence[Hashable]) -> list[str] | None:
    """Each row's clip, if what the systems `said` shows that every clip has several rows.

    Numbered names must agree with that. Without names, each clip must have as many rows.
    """
    if len(set(said)) < 3:  # Runs that failed say the same of any two rows.
        return None
    if clips := unnumbered(names):
        return clips if len(set(zip(clips, said, strict=True))) == len(set(clips)) else None
    size, rows = math.gcd(*Counter(said).values()), range(len(said))
    if not (1 < size <= _MOST_ROWS and all(n.removeprefix("row ").isdecimal() for n in names)):
        return None
    # Of clips that share a caption, only the order shows the rows: in runs, or in turns.
    count = len(said) // size
    for groups in (said, [row // size for row in rows], [row % count for row in rows]):
        if len(set(groups)) == len(set(zip(groups, said, strict=True))) == count:
            first = dict(zip(groups[::-1], names[::-1], strict=True))
            return [first[group] for group in groups]
    raise AacselError(
        "Each caption stands in several rows, one for each reference, and some clips share a "
        "caption. Give the rows of one clip the same file_name."
    )
