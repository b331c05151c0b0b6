"""No output replaces an input or another output, from Python as from the command line."""

import os
import threading
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import aacsel
from aacsel.data.audio import write_audio
from aacsel.data.captions import read_predictions, write_predictions, write_references
from aacsel.data.provenance import Window
from aacsel.project import read_project
from aacsel.workflows.outputs import check_outputs, write_captions
from aacsel.workflows.saving import Saving
from caption_pools import made_up_pool, write_pool
from plugin_support import install as install
from samples import BROKEN, GOOD, REFERENCES, chirp, write_systems

FILES = ["good.csv", "broken.csv"]
ALL = {"strategy": "all"}


@pytest.fixture
def folder(cli, monkeypatch):
    """Any work would fail, so a refusal came first. Nothing may change."""
    write_systems(good=GOOD, broken=BROKEN)
    write_references(Path("corpus.csv"), REFERENCES)
    write_references(Path("clotho/clotho_captions_evaluation.csv"), REFERENCES)
    write_audio(Path("clips/a.wav"), chirp(0.1))
    Path("clips/notes.txt").write_text("my notes")
    Path("model.pt").write_text("weights")
    for name in ("given", "listed", "saved"):
        Path(name).mkdir()
        Path(name, "config.json").write_text("{}")
    Path("link.csv").symlink_to("refs.csv")
    os.link("refs.csv", "hard.csv")
    Path("project.toml").write_text(
        'data.validation = { path = "clotho", split = "evaluation" }\n'
        'metrics.cider_d.corpus = "corpus.csv"\nmodels.good.predictions = "good.csv"\n'
        'metrics.clap_sim.model = "listed"\n'
        'ensembles.e = { members = ["good"], sentence_model = "saved" }\n'
    )
    monkeypatch.setattr("aacsel.scoring.scorer.Scorer.__init__", None)

    def contents():
        return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}

    before = contents()
    yield
    assert contents() == before


CALLS = {
    "select": lambda **how: aacsel.select(FILES, "refs.csv", **ALL, **how),
    "report": lambda **how: aacsel.write_report(FILES, "refs.csv", **how),
    "score": lambda output, **how: aacsel.score(FILES, "refs.csv", per_clip=output, **how),
    "combine": lambda **how: aacsel.combine(FILES, **how),
    "caption": lambda **how: aacsel.caption("model.pt", "clips", **how),
}


@pytest.mark.parametrize(
    ("call", "output"),
    [
        *((call, "refs.csv") for call in ("select", "report", "score")),
        *(("select", alias) for alias in ("link.csv", "hard.csv", "clips/../refs.csv")),
        *((call, "broken.csv") for call in ("select", "report", "score", "combine")),
        *(("caption", name) for name in ("clips/notes.txt", "model.pt")),
        *((call, name) for call in CALLS for name in ("corpus.csv", "project.toml", "clips/a.wav")),
        *(("score", f"{name}/config.json") for name in ("listed", "saved")),
        *((call, "clotho/clotho_captions_evaluation.csv") for call in CALLS),
    ],
)
def test_an_input_is_never_an_output(folder, call, output):
    with pytest.raises(aacsel.AacselError, match="would be lost"):
        CALLS[call](output=output, config="project.toml")


@pytest.mark.parametrize(
    ("call", "option"),
    [
        *((call, "sentence_model") for call in ("select", "report", "score", "combine")),
        *((call, option) for call in ("score", "combine") for option in ("clap_model", "audio")),
    ],
)
def test_the_folder_of_an_option_is_an_input(folder, call, option):
    with pytest.raises(aacsel.AacselError, match="would be lost"):
        CALLS[call](output="given/config.json", **{option: "given"})


@pytest.mark.parametrize(
    "systems",
    [
        lambda: Path().glob("go*.csv"),
        lambda: np.array(FILES),
        lambda: [entry for entry in os.scandir() if entry.name in FILES],
    ],
)
def test_files_are_guarded_in_any_kind_of_list(folder, systems):
    for call in (
        partial(aacsel.combine, output="good.csv"),
        partial(aacsel.select, refs="refs.csv", output="good.csv", **ALL),
        partial(aacsel.score, refs="refs.csv", per_clip="good.csv"),
        partial(aacsel.write_report, refs="refs.csv", output="good.csv"),
    ):
        with pytest.raises(aacsel.AacselError, match="is also an input"):
            call(systems())


def test_an_input_is_known_under_the_home_folders_sign(folder, monkeypatch):
    monkeypatch.setenv("HOME", str(Path.cwd()))
    with pytest.raises(aacsel.AacselError, match="is also an input"):
        aacsel.score(FILES, "refs.csv", corpus="~/corpus.csv", per_clip="corpus.csv")


