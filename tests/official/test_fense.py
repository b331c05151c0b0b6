"""`sbert_sim` and `fense` against aac-metrics, which runs sentence-transformers."""

import importlib
from pathlib import Path

import numpy as np
import pytest

from aacsel.api import AacselError
from aacsel.builtin.metrics import SentenceOptions
from aacsel.scoring import aac_metrics_bridge
from aacsel.scoring.metrics import fense, sentence_encoders
from aacsel.scoring.metrics.sentences import SentenceModel
from aacsel.scoring.scorer import Scorer
from aacsel.scoring.tokenizer import prepare
from sentence_models import WIDTH, edit_json, write_sentence_model
from support import read_rows, require, shared

CAPTIONS = {
    "w": "A Dog barks, loudly.",
    "x": "rain falls and a",
    "y": "A man's café is far-off 雨",
    "z": "the man speaks in the rain " * 15,
}
REFERENCES = {
    "w": ("a dog barks", "The dog barks loudly."),
    "x": ("Rain falls!", "a man speaks and rain falls", "It is raining"),
    "y": ("a man speaks",),
    "z": ("a man speaks", "a dog"),
}


@pytest.fixture
def model(tmp_path):
    return write_sentence_model(tmp_path / "tiny")


def theirs(name):
    require(aac_metrics_bridge.problem() is None, "aac-metrics is not installed")
    return importlib.import_module(f"aac_metrics.functional.{name}")


def their_similarity(model, captions=CAPTIONS, references=REFERENCES):
    texts = list(captions.values()), [list(references[clip]) for clip in captions]
    return theirs("sbert_sim").sbert_sim(*texts, sbert_model=model, device="cpu")


def scorer_with(model, references=REFERENCES, **options):
    options = {"sbert_sim": {"model": model, **options}}
    return Scorer(references, "fense,sbert_sim,fer", "builtin", options)


def assert_equals_theirs(model, captions=CAPTIONS, references=REFERENCES):
    import torch

    found = scorer_with(model, references).score(captions)
    flags = {}, {"fer": torch.tensor(found.per_clip["fer"])}
    similarity = their_similarity(model, captions, references)
    corpus, clips = theirs("fense")._fense_from_outputs(similarity, flags)
    for name in ("fense", "sbert_sim"):
        assert found.per_clip[name] == pytest.approx(clips[name].numpy(), abs=1e-5)
        assert found.scores[name] == pytest.approx(float(corpus[name]), abs=1e-5)
    return found


@pytest.mark.parametrize(
    "how", [{}, {"pooling": "cls_token"}, {"pooling": "max_tokens"}, {"lower": False}], ids=str
)
def test_a_bert_equals_aac_metrics_given_the_same_flags(tmp_path, how):
    found = assert_equals_theirs(write_sentence_model(tmp_path / "tiny", **how))
    assert found.per_clip["fer"][:2].tolist() == [0, 1]


@pytest.mark.parametrize(
    ("file", "changes"),
    [
        ("config.json", {"hidden_act": "relu"}),  # This one runs on transformers.
        ("sentence_bert_config.json", {"do_lower_case": True, "max_seq_length": 9}),
    ],
)
def test_a_model_is_run_as_its_settings_say(tmp_path, file, changes):
    model = write_sentence_model(tmp_path / "tiny", lower=False)
    edit_json(Path(model, file), **changes)
    assert_equals_theirs(model)


def test_minilm_equals_aac_metrics_on_clotho():
    from aacsel.scoring.metrics.sentence_files import find

    rows = read_rows(shared("data/clotho/clotho_captions_evaluation.csv"))[:12]
    references = {row["file_name"]: [row[f"caption_{n}"] for n in range(2, 6)] for row in rows}
    try:
        folder = find("all-MiniLM-L6-v2").folder
    except AacselError as error:
        require(False, str(error))
    captions = {row["file_name"]: row["caption_1"] for row in rows}
    assert assert_equals_theirs(str(folder), captions, references).scores["sbert_sim"] > 0.4


def test_tokenize_embeds_what_aac_metrics_evaluate_would(model):
    def tokens(text):
        return " ".join(prepare(text).tokens)

    captions = {clip: tokens(text) for clip, text in CAPTIONS.items()}
    references = {clip: list(map(tokens, texts)) for clip, texts in REFERENCES.items()}
    _, clips = their_similarity(model, captions, references)
    scorer = scorer_with(model, tokenize=True)
    assert scorer.score(CAPTIONS).per_clip["sbert_sim"] == pytest.approx(
        clips["sbert_sim"].numpy(), abs=1e-5
    )
    assert scorer.signature != scorer_with(model).signature


def test_another_model_is_an_estimate_and_is_named(model, tmp_path):
    scorer = scorer_with(model)
    assert scorer.estimated == ["fense", "sbert_sim", "fer"]
    assert f"|sbert_sim:tiny@{SentenceModel(model).identity[:8]}+" in scorer.signature
    retrained = write_sentence_model(tmp_path / "other" / "tiny", seed=1)
    assert scorer_with(retrained).signature != scorer.signature
    punctuated = {**REFERENCES, "y": ("a man speaks.",)}
    assert scorer_with(model, punctuated).signature != scorer.signature


def test_rows_are_unit_vectors_and_nothing_scores_zero(model):
    vectors = SentenceModel(model).embed(["a dog", "", "", "rain"])
    assert vectors.dtype == np.float32
    assert np.linalg.norm(vectors, axis=1) == pytest.approx([1, 0, 0, 1], abs=1e-6)
    assert SentenceModel(model).embed([]).shape == (0, WIDTH)
    assert scorer_with(model).score({**CAPTIONS, "w": "..."}).per_clip["sbert_sim"][0] == 0


def test_pairwise_is_the_metric_with_one_reference(model):
    clip = [prepare(text) for text in CAPTIONS.values()]
    _, matrix = fense.pairwise([clip[:1], clip], SentenceOptions(model))
    for column, text in enumerate(CAPTIONS.values()):
        found = scorer_with(model, dict.fromkeys(CAPTIONS, (text,))).score(CAPTIONS)
        assert matrix[:, column] == pytest.approx(found.per_clip["sbert_sim"], abs=1e-6)


def test_embeddings_are_cached_by_model_and_text(model, tmp_path, monkeypatch):
    embedded, tokenize = [], sentence_encoders.Bert.tokenize

    def recording(self, texts):
        embedded.extend(texts)
        return tokenize(self, texts)

    monkeypatch.setattr(sentence_encoders.Bert, "tokenize", recording)
    dog, rain = "a dog", "rain"
    first = SentenceModel(model).embed([dog, dog])
    moved = Path(model).rename(tmp_path / "moved")
    assert (SentenceModel(moved).embed([rain, dog])[1] == first[0]).all()
    assert embedded == ["a dog", "rain"]
    other = SentenceModel(write_sentence_model(model, seed=1)).embed([dog])
    assert not np.allclose(other[0], first[0], atol=0.01)
