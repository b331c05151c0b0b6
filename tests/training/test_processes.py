"""A batch gives the same step however it is split between processes and passes."""

import socket
from pathlib import Path

import pytest
import soundfile
import torch
from safetensors.torch import load_file

from hub_models import speech_model
from runs import card, python, stage, tensors, write_data

# Five rows, so that two processes get unequal shares, and some of three passes get none.
FROZEN = (
    stage("pretrain", "freeze_encoder = true", rate=1e-4)
    + stage(
        "finetune",
        'synonyms = true\nvalidation = "val.csv"\nvalidate_every = 9',
        rate=3e-3,
        steps=25,
    )
    + stage("scst", 'max_tokens = 8\nbaseline = "mean"\nfluency_penalty = 0.9', rate=1e-4)
)


def change(folder, start):
    # A key's bias cannot change attention. Its gradient is rounding noise, which Adam amplifies.
    moved = tensors(folder)
    return torch.cat([(moved[n] - start[n]).flatten() for n in start if "k_proj.bias" not in n])


def train_in_two_processes(*flags):
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = ["--main_process_ip", "127.0.0.1", "--main_process_port", free.getsockname()[1]]
    launcher = ["-m", "accelerate.commands.launch", "--multi_gpu", *address]
    command = ["-m", "aacsel", "train", "m.toml", "-o", "two", "--device", "cpu", *flags]
    result = python(*launcher, "--num_processes", 2, *command)
    assert (result.returncode, result.stdout) == (0, "Trained two\n"), result.stderr


@pytest.mark.slow
def test_two_processes_train_the_adapter_that_one_does(cli):
    speech_model("whisper", "base")
    write_data(clips=5)
    write_data("val", 2, seed=1)
    recipe = stage("finetune", 'validation = "val.csv"', 2) + stage("scst", "max_tokens = 4", 2)
    Path("m.toml").write_text(f'init = "base"\n{recipe}')
    assert cli("train", "m.toml", "-o", "one", "--device", "cpu").code == 0
    train_in_two_processes()
    one, two = (load_file(f"{name}/adapter_model.safetensors") for name in ("one", "two"))
    torch.testing.assert_close(two, one, atol=1e-4, rtol=0)


@pytest.mark.slow
def test_two_processes_train_the_weights_that_one_does(cli):
    write_data()
    write_data("val", 3, seed=1)
    # It is all of the second process's validation share, and fails only when it is read.
    soundfile.write("val-1.wav", [float("nan")] * 9000, 16_000, subtype="FLOAT")
    Path("m.toml").write_text(FROZEN)
    assert cli("train", "m.toml", "-o", "one", "--device", "cpu").code == 0
    train_in_two_processes("--accumulate", 3)

    for kind in ("pretrain", "finetune"):
        loss = card("one")["training"][kind]["loss"]
        assert card("two")["training"][kind]["loss"] == pytest.approx(loss, rel=1e-4)
    alone, together = (card(name)["training"]["scst"] for name in ("one", "two"))
    assert alone.pop("estimated") == together.pop("estimated") == ["reward", "flagged", "broken"]
    assert together == pytest.approx(alone, abs=1e-5)
    assert card("one")["training"]["scst"]["cider_d"] > 0
    start = tensors(next(Path("one").glob("checkpoints/pretrain-*/step-4")))
    one, two = change("one", start), change("two", start)
    assert (one - two).norm() < 1e-3 * one.norm()


@pytest.mark.slow
def test_every_stage_learns_in_mixed_precision(cli):
    write_data()
    stages = stage("tagging", steps=1) + stage("pretrain", steps=1)
    Path("m.toml").write_text(
        stages + stage("finetune", steps=12, rate=5e-3) + stage("scst", "max_tokens = 8", steps=1)
    )
    assert cli("train", "m.toml", "-o", "exact", "--device", "cpu").code == 0
    mixed = cli("train", "m.toml", "--device", "cpu", "--precision", "bfloat16")
    assert mixed.code == 0, mixed.err
    losses = [card(name)["training"]["finetune"]["loss"] for name in ("m", "exact")]
    assert losses[0] != losses[1]
    assert losses[0] == pytest.approx(losses[1], rel=0.05)
    before = tensors(next(Path("m").glob("checkpoints/finetune-*/step-12")))
    after, name = tensors("m"), "bart.model.decoder.layers.0.fc1.weight"
    assert after[name].dtype == torch.float32
    assert not torch.equal(before[name], after[name])
    assert (
        "needs a GPU"
        in cli("train", "m.toml", "-o", "x", "--device", "cpu", "--precision", "float16").refusal
    )


