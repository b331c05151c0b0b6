"""The detector's loader, against aac-metrics, on a small checkpoint laid out like the real one."""

import importlib
import importlib.util
import io
import re
import string
from pathlib import PurePosixPath

import numpy as np
import pytest
import torch
from transformers import BertConfig, BertModel

from aacsel.api import AacselError
from aacsel.scoring.official import detector_model
from aacsel.scoring.official.detector import FluencyDetector
from aacsel.scoring.official.parts import PARTS
from aacsel.scoring.tokenizer import prepare
from support import require

CHECKPOINT, VOCABULARY = (file.place for file in PARTS["detector"].files)
WORDS = ["a", "dog", "bark", "and", "rain", "falls", "man", "speaks", "the", "cafe", "loud"]
PIECES = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS]
PIECES += [prefix + letter for prefix in ("", "##") for letter in string.ascii_lowercase[1:]]
TEXTS = [
    "A high-pitched dog's bark, (loud)!",
    "Rain falls on the café: 3.5 mm 雨 snake_case",
    "a dog barks and " * 30,
    *(" ".join(np.random.default_rng(n).choice(WORDS, 1 + n % 17)) for n in range(70)),
]


@pytest.fixture
def saved(tmp_path):
    """What the checkpoint holds. Its `model_type` is a folder, in place of bert-base-uncased."""
    torch.manual_seed(0)
    sizes = {"hidden_size": 128, "intermediate_size": 96, "num_attention_heads": 2}
    config = BertConfig(vocab_size=len(PIECES), num_hidden_layers=2, initializer_range=0.2, **sizes)
    BertModel(config).save_pretrained(tmp_path / "bert")
    (tmp_path / "bert/vocab.txt").write_text("\n".join(PIECES))
    weights = {f"encoder.{key}": value for key, value in BertModel(config).state_dict().items()}
    weights["encoder.embeddings.position_ids"] = torch.arange(512)[None]
    weights |= {"clf.weight": torch.randn(6, 128) / 4, "clf.bias": torch.zeros(6)}
    return {"model_type": str(tmp_path / "bert"), "num_classes": 6, "state_dict": weights}


@pytest.fixture
def set_up(define_part):
    def set_up(saved, zipped=True):
        torch.save(saved, checkpoint := io.BytesIO(), _use_new_zipfile_serialization=zipped)
        contents = {CHECKPOINT: checkpoint.getvalue(), VOCABULARY: "\n".join(PIECES).encode()}
        for file in define_part("detector", contents).files:
            file.path.parent.mkdir(parents=True, exist_ok=True)
            file.path.write_bytes(contents[file.place])
        return FluencyDetector([])

    return set_up


@pytest.mark.slow
def test_probabilities_and_flags_equal_aac_metrics(saved, set_up, home, monkeypatch):
    require(importlib.util.find_spec("aac_metrics"), "aac-metrics is not installed")
    captions = [prepare(text) for text in TEXTS]
    # Centre the flag's output on the threshold, so that both outcomes occur.
    middle = np.median(set_up(saved).probabilities(captions)[:, 5])
    saved["state_dict"]["clf.bias"][5] = np.log(9) - np.log(middle / (1 - middle)) + 0.01
    detector = set_up(saved)
    monkeypatch.setenv("FENSE_DATA", str(home / "parts" / PurePosixPath(CHECKPOINT).parent))
    theirs = importlib.import_module("aac_metrics.functional.fer")
    monkeypatch.setattr(theirs.requests, "get", lambda *_, **__: pytest.fail("downloaded"))

    texts = [" ".join(caption.tokens) for caption in captions]
    _, expected = theirs.fer(texts, device="cpu", return_probs=True)

    outputs = ["add_tail", "repeat_event", "repeat_adv", "remove_conj", "remove_verb", "error"]
    probabilities = np.column_stack([expected[f"fer.{name}_prob"] for name in outputs])
    assert detector.probabilities(captions) == pytest.approx(probabilities, abs=1e-4)
    assert detector.statistics(captions, {}).values[:, 0].tolist() == expected["fer"].tolist()
    assert 0.3 < expected["fer"].mean() < 0.7


@pytest.mark.parametrize(
    ("bias", "reason"),
    [
        ([2, 0, 0, 0, 0, 2.3], "unfinished ending"),
        ([0, 2, 0, 0, 0, 2.3], "repeated event"),
        ([0, 0, 2, 0, 0, 2.3], "repeated word"),
        ([0, 0, 0, 2, 0, 2.3], "missing conjunction"),
        ([0, 0, 0, 0, 2, 2.3], "missing verb"),
        ([9, 9, 9, 9, 9, 2.1], None),
    ],
)
def test_each_flag_has_a_reason(saved, set_up, bias, reason):
    saved["state_dict"] |= {"clf.weight": torch.zeros(6, 128), "clf.bias": torch.tensor(bias)}
    found = set_up(saved).statistics([prepare(text) for text in ("a dog", "", "...")], {})
    assert found.reasons == [reason, "empty caption", "empty caption"]
    assert found.values.tolist() == [[reason is not None], [1], [1]]


def test_batches_hold_captions_of_like_length(saved, set_up, monkeypatch):
    lengths = []
    probabilities = detector_model.ErrorModel.probabilities

    def spy(model, texts):
        lengths.extend(map(len, texts))
        return probabilities(model, texts)

    monkeypatch.setattr(detector_model.ErrorModel, "probabilities", spy)
    detector, state = set_up(saved), torch.random.get_rng_state()
    detector.probabilities([prepare(text) for text in TEXTS])
    assert lengths == sorted(lengths) and len(set(lengths)) > 1
    assert torch.equal(torch.random.get_rng_state(), state)


def test_a_checkpoint_from_before_torch_1_6_gives_the_same(saved, set_up):
    captions = [prepare("a dog barks")]
    expected = set_up(saved).probabilities(captions)
    assert np.array_equal(set_up(saved, zipped=False).probabilities(captions), expected)


def test_a_checkpoint_with_other_objects_is_refused(saved, set_up):
    with pytest.raises(AacselError, match="not the plain weights"):
        set_up({**saved, "extra": re.compile("an object")}).statistics([prepare("a dog")], {})


def test_a_changed_checkpoint_is_refused(saved, set_up, home):
    detector, path = set_up(saved), home / "parts" / CHECKPOINT
    path.write_bytes(path.read_bytes()[::-1])
    with pytest.raises(AacselError, match=r"damaged echecker.*aacsel setup detector"):
        detector.statistics([prepare("a dog")], {})
