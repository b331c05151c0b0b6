import importlib
import random
import subprocess
import sys

import numpy as np
import pytest

from aacsel.scoring.estimates.fluency import FluencyEstimate, faults
from aacsel.scoring.estimates.fluency.network import END, START, WEIGHTS, Network
from aacsel.scoring.tokenizer import prepare
from support import REPOSITORY, read_rows, shared

BROKEN = {
    "unfinished ending": [
        "a fishing line is being wound up and a keys in",
        "a dog barks and a",
        "a kettle whistles and a cat is",
        "a hammer strikes a nail followed by",
        "a tractor rolls down a lane at a very",
        "geese honk and children are playing in",
        "a theremin warbles and a wombat with",
    ],
    "repeated event": [
        "birds chirp and birds chirp",
        "a wombat grunts while a wombat is grunting",
        "a gate is opened and shut as a gate is opened and shut",
        "an old kettle whistles on a stove and a kettle whistles",
        "a gong rings followed by a gong ringing",
        "a radio plays with crackle and crackle",
        " ".join(["a kettle whistles near the window then"] * 12 + ["a cat purrs on a chair"]),
    ],
    "repeated word": [
        "a kettle whistles whistles on a stove",
        "a goat bleats nearby twice nearby",
        "a zorblat hums softly in a cave softly",
        "sand is poured into a tin into a tin",
    ],
    "missing verb": ["a kettle whistles and a woman", "a theremin warbles while a wombat"],
    "missing conjunction": ["a kettle whistles a woman laughs", "a wombat grunts a gong rings"],
    "empty caption": ["", "?"],
}
BROKEN_MIDWAY = {
    "a man lifts a and then a kettle whistles": "unfinished ending",
    "a frog is while geese are honking": "missing verb",
    "a gong rings and then a gong rings": "repeated event",
    "a tall crane is a tall crane is being lowered": "repeated word",
}
FLUENT = [
    "rain",
    "heavy hail and thunder",
    "a tram rolls by",
    "a gate creaks and someone walks in",
    "a kettle whistles for a while",
    "a drill gets louder and louder and louder",
    "a gate slams over and over again",
    "a very very old clock ticks",
    "a man hums and another man hums",
    "a gong rings then a cat purrs then a gong rings",
    "a gong rings followed by applause",
    "a cow moos a goat bleats and a farmer whistles",
    "a theremin warbles while a wombat grunts",
    "a zorblat glimmers and a florp quibs",
]


def fault(text, **options):
    return faults([prepare(text).tokens], **options)[0]


def flags(texts):
    captions = [prepare(text) for text in texts]
    return FluencyEstimate([]).statistics(captions, {}).values[:, 0].astype(bool)


@pytest.fixture
def script(monkeypatch):
    """Imports a module of scripts/fluency_estimate, and forgets it afterwards."""
    folder = REPOSITORY / "scripts/fluency_estimate"
    monkeypatch.syspath_prepend(folder)
    yield importlib.import_module
    for path in folder.glob("*.py"):
        sys.modules.pop(path.stem, None)


@pytest.mark.parametrize(
    ("text", "reason"), [(text, reason) for reason, texts in BROKEN.items() for text in texts]
)
def test_a_broken_caption_gets_its_reason(text, reason):
    assert fault(text) == fault(text, thorough=True) == reason


@pytest.mark.parametrize("text", FLUENT)
def test_a_fluent_caption_is_left_alone(text):
    assert fault(text) is None
    assert fault(text, thorough=True) is None


@pytest.mark.parametrize(("text", "reason"), BROKEN_MIDWAY.items())
def test_thorough_adds_faults_in_mid_caption(text, reason):
    assert fault(text) is None
    assert fault(text, thorough=True) == reason


def test_the_metric_gives_flags_reasons_and_their_mean():
    texts = ["A cow moos.", "A cow moos and a", "", "A cow moos, a man sings."]
    metric = FluencyEstimate([[prepare("a cow moos")]] * len(texts))
    statistics = metric.statistics([prepare(text) for text in texts], {})
    assert statistics.values.tolist() == [[0], [1], [1], [0]]
    assert statistics.reasons == [None, "unfinished ending", "empty caption", None]
    assert metric.aggregate(statistics.values.sum(axis=0, keepdims=True), 4)["fer"] == [0.5]


def test_no_captions():
    assert faults([]) == []
    assert FluencyEstimate([]).statistics([], {}).values.shape == (0, 1)


def test_a_verdict_does_not_depend_on_the_other_captions():
    rng = random.Random(0)
    words = [*" ".join(FLUENT).split(), "-lrb-", "'s", "3.5", "é", "s", "ing", "eed"]
    captions = [rng.choices(words, k=rng.randint(0, 20)) for _ in range(1200)]
    assert faults(captions)[::6] == [faults([caption])[0] for caption in captions[::6]]


@pytest.mark.slow
def test_a_very_long_caption_without_repeats():
    words = [word for i in range(2000) for word in (f"thing{i}", "hums", "and")]
    assert faults([[*words, "then"]], thorough=True) == ["unfinished ending"]


def test_it_is_small_and_needs_no_torch():
    assert WEIGHTS.stat().st_size <= 500_000
    code = (
        "import sys; from aacsel.scoring.estimates.fluency import faults;"
        "faults([['a', 'wombat', 'grunts']]); print({'torch', 'nltk'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_the_exported_network_equals_the_trained_one(script, tmp_path):
    import torch

    build = script("build")
    captions = [prepare(text).tokens for text in FLUENT]
    lexicon = {"gate": "n", "creak": "vn", "heavy": "a"}
    vocabulary = build.Vocabulary(captions, lexicon)
    torch.manual_seed(0)
    model = build.Model(vocabulary)
    with torch.no_grad():
        for parameter in model.parameters():
            parameter.normal_(std=0.3)
        model.words.weight[vocabulary.unknown] = 0
        expected = []
        for caption in captions:
            ids = torch.tensor([[vocabulary.index[word] for word in (START, *caption, END)]])
            logits = model(vocabulary.word_row[ids], vocabulary.class_row[ids])
            expected.append(logits.softmax(dim=1)[0].numpy())
    build.export(model, vocabulary, lexicon, tmp_path / "network.npz")
    actual = Network(tmp_path / "network.npz").probabilities(captions)
    np.testing.assert_allclose(actual, expected, atol=2e-3)


def test_agreement_with_the_official_detector_on_held_out_captions(script):
    is_held_out = script("corpora").is_held_out
    rows = read_rows(shared("data/official-scores/fluency-detector.csv"))
    rows = [row for row in rows if is_held_out(row["caption"])]
    official = np.array([float(row["error"]) > 0.9 for row in rows])
    ours = flags(row["caption"] for row in rows)
    f1 = 2 * (ours & official).sum() / (ours.sum() + official.sum())
    assert f1 >= 0.87, "below the figure in docs/fluency-estimate.md"


def test_a_fluent_system_is_seldom_flagged():
    rows = read_rows(shared("data/official-scores/conette.csv"))
    assert flags(row["caption_predicted"] for row in rows).mean() <= 0.01


@pytest.mark.parametrize("name", ["clotho/clotho_captions_evaluation.csv", "audiocaps/val.csv"])
def test_human_captions_are_seldom_flagged(name):
    rows = read_rows(shared(f"data/{name}"))
    texts = [text for row in rows for column, text in row.items() if column.startswith("caption")]
    assert flags(texts).mean() <= 0.01
