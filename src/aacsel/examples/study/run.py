"""A study's last phase: score what was decoded, and write the results."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from aacsel.data.captions import write_predictions
from aacsel.data.split import TEST
from aacsel.examples.soundscapes.esc50 import Scene, scenes
from aacsel.examples.study.clotho import results as clotho_results
from aacsel.examples.study.clotho import views as clotho_views
from aacsel.examples.study.esc50 import encoders
from aacsel.examples.study.esc50 import results as esc50_results
from aacsel.examples.study.esc50 import views as esc50_views
from aacsel.examples.study.project import CAPTIONS_FOLDER, SWEEP, ratio_name
from aacsel.examples.study.results import Scored, Study
from aacsel.examples.study.views import save_figure
from aacsel.project import Project
from aacsel.scoring.comparison import compare
from aacsel.selection.pool import ModelPool
from aacsel.selection.result import Selection
from aacsel.selection.selector import Selector
from aacsel.support.files import write_text

RESULTS_FILE = "results.md"


@dataclass(frozen=True)
class Decoded:
    project: Project
    selector: Selector
    test: ModelPool
    models: Mapping[str, Mapping[str, str]]
    """Each one's test captions."""
    ensembles: Mapping[str, Selection]

    @property
    def folder(self) -> Path:
        return self.project.path.parent

    def with_sweep(self) -> Decoded:
        """The sweep has decoded its ensembles already, but gives only their scores."""
        ensembles = dict(self.ensembles)
        for trial in ensembles[SWEEP].sweep:
            entry = replace(self.project.ensembles[SWEEP], options={"ratio": trial.label})
            ensembles[ratio_name(trial.label)] = self.selector.select(entry, trial.label)
        return replace(self, ensembles=ensembles)

    def written_captions(self) -> dict[str, Mapping[str, str]]:
        """Every system's, on the test clips. Training has written the models' files."""
        captions = dict(self.models)
        for name, chosen in self.ensembles.items():
            captions[name] = chosen.captions_by_split[TEST]
            path = self.folder / CAPTIONS_FOLDER / f"{name}.json"
            write_predictions(path, dict(captions[name]), members=chosen.members)
        return captions


def finish_keyword_study(decoded: Decoded) -> Study:
    decoded, references = decoded.with_sweep(), decoded.test.split.references
    report = clotho_results.score_twice(references, decoded.written_captions())
    study = clotho_results.summarise(Scored(report, decoded.ensembles), references)
    _write_results(decoded.folder, study.to_json(), clotho_views.markdown(study))
    note = f"On {study.clips:,} clips of Clotho, from predicted keywords."
    save_figure(study, note, decoded.folder)
    return study


def finish_scene_study(decoded: Decoded) -> Study:
    decoded, found = decoded.with_sweep(), _test_scenes(decoded.project)
    report = compare(decoded.test.scorer, decoded.written_captions())
    study = esc50_results.summarise(Scored(report, decoded.ensembles), found)
    _write_results(decoded.folder, study.to_json(), esc50_views.markdown(study))
    save_figure(study, f"On {len(found)} test scenes.", decoded.folder)
    return study


def finish_encoder_study(decoded: Decoded) -> encoders.EncoderStudy:
    report = compare(decoded.test.scorer, decoded.written_captions())
    study = encoders.summarise(report, _test_scenes(decoded.project))
    _write_results(decoded.folder, study.to_json(), esc50_views.encoders_markdown(study))
    return study


def _test_scenes(project: Project) -> list[Scene]:
    test = project.data[TEST]
    return scenes(test.path or Path(), test.options)


def _write_results(folder: Path, document: Mapping[str, object], page: str) -> None:
    write_text(folder / "results.json", json.dumps(document, indent=2) + "\n")
    write_text(folder / RESULTS_FILE, page)