@pytest.mark.parametrize(
    "command",
    [
        "select good.csv --refs refs.csv --strategy all --save x -o ensembles.toml",
        "select good.csv --refs refs.csv --strategy all --save x --provenance ./ensembles.toml",
        "select good.csv --refs refs.csv --strategy all -o new.csv --provenance new.csv",
        "combine good.csv broken.csv -o new.csv --provenance clips/../new.csv",
        "caption model.pt clips -o new.csv --provenance new.csv",
        "report good.csv --refs refs.csv -o figures --plots figures",
        "report good.csv --refs refs.csv -o figures/leaderboard.svg --plots figures",
    ],
)
def test_one_output_never_replaces_another(folder, cli, command):
    assert "two outputs" in cli(*command.split()).refusal


@pytest.mark.parametrize(
    "command",
    [
        "score --refs refs.csv --per-clip broken.csv good.csv",
        "combine --provenance corpus.csv broken.csv good.csv",
        "combine --provenance broken.csv good.csv good.csv",
        "select --refs refs.csv --strategy all --provenance broken.csv good.csv",
        "select good.csv --refs refs.csv --strategy all -o corpus.csv",
        "combine good.csv broken.csv -o refs.csv",
        "report good.csv --refs corpus.csv -o refs.csv",
        "report good.csv --refs refs.csv -o broken.csv",
        "caption model.pt clips -o refs.csv",
        "caption model.pt clips --provenance good.csv",
        "combine broken.csv -o good.csv --config project.toml",
        "caption model.pt clips -o good.csv --config project.toml",
    ],
)
def test_a_file_is_replaced_only_by_its_own_kind(folder, cli, command):
    assert "would be lost" in cli(*command.split()).refusal


def test_the_first_file_of_a_glob_is_no_output(cli):
    files = write_systems(a=dict.fromkeys(GOOD, "a kettle whistles"), b=GOOD, c=BROKEN)
    before = Path("a.csv").read_text()
    assert "would be lost" in cli("combine", "-o", *files).refusal
    assert "would be lost" in cli("select", "--refs", "refs.csv", "-o", *files).refusal
    assert Path("a.csv").read_text() == before
    assert [cli("combine", "-o", "all.csv", *files[1:]).code for _ in "12"] == [0, 0]


def test_standard_input_is_an_input(folder, monkeypatch):
    with Path("good.csv").open() as file:
        monkeypatch.setattr("sys.stdin", file)
        with pytest.raises(aacsel.AacselError, match="is also an input"):
            aacsel.score("-", "refs.csv", per_clip="good.csv")
        with pytest.raises(aacsel.AacselError, match="is also an input"):
            aacsel.combine(["-", "broken.csv"], output="good.csv")


CUES = "".join(f"1\n00:00:0{a},000 --> 00:00:0{b},000\nHello\n\n" for a, b in ("01", "25", "67"))


@pytest.mark.parametrize(
    ("name", "text", "kind"),
    [
        ("a.csv", "file_name,caption_predicted,caption_1\na,b,c\n", "captions"),
        ("a.json", '{\n "format": 1,\n "weights": {}\n}', "captions"),
        ("a.srt", CUES, "captions"),
        ("a.csv", "system,file_name,caption\nx,a,b\n", "per_clip"),
        ("index.html", "<!doctype html><title>My thesis</title>", "page"),
    ],
)
def test_a_users_file_that_only_resembles_an_output_is_kept(cli, name, text, kind):
    Path(name).write_text(text)
    with pytest.raises(aacsel.AacselError, match="would be lost"):
        check_outputs(**{kind: name})


def test_the_librarys_writer_keeps_references(folder):
    with pytest.raises(aacsel.AacselError, match="would be lost"):
        aacsel.write_predictions("refs.csv", GOOD)


def test_a_model_may_replace_its_own_predictions(cli):
    write_systems(good=GOOD)
    Path("given").mkdir()
    Path("given/more.toml").write_text('models.m = { path = ".", predictions = "../good.csv" }')
    for name in ("m", "given"):
        check_outputs(config="given/more.toml", captions="good.csv", models=[name])
    with pytest.raises(aacsel.AacselError, match="is also an input"):
        check_outputs(config="given/more.toml", captions="good.csv", models=["m", "listed"])


def test_every_output_can_be_written_twice(cli):
    files = write_systems(good=GOOD, broken=BROKEN)
    windows = {name: Window("a.wav", at, min(at + 1, 2.5)) for at, name in enumerate("abc")}
    timed = aacsel.Captions(dict.fromkeys("abc", "rain"), windows=windows)
    Path("out.json").touch()
    for _ in range(2):
        aacsel.score(files, "refs.csv", per_clip="clips.csv")
        aacsel.select(files, "refs.csv", output="out.json", provenance="from.csv", **ALL)
        aacsel.combine(files, output="out.csv", provenance="from.csv")
        for name in ("a.srt", "a.vtt", "timed.csv", "timed.json"):
            check_outputs(captions=name)
            write_captions(timed, name, None)
    assert read_predictions("out.csv").captions == GOOD


