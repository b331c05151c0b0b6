"""`aacsel.demo`: the paper's whole experiment, tiny on generated sounds or small on real data."""

from __future__ import annotations

import logging
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from random import Random
from typing import Any

from aacsel.api import AacselError
from aacsel.data.audio import audio_of, write_audio
from aacsel.data.captions import write_references
from aacsel.data.split import Split
from aacsel.ensembles.member import Loader
from aacsel.examples import demo_project
from aacsel.examples.study import run
from aacsel.examples.study.clotho import project as clotho_project
from aacsel.examples.study.clotho.keywords import keywords_by_split, write_features
from aacsel.examples.study.esc50 import encoders as encoder_study
from aacsel.examples.study.esc50 import project as esc50_project
from aacsel.examples.study.project import ALL_MODELS_FILE
from aacsel.examples.study.results import Study
from aacsel.models.card import is_trained
from aacsel.project import PROJECT_FILE, read_project
from aacsel.scoring.comparison import ScoreReport, compare
from aacsel.scoring.metrics import sentence_files
from aacsel.selection.result import Selection
from aacsel.support import progress
from aacsel.support.devices import pick_device
from aacsel.support.files import read_text, write_text
from aacsel.support.processes import Processes, launched, usable_cores
from aacsel.support.spelling import setting
from aacsel.workflows.pools import open_selector, project_members
from aacsel.workflows.train import train
from aacsel.workflows.write_report import DEFAULT_OUTPUT, write_selected_report

log = logging.getLogger(__name__)

DEFAULT_FOLDER = Path("aacsel-demo")
# Encoding the players' audio is most of the report's time.
_REPORT_AUDIO_MB = 1.0
_WARNING = "warning: "


@dataclass(frozen=True)
class DemoResult:
    folder: Path
    models: ScoreReport
    """The paper's Table 1, on the test clips."""
    ensembles: Mapping[str, Selection]
    """Its Table 2: chosen on the validation clips, with `test_scores`."""
    shuffled_cider_d: Mapping[str, float]
    """Each model's test score when every clip has another clip's audio."""
    report: Path | None = None
    """The HTML page. The study on Clotho has no audio, and writes none."""
    study: Study | None = None
    """On Clotho or ESC-50, the verdicts on the paper's claims."""
    encoders: encoder_study.EncoderStudy | None = None
    """In place of `study`, where the encoders are compared."""

    def to_json(self) -> dict[str, Any]:
        return {
            "format": 1,
            "folder": str(self.folder),
            "models": self.models.to_json(),
            "ensembles": {name: chosen.to_json() for name, chosen in self.ensembles.items()},
            "shuffled_cider_d": dict(self.shuffled_cider_d),
            "report": self.report and str(self.report),
            "study": self.study and self.study.to_json(),
            "encoders": self.encoders and self.encoders.to_json(),
        }


@dataclass(frozen=True)
class _Experiment:
    files: Mapping[str, str]
    """The text of each, by its path in the project."""
    shares: Sequence[Sequence[str]] = ((), ())
    """The models that each of two processes trains."""
    finish: Callable[[run.Decoded], Study | encoder_study.EncoderStudy] | None = None
    store_features: Callable[[Path], None] | None = None
    """Where the models take those in place of audio."""

    @property
    def models_file(self) -> str:
        return ALL_MODELS_FILE if ALL_MODELS_FILE in self.files else PROJECT_FILE


def demo(
    folder: str | Path = DEFAULT_FOLDER,
    *,
    device: str = "auto",
    esc50: str | Path | None = None,
    encoders: bool = False,
    clotho: str | Path | None = None,
    keywords: str | Path | None = None,
) -> DemoResult:
    """Make a project in `folder`, train its models, decode its ensembles, and write the report.

    With `clotho` and `keywords`, the folders of its captions and of predicted keywords, it tests
    the paper's claims on real captions. With `esc50`, the folder of that data set, it tests them
    on real recordings, or with `encoders` compares a frozen Whisper encoder with CNN14 on those.
    A second run goes on where the first stopped.
    """
    if encoders and esc50 is None:
        needs = f"so it needs {setting('esc50')}"
        raise AacselError(f"{setting('encoders', True)} compares them on real recordings, {needs}.")
    if clotho is not None or keywords is not None:
        if clotho is None or keywords is None or esc50 is not None:
            both = f"{setting('clotho')} and {setting('keywords')}"
            raise AacselError(f"The study on Clotho needs {both}, and no {setting('esc50')}.")
        experiment = _on_keywords(Path(clotho).expanduser(), Path(keywords).expanduser())
    elif esc50 is None:
        experiment = _Experiment(demo_project.project_files(), demo_project.SHARES)
    elif encoders:
        files = encoder_study.project_files(Path(esc50))
        experiment = _Experiment(files, finish=run.finish_encoder_study)
    else:
        files = esc50_project.project_files(Path(esc50))
        experiment = _Experiment(files, finish=run.finish_scene_study)
    folder = Path(folder)
    _write_project({folder / name: text for name, text in experiment.files.items()})
    if experiment.store_features:
        experiment.store_features(folder / clotho_project.FEATURES_FOLDER)
    config = folder / experiment.models_file
    _train_on_two_cores(config, experiment.shares, device)
    train(config=config, device=device, checkpoint_minutes=1)
    return _run(experiment, folder, device)


