"""FENSE from the commands: the flags, `setup`, and a machine without the model or a network."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import aacsel
from aacsel.builtin.metrics import OFFICIAL_SENTENCE_MODEL
from aacsel.scoring.official import sbert
from caption_pools import made_up_pool, write_pool
from samples import GOOD, VAGUE, write_systems
from sentence_models import edit_json, write_sentence_model

OFFICIAL = OFFICIAL_SENTENCE_MODEL.partition("/")[2]
SCORE = ("score", "a.csv", "--refs", "refs.csv", "--resamples", 0)


@pytest.fixture(autouse=True)
def pool(cli, tmp_path, monkeypatch):
    """Three systems and the model `tiny`, with no network and an empty Hugging Face cache.

    The official model is taken to have the sizes of `tiny`.
    """
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    config = json.loads(Path(write_sentence_model("tiny"), "config.json").read_text())
    for name in config.keys() & sbert._SHAPE:
        monkeypatch.setitem(sbert._SHAPE, name, config[name])
    return write_pool(*made_up_pool(12, {"a": 0.8, "b": 0.7, "c": 0.6}))


def scores(outcome):
    return outcome.json["systems"][0]["scores"]


def finding(cli):
    return next(one for one in cli("doctor", "--json").json["checks"] if one["name"] == "sbert")


@pytest.mark.slow
def test_without_the_model_each_command_says_what_to_run(cli, pool):
    for command in (
        [*SCORE, "--metrics", "fense"],
        ["select", *pool, "--strategy", "top-k", "--k", 2, "--by", "fense"],
        ["combine", *pool[:3], "--utility", "sbert_sim"],
        ["report", *pool, "--metrics", "fense"],
    ):
        assert "`aacsel setup sbert`" in cli(*command).refusal
    assert "--from FOLDER" in cli("setup", "sbert").refusal
    assert "`aacsel setup sbert`" in finding(cli)["detail"]
    assert "`aacsel setup sbert`" in cli(*SCORE, "--json").json["absent"]["fense"]
    assert "FENSE" not in cli(*SCORE, "--scorer", "builtin").out


@pytest.mark.slow
def test_after_setup_auto_has_the_official_similarity(cli, pool):
    before = cli(*SCORE, "--scorer", "builtin", "--json").json
    assert "allow downloads" in cli("setup", "sbert", "--from", "tiny").refusal
    shutil.copytree("tiny", f"stick/models/{OFFICIAL}")
    assert "sentence model: installed" in cli("setup", "sbert", "--from", "stick").out
    assert "already in place" in cli("setup", "sbert").out
    assert finding(cli)["ready"]

    outcome = cli(*SCORE, "--json")
    assert scores(outcome) == scores(cli(*SCORE, "--sentence-model", "tiny", "--json"))
    # The flag is still the built-in estimate.
    assert {"fense", "sbert_sim"} & set(outcome.json["systems"][0]["estimated"]) == {"fense"}
    assert f"|sbert_sim:{OFFICIAL_SENTENCE_MODEL}@" in outcome.json["signature"]
    assert "FENSE" in cli("select", *pool, "--strategy", "all", "--scorer", "auto").out
    assert cli(*SCORE, "--scorer", "builtin", "--json").json == before


@pytest.mark.slow
def test_setup_takes_hugging_faces_copy_and_mends_damage(cli):
    cached = Path("hub", f"models--{OFFICIAL_SENTENCE_MODEL.replace('/', '--')}")
    shutil.copytree("tiny", cached / "snapshots" / ("0" * 40))
    (cached / "refs").mkdir()
    (cached / "refs/main").write_text("0" * 40)
    assert "fense" not in scores(cli(*SCORE, "--json"))
    placed = cli("setup", "sbert", "--offline", "--json").json["parts"][0]["installed"]
    assert f"sbert/{OFFICIAL}/model.safetensors" in placed

    weights = Path("home/parts/sbert", OFFICIAL, "model.safetensors")
    weights.write_bytes(weights.read_bytes()[:-4] + bytes(4))
    assert "damaged" in finding(cli)["detail"]
    shutil.move("hub", "elsewhere")
    assert "installed" in cli("setup", "sbert", "--from", "elsewhere").out
    assert finding(cli)["ready"]


@pytest.mark.parametrize("other", [{"pooling": "cls_token"}, {}])
def test_setup_refuses_another_model_under_the_official_name(cli, monkeypatch, other):
    if not other:
        monkeypatch.setitem(sbert._SHAPE, "hidden_size", 768)
    write_sentence_model(OFFICIAL, **other)
    assert f"is not {OFFICIAL_SENTENCE_MODEL}" in cli("setup", "sbert", "--from", OFFICIAL).refusal
    assert "not set up" in finding(cli)["detail"]


def test_setup_refuses_a_copy_that_was_cut_short(cli):
    weights = Path(shutil.copytree("tiny", OFFICIAL), "model.safetensors")
    weights.write_bytes(weights.read_bytes()[:-100])
    assert "cannot be loaded" in cli("setup", "sbert", "--from", OFFICIAL).refusal
    assert "not set up" in finding(cli)["detail"]


def test_the_flag_the_project_and_python_name_the_same_model(cli):
    outcome = cli(*SCORE, "--sentence-model", "tiny", "--json")
    assert {"sbert_sim", "fense"} <= set(outcome.json["systems"][0]["estimated"])
    assert outcome.json["by"] == "fense"
    assert re.search(r"SBERT-sim +≈", cli(*SCORE, "--sentence-model", "tiny").out)
    report = aacsel.score(["a.csv"], "refs.csv", metrics="fense", sentence_model=Path("tiny"))
    assert report.systems[0].scores == {"fense": scores(outcome)["fense"]}

    shutil.copytree("tiny", "project/models/tiny")
    Path("project/ensembles.toml").write_text('[metrics.sbert_sim]\nmodel = "models/tiny"\n')
    assert cli(*SCORE, "--config", "project/ensembles.toml", "--json").json == outcome.json
    write_sentence_model("other", seed=1)
    other = cli(*SCORE, "--config", "project/ensembles.toml", "--sentence-model", "other", "--json")
    assert "|sbert_sim:other@" in other.json["signature"]

    shutil.rmtree("project/models")
    assert "models/tiny" in cli(*SCORE, "--config", "project/ensembles.toml").out


def test_paragraphs_are_ranked_by_fidelity_unless_a_metric_is_named(cli):
    filler = (
        ". It goes on for the whole of the clip, and it is easy to hear from the start to the end."
    )
    files = write_systems(long={clip: text + filler for clip, text in GOOD.items()}, short=VAGUE)
    command = ("score", *files, "--refs", "refs.csv", "--json")
    found = cli(*command, "--sentence-model", "tiny").json
    assert list(found["systems"][0]["scores"])[:3] == ["fidelity", "coverage", "hallucination"]
    assert (found["by"], found["baseline"]) == ("fidelity", "long")
    assert found["systems"][1]["details"]["dog.wav"]["invented"]
    assert cli(*command, "--sentence-model", "tiny", "--by", "cider_d").json["by"] == "cider_d"
    lowest = cli(*command, "--sentence-model", "tiny", "--metrics", "hallucination").json
    assert (lowest["by"], lowest["baseline"]) == ("hallucination", "long")
    assert "cannot judge paragraphs. With a sentence model" in cli(*command).err


def test_naming_the_metric_is_enough(cli, pool):
    model = ("--sentence-model", "tiny", "--json")
    alone = {n: scores(cli("score", f"{n}.csv", *pool[3:], *model))["fense"] for n in "abc"}
    chosen = cli("select", *pool, "--strategy", "top-k", "--k", 1, "--by", "fense", *model).json
    assert chosen["members"] == [max(alone, key=alone.get)]
    assert chosen["scores"]["fense"] == pytest.approx(max(alone.values()))
    assert "fense" in chosen["estimated"]
    by_meaning = cli("combine", *pool[:3], "--utility", "sbert_sim", *model).json
    python = aacsel.combine(pool[:3], utility="sbert_sim", sentence_model="tiny")
    assert len(python) == 12 and all(caption in str(by_meaning) for caption in python.values())


@pytest.mark.parametrize("strategy", ["exclude-lowest", "greedy", "exhaustive", "pareto"])
def test_metrics_change_what_select_shows_but_not_its_choice(cli, pool, strategy):
    command = ("select", *pool, "--strategy", strategy, "--folds", 0)
    usual = cli(*command, "--json").json
    named = (*command, "--metrics", "bleu_2,fense", "--sentence-model", "tiny")
    found = cli(*named, "--json").json
    assert (found["members"], found["weights"]) == (usual["members"], usual["weights"])
    assert list(found["scores"])[:2] == ["bleu_2", "fense"] and "rouge_l" not in found["scores"]
    assert re.search(r"BLEU-2 +FENSE", cli(*named).out)


@pytest.mark.slow
def test_the_report_has_the_named_metrics(cli, pool):
    named = ("--metrics", "fense,bleu_2", "--sentence-model", "tiny", "--folds", 0)
    assert cli("report", *pool, *named).code == 0
    page = Path("report.html").read_text(encoding="utf-8")
    assert "FENSE" in page and "BLEU-2" in page and "sbert_sim:tiny@" in page
    assert "ROUGE-L" not in page


@pytest.mark.parametrize(
    ("file", "changes", "cause"),
    [
        ("config.json", {"auto_map": {"AutoModel": "own.Model"}}, "needs code of its own"),
        ("config.json", {"num_hidden_layers": 3}, "its weights lack encoder.layer.2"),
        ("config.json", None, "tiny: cannot be loaded"),
        ("model.safetensors", None, "has no model.safetensors"),
        ("modules.json", "[{", "tiny: cannot be loaded"),
        ("modules.json", '[{"type": "own.Module", "path": "", "name": "0"}]', "own.Module"),
        ("tokenizer.json", "{", "tiny: cannot be loaded"),
        ("tokenizer.json", None, "its tokenizer is missing"),
    ],
)
def test_a_damaged_model_or_one_with_code_is_refused(cli, file, changes, cause):
    Path("tiny/own.py").write_text("open('ran', 'w')")
    path = Path("tiny", file)
    if isinstance(changes, dict):
        edit_json(path, **changes)
    elif changes:
        path.write_text(changes)
    else:
        path.unlink()
    assert cause in cli(*SCORE, "--sentence-model", "tiny").refusal
    assert not Path("ran").exists()


class Planted:
    def __reduce__(self):
        return open, ("ran", "w")


def test_pickled_weights_are_read_only_as_tensors_whatever_the_folder_asks(cli):
    import torch

    Path("tiny/model.safetensors").unlink()
    torch.save({"weight": Planted()}, "tiny/pytorch_model.bin")
    edit_json("tiny/sentence_bert_config.json", model_args={"weights_only": False})
    assert "cannot be loaded" in cli(*SCORE, "--sentence-model", "tiny").refusal
    assert not Path("ran").exists()


def test_the_model_runs_on_the_device_that_was_asked_for(cli, pool, monkeypatch):
    model = ("--sentence-model", "tiny", "--device")
    assert "No device 'tpu'" in cli(*SCORE, *model, "tpu").refusal
    assert (
        "No device 'tpu'"
        in cli("select", *pool, "--strategy", "top-k", "--by", "fense", *model, "tpu").refusal
    )
    monkeypatch.setattr("aacsel.support.devices.pick_device", lambda name: {"cpu": "cpu"}[name])
    assert scores(cli(*SCORE, *model, "cpu", "--json"))["sbert_sim"] > 0


def test_a_mistyped_folder_or_name(cli):
    assert "neither a folder nor a name" in cli(*SCORE, "--sentence-model", "./tinny").refusal
    assert "Check its name" in cli(*SCORE, "--sentence-model", "tinny").refusal


def test_a_repeat_imports_no_torch(cli):
    assert cli(*SCORE, "--sentence-model", "tiny").code == 0
    script = """
import sys, aacsel
aacsel.score(["a.csv"], "refs.csv", metrics="fense", sentence_model="tiny", resamples=0)
print({"torch", "transformers"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"
