"""A command that stops between its models, or between a model and its predictions, goes on."""

import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from aacsel.api import AacselError
from aacsel.decoding import captioning
from aacsel.training.steps import Steps
from runs import card, stage, write_data


@pytest.fixture(autouse=True)
def recipes(cli):
    write_data(clips=3)
    for seed, name in enumerate("ab"):
        Path(f"{name}.toml").write_text(f"seed = {seed}\n" + stage("finetune", steps=2))


@contextmanager
def stopped(owner, name, after=0):
    """The function works so many times, and then ends the command."""
    function, calls = getattr(owner, name), iter(range(after))

    def failing(*arguments):
        if next(calls, None) is None:
            raise AacselError("stopped")
        return function(*arguments)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(owner, name, failing)
        yield


def steps_left(cli, *command):
    return [step["steps_left"] for step in cli(*command, "--dry-run", "--json").json["stages"]]


@pytest.mark.slow
def test_the_same_command_passes_the_models_that_it_has_finished(cli, monkeypatch):
    monkeypatch.setattr("aacsel.training.dry_run._MAX_TIMED_STEPS", 1)
    command = ("train", "a.toml", "b.toml")
    with stopped(Steps, "_take", after=2):
        assert "stopped" in cli(*command).refusal
    assert "--force" in cli(*command, "--epochs", 3).refusal
    assert "--force" in cli("train", "a.toml").refusal
    assert [model["name"] for model in cli(*command, "--json").json["models"]] == ["b"]
    assert "--force" in cli(*command).refusal

    first, forced = [card("a"), card("b")], (*command, "--force")
    assert steps_left(cli, *forced) == [2, 2]
    with stopped(Steps, "_take", after=2):
        assert "stopped" in cli(*forced).refusal
    assert steps_left(cli, *forced) == [0, 2]
    with stopped(Steps, "_take", after=2):
        assert cli(*forced).code == 0
    assert [card("a"), card("b")] == first


def test_old_predictions_never_pass_for_those_of_new_weights(cli):
    Path("ensembles.toml").write_text(
        '[data]\nvalidation = "train.csv"\n[decoding]\nmax_tokens = 4\n'
        '[models.a]\nrecipe = "a.toml"\npredictions = "a.csv"\n'
    )
    Path("a.toml").write_text('overlap = "warn"\n' + stage("finetune", steps=2))
    assert cli("train").code == 0
    old = Path("a.csv").read_text()
    with stopped(captioning, "caption_clips"):
        assert "stopped" in cli("train", "--force", "--seed", 7).refusal
    assert "a.csv is older than" in cli("select", "--strategy", "all").err
    assert cli("train", "--json").json["models"] == []
    assert Path("a.csv").read_text() != old
    assert "is older than" not in cli("select", "--strategy", "all").err


def test_a_stage_that_another_model_has_begun_is_pointed_out(cli):
    Path("b.toml").write_text('extends = "a.toml"')
    Path("ensembles.toml").write_text(
        '[models.a]\nrecipe = "a.toml"\n[models.b]\nrecipe = "b.toml"'
    )
    with stopped(Steps, "_take", after=1):
        assert "stopped" in cli("train", "a", "--checkpoint-steps", 1).refusal
    assert "has got to step 1 of the same stage" in cli("train", "b").err


def test_a_checkpoint_that_no_step_has_proved_is_still_doubted_after_a_restart(cli, monkeypatch):
    monkeypatch.setattr(Steps, "learning_rate", lambda self, step: 1e30 if step else 1e-3)
    command = ("train", "a.toml", "--steps", 5, "--checkpoint-steps", 1)
    with stopped(Steps, "_take", after=2):
        assert "stopped" in cli(*command).refusal
    assert cli(*command).refusal.rstrip().endswith("step-1.")


def test_audio_that_was_away_while_features_were_made_is_used_once_it_is_back(cli, monkeypatch):
    from aacsel.training import inputs

    audio_of = inputs.audio_of

    def without_one(clip, seconds):
        if clip.name == "train-1.wav":
            raise AacselError("The disk is away.")
        return audio_of(clip, seconds)

    with stopped(Steps, "_take"), monkeypatch.context() as patch:
        patch.setattr(inputs, "audio_of", without_one)
        assert "The disk is away" in cli("train", "a.toml", "--workers", 0).refusal
    assert cli("train", "a.toml").code == cli("train", "a.toml", "-o", "unbroken").code == 0
    assert card("a") == card("unbroken")


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX locks")
@pytest.mark.slow
def test_two_commands_cannot_train_into_one_folder_and_a_killed_one_leaves_it_free(cli):
    hold = (
        "import pathlib; from aacsel.training.runs import locked\n"
        "with locked(pathlib.Path('a')): print(flush=True), input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", hold], **pipes) as other:
        other.stdout.readline()
        assert "another command is training into it" in cli("train", "a.toml").refusal
        other.kill()
    assert cli("train", "a.toml").code == 0