def _on_keywords(clotho: Path, folder: Path) -> _Experiment:
    keywords = keywords_by_split(clotho, folder)
    # A download that fails should do so now, and not after an hour of training.
    for model in clotho_project.SENTENCE_MODEL, clotho_project.JUDGE_MODEL:
        sentence_files.find(model)
    files, store = clotho_project.project_files(clotho, keywords), partial(write_features, keywords)
    return _Experiment(files, clotho_project.SHARES, run.finish_keyword_study, store)


def _train_on_two_cores(config: Path, shares: Sequence[Sequence[str]], device: str) -> None:
    """These models are too small to gain from a second thread, so a second process takes half.

    Whatever fails there is left untrained, and fails again, with its message, in this process.
    """
    models = read_project(config).models
    left = {name for name, model in models.items() if model.folder and not is_trained(model.folder)}
    ours, theirs = ([name for name in share if name in left] for share in shares)
    if not (ours and theirs) or usable_cores() < 2 or launched() or pick_device(device) != "cpu":
        return
    run_here = partial(train, config=config, device=device, checkpoint_minutes=1)
    run_here(ours[0])  # The others reuse its first stages.
    log.info("A second process trains %s.", ", ".join(theirs))
    flags = ["--config", str(config.resolve()), "--device", "cpu", "--checkpoint-minutes", "1"]
    with (
        tempfile.TemporaryDirectory() as empty,  # `-m` would import from the current folder.
        tempfile.TemporaryFile("w+", encoding="utf-8", errors="replace") as output,
        subprocess.Popen(
            [sys.executable, "-m", "aacsel", "train", *theirs, *flags],
            cwd=empty,
            stdout=output,
            stderr=output,
        ) as second,
    ):
        try:
            if ours[1:]:
                run_here(ours[1:])
            second.wait()
        finally:
            second.kill()  # Checkpoints survive that at any moment.
        output.seek(0)
        for line in filter(lambda line: line.startswith(_WARNING), output):
            log.warning("%s", line.removeprefix(_WARNING).strip())


def _write_project(files: Mapping[Path, str]) -> None:
    for path, text in files.items():
        if path.exists() and read_text(path).splitlines() != text.splitlines():
            raise AacselError(
                f"{path}: is not the demo's file. Give the demo an empty folder, or go on with "
                f"the settings that this one was made with, such as {setting('esc50')}."
            )
    for path, text in files.items():
        write_text(path, text)


def _run(experiment: _Experiment, folder: Path, device: str) -> DemoResult:
    """Both of the paper's tables for a trained project that has validation and test data."""
    project = read_project(folder / PROJECT_FILE)
    with Loader(Processes(device)) as loader:
        selector = open_selector(project, loader)
        if (test := selector.test) is None:
            raise AacselError(f"{project.path}: has no test data.")
        has_audio = experiment.store_features is None
        if has_audio:
            _export(test.split, folder)
        ensembles = {}
        with progress.task("Decoding ensembles", len(project.ensembles)) as advance:
            for name, entry in project.ensembles.items():
                ensembles[name] = selector.select(entry, name)
                advance()
        members = list(selector.members.values())
        if experiment.models_file != PROJECT_FILE:
            members = project_members(read_project(folder / experiment.models_file), loader)
        said = {member.name: member.captions(test.split) for member in members}
        scorer = test.scorer
        deaf = {name: scorer.score(_shuffled(own)).scores["cider_d"] for name, own in said.items()}
        result = DemoResult(folder, compare(scorer, said), ensembles, deaf)
        decoded = run.Decoded(project, selector, test, said, ensembles)
        found = experiment.finish(decoded) if experiment.finish else None
        if has_audio:
            output = folder / DEFAULT_OUTPUT
            page = write_selected_report(selector, ensembles, output, _REPORT_AUDIO_MB)
            result = replace(result, report=page.path)
    if isinstance(found, Study):
        return replace(result, study=found)
    return replace(result, encoders=found)


def _shuffled(captions: Mapping[str, str]) -> dict[str, str]:
    """A caption depends on the audio alone, so this is what another clip's audio would give."""
    order = Random(0).sample(list(captions), len(captions))
    return {clip: captions[order[index - 1]] for index, clip in enumerate(order)}


def _export(split: Split, folder: Path) -> None:
    """Files to listen to, and to try `aacsel caption` and `aacsel score` on."""
    for clip in split.clips:
        if not (path := folder / f"{split.name}-audio" / clip.name).exists():
            write_audio(path, audio_of(clip))
    if not (path := folder / f"{split.name}-references.csv").exists():
        write_references(path, split.references)
