"""An interrupted run must end with the very weights of an unbroken one."""

import json
import os
import shutil
from hashlib import sha256
from pathlib import Path

import pytest

from runs import card, checkpoints, python, stage, write_data

WHOLE = (
    "[encoder]\ndropout = 0.1\n[bart]\ndropout = 0.1\n"
    + stage("tagging", "spec_augment = true", steps=3)
    + stage("pretrain", 'schedule = "cosine"', steps=3)
    + stage("finetune", 'synonyms = true\nvalidation = "val.csv"\nvalidate_every = 0.5')
    + stage("scst", "max_tokens = 6\nsamples = 2", steps=3)
)
# Imports once, then forks a run that is killed at a change to the disk, again and again until
# one ends. The kills fall on every kind of change in every stage, and between steps.
KILLER = """
import os, random, signal, sys
import aacsel, aacsel.training.trainer
from pathlib import Path

CHANGES = {"os.rename", "os.remove", "os.rmdir", "os.mkdir", "os.link", "os.chmod"}
draws, kills = random.Random(0), 0
while not Path("killed/model.json").exists():
    left = draws.randint(1, 50)
    if (child := os.fork()) == 0:
        def count(event, arguments):
            global left
            if event in CHANGES and "killed" in str(arguments) and not (left := left - 1):
                os.kill(os.getpid(), signal.SIGKILL)
        sys.addaudithook(count)
        aacsel.train("m.toml", output="killed", device="cpu", checkpoint_steps=1, workers=0)
        os._exit(0)
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert code in (0, -signal.SIGKILL), code
    kills += code != 0
aacsel.train("m.toml", output="unbroken", device="cpu", workers=1)
print(kills)
"""


@pytest.fixture
def data(cli):
    write_data()
    write_data("val", 2, seed=1)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.slow
def test_a_run_killed_again_and_again_ends_as_an_unbroken_one(data):
    Path("m.toml").write_text(WHOLE)
    result = python("-c", KILLER)
    assert result.returncode == 0, result.stderr
    assert int(result.stdout) > 8
    assert card("killed") == card("unbroken")


def test_a_full_disk_stops_the_run_and_it_goes_on_in_another_place(cli, data, monkeypatch):
    resource = pytest.importorskip("resource")
    from aacsel.training.checkpoints import Checkpoints

    Path("m.toml").write_text(stage("pretrain", steps=6))
    assert cli("train", "m.toml", "-o", "unbroken").code == 0
    limits, save = resource.getrlimit(resource.RLIMIT_FSIZE), Checkpoints.save

    def save_on_a_disk_that_fills(self, model, state, *rest):
        # Room for the weights, but not for the optimiser's state, which is twice as large.
        room = Path("unbroken/model.safetensors").stat().st_size + 1000
        resource.setrlimit(
            resource.RLIMIT_FSIZE, (room if state.step == 4 else limits[0], limits[1])
        )
        try:
            save(self, model, state, *rest)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)

    with monkeypatch.context() as patch:
        patch.setattr(Checkpoints, "save", save_on_a_disk_that_fills)
        assert (
            "checkpoint cannot be written"
            in cli("train", "m.toml", "--checkpoint-steps", 2).refusal
        )
    (folder,) = Path("m/checkpoints").iterdir()
    assert [path.name for path in folder.iterdir()] == ["step-2"]

    other = cli("train", "m.toml", "--seed", 1)
    assert "stopped at step 2 with other settings" in other.err
    moved = shutil.copytree(".", "../moved-" + Path.cwd().name)
    resumed = cli("train", Path(moved, "m.toml"), "--force")
    assert "goes on after step 2 of 6" in resumed.err
    assert card(Path(moved, "m"))["weights_sha256"] == card("unbroken")["weights_sha256"]


def test_a_loss_that_is_not_finite_keeps_the_last_good_checkpoint(cli, data, monkeypatch):
    from aacsel.training.steps import Steps

    Path("m.toml").write_text(stage("finetune", steps=9))
    monkeypatch.setattr(Steps, "learning_rate", lambda self, step: 1e30 if step == 3 else 1e-3)
    error = cli("train", "m.toml", "--checkpoint-steps", 1).refusal
    # The fourth step's weights are finite, but the loss that they give is not.
    assert "not finite at step 5" in error
    assert checkpoints("m", "finetune") == ["step-3"]
    assert not Path("m/model.json").exists()
    good = error.split("The last good checkpoint is ")[1].strip().rstrip(".")
    assert list(cli("caption", good, "val-0.wav", "--json").json["captions"]) == ["val-0.wav"]


