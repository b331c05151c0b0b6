from pathlib import Path

import pytest

from aacsel.data.audio import write_audio
from aacsel.data.captions import read_predictions, write_predictions
from aacsel.models.checkpoint import save_model
from samples import BROKEN, GOOD, REFERENCES, VAGUE, chirp, random_model, write_systems
from support import shared

CIDER = ("--metrics", "cider_d", "--folds", 0, "--json")
POOL = """# My pool
[data]
validation = "refs.csv"   # kept
[models.good]
predictions = { validation = "good.csv", test = "good-test.csv" }
[models.vague]
predictions = { validation = "vague.csv", test = "vague-test.csv" }
"""


@pytest.fixture
def pool(cli):
    write_systems(good=GOOD, vague=VAGUE)
    write_predictions("good-test.csv", {"x.wav": "wind blows", "y.wav": "a cat purrs"})
    write_predictions("vague-test.csv", {"x.wav": "a siren wails far away", "y.wav": "a man talks"})
    Path("ensembles.toml").write_text(POOL)


def test_caption_files_are_ranked_and_their_consensus_is_what_is_scored(cli):
    files = write_systems(good=GOOD, broken=BROKEN, vague=VAGUE)
    words = ["--strategy", "rl-ratio", "--ratio", "1:1", "--rl", "broken", "-o", "out.csv"]
    chosen = cli("select", *files, "--refs", "refs.csv", *words, "--json").json
    assert (chosen["members"], chosen["method"]) == (["good", "broken"], "consensus")
    assert chosen["estimated"] == ["spice", "spider", "fer", "spider_fl"]
    (written,) = cli("score", "out.csv", "--refs", "refs.csv", "--json").json["systems"]
    assert chosen["scores"] == written["scores"]
    assert (
        read_predictions("out.csv").captions
        == cli("combine", *files[:2], "--no-guard", "--json").json["captions"]
    )

    shown = cli(
        "select", *files, "--refs", "refs.csv", "--strategy", "top-k", "--k", 1, "--by", "fer"
    )
    for part in (
        "ranks 3 of 3 on FER",
        "caption-level consensus",
        "chosen on these same 4 clips",
        "≈",
    ):
        assert part in shown.out


def test_output_is_for_the_test_split_even_without_its_references(cli, pool):
    chosen = cli("select", "--strategy", "top-k", "--k", 1, "-o", "out.csv", "--json").json
    assert chosen["held_out"] is None
    assert read_predictions("out.csv").captions == {"x.wav": "wind blows", "y.wav": "a cat purrs"}


def test_test_references_are_reported_on_but_never_chosen_on(cli, pool):
    Path("test.csv").write_text("file_name,caption\nx.wav,a siren wails\ny.wav,a man talks\n")
    Path("ensembles.toml").write_text(POOL.replace("[data]", '[data]\ntest = "test.csv"'))
    chosen = cli("select", "--strategy", "top-k", "--k", 1, "--json").json
    assert chosen["members"] == ["good"]
    assert chosen["scores"]["cider_d"] > 1
    assert (chosen["held_out"]["method"], chosen["held_out"]["scores"]["cider_d"]) == ("test", 0)
    assert cli("score", "vague-test.csv", "--json").json["systems"][0]["scores"]["cider_d"] > 1


def test_saving_keeps_the_files_comments_and_never_replaces_an_ensemble(cli, pool):
    saved = cli("select", "--strategy", "all", "--save", "both v1.0", "--json").json
    assert Path("ensembles.toml").read_text().startswith(POOL)
    again = cli("select", "--ensemble", "both v1.0", "--json").json
    assert again == saved | {"strategy": "fixed", "method_reason": "that was asked for"}
    assert "Choose a new one" in cli("select", "--strategy", "all", "--save", "both v1.0").refusal


@pytest.mark.parametrize("name", ["refs.csv", "good.csv", "vague-test.csv", "ensembles.toml"])
def test_output_never_replaces_a_file_of_the_project(cli, pool, name):
    assert "would be lost" in cli("select", "--strategy", "all", "-o", name).refusal
    assert "would be lost" in cli("score", "vague.csv", "--per-clip", name).refusal


