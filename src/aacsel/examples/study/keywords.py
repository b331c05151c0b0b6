"""Each clip's keywords, read from a table and stored as features."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from aacsel.api import AacselError
from aacsel.data.folders import child
from aacsel.data.matching import align
from aacsel.data.sources import read_clips
from aacsel.data.tables import read_columns
from aacsel.support import progress
from aacsel.support.files import replacing

SPLITS = TRAINING, VALIDATION, TEST = "development", "validation", "evaluation"
MAX_KEYWORDS = 5000
_COLUMNS = ("file_name", *(f"keyword_{rank}" for rank in range(1, 6)))
Keywords = dict[str, tuple[str, ...]]
"""By clip, the likeliest first."""


def read_keywords(path: Path) -> Keywords:
    found: Keywords = {}
    for place, (name, *cells) in read_columns(path, *_COLUMNS):
        words = tuple(" ".join(cell.casefold().split()) for cell in cells if cell)
        if not (name and words):
            raise AacselError(f"{place}: needs a file_name and a keyword.")
        if found.setdefault(name, words) != words:
            raise AacselError(f"{place}: {name!r} came earlier with other keywords. Keep one.")
    return found


def keywords_by_split(clotho: Path, folder: Path) -> dict[str, Keywords]:
    """For every clip that Clotho's captions name, and under that name."""
    found = {}
    for split in SPLITS:
        names = [c.name for c in read_clips({"reader": "clotho", "path": clotho, "split": split})]
        if odd := [name for name in names if Path(name).name != name or name.startswith(".")]:
            raise AacselError(f"{clotho}: the clip {odd[0]!r} is not named as a plain file is.")
        if (path := child(folder, f"{split}.csv")) is None:
            raise AacselError(f"{folder}: holds no {split}.csv. Name the folder of the keywords.")
        other, fix = f"Clotho's {split} captions", "Give each of its clips one row."
        found[split] = align(read_keywords(path), names, source=str(path), other=other, fix=fix)
    if (count := len(_columns(found[TRAINING]))) > MAX_KEYWORDS:
        raise AacselError(
            f"{folder}: {TRAINING}.csv has {count:,} different keywords, and the limit is "
            f"{MAX_KEYWORDS:,}."
        )
    return found


def _columns(keywords: Keywords) -> dict[str, int]:
    known = sorted({word for words in keywords.values() for word in words})
    return {word: column for column, word in enumerate(known)}


def write_features(keywords: Mapping[str, Keywords], folder: Path) -> None:
    """A one-hot step for each keyword, or zeros for one that no training clip has."""
    columns = _columns(keywords[TRAINING])
    files = {
        folder / split / f"{name}.npy": words
        for split, clips in keywords.items()
        for name, words in clips.items()
    }
    if not (missing := [path for path in files if not path.exists()]):
        return
    with progress.task("Storing keywords", len(missing)) as advance:
        for path in missing:
            steps = np.zeros((len(files[path]), len(columns)), np.float32)
            for step, word in zip(steps, files[path], strict=True):
                if word in columns:
                    step[columns[word]] = 1
            with replacing(path) as scratch, scratch.open("wb") as file:
                np.save(file, steps)
            advance()
