"""The study on Clotho's captions, at a toy size on made-up clips, and its keywords."""

import json
from pathlib import Path
from random import Random

import numpy as np
import pytest

import aacsel
from aacsel.api import AacselError
from aacsel.data.captions import write_references
from aacsel.examples.study import clotho as project
from aacsel.examples.study import keywords
from aacsel.models.card import read_card
from aacsel.training.recipe import read_recipe
from sentence_models import write_sentence_model
from support import REPOSITORY

HEADER = "file_name,keyword_1,keyword_2,keyword_3,keyword_4,keyword_5\n"
SOUNDS = {"dog": "a dog barks", "rain": "the rain falls", "man": "a man speaks"}
FLAGS = ("--clotho", "clotho", "--keywords", "keywords")


@pytest.fixture
def data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("keywords").mkdir()
    random = Random(0)
    for split in keywords.SPLITS:
        heard = {f"{split} {n}.wav": random.sample(sorted(SOUNDS), 2) for n in range(8)}
        captions = {
            name: [f"{SOUNDS[a]} and {SOUNDS[b]} {end}" for end in ("loudly", "", name[:-4])]
            for name, (a, b) in heard.items()
        }
        write_references(Path(f"clotho/clotho_captions_{split}.csv"), captions)
        rows = "".join(f"{name},{a},{b},{split},,\n" for name, (a, b) in heard.items())
        Path(f"keywords/{split}.csv").write_text(HEADER + rows)


def edit(path, old, new):
    Path(path).write_text(Path(path).read_text().replace(old, new))


def test_each_keyword_is_one_step_and_an_unseen_one_is_zeros(data):
    found = keywords.keywords_by_split(Path("clotho"), Path("keywords"))
    keywords.write_features(found, Path("features"))
    known = ["development", "dog", "man", "rain"]
    for split, clips in found.items():
        for name, words in clips.items():
            expected = [[word == other for other in known] for word in words]
            assert np.array_equal(np.load(f"features/{split}/{name}.npy"), expected)
    assert not np.load("features/evaluation/evaluation 0.wav.npy")[2].any()


def test_a_spreadsheets_table_gives_the_same_keywords(tmp_path):
    path = tmp_path / "development.csv"
    text = "Predicted\r\n\r\nFile Name; Keyword 2; Keyword 1; KEYWORD_3; keyword_4; keyword_5\r\n"
    path.write_text(text + "café.wav; Rain ; DOG;;;\r\n;;;;;\r\n", "utf-16", newline="")
    assert keywords.read_keywords(path) == {"café.wav": ("dog", "rain")}