def test_a_run_that_fails_saves_nothing(cli, pool):
    text = POOL + "[models.paper]\nscores = { spider_fl = 5 }\n"
    Path("ensembles.toml").write_text(text)
    assert (
        "--output needs" in cli("select", "--strategy", "all", "--save", "x", "-o", "x.csv").refusal
    )
    assert Path("ensembles.toml").read_text() == text


def test_reported_scores_are_not_ranked_beside_measured_ones_silently(cli, pool):
    Path("ensembles.toml").write_text(POOL + "[models.paper]\nscores = { spider_fl = 5 }\n")
    outcome = cli("select", "--strategy", "top-k", "--k", 2, "--json")
    assert (outcome.json["members"], outcome.json["scores"]) == (["paper", "good"], None)
    assert "reported scores of 'paper' are ranked beside measured ones" in outcome.err


@pytest.mark.parametrize(
    ("addition", "message"),
    [
        ("[model.x]", "Did you mean 'models'"),
        ("[models.x]\nprediction = 'a.csv'", "Did you mean 'predictions'"),
        ("[models.x]\npredictions = 'absent.csv'", "absent.csv: cannot be read"),
        ("[models.x]\nscores = { spider = 33.2 }", "Write 0.332"),
        ("[models.x]\npredictions = '~nobody-here/a.csv'", "cannot be read"),
        ("[ensembles.e]\nstrategy = 'all'\nmethod = 'token-level'", "cannot share a search"),
        ("[models.x]\nrl = 'maybe'", "rl must be true or false"),
        ("[models.x]\nscores = { spider = 'high' }", "must be a number"),
        ("[ensembles.e]\nmembers = ['god']", "Did you mean 'good'"),
        ("[ensembles.e]\nmembers = ['good']\nweights = [1, 2]", "one weight above 0"),
        ("[ensembles.e]\nmembers = ['good']\nstrategy = 'all'", "either a strategy or members"),
        ("[ensembles.good]\nstrategy = 'all'", "both a model and an ensemble"),
    ],
)
def test_a_bad_project_names_the_key_and_the_fix(cli, pool, addition, message):
    Path("ensembles.toml").write_text(POOL + addition + "\n[ensembles.f]\nstrategy = 'all'")
    name = "e" if "ensembles.e" in addition else "f"
    assert message in cli("select", "--ensemble", name).refusal


@pytest.mark.parametrize(("words", "method"), [(("dog",), "token-level"), (("cat",), "consensus")])
def test_weights_share_a_search_only_with_one_vocabulary(cli, words, method):
    write_systems()
    for seed, name in enumerate(REFERENCES):
        write_audio(Path(name), chirp(1 + seed, seed))
    save_model(random_model(0, 4, ("dog",)), Path("a"))
    save_model(random_model(1, 4, words), Path("b"), rl=True)
    Path("ensembles.toml").write_text(
        'data.validation = "refs.csv"\nmodels.a.path = "a"\nmodels.b.path = "b"\n'
        'ensembles.e.strategy = "all"\n'
    )
    chosen = cli("select", "--ensemble", "e", "-o", "out.json", "--json").json
    assert chosen["method"] == method
    assert [model["rl"] for model in chosen["candidates"]] == [False, True]
    captioned = cli("caption", "e", *REFERENCES, "--json")
    assert read_predictions("out.json").captions == captioned.json["captions"]
    assert ("different vocabularies" in captioned.err) == (method == "consensus")

    saved = cli(
        "select", "--strategy", "all", "--method", "consensus", "--save", "x", "-o", "x.json"
    )
    assert "consensus, as that was asked for" in saved.out
    captioned = cli("caption", "x", *REFERENCES, "--json")
    assert read_predictions("x.json").captions == captioned.json["captions"]
    assert "consensus" in captioned.err


@pytest.mark.slow
def test_the_consensus_of_twenty_real_systems_beats_the_best(cli):
    files = sorted(shared("data/systems").glob("*.csv"))
    references = shared("data/clotho/clotho_captions_evaluation.csv")
    chosen = cli("select", *files, "--refs", references, "--strategy", "all", *CIDER).json
    singles = [model["scores"]["cider_d"] for model in chosen["candidates"]]
    assert (len(singles), round(min(singles), 3), round(max(singles), 3)) == (20, 0.202, 0.482)
    assert chosen["scores"]["cider_d"] > 0.5