@pytest.mark.parametrize(
    ("variable", "value", "message"),
    [
        ("ACCELERATE_USE_FSDP", "true", "set up for FSDP"),
        ("ACCELERATE_MIXED_PRECISION", "fp16", "needs a GPU"),
    ],
)
def test_a_launcher_set_up_for_something_else_is_refused(
    cli, monkeypatch, variable, value, message
):
    Path("m.toml").write_text(stage("finetune"))
    monkeypatch.setenv(variable, value)
    assert message in cli("train", "m.toml", "--device", "cpu").refusal


def test_a_loss_scaler_survives_overflows_but_not_gradients_that_stay_infinite(cli, monkeypatch):
    from aacsel.training.steps import TrainingProcesses

    set_up = TrainingProcesses.__init__

    def with_a_scaler(self, *arguments):
        set_up(self, *arguments)
        scaler = torch.amp.GradScaler("cpu", init_scale=2.0**16, backoff_factor=2.0**-16)
        self.accelerator.scaler = scaler
        self.accelerator.unscale_gradients = lambda: scaler.unscale_(
            self.accelerator._optimizers[0].optimizer
        )

    monkeypatch.setattr(TrainingProcesses, "__init__", with_a_scaler)
    backward = torch.Tensor.backward
    # What float16 would do to the first step alone, whose loss is scaled up.
    monkeypatch.setattr(
        torch.Tensor, "backward", lambda loss: backward(loss * (torch.inf if loss > 65_504 else 1))
    )
    write_data(clips=5)
    Path("m.toml").write_text(stage("finetune"))
    for name, steps, rate in (("slow", 1, 1e-3), ("fast", 1, 1e-2), ("on", 2, 1e-3)):
        flags = ("-o", name, "--steps", steps, "--learning-rate", rate)
        assert cli("train", "m.toml", "--device", "cpu", *flags).code == 0
    slow, fast, on = (card(name)["weights_sha256"] for name in ("slow", "fast", "on"))
    assert slow == fast != on

    monkeypatch.setattr(torch.Tensor, "backward", lambda loss: backward(loss * torch.inf))
    error = cli("train", "m.toml", "--device", "cpu", "-o", "stuck").refusal
    assert "not finite at step 3. Lower the stage's learning_rate, or leave float16" in error


def test_running_out_of_memory_says_how_to_go_on(cli, monkeypatch):
    def fail(*_):
        raise torch.OutOfMemoryError("CUDA out of memory.")

    monkeypatch.setattr(torch.Tensor, "backward", fail)
    write_data(clips=2)
    Path("m.toml").write_text(stage("finetune"))
    assert "--accumulate 4 takes" in cli("train", "m.toml", "--accumulate", 2).refusal


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
@pytest.mark.parametrize("precision", ["float32", "bfloat16", "float16"])
def test_a_gpu_trains_as_the_cpu_does(cli, precision):
    recipe = stage("tagging") + FROZEN
    for name, clips in (("train", 10), ("val", 3)):
        generated = f'{{ reader = "soundscapes", split = "{name}", clips = {clips} }}'
        recipe = recipe.replace(f'"{name}.csv"', generated)
    Path("m.toml").write_text(recipe)
    assert cli("train", "m.toml", "-o", "cpu", "--device", "cpu").code == 0
    result = cli(
        "train", "m.toml", "--device", "cuda", "--precision", precision, "--checkpoint-steps", 3
    )
    assert result.code == 0, result.err
    losses = [card(name)["training"]["finetune"]["loss"] for name in ("m", "cpu")]
    assert losses[0] == pytest.approx(losses[1], rel=0.2)
