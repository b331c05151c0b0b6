import subprocess
import sys
from itertools import compress, zip_longest

import numpy as np
import pytest

from aacsel.scoring.estimates.arrays import fingerprint, read_arrays
from aacsel.scoring.estimates.spice import MODEL, WORDNET, SceneGraph, SpiceEstimate, f_score
from aacsel.scoring.estimates.spice.parser import Parser, Tuples
from aacsel.scoring.estimates.spice.wordnet import NOUN, VERB, WordNet
from aacsel.scoring.tokenizer import prepare
from support import read_rows, shared

REFERENCES = [
    "A dog barks in the background as a man speaks.",
    "A man talks while a dog is barking.",
    "A car passes by and a dog barks.",
]


@pytest.fixture(scope="module")
def wordnet():
    return WordNet(read_arrays(WORDNET))


def estimate(captions, references):
    metric = SpiceEstimate([[prepare(text) for text in clip] for clip in references])
    return metric.statistics([prepare(text) for text in captions], {}).values[:, 0]


def references_of(row):
    return [row[f"caption_{number}"] for number in range(1, 6)]


def estimate_rows(rows):
    return estimate([row["caption_predicted"] for row in rows], map(references_of, rows))


def assert_agrees(estimates, rows, pearson=0.90):
    official = np.array([float(row["spice"]) for row in rows])
    assert np.corrcoef(estimates, official)[0, 1] >= pearson
    assert estimates.mean() == pytest.approx(official.mean(), abs=0.005)


@pytest.mark.parametrize("system", ["conette", "dcase2024-variant-1"])
def test_agrees_with_official_scores_of_trained_systems(system):
    rows = read_rows(shared(f"data/official-scores/{system}.csv"))
    assert_agrees(estimate_rows(rows), rows)


@pytest.mark.slow
def test_agrees_with_official_scores_of_rough_audiocaps_captions():
    folder = shared("data/official-scores/zero-shot")
    clips = read_rows(folder / "audiocaps_val_references.csv")
    by_clip = {clip["file_name"]: [] for clip in clips}
    for row in read_rows(folder / "audiocaps_val.csv"):
        by_clip[row["file_name"]].append(row)
    metric = SpiceEstimate([[prepare(text) for text in references_of(clip)] for clip in clips])
    estimates, rows = [], []
    for system in list(zip_longest(*by_clip.values()))[::5]:
        captions = [prepare(row["caption_predicted"] if row else "") for row in system]
        values = metric.statistics(captions, {}).values[:, 0]
        estimates += compress(values, system)
        rows += filter(None, system)
    # A fifth of the file keeps this quick. All of it gives 0.91, and samples scatter around that.
    assert_agrees(np.array(estimates), rows, pearson=0.88)


def test_finds_objects_attributes_and_relations(wordnet):
    tokens = prepare("A small dog is barking in the background while people talk.").tokens
    parsed = Parser(read_arrays(MODEL), wordnet).parse([tokens])[tokens]
    assert {found[:-1] for kind in parsed for found in kind if found[-1] > 0.5} == {
        ("dog",),
        ("background",),
        ("people",),
        ("dog", "small"),
        ("people", "talk"),
        ("dog", "background", "bark in"),
    }


def test_matching_merges_synonyms_and_counts_each_tuple_once(wordnet):
    references = [
        Tuples([("car", 1.0)], [("car", "loud", 1.0)], [("car", "road", "drive on", 1.0)]),
        Tuples([("automobile", 1.0), ("bird", 1.0)], [], []),
    ]
    candidate = Tuples([("auto", 1.0)], [("auto", "loud", 1.0)], [("auto", "road", "on", 1.0)])
    graphs = SceneGraph([candidate], wordnet.senses), SceneGraph(references, wordnet.senses)
    # The car, its loudness and the road match, out of 4 and 5 tuples.
    assert f_score(*graphs) == pytest.approx(2 * 3 / (4 + 5))


def test_an_uncertain_tuple_counts_by_its_probability(wordnet):
    candidate = SceneGraph([Tuples([("dog", 0.5)], [], [])], wordnet.senses)
    references = SceneGraph([Tuples([("dog", 0.8), ("rain", 1.0)], [], [])], wordnet.senses)
    assert f_score(candidate, references) == pytest.approx(2 * 0.4 / (0.5 + 1.8))


def test_wordnet_gives_base_forms_and_synonyms(wordnet):
    assert (wordnet.base("leaves", NOUN), wordnet.base("running", VERB)) == ("leaf", "run")
    assert wordnet.senses("speaking") & wordnet.senses("talk")
    assert not wordnet.senses("dog") & wordnet.senses("rain")
    assert wordnet.senses("zzyzzq") == {"zzyzzq"}


def test_a_better_caption_scores_higher():
    captions = ["a dog barks and a man speaks", "a dog barks", "rain falls on a roof"]
    whole, part, wrong = estimate(captions, [REFERENCES] * 3)
    assert 1 >= whole > part > wrong == 0


def test_empty_captions_and_references_score_zero():
    values = estimate(["", "...", "a dog barks", ""], [REFERENCES, REFERENCES, ["?"], [""]])
    assert values.tolist() == [0, 0, 0, 0]


@pytest.mark.parametrize("repeats", [23, 250])
def test_looping_earns_no_more_than_saying_it_once(repeats):
    once, looped = estimate(["a dog barks", "a dog barks and " * repeats], [REFERENCES] * 2)
    assert 0 < looped <= once + 0.01


def test_a_score_does_not_depend_on_the_other_clips():
    rows = read_rows(shared("data/official-scores/conette.csv"))[:200]
    alone = [estimate_rows([row])[0] for row in rows[:40]]
    assert estimate_rows(rows)[:40].tolist() == alone


def test_a_second_system_scores_as_it_would_alone():
    metric = SpiceEstimate([[prepare(text) for text in REFERENCES]] * 2)
    metric.statistics([prepare("a dog barks"), prepare("a car passes by")], {})
    second = ["a man speaks", "a dog barks"]
    values = metric.statistics([prepare(text) for text in second], {}).values
    assert values[:, 0].tolist() == estimate(second, [REFERENCES] * 2).tolist()


def test_the_version_follows_the_data():
    assert SpiceEstimate([]).version.endswith(fingerprint(MODEL, WORDNET))
    assert fingerprint(MODEL, WORDNET) != fingerprint(WORDNET)


def test_the_packaged_data_is_small():
    assert MODEL.stat().st_size + WORDNET.stat().st_size <= 2_400_000


def test_needs_no_torch():
    code = (
        "import sys; from aacsel.scoring.estimates.spice import SpiceEstimate; SpiceEstimate([]); "
        "print(*{'torch', 'nltk', 'sklearn'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""
