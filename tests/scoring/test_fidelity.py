import json
import random

import numpy as np
import pytest

import aacsel
from aacsel.scoring.metrics.sentence_files import find
from aacsel.scoring.scorer import Scorer
from aacsel.scoring.sounds.findings import mutual_coverage
from aacsel.scoring.sounds.similarity import word_space
from support import read_rows, require

pytestmark = pytest.mark.filterwarnings("ignore::aacsel.api.errors.EstimateWarning")

SCORES = ["coverage", "hallucination", "fidelity"]
YARD = [
    "A dog barks while rain falls",
    "A dog is barking in the rain and a man speaks",
    "Rain patters as a dog barks",
]
PARAGRAPH = "The recording features a dog barking. Rain is falling in the background."


@pytest.fixture(scope="module")
def model():
    try:
        return str(find("all-MiniLM-L6-v2"))
    except aacsel.AacselError:
        require(False, "all-MiniLM-L6-v2 cannot be had")


def judged(model, references, *captions):
    """For each caption, its scores and its details."""
    names = list(map(str, range(len(captions))))
    scorer = Scorer(dict.fromkeys(names, references), SCORES, sentence_model=model)
    found = scorer.score(dict(zip(names, captions, strict=True)))
    return [
        {name: found.per_clip[name][row] for name in SCORES} | found.details_at(row)
        for row in range(len(captions))
    ]


@pytest.mark.slow
def test_other_words_for_the_same_sounds_are_neither_invented_nor_missed(model):
    for caption, reference in [
        ("A man sings a song", "The voice of a man releases notes as he sings"),
        ("Someone knocks on a door", "Someone is tapping on a door"),
        ("Birds sing", "A bird chirps"),
    ]:
        (one,) = judged(model, [reference], caption)
        assert (one["invented"], one["missed"], one["hallucination"]) == ([], [], 0), caption


@pytest.mark.slow
def test_a_like_sound_is_still_another_sound(model):
    (cat,) = judged(model, ["A dog barks"], "A cat meows")
    assert (cat["invented"], cat["missed"], cat["hallucination"]) == (
        ["cat meows"],
        ["dog barks"],
        1,
    )
    (one,) = judged(model, ["An airplane flies"], "A helicopter flies")
    assert (one["invented"], one["missed"]) == (["helicopter"], ["airplane"])


@pytest.mark.slow
def test_each_added_sentence_costs_what_it_should(model):
    added = ["A siren wails.", "There may be a siren.", "There is no siren.", "A man talks."]
    added += ["No dog can be heard.", "The audio is in mono.", "A didgeridoo is heard too."]
    plain, false, hedged, denial, true, wrong, framing, rare = judged(
        model, YARD, PARAGRAPH, *(f"{PARAGRAPH} {sentence}" for sentence in added)
    )
    assert (plain["invented"], plain["missed"]) == ([], ["man", "speaks"])
    assert false["invented"] == ["siren"] and false["hallucination"] == pytest.approx(1 / 3, 0.2)
    assert false["fidelity"] < hedged["fidelity"] < plain["fidelity"] < true["fidelity"]
    assert denial == plain == framing
    assert true["missed"] == [] and true["hallucination"] == 0
    assert wrong["invented"] == ["No dog can be heard"] and wrong["fidelity"] < plain["fidelity"]
    assert rare["invented"] == ["didgeridoo"]


@pytest.mark.slow
def test_a_sentence_beats_keywords_and_shared_sounds_count_for_more(model):
    lists = [
        "dog barks rain man speaks",
        "dog, rain, barking, man",
        "dog and rain and man and bark",
    ]
    sentence, dog, man, empty, *keywords = judged(
        model, YARD, "A dog barks in the rain", "A dog barks", "A man speaks", "", *lists
    )
    assert all(one["fidelity"] < sentence["fidelity"] for one in keywords)
    assert sentence["coverage"] > dog["coverage"] > man["coverage"]
    assert [empty[name] for name in SCORES] == [0, 0, 0]
    (same,) = judged(model, YARD[:1], YARD[0])
    assert [same["coverage"], same["hallucination"]] == pytest.approx([1, 0], abs=1e-5)


@pytest.mark.slow
def test_any_jumble_scores_from_0_to_1_whatever_is_scored_beside_it(model):
    rng = random.Random(0)
    words = " ".join(
        [*YARD, PARAGRAPH, """no not n't may or , ( " says 犬 İ 3 than absent"""]
    ).split()
    texts = [" ".join(rng.choices(words, k=rng.randrange(14))) for _ in range(150)]
    scorer = Scorer([YARD, ["maybe no rain"]], SCORES, sentence_model=model)
    names = [row % 2 for row in range(len(texts))]
    whole, part = scorer.per_clip(names, texts), scorer.per_clip(names[::7], texts[::7])
    for name in SCORES:
        assert whole[name].min() >= 0 and whole[name].max() <= 1
        assert part[name] == pytest.approx(whole[name][::7], abs=1e-6)


@pytest.mark.slow
def test_errors_by_sound_count_the_findings_of_each_clip(cli, model, tmp_path):
    captions = {"a": "A cat meows. There is no rain.", "b": "A dog barks and a siren wails."}
    (tmp_path / "refs.json").write_text(json.dumps(dict.fromkeys(captions, YARD[:1])))
    (tmp_path / "mine.json").write_text(json.dumps(captions))
    (system,) = cli(
        *("score", tmp_path / "mine.json", "--refs", tmp_path / "refs.json", "--errors", "--json"),
        *("--metrics", "fidelity", "--sentence-model", model, "--per-clip", tmp_path / "clips.csv"),
    ).json["systems"]
    assert [(row["invented"], row["missed"]) for row in read_rows(tmp_path / "clips.csv")] == [
        ("cat meows; There is no rain", "dog barks; rain"),
        ("siren", "rain"),
    ]
    assert {e["sound"]: (e["added_clips"], e["missed_clips"]) for e in system["errors"]} == {
        "cat": (["a"], []),
        "no rain": (["a"], []),
        "siren": (["b"], []),
        "dog": ([], ["a"]),
        "rain": ([], ["a", "b"]),
    }


@pytest.mark.slow
def test_mutual_coverage_is_the_metric_with_one_reference(model):
    texts = [*YARD, "Maybe a cat", "No rain."]
    space = word_space(Scorer([YARD], "coverage", sentence_model=model).sentence_model)
    columns = [[one["coverage"] for one in judged(model, [text], *texts)] for text in texts]
    assert mutual_coverage(texts, space) == pytest.approx(np.transpose(columns), abs=1e-6)


def test_mutual_coverage_needs_no_model():
    found = mutual_coverage(["a puppy barks", "a dog and rain", ""], word_space(None))
    assert found.round(6).tolist() == [[1, pytest.approx(0.5, abs=0.1), 0], [1, 1, 0], [0, 0, 0]]
