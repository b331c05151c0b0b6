import base64
import io
import re
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
import soundfile

from aacsel.api import Audio, Clip
from aacsel.ensembles.member import Loader
from aacsel.project import EnsembleEntry, read_project
from aacsel.report.contents import FIGURE_NAMES
from aacsel.report.page.clips import embedded_audio
from aacsel.support.processes import Processes
from aacsel.workflows.pools import open_selector
from aacsel.workflows.write_report import write_selected_report
from report_samples import clip_tables, write_project


def written():
    return Path("report.html").read_text(encoding="utf-8")


def sections():
    return re.findall(r'<section id="(\w+)"', written())


@pytest.fixture
def quick(monkeypatch):
    """For tests of what the page says. Drawing takes most of a small report's time."""
    monkeypatch.setattr(
        "aacsel.report.canvas.render", lambda _, forms: dict.fromkeys(forms, b"<svg></svg>")
    )


@pytest.mark.slow
def test_caption_files_get_a_cross_fitted_search_and_plots_as_files(cli):
    write_project(Path(), ["validation"])
    files = [f"{number}-validation.json" for number in range(4)]
    given = (*files, "--refs", "validation.csv", "--rl", "3-validation")
    forms = ("--plot-format", "svg,png", "--plot-format", "PDF")
    found = cli("report", *given, "--plots", "figures", *forms, "--json").json
    assert (
        found["ensembles"]["greedy"]
        == cli("select", *given, "--strategy", "greedy", "--method", "consensus", "--json").json
    )
    held_out = found["ensembles"]["greedy"]["held_out"]
    board = written().partition("<tbody>")[2]
    row = board.partition('greedy</span> <span class="tag ensemble">')[2].partition("</tr>")[0]
    assert row.startswith("cross-fitted")
    assert f">≈{held_out['scores']['spider_fl']:.3f}<" in row
    assert sorted(path.stem for path in Path("figures").glob("*.pdf")) == [
        *("agreement", "fluency-faults", "leaderboard"),
        *("ratio-sweep", "selection-trace", "spider-vs-spider-fl"),
    ]
    assert len(found["plots"]) == 3 * 6
    assert {path.stem for path in Path("figures").iterdir()} < set(FIGURE_NAMES)
    for path in Path("figures").glob("*.svg"):
        ElementTree.parse(path)
    assert "in-sample" in Path("figures/ratio-sweep.svg").read_text(encoding="utf-8")
    assert "not an official" in Path("figures/leaderboard.svg").read_text(encoding="utf-8")


def test_listed_members_are_in_sample_and_hidden_test_clips_can_be_read(cli, quick):
    ensembles = {"mine": {"members": ["good", "tuned"]}}
    write_project(Path(), data={"validation": "validation.csv"}, ensembles=ensembles)
    assert cli("report", "--no-search").code == 0
    assert "Gain from combining, in-sample" in written()
    validation, test = clip_tables(written())
    assert validation["systems"][validation["shown"]]["standing"] == "in-sample"
    assert (test["references"], test["systems"][test["shown"]]["name"]) == (None, "mine")


def test_the_test_scores_do_not_pick_the_ensemble_that_heads_the_page(cli, quick):
    ensembles = {"first": {"members": ["good"]}, "second": {"members": ["<b>bold</b>"]}}
    write_project(Path(), ensembles=ensembles)
    Path("0-test.json").write_bytes(Path("2-test.json").read_bytes())
    found = cli("report", "--no-search", "--json").json["ensembles"]
    first, second = (found[name]["held_out"]["scores"]["spider_fl"] for name in ensembles)
    assert first < second
    test = clip_tables(written())[0]
    assert [test["systems"][test[key]]["name"] for key in ("shown", "baseline")] == [
        "first",
        "good",
    ]


def test_reported_scores_are_shown_as_such(cli):
    Path("ensembles.toml").write_text(
        "[models.a]\nscores = {spider = 0.33, spider_fl = 0.227}\nrl = true\n"
        "[models.b]\nscores = {spider = 0.3, spider_fl = 0.299, mos = 4}\n"
        '[ensembles.best]\nstrategy = "top-k"\nk = 1\n'
    )
    assert cli("report").code == 0
    assert sections() == ["leaderboard", "ensembles", "fluency"]
    assert "as reported, not measured here" in written()
    assert ">0.227<" in written() and "≈0" not in written()