def test_the_best_epoch_becomes_the_model_and_the_last_is_kept(cli, data, monkeypatch):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    from aacsel.training.loop import Validation

    scores = iter([0.2, 0.5, 0.25])
    monkeypatch.setattr(Validation, "scores", lambda *_: {"cider_d": next(scores), "fer": 0.0})
    Path("m.toml").write_text(stage("finetune", 'validation = "val.csv"'))
    assert cli("train", "m.toml", "--epochs", 3).code == 0
    assert checkpoints("m", "finetune") == ["step-12", "step-8"]
    summary = card("m")["training"]["finetune"]
    assert (summary["best_step"], summary["validation"]["estimated"]) == (8, ["fer"])
    assert not list(Path("m").rglob("optimizer.safetensors"))
    assert not list(Path("m").glob("checkpoints/features-*"))

    Path("short.toml").write_text(stage("finetune", steps=8))
    assert cli("train", "short.toml").code == 0
    assert card("short")["weights_sha256"] == card("m")["weights_sha256"]

    (logs,) = Path("m/logs").iterdir()
    board = EventAccumulator(str(logs)).Reload()
    assert [event.step for event in board.Scalars("training/loss")] == list(range(1, 13))
    logged = [(event.step, event.value) for event in board.Scalars("validation/cider_d")]
    assert logged == [(4, pytest.approx(0.2)), (8, 0.5), (12, 0.25)]
    assert "validation/fer_estimate" in board.Tags()["scalars"]


@pytest.mark.slow
def test_a_forced_run_keeps_the_stages_that_nothing_changed_for(cli, data):
    Path("m.toml").write_text(stage("pretrain", steps=2) + stage("finetune", steps=2))
    assert cli("train", "m.toml").code == 0
    first = card("m")
    again = cli("train", "m.toml", "--force").err
    assert ("pretrain of m is taken" in again, "finetune (m)" in again) == (True, True)
    assert card("m") == first
    write_data(seed=5)
    assert "is taken" not in cli("train", "m.toml", "--force").err
    assert card("m")["weights_sha256"] != first["weights_sha256"]


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("model.safetensors", "cut", "model.safetensors: missing or damaged"),
        ("checkpoint.json", "[1", "checkpoint.json: missing or damaged"),
        ("checkpoint.json", json.dumps({"format": 2}), "Upgrade aacsel"),
    ],
)
def test_a_damaged_checkpoint_is_named(cli, data, file, content, message):
    Path("m.toml").write_text(stage("pretrain", steps=1) + stage("finetune", steps=1))
    assert cli("train", "m.toml").code == 0
    next(Path("m").glob(f"checkpoints/pretrain-*/step-1/{file}")).write_text(content)
    assert message in cli("train", "m.toml", "--force").refusal


def test_one_changed_byte_in_any_file_of_a_checkpoint_is_found(cli, data, monkeypatch):
    from aacsel.training.steps import Steps

    Path("m.toml").write_text(stage("finetune", steps=4))
    command = "train", "m.toml", "--checkpoint-steps", 1, "--workers", 0
    with monkeypatch.context() as patch:
        patch.setattr(Steps, "learning_rate", lambda self, step: 1e30 if step == 2 else 1e-3)
        assert "not finite" in cli(*command).refusal
    files = sorted(Path("m").glob("checkpoints/*/step-2/*"))
    assert len(files) == 6
    listed = files[0].with_name("checkpoint.sha256").read_text().splitlines()
    covered = [path for path in files if path.stem != "model" or path.suffix == ".json"]
    expected = [f"{sha256(path.read_bytes()).hexdigest()}  {path.name}" for path in covered]
    assert listed == [line for line in expected if not line.endswith(".sha256")]
    for path in files:
        whole = path.read_bytes()
        # A digit for a digit, so that the file can still be read.
        at = max(whole.rfind(digit, 0, len(whole) - 30) for digit in b"12345678")
        path.write_bytes(whole[:at] + bytes([whole[at] + 1]) + whole[at + 1 :])
        named = "" if path.suffix == ".sha256" else path.name
        assert f"{named}: missing or damaged" in cli(*command).refusal
        path.write_bytes(whole)
    assert "goes on after step 2 of 4" in cli(*command).err


def test_a_checkpoint_without_digests_has_its_weights_checked(cli, data):
    shutil.copytree(Path(__file__).parents[1] / "stored/run-1", "run")
    (weights,) = Path("run").rglob("model.safetensors")
    whole = weights.read_bytes()
    weights.write_bytes(whole[:-1] + bytes([whole[-1] ^ 1]))
    assert "model.safetensors: missing or damaged" in cli("train", "run").refusal
