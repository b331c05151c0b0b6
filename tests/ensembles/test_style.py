"""The captions of a consensus are written in one style, which moves no score."""

import random

import pytest

import aacsel
from aacsel.data.captions import read_predictions
from aacsel.ensembles.style import in_one_style
from aacsel.scoring.tokenizer import prepare
from caption_pools import made_up_pool, write_pool
from sentence_models import write_sentence_model


def styled(*texts):
    return list(in_one_style(dict(enumerate(texts))).values())


def test_the_style_is_that_of_most_captions():
    moos = "a cow moos , and rain falls"
    assert styled("A dog barks.", "Rain falls.", moos)[2] == "A cow moos, and rain falls."
    assert styled("A dog barks .", "rain falls", moos) == [
        *("a dog barks", "rain falls", "a cow moos, and rain falls")
    ]


@pytest.mark.parametrize(
    "text", ["TV noise", "I hear rain", "", "?!", "A dog barks. Then a", "a siren in the u.s."]
)
def test_names_paragraphs_and_abbreviations_stay_as_written(text):
    assert styled("a dog barks", "rain falls", text)[2] == text


def test_any_text_keeps_its_tokens_and_a_second_pass_changes_nothing():
    draw, parts = (
        random.Random(0),
        ["dog", "A", "ß", "İ", "3", "etc", ".", ",", " ", " ", "'s", "!"],
    )
    for _ in range(2000):
        text, usual = "".join(draw.choices(parts, k=draw.randint(0, 6))), draw.choice(["A b.", "a"])
        once = styled(usual, usual, text)[2]
        assert prepare(once).tokens == prepare(text).tokens
        assert styled(usual, usual, once)[2] == once


def test_a_written_consensus_has_one_style_and_the_scores_that_select_reports(cli):
    references, systems = made_up_pool(30, dict.fromkeys("abc", 0.6))
    systems["a"] = {clip: text.replace(" in", " , in") for clip, text in systems["a"].items()}
    systems["b"] = {clip: f"{text.capitalize()}." for clip, text in systems["b"].items()}
    *files, _, refs = write_pool(references, systems)
    write_sentence_model("tiny")
    how = {"metrics": "cider_d,spider_fl,broken,fense", "sentence_model": "tiny"}
    chosen = aacsel.select(files, refs, strategy="all", folds=0, output="out.csv", **how)
    written = read_predictions("out.csv").captions
    assert written == aacsel.combine(files, guard=False)
    assert {origin.members[0] for origin in chosen.captions.provenance.values()} == set("abc")
    assert len({(text[0].isupper(), text[-1] == ".") for text in written.values()}) == 1
    assert not any(" ," in text for text in written.values())
    scored = aacsel.score("out.csv", refs, scorer="builtin", resamples=0, **how)
    assert scored.systems[0].scores == pytest.approx(chosen.scores)