@pytest.mark.slow
def test_a_report_and_its_plots_can_be_written_twice(cli):
    files, how = write_systems(good=GOOD, broken=BROKEN), {"plots": "plots", "search": False}
    written = aacsel.write_report(files, "refs.csv", plot_format="svg,pdf,png", **how)
    check_outputs(page=written.path, plots=written.plots)
    Path("plots/leaderboard.pdf").write_text("%PDF-1.4 my poster")
    with pytest.raises(aacsel.AacselError, match="would be lost"):
        aacsel.write_report(files, "refs.csv", plot_format="pdf", **how)


def test_an_earlier_output_in_a_folder_of_inputs_can_be_written_again(cli):
    write_systems(good=GOOD, broken=BROKEN)
    write_references(Path("clotho/clotho_captions_evaluation.csv"), REFERENCES)
    Path("ensembles.toml").write_text('data.validation = { path = "clotho", split = "evaluation" }')
    for output in ("clotho/out.csv", "clotho/out.json"):
        for name in FILES:
            aacsel.combine([name], output=output, provenance="clotho/from.csv")
        assert read_predictions(output).captions == BROKEN


@pytest.mark.parametrize("names", [("a.out", "b.out"), ("a", "b"), ("my run", "runs/b")])
def test_named_files_are_read_whatever_their_names(cli, names):
    for name, captions in zip(names, (GOOD, BROKEN), strict=True):
        write_predictions(name, captions)
    assert aacsel.combine(dict(zip("ab", names, strict=True))) == GOOD


def test_a_missing_file_is_not_a_caption_and_a_caption_is_not_a_file(cli):
    with pytest.raises(aacsel.AacselError, match=r"a\.out: cannot be read"):
        aacsel.combine({"a": "a.out", "b": "b.out"})
    Path("rain").write_text("a file by chance")
    captions = {"1.wav": "rain", "2.wav": "A dog barks."}
    assert aacsel.combine(captions) == captions


FITTED = """
from aacsel.api import Choice, Component, hookimpl

def choose(pool, options):
    return Choice([model.name for model in pool.candidates], rerank=True)

@hookimpl
def aacsel_strategies():
    return [Component("fitted", "", "fitted:choose")]
"""


def test_two_saves_at_once_both_land_each_with_its_own_reranker(cli, install, monkeypatch):
    install("fitted", FITTED)
    write_pool(*made_up_pool(40, {"a": 0.7, "b": 0.7, "c": 0.7, "d": 0.3}))
    pools = {"my best": "abc", "my-best": "abd"}
    both_selected, write, chosen = threading.Barrier(2, timeout=120), Saving.write, {}

    def write_together(*arguments):
        both_selected.wait()
        write(*arguments)

    def select(name):
        files = [f"{member}.csv" for member in pools[name]]
        how = {"strategy": "fitted", "folds": 0, "cache": False}
        chosen[name] = aacsel.select(files, "refs.csv", save=name, **how)

    monkeypatch.setattr(Saving, "write", write_together)
    threads = [threading.Thread(target=select, args=[name]) for name in pools]
    for step in ("start", "join"):
        for thread in threads:
            getattr(thread, step)()
    assert read_project(Path("ensembles.toml")).ensembles.keys() == pools.keys()
    assert all(selection.ensemble.reranker for selection in chosen.values())
    for name in pools:
        assert aacsel.combine(ensemble=name) == chosen[name].captions
    assert not list(Path().glob(".*"))


def test_a_name_that_was_taken_meanwhile_is_refused(cli, monkeypatch):
    files, write = write_systems(good=GOOD, broken=BROKEN), Saving.write

    def second(*arguments):
        monkeypatch.setattr(Saving, "write", write)
        aacsel.select(files[:1], "refs.csv", save="x", **ALL)
        write(*arguments)

    monkeypatch.setattr(Saving, "write", second)
    with pytest.raises(aacsel.AacselError, match="cannot take the name 'x'"):
        aacsel.select(files, "refs.csv", save="x", **ALL)
    assert read_project(Path("ensembles.toml")).ensembles["x"].members == ("good",)


def test_saving_warns_of_test_files_and_not_of_a_project_that_is_yet_to_be(cli):
    files = write_systems(good=GOOD, broken=BROKEN)
    words = ["select", files[0], "--refs", "refs.csv", "--strategy", "all", "--config", "new.toml"]
    Path("out.csv").touch()
    assert "new.toml: no such file" not in cli(*words, "--save", "x", "-o", "out.csv").err
    assert "will not be held out" not in cli(*words, "--save", "y").err
    Path("new.toml").write_text('models.good.predictions.test = "good.csv"\n')
    assert "will not be held out" in cli(*words, "--save", "z").err
