"""A plugin's reasons and phrases reach every output, and a lower-is-better score ranks rightly."""

import pytest

import aacsel
from plugin_support import install as install
from samples import GOOD, REFERENCES, VAGUE, write_systems
from support import read_rows

PLUGIN = """
import numpy as np
from aacsel.api import *

class Strange(MeanMetric):
    name = "strange"
    def __init__(self, references):
        self.known = [{word for one in clip for word in one.tokens} for clip in references]
    def statistics(self, captions, needed):
        new = [[w for w in c.tokens if w not in known] for c, known in zip(captions, self.known)]
        reasons = [f"{len(words)} new" if words else None for words in new]
        return Statistics(np.array([[len(words)] for words in new]), reasons, {"unheard": PHRASES})

@hookimpl
def aacsel_metrics():
    return [MetricComponent("strange", "", "outside:Strange", lower_is_better=True)]
"""
COPIED = {clip: texts[0] for clip, texts in REFERENCES.items()}
WRONG = COPIED | {"dog.wav": "a dog quacks", "rain.wav": "purple quacks"}


@pytest.fixture
def files(cli, install):
    install("outside", PLUGIN.replace("PHRASES", "new"))
    return [*write_systems(wrong=WRONG, right=COPIED), "--refs", "refs.csv", "--metrics", "strange"]


def test_details_are_in_the_json_and_the_per_clip_file(cli, files):
    found = cli("score", *files, "--json", "--per-clip", "clips.csv").json
    assert found["baseline"] == "right"
    details = found["systems"][0]["details"]
    assert details["rain.wav"] == {"strange_reason": "2 new", "unheard": ["purple", "quacks"]}
    assert details["car.wav"] == {"unheard": []}
    rows = {row["file_name"]: row for row in read_rows("clips.csv") if row["system"] == "wrong"}
    assert (rows["rain.wav"]["unheard"], rows["car.wav"]["unheard"]) == ("purple; quacks", "")
    assert rows["dog.wav"]["strange_reason"] == "1 new"


def test_the_terminal_counts_details_and_shows_the_worst_caption(cli, files):
    shown = cli("score", *files, "--flagged", 1).out
    assert "wrong: 2 of 4 captions have something unheard (2 quacks)." in shown
    assert "rain.wav  purple; quacks  purple quacks" in shown and "dog.wav" not in shown
    assert shown.index("\nright") < shown.index("\nwrong")


def test_compare_shows_details_and_counts_a_lower_score_as_a_gain(cli, files):
    shown = cli("compare", *files).out
    assert "B is better than A" in shown
    assert "purple quacks [strange_reason: 2 new] [unheard: purple; quacks]" in shown
    assert cli("compare", *files, "--json").json["gained"][1]["a"]["details"]["unheard"] == [
        "quacks"
    ]


def test_a_cached_scorer_keeps_each_captions_details(files):
    plain, cached = (aacsel.Scorer(REFERENCES, "strange", cached=on) for on in (False, True))
    for captions in (WRONG, VAGUE, GOOD | {"dog.wav": WRONG["dog.wav"]}, WRONG):
        assert cached.score(captions).details == plain.score(captions).details


@pytest.mark.parametrize("phrases", ["new[1:]", "[' '.join(w) for w in new]", "[[1]] * 4"])
def test_malformed_phrases_name_the_plugin(install, phrases):
    install("outside", PLUGIN.replace("PHRASES", phrases))
    with pytest.raises(aacsel.AacselError, match=r"strange.* a list of phrases"):
        aacsel.score({"one": GOOD}, REFERENCES, metrics="strange")
