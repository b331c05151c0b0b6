"""`aacsel.demo`: the paper's whole experiment, tiny on generated sounds or small on real data."""

from __future__ import annotations

import logging
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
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
from aacsel.examples.study import clotho as on_clotho
from aacsel.examples.study import esc50 as on_esc50
from aacsel.examples.study.keywords import keywords_by_split, write_features
from aacsel.examples.study.project import ALL_MODELS_FILE
from aacsel.examples.study.results import Decoded, Study
from aacsel.models.card import is_trained
from aacsel.project import PROJECT_FILE, read_project
from aacsel.scoring.metrics import sentence_files
from aacsel.scoring.score_report import ScoreReport, compare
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
_ONE_PROCESS: Sequence[Sequence[str]] = ((), ())
_Results = Callable[[Decoded, Mapping[str, Sequence[str]]], Study]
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
    """On Clotho or ESC-50, the verdicts and their evidence."""

    def to_json(self) -> dict[str, Any]:
        return {
            "format": 1,
            "folder": str(self.folder),
            "models": self.models.to_json(),
            "ensembles": {name: chosen.to_json() for name, chosen in self.ensembles.items()},
            "shuffled_cider_d": dict(self.shuffled_cider_d),
            "report": self.report and str(self.report),
            "study": self.study and self.study.to_json(),
        }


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
    folder, shares, results = Path(folder), _ONE_PROCESS, None
    if clotho is not None or keywords is not None:
        if clotho is None or keywords is None or esc50 is not None:
            both = f"{setting('clotho')} and {setting('keywords')}"
            raise AacselError(f"The study on Clotho needs {both}, and no {setting('esc50')}.")
        clotho = Path(clotho).expanduser()
        found = keywords_by_split(clotho, Path(keywords).expanduser())
        # A download that fails should do so now, and not after an hour of training.
        for model in on_clotho.SENTENCE_MODEL, on_clotho.JUDGE_MODEL:
            sentence_files.find(model)
        _write_project(folder, on_clotho.project_files(clotho, found))
        write_features(found, folder / on_clotho.FEATURES_FOLDER)
        shares, results = on_clotho.SHARES, on_clotho.results
    elif esc50 is not None:
        files = on_esc50.encoder_files if encoders else on_esc50.project_files
        _write_project(folder, files(Path(esc50).expanduser()))
        results = on_esc50.encoder_results if encoders else on_esc50.results
    else:
        _write_project(folder, demo_project.project_files())
        shares = demo_project.SHARES
    all_models = folder / (ALL_MODELS_FILE if results else PROJECT_FILE)
    _train_on_two_cores(all_models, shares, device)
    train(config=all_models, device=device, checkpoint_minutes=1)
    return _decode(all_models, results, device)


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


def _write_project(folder: Path, texts: Mapping[str, str]) -> None:
    files = {folder / name: text for name, text in texts.items()}
    for path, text in files.items():
        if path.exists() and read_text(path).splitlines() != text.splitlines():
            raise AacselError(
                f"{path}: is not the demo's file. Give the demo an empty folder, or go on with "
                f"the settings that this one was made with, such as {setting('esc50')}."
            )
    for path, text in files.items():
        write_text(path, text)


def _decode(all_models: Path, results: _Results | None, device: str) -> DemoResult:
    """Both of the paper's tables for a trained project that has validation and test data."""
    project = read_project((folder := all_models.parent) / PROJECT_FILE)
    with Loader(Processes(device)) as loader:
        selector = open_selector(project, loader)
        if (test := selector.test) is None:
            raise AacselError(f"{project.path}: has no test data.")
        ensembles = {}
        with progress.task("Decoding ensembles", len(project.ensembles)) as advance:
            for name, entry in project.ensembles.items():
                ensembles[name] = selector.select(entry, name)
                advance()
        members = project_members(read_project(all_models), loader)
        said = {member.name: member.captions(test.split) for member in members}
        scorer, page, study = test.scorer, None, None
        deaf = {name: scorer.score(_shuffled(own)).scores["cider_d"] for name, own in said.items()}
        if results:
            study = results(Decoded(project, selector, said, ensembles), test.split.references)
            study.save(folder)
        if not any(clip.features for clip in test.split.clips):
            _export(test.split, folder)
            output = folder / DEFAULT_OUTPUT
            page = write_selected_report(selector, ensembles, output, _REPORT_AUDIO_MB).path
    return DemoResult(folder, compare(scorer, said), ensembles, deaf, page, study)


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
