import json
import random

import numpy as np
import pytest

import aacsel
from samples import GOOD, REFERENCES
from support import read_rows, shared

EXACT = ["bleu_1", "bleu_2", "bleu_3", "bleu_4", "rouge_l", "cider_d"]


def scored(captions, references=REFERENCES, **settings):
    return aacsel.score({"s": captions}, references, scorer="builtin", **settings).systems[0]


@pytest.mark.parametrize("name", ["conette", *(f"dcase2024-variant-{n}" for n in (1, 2, 3))])
def test_official_scores_per_clip_and_per_corpus(name):
    path = shared(f"data/official-scores/{name}.csv")
    corpus = json.loads(shared("data/official-scores/corpus.json").read_text())[name]
    (system,) = aacsel.score(path, metrics=EXACT).systems
    for metric in EXACT:
        official = [float(row[metric]) for row in read_rows(path)]
        np.testing.assert_allclose(system.per_clip[metric], official, rtol=0, atol=1e-9)
        assert system.scores[metric] == pytest.approx(corpus[metric], abs=1e-9)


def random_corpus(seed):
    draw = random.Random(seed)
    words = "abcdefghijkl"[: draw.randint(2, 12)]

    def sentence():
        return " ".join(draw.choices(words, k=draw.choice([1, 2, 3, 5, 9, 20, 70])))

    clips = range(draw.randint(2, 12))
    references = {str(i): [sentence() for _ in range(draw.randint(1, 6))] for i in clips}
    return {name: sentence() for name in references}, references


@pytest.mark.parametrize("seed", range(15))
def test_random_corpora_score_as_in_aac_metrics(seed):
    from aac_metrics import functional

    captions, references = random_corpus(seed)
    ours = scored(captions, references, metrics=EXACT)
    for metric in EXACT:
        corpus, clips = getattr(functional, metric)(list(captions.values()), [*references.values()])
        np.testing.assert_allclose(ours.per_clip[metric], clips[metric], rtol=0, atol=1e-9)
        assert ours.scores[metric] == pytest.approx(corpus[metric].item(), abs=1e-9)


def test_a_token_with_a_space_inside_scores_as_in_pycocoevalcap():
    from pycocoevalcap.cider.cider import Cider

    ours = scored({"a": "1 1/2 cups pour", "b": "rain"}, {"a": ["1/2 cups pour"], "b": ["rain"]})
    theirs, _ = Cider().compute_score(
        {"a": ["1/2 cups pour"], "b": ["rain"]}, {"a": ["1\xa01/2 cups pour"], "b": ["rain"]}
    )
    assert ours.scores["cider_d"] == pytest.approx(theirs, abs=1e-9)


@pytest.mark.parametrize("gap", ["\n", "\r", "\r\n", "\u2028", "\t", "|||", " ||| "])
def test_a_line_break_or_separator_scores_as_a_space(gap):
    changed = scored(GOOD | {"rain.wav": f"rain falls{gap}on a roof"})
    for metric, values in scored(GOOD).per_clip.items():
        np.testing.assert_array_equal(changed.per_clip[metric], values)


@pytest.mark.parametrize("empty", ["", " ", "...", "?!"])
def test_an_empty_caption_scores_zero_and_is_flagged(empty):
    system = scored(GOOD | {"dog.wav": empty})
    assert {m: v[0] for m, v in system.per_clip.items() if abs(v[0]) > 1e-9} == {"fer": 1}
    assert [(flag.clip, flag.reason) for flag in system.flags] == [("dog.wav", "empty caption")]


def test_a_system_that_says_nothing_at_all_scores_zero():
    scores = scored(dict.fromkeys(GOOD, "")).scores
    assert {metric: value for metric, value in scores.items() if value} == {"fer": 1}


def test_a_looping_caption_is_flagged_and_keeps_a_tenth_of_its_spider():
    clips = scored(GOOD | {"dog.wav": "a dog barks and " * 22 + "a dog"}).per_clip
    assert list(clips["fer"]) == [1, 0, 0, 0]
    assert clips["spider"][0] > 0
    np.testing.assert_allclose(clips["spider"], (clips["cider_d"] + clips["spice"]) / 2)
    np.testing.assert_allclose(clips["spider_fl"], clips["spider"] * [0.1, 1, 1, 1])
