"""What a step costs beside its arithmetic: waits for the device, memory and disk."""

import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from torch.overrides import TorchFunctionMode

import aacsel
from aacsel.training.steps import Steps
from runs import card, stage, write_data

_READS = "item tolist nonzero equal cpu numpy unique __bool__ __int__ __float__ __index__"


class Waits(TorchFunctionMode):
    """Counts the calls for which the host would wait for a GPU."""

    count = 0

    def __torch_function__(self, function, types, args=(), kwargs=None):
        index = args[1] if function.__name__ == "__getitem__" else None
        is_masking = isinstance(index, torch.Tensor) and index.dtype == torch.bool
        # Layer drop compares a number that was drawn on the host.
        is_layer_drop = function.__name__ == "__bool__" and getattr(args[0], "drawn", False)
        self.count += is_masking or (function.__name__ in _READS.split() and not is_layer_drop)
        result = function(*args, **kwargs or {})
        is_drawn = function is torch.rand or (args and getattr(args[0], "drawn", False))
        if is_drawn and isinstance(result, torch.Tensor):
            result.drawn = True
        return result


@pytest.mark.parametrize("kind", ["tagging", "pretrain", "finetune"])
def test_a_step_waits_for_the_device_once(cli, monkeypatch, kind):
    take, counts = Steps._take, []

    def counted(*arguments):
        with Waits() as waits:
            figures = take(*arguments)
        counts.append(waits.count)
        return figures

    monkeypatch.setattr(Steps, "_take", counted)
    write_data(clips=5)
    after = stage("finetune", steps=1) if kind == "tagging" else ""
    Path("m.toml").write_text(stage(kind, steps=2) + after)
    aacsel.train("m.toml", device="cpu", accumulate=2)
    assert set(counts) == {1}


def test_smaller_passes_and_checkpointing_lower_the_estimate_of_memory(cli, monkeypatch):
    monkeypatch.setattr("aacsel.training.dry_run._MAX_TIMED_STEPS", 1)
    write_data(clips=5)
    Path("m.toml").write_text(stage("finetune"))

    def estimate(**options):
        return aacsel.plan_training("m.toml", device="cpu", **options).stages[0].memory_bytes

    assert estimate() > max(estimate(accumulate=5), estimate(gradient_checkpointing=True)) > 0


def test_without_room_for_features_each_step_computes_them(cli, monkeypatch):
    write_data(clips=5)
    Path("m.toml").write_text(stage("finetune", steps=3))
    assert cli("train", "m.toml", "-o", "stored").code == 0
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=100))
    assert "no room for the encoder's features" in cli("train", "m.toml").err
    losses = [card(name)["training"]["finetune"]["loss"] for name in ("m", "stored")]
    assert losses[0] == pytest.approx(losses[1], rel=1e-4)
