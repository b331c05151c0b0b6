import json

import pytest

from aacsel.api import AacselError
from aacsel.data.captions import Captions, read_predictions, write_predictions

LISTS = {"a.wav": ("a dog barks", "a dog growls", "a dog growls"), "b.wav": ("rain falls",)}
OWN = {clip: texts[0] for clip, texts in LISTS.items()}


def read(tmp_path, text):
    (tmp_path / "file").write_text(text if isinstance(text, str) else json.dumps(text))
    return read_predictions(tmp_path / "file")


@pytest.mark.parametrize("name", ["lists.csv", "lists.json"])
def test_lists_are_read_as_they_were_written(tmp_path, name):
    write_predictions(tmp_path / name, Captions(OWN, n_best=LISTS))
    found = read_predictions(tmp_path / name)
    assert (found.captions, found.n_best) == (OWN, LISTS)
    assert read_predictions(Captions(OWN, n_best=LISTS)).n_best == LISTS


@pytest.mark.parametrize(
    "text",
    [
        "Rank;File Name;Caption\n10;a.wav;a dog growls\n0;b.wav;rain falls\n"
        "2;a.wav;a dog barks\n9.0;a.wav;a dog growls\n10;a.wav;a dog growls\n",
        {"captions": OWN, "samples": {"a.wav": ["a dog growls", "a dog growls"]}},
        [
            {"file_name": clip, "sample": rank, "caption": text}
            for clip, texts in LISTS.items()
            for rank, text in enumerate(texts)
        ],
    ],
)
def test_other_layouts_give_the_same_lists(tmp_path, text):
    assert read(tmp_path, text).n_best == LISTS


def test_a_count_of_samples_is_no_list(tmp_path):
    found = read(tmp_path, {"captions": OWN, "samples": 2, "n_best": 5})
    assert (found.captions, found.n_best) == (OWN, {})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("file_name,rank,caption\na.wav,1,x\na.wav,1,y", "different captions at line 2 and line 3"),
        ("file_name,rank,caption\na.wav,1,x\na.wav,2,y\na.wav,2,z", "different captions"),
        ("file_name,rank,caption\na.wav,1,x\na.wav,,y", "number them in a column named rank"),
        ({"captions": OWN, "n_best": {"a.wav": ["x"] * 300}}, "over 256 captions"),
    ],
)
def test_a_doubtful_list_is_refused(tmp_path, text, message):
    with pytest.raises(AacselError, match=message):
        read(tmp_path, text)


LOG_PROBS = {"a.wav": (-1.0, -2.5, -3.0), "b.wav": (-0.5,)}


@pytest.mark.parametrize(
    "text",
    [
        "file_name;rank;caption;Log Prob\na.wav;3;a dog growls;-3\na.wav;1;a dog barks;-1\n"
        "a.wav;2;a dog growls;-2,5\nb.wav;1;rain falls;-5e-1\n",
        {"captions": OWN, "n_best": LISTS, "log_probs": LOG_PROBS},
        [{"file_name": c, "captions": LISTS[c], "log_probs": LOG_PROBS[c]} for c in LISTS],
    ],
)
def test_log_probabilities_stay_with_their_captions(tmp_path, text):
    found = read(tmp_path, text)
    assert (found.lists, found.log_probs) == (LISTS, LOG_PROBS)
    assert found.renamed({"b": "b.wav"}).log_probs == {"b": (-0.5,)}


def test_unknown_log_probabilities_are_nan_and_those_of_tokens_are_none(tmp_path):
    found = read(tmp_path, "file_name,caption,log_prob\na.wav,a dog barks,\nb.wav,rain,-2\n")
    assert str(found.log_probs) == "{'a.wav': (nan,), 'b.wav': (-2.0,)}"
    records = [{"file_name": "a.wav", "caption": "a dog barks", "logprobs": [-1, -2, -3]}]
    assert read(tmp_path, records).log_probs == {}


def test_a_log_probability_that_is_no_number_is_named(tmp_path):
    with pytest.raises(AacselError, match=r"line 2: the log-probability '\(1.5\)' is no number"):
        read(tmp_path, "file_name,caption,log_prob\na.wav,a dog barks,(1.5)\n")
