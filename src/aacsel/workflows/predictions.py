"""Keep a trained model's prediction files in step with its weights, without losing anyone's."""

from __future__ import annotations

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from aacsel.api import AacselError, Clip
from aacsel.data.captions import read_predictions, write_predictions
from aacsel.data.files import sha256
from aacsel.models.card import read_card, write_card
from aacsel.models.loading import Model
from aacsel.selection.project import Project

log = logging.getLogger(__name__)

_WRITER = "aacsel train"


def missing_predictions(
    project: Project, name: str, splits: Mapping[str, Sequence[Clip]]
) -> dict[str, Path]:
    files = project.models[name].prediction_files
    return {split: path for split, path in files.items() if split in splits and not path.exists()}


def write_model_predictions(
    project: Project,
    name: str,
    model: Model,
    files: Mapping[str, Path],
    splits: Mapping[str, Sequence[Clip]],
    former_card: Mapping[str, Any],
) -> None:
    """Write `files`, by split, and record in the model's card which files are from its weights."""
    from aacsel.decoding.captioning import caption_split

    folder = project.models[name].folder or Path()
    card = read_card(folder)
    written, outdated = card.get("predictions", []), card.get("outdated_predictions", [])
    for split, path in files.items():
        if split in splits and _may_replace(path, name, former_card):
            captions = caption_split(model, splits[split], project.decoding, f"  {split} captions")
            about = f"What {name} wrote for the {split} data ({project.data[split].reader})."
            write_predictions(
                path, captions, written_by=_WRITER, model=name, rl=card["rl"], description=about
            )
            written.append(sha256(path))
        elif path.exists():
            log.warning("%s is left as it is, and is not from the new weights.", path)
            outdated.append(sha256(path))
    if files:
        write_card(folder, **card | {"predictions": written, "outdated_predictions": outdated})


def _may_replace(path: Path, name: str, former_card: Mapping[str, Any]) -> bool:
    """Only a file that training wrote for this model: any other may be someone's only copy."""
    if not path.exists() or sha256(path) in former_card.get("predictions", ()):
        return True
    try:
        about = read_predictions(path).about
    except AacselError:
        return False
    return (about.get("written_by"), about.get("model")) == (_WRITER, name)
