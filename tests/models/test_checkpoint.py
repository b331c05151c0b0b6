import json

import pytest
import torch

from aacsel.api import AacselError
from aacsel.models.bart import BpeVocabulary
from aacsel.models.checkpoint import load_model, save_model
from aacsel.support.devices import pick_device
from samples import random_model


def test_a_saved_model_is_safetensors_and_json_and_loads_whole(tmp_path):
    model = random_model()
    save_model(model, tmp_path)
    assert {path.suffix for path in tmp_path.iterdir()} == {".json", ".safetensors"}
    loaded = load_model(tmp_path)
    torch.testing.assert_close(loaded.state_dict(), model.state_dict(), rtol=0, atol=0)
    assert loaded.vocabulary.fingerprint == model.vocabulary.fingerprint


@pytest.mark.parametrize("name", ["model.safetensors", "tokenizer.json"])
def test_a_file_from_another_run_is_noticed(tmp_path, name):
    save_model(random_model(0), tmp_path / "a")
    save_model(random_model(1, words=("cat", "wind", "horn")), tmp_path / "b")
    (tmp_path / "b" / name).replace(tmp_path / "a" / name)
    with pytest.raises(AacselError, match=f"{name}: cut short, or from another run"):
        load_model(tmp_path / "a")


def test_a_newer_format_asks_for_an_upgrade(tmp_path):
    (tmp_path / "model.json").write_text(json.dumps({"format": 4, "backend": "cnn14-bart"}))
    with pytest.raises(AacselError, match="Upgrade"):
        load_model(tmp_path)


def test_vocabularies_of_one_size_differ_in_fingerprint_and_spell_any_text():
    first, second = (BpeVocabulary.learn([word], 300) for word in ("dog", "cat"))
    assert len(first) == len(second)
    assert first.fingerprint != second.fingerprint
    tokens = first.encode("naïve </s> dog")
    assert tokens.count(first.end_token) == 1
    assert first.decode(tokens) == "naïve </s> dog"


@pytest.mark.parametrize(
    ("cuda", "mps", "expected"), [(True, True, "cuda"), (False, True, "mps"), (False, False, "cpu")]
)
def test_auto_takes_cuda_then_mps_then_the_cpu(monkeypatch, cuda, mps, expected):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: cuda)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: mps)
    assert pick_device("auto") == expected
    with pytest.raises(AacselError, match="No device 'tpu'"):
        pick_device("tpu")
