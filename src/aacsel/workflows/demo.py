"""`aacsel.demo`: the paper's whole experiment at a tiny size."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from random import Random
from typing import Any

from aacsel import progress
from aacsel.api import AacselError
from aacsel.data.audio import audio_of, write_audio
from aacsel.data.captions import write_references
from aacsel.data.files import read_text, write_text
from aacsel.scoring.comparison import ScoreReport, compare
from aacsel.selection import building
from aacsel.selection.members import Split
from aacsel.selection.project import PROJECT_FILE, TEST, read_project
from aacsel.selection.selector import Selection, Selector
from aacsel.workflows.demo_project import project_files
from aacsel.workflows.train import train

DEFAULT_FOLDER = Path("aacsel-demo")


@dataclass(frozen=True)
class DemoResult:
    folder: Path
    models: ScoreReport
    """The paper's Table 1, on the test clips."""
    ensembles: Mapping[str, Selection]
    """Its Table 2: chosen on the validation clips, with `test_scores`."""
    shuffled_cider_d: Mapping[str, float]
    """Each model's test score when every clip has another clip's audio."""

    def to_json(self) -> dict[str, Any]:
        return {
            "format": 1,
            "folder": str(self.folder),
            "models": self.models.to_json(),
            "ensembles": {name: chosen.to_json() for name, chosen in self.ensembles.items()},
            "shuffled_cider_d": dict(self.shuffled_cider_d),
        }


def demo(folder: str | Path = DEFAULT_FOLDER, *, device: str = "auto") -> DemoResult:
    """Make a project in `folder`, train its seven models, and decode its seven ensembles.

    A second run keeps the models that are already trained there.
    """
    folder = Path(folder)
    files = {folder / name: text for name, text in project_files().items()}
    for path, text in files.items():
        if path.exists() and read_text(path).splitlines() != text.splitlines():
            raise AacselError(f"{path}: is not the demo's file. Give the demo an empty folder.")
    for path, text in files.items():
        write_text(path, text)
    train(config=folder / PROJECT_FILE, device=device)
    return run_experiment(folder, device)


def run_experiment(folder: Path, device: str) -> DemoResult:
    """Both of the paper's tables for a trained project that has validation and test data."""
    project = read_project(folder / PROJECT_FILE)
    members = building.project_members(project, device)
    splits = building.project_splits(project, members)
    _export(splits[TEST], folder)
    selector = Selector(members, splits, project.decoding, "builtin")
    judge = selector.test
    if judge is None:
        raise AacselError(f"{project.path}: has no test data.")

    ensembles = {}
    with progress.task("Decoding ensembles", len(project.ensembles)) as advance:
        for name, entry in project.ensembles.items():
            ensembles[name] = selector.select(entry, name)
            advance()
    shuffled, deaf = _with_shuffled_audio(splits[TEST]), {}
    with progress.task("Shuffling the audio", len(members)) as advance:
        for member in members:
            captions = member.captions(shuffled, project.decoding)
            deaf[member.name] = judge.scores(captions, ())["cider_d"]
            advance()
    said = {member.name: member.captions(splits[TEST], project.decoding) for member in members}
    return DemoResult(folder, compare(judge.scorer(()), said), ensembles, deaf)


def _with_shuffled_audio(split: Split) -> Split:
    order = Random(0).sample(list(split.clips), len(split.clips))
    donors = {clip.name: order[index - 1].audio for index, clip in enumerate(order)}
    return Split("shuffled", [replace(clip, audio=donors[clip.name]) for clip in split.clips])


def _export(split: Split, folder: Path) -> None:
    """Files to listen to, and to try `aacsel caption` and `aacsel score` on."""
    for clip in split.clips:
        if not (path := folder / f"{split.name}-audio" / clip.name).exists():
            write_audio(path, audio_of(clip))
    if not (path := folder / f"{split.name}-references.csv").exists():
        write_references(path, split.references)
