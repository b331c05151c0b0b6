import json
from pathlib import Path

import pytest
import torch

from aacsel.data.captions import read_predictions, write_predictions
from aacsel.models.checkpoint import load_model
from samples import random_model

DATA = (
    'data = { reader = "soundscapes", split = "t", clips = 8 }\nsteps = 2\nlearning_rate = 1e-3\n'
)
BASE = f"[tagging]\n{DATA}[pretrain]\n{DATA}"


def recipes(**texts):
    for name, text in texts.items():
        Path(f"{name}.toml").write_text(text)


def card(name):
    return json.loads(Path(name, "model.json").read_text())


def weights(name, part):
    return getattr(load_model(Path(name)), part).state_dict()


@pytest.mark.slow
def test_stages_that_recipes_share_run_once_and_change_no_result(cli):
    recipes(plain=BASE, tuned=f"{BASE}[finetune]\n{DATA}synonyms = true\n[scst]\n{DATA}")
    together = cli("train", "plain.toml", "tuned.toml", "--json", "--device", "cpu")
    assert [(m["name"], m["rl"]) for m in together.json["models"]] == [
        ("plain", False),
        ("tuned", True),
    ]
    assert together.err.count("pretrain (") == 1
    assert cli("train", "tuned.toml", "-o", "alone", "--device", "cpu").code == 0
    assert card("alone")["weights_sha256"] == card("tuned")["weights_sha256"]

    assert list(card("tuned")["training"]) == ["tagging", "pretrain", "finetune", "scst"]
    assert card("tuned")["recipe"]["finetune"]["synonyms"] == {
        "share": 0.5,
        "source": "builtin",
        "keep": 0.9,
    }
    assert card("tuned")["vocabulary"] == card("plain")["vocabulary"]
    frozen = weights("plain", "encoder")
    torch.testing.assert_close(weights("tuned", "encoder"), frozen, rtol=0, atol=0)
    assert not torch.equal(
        *(weights(name, "projection")["1.weight"] for name in ("plain", "tuned"))
    )


@pytest.mark.slow
def test_a_data_set_that_is_named_in_two_ways_counts_once_for_the_vocabulary(cli):
    recipes(plain=f"{BASE}[finetune]\n{DATA}")
    Path("deep").mkdir()
    data = DATA.replace('data = "', 'data = "../')
    Path("deep/rl.toml").write_text(f'extends = "../plain.toml"\n[scst]\n{data}')
    assert cli("train", "plain.toml", "deep/rl.toml").code == 0
    assert card("deep/rl")["stages"]["finetune"] == card("plain")["stages"]["finetune"]


@pytest.mark.slow
def test_going_on_from_an_rl_model_stays_rl_and_weights_are_not_replaced_unasked(cli):
    recipes(first=f"{BASE}[scst]\n{DATA}", second=f'init = "first"\n[finetune]\n{DATA}')
    assert cli("train", "first.toml", "second.toml").code == 0
    assert card("second")["rl"] is True
    assert "--force" in cli("train", "second.toml").refusal
    assert cli("train", "second.toml", "--force").code == 0


@pytest.mark.slow
def test_a_project_trains_what_lacks_weights_and_keeps_others_predictions(cli):
    recipes(a=BASE, b=BASE)
    theirs = {f"v-000{i}.wav": "kept" for i in range(3)}
    write_predictions("theirs.json", theirs, model="b")
    Path("ensembles.toml").write_text(
        '[data]\nvalidation = { reader = "soundscapes", split = "v", clips = 3 }\n'
        '[models.a]\nrecipe = "a.toml"\npredictions = "a.csv"\n'
        '[models.b]\nrecipe = "b.toml"\npredictions = "theirs.json"\n'
        "[models.c]\nscores = { spider = 0.3 }\n"
    )
    assert cli("train", "a").code == 0
    assert list(read_predictions("a.csv").captions) == [f"v-000{i}.wav" for i in range(3)]
    rest = cli("train", "--json")
    assert [model["name"] for model in rest.json["models"]] == ["b"]
    assert "theirs.json is left as it is" in rest.err
    assert read_predictions("theirs.json").captions == theirs
    assert cli("train", "--json").json["models"] == []
    assert "theirs.json is older than" in cli("select", "--strategy", "all").err

    written = Path("a.csv").read_text()
    Path("a.csv").unlink()
    assert cli("train", "--json").json["models"] == []
    assert Path("a.csv").read_text() == written
    recipes(a=f"seed = 1\n{BASE}")
    assert cli("train", "a", "--force").code == 0
    assert Path("a.csv").read_text() != written


def test_a_pretrained_bart_and_encoder_are_what_training_starts_from(cli):
    from transformers import PreTrainedTokenizerFast

    donor = random_model()
    donor.bart.save_pretrained("bart")
    PreTrainedTokenizerFast(tokenizer_object=donor.vocabulary.tokenizer).save_pretrained("bart")
    torch.save({"model": donor.encoder.state_dict()}, "cnn14.pth")
    start = 'pretrained_bart = "bart"\npretrained_encoder = "cnn14.pth"\n'
    recipes(m=f"{start}[finetune]\n{DATA.replace('1e-3', '1e-9')}")
    assert cli("train", "m.toml").code == 0
    assert card("m")["vocabulary"] == donor.vocabulary.fingerprint
    for part in ("bart", "encoder"):
        torch.testing.assert_close(weights("m", part), getattr(donor, part).state_dict())


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f'{BASE}[finetune]\ndata = "absent.csv"', "absent.csv: cannot be read"),
        (f'init = "absent"\n{BASE}', "holds no trained model"),
        (f'init = "m.toml"\n{BASE}', "`aacsel import` makes one"),
        (f"[pretrain]\n{DATA.replace('1e-3', '1e30')}", "not finite"),
    ],
)
def test_a_run_that_cannot_finish_saves_nothing(cli, text, message):
    recipes(m=text)
    error = cli("train", "m.toml").refusal
    assert message in error
    assert "tagging" not in error
    assert not Path("m").exists()
