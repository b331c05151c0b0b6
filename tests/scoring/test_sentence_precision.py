"""Embeddings are cached, so neither the device nor the caller's precision may move them."""

import pytest
import torch

from aacsel.scoring.metrics.sentences import SentenceModel
from aacsel.support.devices import metrics_on
from sentence_models import write_sentence_model

pytest.importorskip("sentence_transformers")
TEXTS = ["a dog barks", "rain falls and a man speaks", "the dog is loud"]
NO_CUDA = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=[pytest.mark.gpu, NO_CUDA])])
def test_a_training_loop_gets_the_embeddings_of_a_plain_run(tmp_path, monkeypatch, device):
    folder = write_sentence_model(tmp_path / "tiny")
    monkeypatch.setenv("AACSEL_HOME", str(tmp_path / "plain"))
    with metrics_on("cpu"):
        expected = SentenceModel(folder).embed(TEXTS)
    monkeypatch.setenv("AACSEL_HOME", str(tmp_path / "training"))
    model, seed = SentenceModel(folder), torch.get_rng_state()
    with metrics_on(device), torch.autocast(device, torch.bfloat16):
        assert model.embed(TEXTS) == pytest.approx(expected, abs=1e-5)
    assert model.network.device.type == device
    assert torch.equal(seed, torch.get_rng_state())
