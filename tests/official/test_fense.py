"""`sbert_sim` and `fense` against aac-metrics, which runs sentence-transformers."""

import importlib
from pathlib import Path

import numpy as np
import pytest

import aacsel
from aacsel.api import AacselError
from aacsel.builtin.metrics import SentenceOptions
from aacsel.scoring import aac_metrics_bridge
from aacsel.scoring.metrics import fense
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


def their_similarity(model, captions=CAPTIONS, references=REFERENCES, tokenize=True):
    def read(texts):
        return [" ".join(prepare(text).tokens) if tokenize else text for text in texts]

    texts = read(captions.values()), [read(references[clip]) for clip in captions]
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


def test_a_model_equals_aac_metrics_given_the_same_flags(model):
    assert assert_equals_theirs(model).per_clip["fer"][:2].tolist() == [0, 1]


def test_a_model_with_a_projection_and_two_poolings_runs(model, tmp_path):
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.base.modules import Dense

    edit_json(Path(model, "1_Pooling/config.json"), pooling_mode_cls_token=True)
    network = SentenceTransformer(model, device="cpu")
    network.append(Dense(2 * WIDTH, 5))
    network.save(str(tmp_path / "dense"), create_model_card=False)
    assert_equals_theirs(str(tmp_path / "dense"))
    assert SentenceModel(tmp_path / "dense").embed(["a dog"]).shape == (1, 5)


@pytest.mark.slow
def test_minilm_equals_aac_metrics_on_clotho():
    from aacsel.scoring.metrics.sentence_files import find

    rows = read_rows(shared("data/clotho/clotho_captions_evaluation.csv"))[:12]
    references = {row["file_name"]: [row[f"caption_{n}"] for n in range(2, 6)] for row in rows}
    try:
        folder = find("all-MiniLM-L6-v2")
    except AacselError as error:
        require(False, str(error))
    captions = {row["file_name"]: row["caption_1"] for row in rows}
    assert assert_equals_theirs(str(folder), captions, references).scores["sbert_sim"] > 0.4


def test_the_text_as_written_is_a_setting_with_its_own_signature(model):
    _, clips = their_similarity(model, tokenize=False)
    scorer = scorer_with(model, tokenize=False)
    assert scorer.score(CAPTIONS).per_clip["sbert_sim"] == pytest.approx(
        clips["sbert_sim"].numpy(), abs=1e-5
    )
    assert scorer.signature != scorer_with(model).signature
    punctuated = {**REFERENCES, "y": ("a man speaks.",)}
    assert scorer_with(model, punctuated, tokenize=False).signature != scorer.signature


def test_punctuation_moves_no_score_and_score_agrees_with_evaluate(model):
    plain = {clip: " ".join(prepare(text).tokens) for clip, text in CAPTIONS.items()}
    systems = {"written": CAPTIONS, "plain": plain}
    report = aacsel.score(systems, REFERENCES, metrics="sbert_sim", sentence_model=model)
    with pytest.warns(aacsel.EstimateWarning):
        lists = list(CAPTIONS.values()), list(REFERENCES.values())
        totals, _ = aacsel.evaluate(*lists, metrics=["sbert_sim"], sentence_model=model)
    assert [system.scores for system in report.systems] == [totals, totals]


def test_another_model_is_an_estimate_and_is_named(model, tmp_path):
    scorer = scorer_with(model)
    assert scorer.estimated == ["fense", "sbert_sim", "fer"]
    assert f"|sbert_sim:tiny@{SentenceModel(model).identity[:8]}+" in scorer.signature
    retrained = write_sentence_model(tmp_path / "other" / "tiny", seed=1)
    assert scorer_with(retrained).signature != scorer.signature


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
    from sentence_transformers import SentenceTransformer

    embedded, encode = [], SentenceTransformer.encode

    def recording(self, texts, **options):
        embedded.extend(texts)
        return encode(self, texts, **options)

    monkeypatch.setattr(SentenceTransformer, "encode", recording)
    dog, rain = "a dog", "rain"
    first = SentenceModel(model).embed([dog, dog])
    moved = Path(model).rename(tmp_path / "moved")
    assert (SentenceModel(moved).embed([rain, dog])[1] == first[0]).all()
    assert embedded == ["a dog", "rain"]
    other = SentenceModel(write_sentence_model(model, seed=1)).embed([dog])
    assert not np.allclose(other[0], first[0], atol=0.01)
