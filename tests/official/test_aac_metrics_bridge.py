"""BERTScore, on a small random BERT in place of its model."""

import importlib
import importlib.util

import numpy as np
import pytest
import torch
from transformers import BertConfig, BertModel

from aacsel.api import AacselError
from aacsel.scoring import aac_metrics_bridge, catalog
from aacsel.scoring.scorer import Scorer
from support import require

CAPTIONS = {"x": "a dog barks", "y": "rain falls and a", "z": "a man speaks loudly"}
REFERENCES = {
    "x": ("a dog barks", "a dog barks loudly"),
    "y": ("rain falls", "a man speaks and rain falls"),
    "z": ("a man speaks", "a dog"),
}
TEXTS = list(CAPTIONS.values()), [list(clip) for clip in REFERENCES.values()]


@pytest.fixture
def model(tmp_path):
    require(aac_metrics_bridge.problem() is None, "aac-metrics is not installed")
    words = ["a", "dog", "barks", "loudly", "rain", "falls", "and", "man", "speaks"]
    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *words]
    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "intermediate_size": 32, "num_attention_heads": 2}
    config = BertConfig(vocab_size=len(pieces), num_hidden_layers=1, **sizes)
    BertModel(config).save_pretrained(tmp_path / "bert")
    (tmp_path / "bert/vocab.txt").write_text("\n".join(pieces))
    return str(tmp_path / "bert")


def theirs(name):
    return importlib.import_module(f"aac_metrics.functional.{name}")


@pytest.mark.slow
def test_bert_score_equals_aac_metrics_and_starts_afresh_for_each_system(model):
    scorer = Scorer(REFERENCES, "bert_score", options={"bert_score": {"model": model}})
    assert scorer.score({**CAPTIONS, "y": ""}).per_clip["bert_score"][1] == 0
    found = scorer.score(CAPTIONS).per_clip

    _, clips = theirs("bert_score_mrefs").bert_score_mrefs(*TEXTS, model=model, device="cpu")
    for ours, name in (("", "f1"), ("_precision", "precision"), ("_recall", "recall")):
        assert np.allclose(found[f"bert_score{ours}"], clips[f"bert_score.{name}"], atol=1e-6)
    assert found["bert_score"][0] == pytest.approx(1, abs=1e-5)


@pytest.mark.slow
def test_a_model_that_cannot_be_loaded_is_named(model, tmp_path):
    (tmp_path / "bert/model.safetensors").unlink()
    scorer = Scorer(REFERENCES, "bert_score", options={"bert_score": {"model": model}})
    with pytest.raises(AacselError, match="bert: cannot be loaded"):
        scorer.score(CAPTIONS)


def test_it_runs_only_when_named_and_names_its_extra(monkeypatch):
    assert "bert_score" not in catalog.plan(None, "auto").scores
    monkeypatch.setattr(aac_metrics_bridge.importlib.util, "find_spec", lambda name: None)
    with pytest.raises(AacselError, match=r"pip install .*\[aac-metrics\]"):
        catalog.plan("bert_score", "auto")
