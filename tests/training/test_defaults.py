"""Training without knowing the settings, and what happens when a default changes."""

import codecs
import shutil
from dataclasses import dataclass, replace
from pathlib import Path

import pytest

import aacsel
from aacsel.training import defaults, keys, stages
from aacsel.training.recipe import read_recipe
from runs import card, stage, write_data
from support import shared

TRIAL = ("--steps", 2, "--batch-size", 4, "--set", "preset=tiny", "--device", "cpu")


@pytest.mark.slow
def test_a_manifest_trains_with_held_out_clips_and_its_saved_recipe_gives_the_same_model(cli):
    write_data(clips=20)
    outcome = cli("train", "train.csv", "-o", "mine", *TRIAL)
    assert outcome.code == 0, outcome.err
    assert "2 of the 20 clips are held out" in outcome.err
    assert card("mine")["training"]["finetune"]["best_step"] == 2
    plan = aacsel.plan_training("mine/recipe.toml", output="again", device="cpu")
    assert [(one.stage, one.clips) for one in plan.stages] == [("tagging", 18), ("finetune", 18)]
    assert cli("train", "mine/recipe.toml", "-o", "again", "--device", "cpu").code == 0
    assert card("again")["weights_sha256"] == card("mine")["weights_sha256"]


def test_a_manifest_needs_a_folder_and_replaces_nobodys_recipe(cli):
    write_data(clips=2)
    assert "with -o" in cli("train", "train.csv").refusal
    with pytest.raises(aacsel.AacselError, match="with `output`"):
        aacsel.train("train.csv")
    Path("mine").mkdir()
    Path("mine/recipe.toml").write_text(stage("finetune"))
    assert "would be replaced" in cli("train", "train.csv", "-o", "mine", "--force").refusal
    assert Path("mine/recipe.toml").read_text() == stage("finetune")


def test_clothos_folder_trains_on_development_and_never_on_evaluation(tmp_path):
    recipe = read_recipe(tmp_path / "recipe.toml", data=shared("data/clotho-20"))
    finetune = recipe.stages["finetune"]
    splits = [one.options.split for one in (*finetune.data, *finetune.validation)]
    assert splits == [("development",), ("validation",)]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('data = "a.csv"\nvalidation = "b.csv"', ["tagging", "finetune"]),
        ('[finetune]\ndata = "a.csv"\nvalidation = "b.csv"', ["tagging", "finetune"]),
        ('validation = "b.csv"\n[pretrain]\ndata = "a.csv"', ["tagging", "pretrain"]),
        ('data = "a.csv"\nvalidation = "b.csv"\ntagging = false', ["finetune"]),
        ('data = "a.csv"\nvalidation = "b.csv"\ninit = "openai/whisper-tiny"', ["finetune"]),
    ],
)
def test_a_random_encoder_is_first_trained_as_a_tagger(tmp_path, text, expected):
    (tmp_path / "r.toml").write_text(text)
    recipe = read_recipe(tmp_path / "r.toml")
    assert list(recipe.stages) == expected
    assert recipe.stages[expected[-1]].validation[0].path.name == "b.csv"


@pytest.mark.parametrize(
    ("weights", "pretrained", "lowest", "highest"),
    [(1e6, False, 1e-3, 3e-3), (140e6, True, 2e-5, 5e-5), (20e6, True, 5e-5, 2e-4)],
    ids=["a small new BART", "bart-base", "a LoRA on 7B"],
)
def test_the_rate_follows_from_what_is_trained(weights, pretrained, lowest, highest):
    found = defaults.completed(stages.Finetune(("data",)), "finetune", 100, weights, pretrained)
    assert lowest <= found.learning_rate <= highest


def test_less_data_gets_more_epochs_and_stated_values_stay():
    def completed(per_epoch, **given):
        return defaults.completed(
            stages.Finetune(("d",), **given), "finetune", per_epoch, 1e6, False
        )

    assert completed(15).epochs > completed(1200).epochs > 1
    stated = completed(15, steps=7, learning_rate=1e-6)
    assert (stated.length(15), stated.learning_rate, stated.schedule) == (7, 1e-6, "constant")


def test_scst_penalises_broken_captions_and_is_anchored_by_default():
    scst = stages.Scst(("data",))
    assert (scst.reward, scst.anchor) == ({"cider_d": 1, "broken": 0.5}, stages.Anchor("kl", 0.04))


@pytest.mark.parametrize("validation", ["", 'validation = "val.csv"'])
def test_a_model_that_learned_nothing_is_a_failure_with_its_cause(cli, validation):
    write_data()
    write_data("val", 3, seed=1)
    text = f'[finetune]\ndata = "train.csv"\nepochs = 1\nlearning_rate = 1e-6\n{validation}'
    Path("m.toml").write_text(text)
    message = " ".join(cli("train", "m.toml").refusal.split())
    assert "learned nothing" in message and "1e-06, is probably too low" in message
    assert not Path("m/model.json").exists()
    trial = cli("train", "m.toml", "--steps", 1)
    assert trial.code == 0 and "learned nothing" in trial.err


def test_a_new_default_gives_a_new_key():
    @dataclass(frozen=True)
    class Finetune(stages.Finetune):
        label_smoothing: float = 0.2

    before, after = stages.Finetune(("data",)), Finetune(("data",))
    assert keys.stated(before) != keys.stated(after)
    assert keys.stated(before) == keys.stated(replace(after, label_smoothing=0.1))


def test_a_stopped_run_that_cannot_resume_names_the_setting_and_its_checkpoint(cli):
    write_data()
    shutil.copytree(Path(__file__).parents[1] / "stored/run-1", "run")
    notes = " ".join(cli("train", "run", "--steps", 1, "--set", "schedule=cosine").err.split())
    assert "stopped at step 2 with other settings (steps, schedule)" in notes
    assert 'init = "run/checkpoints/pretrain-44e698378b42/step-2"' in notes


@pytest.mark.parametrize(
    ("encoding", "mark"),
    [("utf-8", codecs.BOM_UTF8), ("utf-16-le", codecs.BOM_UTF16_LE), ("cp1252", b"")],
)
def test_a_recipe_reads_as_an_editor_saves_it(tmp_path, encoding, mark):
    text = (
        '# Caf\xe9\r\n[FineTune]\r\nData = "caf\xe9.csv"\r\nLearning-Rate = 1e-3\r\nsteps = 1\r\n'
    )
    (tmp_path / "r.toml").write_bytes(mark + text.encode(encoding))
    (found,) = read_recipe(tmp_path / "r.toml").stages.values()
    assert (found.data[0].path.name, found.learning_rate) == ("caf\xe9.csv", 1e-3)