def test_reported_scores_are_not_ranked_beside_measured_ones(cli, quick):
    config = write_project(Path(), ["validation"], ["good"])
    config.write_text(config.read_text() + "\n[models.quoted]\nscores = {spider_fl = 0.9}\n")
    assert cli("report").code == 0
    measured, reported = written().split('id="reported-board"')
    assert "no captions of these clips from quoted" in measured
    assert ">0.900<" in reported and ">0.900<" not in measured


def test_one_model_without_rl_needs_no_ensemble(cli):
    write_project(Path(), ["validation"], ["good"])
    assert cli("report").code == 0
    assert sections() == ["leaderboard", "fluency", "wording", "errors", "clips"]
    assert "No model is marked as trained with RL" in written()


def test_an_ensemble_that_cannot_be_chosen_costs_only_itself(cli, quick):
    ensembles = {"many": {"strategy": "top-k", "k": 9}, "every": {"strategy": "all"}}
    write_project(Path(), ensembles=ensembles)
    outcome = cli("report", "--no-search", "--json")
    assert (list(outcome.json["ensembles"]), list(outcome.json["failures"])) == (
        ["every"],
        ["many"],
    )
    assert "k is 9" in outcome.err and "k is 9" in written()


@pytest.mark.slow
def test_a_front_is_drawn_and_audio_is_taken_from_a_folder(cli):
    ensembles = {"front": {"strategy": "pareto"}}
    write_project(
        Path(), ["validation"], data={"validation": "validation.csv"}, ensembles=ensembles
    )
    assert cli("report", "--no-search", "--folds", "0", "--audio", "validation").code == 0
    assert 'id="pareto-front-plot"' in written()
    assert "3 of 30 validation clips have a player" in written()


def test_given_selections_are_not_made_again(cli, quick):
    selector = open_selector(read_project(write_project(Path())), Loader(Processes("cpu")))
    selections = {"every": selector.select(EnsembleEntry(strategy="all"), "every")}
    found = write_selected_report(selector, selections, Path("report.html"), 0)
    assert found.ensembles["every"] is selections["every"]
    assert "every" in [system["name"] for system in clip_tables(written())[0]["systems"]]


def test_bad_input_is_refused_and_loses_nothing(cli, quick):
    assert "ensembles.toml" in cli("report").refusal
    write_project(Path())
    assert "also an input" in cli("report", "-o", "0-test.json").refusal
    assert "svg, pdf, png" in cli("report", "--plot-format", "eps").refusal
    assert "audio_mb" in cli("report", "--audio-mb", "-1").refusal
    assert "is a file" in cli("report", "--plots", "test.csv").refusal
    assert "none of the clips" in cli("report", "--audio", "absent").refusal
    Path("1-test.json").write_text('{"other.wav": "a dog barks"}')
    assert "1-test.json" in cli("report").refusal
    assert not Path("report.html").exists()


def test_neither_command_needs_torch_and_init_needs_no_matplotlib():
    program = (
        "import sys, aacsel; aacsel.init_project, aacsel.write_report; "
        "assert 'matplotlib' not in sys.modules; "
        "import aacsel.report.page.render; assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", program], check=True)


def test_audio_keeps_its_pitch_and_its_budget(tmp_path, caplog):
    tone = 0.5 * np.sin(np.arange(60_001) * 2 * np.pi * 1000 / 44_100)
    good = Clip("tone", lambda: Audio(tone.astype(np.float32), 44_100))
    (tmp_path / "empty.wav").touch()
    clips = [Clip("silent"), Clip("broken", tmp_path / "empty.wav"), good, good, good]
    one = embedded_audio([good], 1e6)[0]
    assert embedded_audio(clips, 2.5 * len(one)) == [None, None, one, one, None]
    assert "empty.wav" in caplog.text
    samples, rate = soundfile.read(io.BytesIO(base64.b64decode(one)))
    assert np.abs(np.fft.rfft(samples)).argmax() * rate / len(samples) == pytest.approx(1000, abs=5)