@pytest.mark.parametrize(
    ("path", "old", "new", "cause"),
    [
        ("keywords/validation.csv", "validation 3", "other", "missing from it: 'validation 3.wav'"),
        ("keywords/validation.csv", "validation 3.wav,", "validation 2.wav,x", "came earlier"),
        ("keywords/evaluation.csv", "keyword_5", "tag", "no header with the columns"),
        ("keywords/evaluation.csv", "5\n", "5\nquiet.wav,,,,,\n", "line 2: needs a file_name and"),
        ("clotho/clotho_captions_development.csv", "development 3.wav", "../3.wav", "plain file"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(data, cli, path, old, new, cause):
    edit(path, old, new)
    assert cause in cli("demo", "study", *FLAGS).refusal
    assert not Path("study").exists()


def test_the_two_folders_go_together(data, cli, monkeypatch):
    for flags in FLAGS[:2], FLAGS[2:], (*FLAGS, "--esc50", "x"):
        assert "needs --clotho and --keywords" in cli("demo", "study", *flags).refusal
    assert "holds no development.csv" in cli("demo", "study", *FLAGS[:3], "clotho").refusal
    monkeypatch.setattr(keywords, "MAX_KEYWORDS", 3)
    with pytest.raises(AacselError, match="has 4 different keywords, and the limit is 3"):
        aacsel.demo("study", clotho="clotho", keywords="keywords")


def test_the_shares_hold_every_model_once():
    models = [*project.SEEDS, *project.RL, *project.ANCHORED]
    assert sorted(name for share in project.SHARES for name in share) == sorted(models)
    assert len({project.SEEDS[start] for start in project.RL.values()}) == 3


@pytest.mark.slow
def test_the_study_runs_resumes_and_writes_what_the_commands_give(data, cli, monkeypatch):
    monkeypatch.setattr(project, "SIZE", project.Size(12, 1, max_tokens=4))
    monkeypatch.setattr(project, "SHARES", ((), ()))
    for seed, name in enumerate(("SENTENCE_MODEL", "JUDGE_MODEL")):
        monkeypatch.setattr(project, name, write_sentence_model(Path(name).resolve(), seed))
    first = cli("demo", "study", *FLAGS)
    assert first.code == 0, first.err
    results = json.loads(Path("study/results.json").read_text())
    page = Path("study/results.md").read_text(encoding="utf-8")
    assert sum(not one["members"] for one in results["systems"].values()) == 10
    for finding in results["findings"]:
        assert f"| {finding['claim']} | {finding['verdict']} |" in page
    assert "not audio" in page and "not audio" in " ".join(first.out.split())
    assert "<svg" in Path("study/figure-2.svg").read_text(encoding="utf-8")
    members = {name for one in results["systems"].values() for name in one["members"]}
    assert members == {*project.SEEDS, *project.RL}
    assert {*results["systems"]["four-with-rl-1"]["members"]} == {*project.SEEDS, "rl-1"}

    def card(name):
        return read_card(Path("study/models", name))

    def scores(name, model):
        files = f"study/captions/{name}.json", "clotho/clotho_captions_evaluation.csv"
        return aacsel.score(*files, sentence_model=model, resamples=0).systems[0].scores

    for name, start in (project.RL | project.ANCHORED).items():
        assert card(name)["stages"]["finetune"] == card(start)["stages"]["finetune"]
        assert f"| {name} − {start} |" in page
    (raised,) = next(f["evidence"] for f in results["findings"] if f["claim"].endswith("CIDEr-D"))
    after, before = (
        np.mean([results["systems"][name]["scores"]["cider_d"] for name in side])
        for side in (project.ANCHORED, project.ANCHORED.values())
    )
    assert raised["difference"] == pytest.approx(after - before)
    found = results["systems"]["ratio-4-1"]["scores"]
    plain = scores("ratio-4-1", project.SENTENCE_MODEL)
    assert {name: found[name] for name in plain} == pytest.approx(plain)
    judged = scores("ratio-4-1", project.JUDGE_MODEL)["sbert_sim"]
    assert found["sbert_sim_judge"] == pytest.approx(judged) != found["sbert_sim"]
    assert {"fense", "fense_judge", "spice"} <= {*results["estimated"]}

    # The shipped recipe is the one that was measured.
    own = "[scst]\ndata = { path = 'clotho', split = 'development' }\n"
    shipped = (REPOSITORY / "recipes/recommended.toml").as_posix()
    Path("own.toml").write_text(f"extends = {json.dumps(shipped)}\n{own}")
    recipes = (read_recipe(Path(p)) for p in ("own.toml", "study/models/anchored-1/recipe.toml"))
    ours, measured = (vars(recipe.stages["scst"]) | {"data": None} for recipe in recipes)
    assert ours == measured | {"steps": project.Size().scst_steps}

    Path("study/captions/anchored-1.json").unlink()
    Path("study/features/evaluation/evaluation 0.wav.npy").unlink()
    again = cli("demo", "study", *FLAGS, "--json")
    assert "finetune (" in first.err and "finetune (" not in again.err
    assert again.json["study"] == results
    edit("keywords/development.csv", "dog", "cat")
    assert "is not the demo's file" in cli("demo", "study", *FLAGS).refusal
