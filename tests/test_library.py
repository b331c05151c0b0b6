"""aacsel in other people's code: `Scorer`, `evaluate`, their dictionaries, reprs and errors."""

import importlib
import pickle
import random
import re
import subprocess
import sys
import warnings
from dataclasses import replace

import numpy as np
import pytest
from pycocoevalcap.bleu.bleu import Bleu
from pycocoevalcap.cider.cider import Cider
from pycocoevalcap.rouge.rouge import Rouge

import aacsel
from aacsel.scoring import aac_metrics_bridge, catalog
from aacsel.scoring.tokenizer import prepare
from caption_pools import made_up_pool, write_pool
from samples import GOOD, REFERENCES
from sentence_models import write_sentence_model
from support import REPOSITORY, require

pytestmark = pytest.mark.filterwarnings("ignore::aacsel.EstimateWarning")

WORDS = ["a", "dog", "barks", "rain", "falls", "and", "man", "speaks", "in", "the", "yard"]
TEXTS, LISTS = list(GOOD.values()), [list(REFERENCES[name]) for name in GOOD]


@pytest.fixture(autouse=True)
def no_official_parts(cli):
    """`cli` gives each test an empty folder and home."""


def sentences(generator, count):
    return [" ".join(generator.choices(WORDS, k=generator.randint(1, 12))) for _ in range(count)]


def random_batch(seed, clips=9, size=30):
    generator = random.Random(seed)
    references = {f"{n}.wav": sentences(generator, generator.randint(1, 5)) for n in range(clips)}
    return references, generator.choices(list(references), k=size), sentences(generator, size)


def one_by_one(scorer, references, names, captions):
    others = {name: texts[0] for name, texts in references.items()}
    found = [scorer.score(others | {n: c}).per_clip for n, c in zip(names, captions, strict=True)]
    rows = [scorer.clips.index(name) for name in names]
    return {key: [one[key][row] for one, row in zip(found, rows, strict=True)] for key in found[0]}


@pytest.mark.parametrize("seed", range(3))
def test_a_batch_equals_pycocoevalcap(seed):
    references, names, captions = random_batch(seed)
    found = aacsel.Scorer(references, ["bleu_4", "rouge_l", "cider_d"]).per_clip(names, captions)
    assert list(found) == ["bleu_4", "rouge_l", "cider_d"]
    for place, (name, caption) in enumerate(zip(names, captions, strict=True)):
        said = {clip: [caption] for clip in references}
        expected = [
            Bleu(4).compute_score(references, said, verbose=0)[1][3],
            *(metric.compute_score(references, said)[1] for metric in (Rouge(), Cider())),
        ]
        row = list(references).index(name)
        assert [v[place] for v in found.values()] == pytest.approx([e[row] for e in expected])


@pytest.mark.parametrize("takes_rows", [True, False])
@pytest.mark.slow
def test_every_metric_gives_a_batch_what_it_gives_a_system(monkeypatch, takes_rows):
    components = [
        replace(one, takes_rows=one.takes_rows and takes_rows) for one in catalog._metrics()
    ]
    monkeypatch.setattr(catalog, "_metrics", lambda: components)
    references, names, captions = random_batch(0, clips=4, size=7)
    captions[:2] = "", "A dog barks, and a"
    model = write_sentence_model("tiny")
    scorer = aacsel.Scorer(references, "bleu,spider_fl,fense,broken", sentence_model=model)
    expected = one_by_one(scorer, references, names, captions)
    for key, values in scorer.per_clip(names, captions).items():
        assert values == pytest.approx(expected[key], abs=1e-6), key
    assert scorer.per_clip([], [])["fense"].shape == (0,)


@pytest.mark.parametrize("seed", range(3))
def test_references_that_come_with_a_batch_score_as_prepared_ones(seed):
    references, names, captions = random_batch(seed)
    settings = {"metrics": "bleu,rouge_l,cider_d,spider_fl", "scorer": "builtin", "end_token": True}
    prepared = aacsel.Scorer(references, **settings)
    streaming = pickle.loads(pickle.dumps(aacsel.Scorer(corpus=references, **settings)))
    names, captions = names[:4], captions[:4]
    own = {name: references[name] for name in names}
    expected = prepared.per_clip(names, captions)
    for found in (
        streaming.per_clip(captions=captions, references=[references[name] for name in names]),
        streaming.per_clip(names, captions, references=own),
        prepared.per_clip(names, captions, references=own),
    ):
        for metric, values in expected.items():
            assert found[metric] == pytest.approx(values), metric


def test_a_lone_surrogate_has_a_signature():
    assert "refs:" in aacsel.Scorer([["x \ud800"], ["y"]], "bleu_1", tokenize=False).signature


def test_a_corpus_gives_the_document_frequencies():
    references, names, captions = random_batch(1)
    expected = aacsel.Scorer(references, "cider_d").per_clip(names[:1], captions[:1])["cider_d"]
    alone = {names[0]: references[names[0]]}
    scorer = aacsel.Scorer(alone, "cider_d", corpus=list(references.values()))
    assert scorer.per_clip(names[:1], captions[:1])["cider_d"] == pytest.approx(expected)
    assert expected[0] > 0 and "corpus-" in scorer.signature


def test_a_pickled_scorer_scores_alike_in_another_process():
    references, names, captions = random_batch(2)
    corpus = random_batch(3)[0]
    scorer = aacsel.Scorer(references, "cider_d,rouge_l", corpus=corpus, end_token=True)
    script = """
import pickle, sys
scorer, batch, _ = pickle.load(sys.stdin.buffer)
pickle.dump((scorer.signature, scorer.per_clip(*batch), "torch" in sys.modules), sys.stdout.buffer)
"""
    sent = pickle.dumps((scorer, (names, captions), aacsel.evaluate))
    answer = subprocess.check_output([sys.executable, "-c", script], input=sent)
    signature, found, has_torch = pickle.loads(answer)
    np.testing.assert_equal(found, scorer.per_clip(names, captions))
    assert signature == scorer.signature and not has_torch


def test_references_and_names_in_the_forms_that_loops_hold_them(tmp_path):
    import torch

    from aacsel.data.captions import write_references

    def cider(references, names):
        return aacsel.Scorer(references, "cider_d").per_clip(names, TEXTS)["cider_d"].tolist()

    expected = cider(REFERENCES, GOOD.keys())
    write_references(tmp_path / "refs.csv", REFERENCES)
    assert cider("refs.csv", [tmp_path / name for name in GOOD]) == expected
    assert cider(LISTS, torch.arange(4)) == cider(LISTS, list(torch.arange(4))) == expected
    coco = {str(n): [{"caption": text} for text in texts] for n, texts in enumerate(LISTS)}
    assert cider(coco, np.arange(4)) == expected
    with pytest.raises(aacsel.AacselError, match=r"'test/0\.wav' names none"):
        cider({f"dev/{n}.wav": texts for n, texts in enumerate(LISTS)}, ["test/0.wav"] * 4)
    with pytest.raises(aacsel.AacselError, match="'a' names 2"):
        cider({"dev/a.wav": LISTS[0], "test/a.wav": LISTS[1]}, ["a"] * 4)


def theirs(name):
    require(aac_metrics_bridge.problem() is None, "aac-metrics is not installed")
    return getattr(importlib.import_module(f"aac_metrics.functional.{name}"), name)


@pytest.mark.parametrize("preprocess", [True, False])
def test_evaluate_equals_aac_metrics(preprocess):
    references, _, captions = random_batch(4, size=9)
    captions = [text.capitalize() + "." for text in captions]
    lists = [[text.replace("dog", "Dog,") for text in texts] for texts in references.values()]
    names = ["bleu_1", "bleu_4", "rouge_l", "cider_d", "vocab"]
    found = aacsel.evaluate(captions, lists, metrics=names, preprocess=preprocess, verbose=1)
    if preprocess:
        captions = [" ".join(prepare(text).tokens) for text in captions]
        lists = [[" ".join(prepare(text).tokens) for text in texts] for texts in lists]
    expected = theirs("evaluate")(captions, lists, preprocess=False, metrics=names)
    for ours, wanted in zip(found, expected, strict=True):
        assert list(ours) == list(wanted)
        for key, values in wanted.items():
            assert ours[key].tolist() == pytest.approx(values.tolist()), key


@pytest.mark.parametrize("metrics", ["bleu", {"rouge_l", "bleu"}, ("cider_d",)])
def test_evaluate_takes_aac_metrics_positional_arguments(metrics):
    arguments = TEXTS, LISTS, False, metrics, None, None, None, "cpu", 0
    ours, expected = aacsel.evaluate(*arguments)[0], theirs("evaluate")(*arguments)[0]
    assert ours == pytest.approx({key: float(value) for key, value in expected.items()})


def test_evaluate_runs_aac_metrics_callables_and_a_preprocessing_function():
    found, _ = aacsel.evaluate(TEXTS, LISTS, metrics=[theirs("rouge_l")])
    assert float(found["rouge_l"]) == pytest.approx(
        aacsel.evaluate(TEXTS, LISTS, True, "rouge_l")[0]["rouge_l"]
    )
    assert aacsel.evaluate(TEXTS, LISTS, lambda texts: ["x"] * len(texts), "rouge_l")[0] == {
        "rouge_l": 1
    }


def test_evaluate_gives_the_sentence_model_tokens_as_aac_metrics_does():
    model = write_sentence_model("tiny", lower=False)
    corpus, clips = aacsel.evaluate(TEXTS, LISTS, metrics="fense", sentence_model=model)
    assert list(corpus) == list(clips) == ["sbert_sim", "fer", "fense"]
    lists = [[" ".join(prepare(text).tokens) for text in texts] for texts in LISTS]
    _, expected = theirs("sbert_sim")(TEXTS, lists, sbert_model=model, device="cpu")
    assert clips["sbert_sim"] == pytest.approx(expected["sbert_sim"].numpy(), abs=1e-5)


def test_estimates_and_absent_metrics_warn_at_the_callers_line():
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        aacsel.evaluate(TEXTS, LISTS, metrics="bleu,cider_d")
        assert not caught
        corpus, _ = aacsel.evaluate(TEXTS, LISTS)
        scorer = aacsel.Scorer(LISTS, "fer")
        for _ in range(2):
            scorer.per_clip([0], ["a dog"])
    assert list(corpus)[4:] == ["rouge_l", "cider_d", "spice", "spider"]
    absent, estimates, once = caught
    assert "`aacsel setup meteor`" in str(absent.message)
    assert "spice, spider." in str(estimates.message)
    assert estimates.category is once.category is aacsel.EstimateWarning
    assert {one.filename for one in caught} == {__file__}
    for arguments in ({"metrics": "meteor"}, {"scorer": "official"}):
        with pytest.raises(aacsel.AacselError, match="aacsel setup meteor"):
            aacsel.evaluate(TEXTS, LISTS, **arguments)


@pytest.mark.parametrize("entry", [str, lambda text: {"image_id": 7, "id": 1, "caption": text}])
def test_score_takes_pycocoevalcaps_dictionaries(entry):
    results = {n: [entry(text)] for n, text in enumerate(TEXTS)}
    truth = {n: list(map(entry, texts)) for n, texts in enumerate(LISTS)}
    expected = aacsel.score(GOOD, REFERENCES, metrics="bleu,cider_d").systems[0].scores
    assert aacsel.score(results, truth, metrics="bleu,cider_d").systems[0].scores == expected
    both = aacsel.score({"a": results, "b": results}, truth, metrics="bleu,cider_d")
    assert [system.scores for system in both.systems] == [expected] * 2
    with pytest.raises(aacsel.AacselError, match="the candidates come first"):
        aacsel.score(truth, results)


def cider_scorer():
    return aacsel.Scorer(REFERENCES, "cider_d")


@pytest.mark.parametrize(
    ("call", "advice"),
    [
        (lambda: aacsel.score(GOOD), "`refs`"),
        (lambda: aacsel.score(dict(list(GOOD.items())[1:]), REFERENCES), "`overlap=True`"),
        (lambda: aacsel.score(GOOD, LISTS), "refs: expected a file"),
        (lambda: aacsel.score([3], REFERENCES), "systems: expected a file"),
        (
            lambda: aacsel.score(GOOD, REFERENCES, metrics="meteor", scorer="builtin"),
            '`scorer="auto"`',
        ),
        (
            lambda: aacsel.select({"a": GOOD}, REFERENCES, strategy="top-k", options={"k": 3}),
            '`options={"k": 1}`',
        ),
        (lambda: aacsel.combine([GOOD], n_best=0), "`n_best` must be"),
        (lambda: aacsel.evaluate(TEXTS[:1], LISTS[:1], metrics="cider_d"), "`corpus`"),
        (lambda: aacsel.evaluate(TEXTS, LISTS[1:]), "candidates and mult_references .* 4 and 3"),
        (lambda: aacsel.evaluate("a dog", LISTS), "candidates must be a list"),
        (lambda: aacsel.evaluate(TEXTS, [[None]] * 4), r"mult_references\[0\]\[0\] must be text"),
        (lambda: aacsel.evaluate(TEXTS, LISTS, metrics="clap_sim"), "another measure"),
        (lambda: aacsel.Scorer(None, "bleu").per_clip([0], ["a"]), "has no references"),
        (
            lambda: aacsel.Scorer(None, "cider_d").per_clip(None, TEXTS, references=LISTS),
            "`corpus`",
        ),
        (lambda: cider_scorer().per_clip(None, TEXTS, references=LISTS[1:]), "and references"),
        (lambda: cider_scorer().score(dict.fromkeys(GOOD)), "captions has no text for 4 clips"),
        (lambda: aacsel.Scorer({}), "references holds no clips"),
        (lambda: cider_scorer().per_clip(list(GOOD), TEXTS[1:]), "captions and clip_names"),
        (lambda: cider_scorer().per_clip(["x"], [[5, 3]]), r"captions\[0\] must be text"),
        (lambda: cider_scorer().per_clip([["x"]], ["a dog"]), "clip_names must be a flat list"),
    ],
)
def test_an_error_names_the_argument(call, advice):
    with pytest.raises(aacsel.AacselError, match=advice) as caught:
        call()
    assert "--" not in str(caught.value)


def test_the_command_line_still_names_the_flag(cli):
    files = write_pool(*made_up_pool(6, {"a": 0.8}))
    assert "--refs" in cli("score", files[0]).refusal


def test_results_have_exported_types_and_short_reprs():
    references, systems = made_up_pool(40, {f"m{n}": 0.8 - n / 50 for n in range(9)})
    report = aacsel.score(systems, references, resamples=0)
    chosen = aacsel.select(systems, references, strategy="all", folds=0)
    shown = {
        aacsel.ScoreReport: (report, r"9 systems on 40 clips; best m\d: cider_d=.*spider_fl≈"),
        aacsel.Selection: (
            chosen,
            r"all keeps <Ensemble: m\d 0\.11.* 5 more; Vote>; chosen on: cider_d=.*spider_fl≈",
        ),
        aacsel.Captions: (chosen.captions, "and 37 more"),
        aacsel.Scorer: (aacsel.Scorer(references, "bleu_1,fer"), "40 clips: bleu_1, ≈fer"),
        aacsel.Comparison: (
            aacsel.compare(systems["m0"], systems["m1"], references),
            "spider_fl ≈",
        ),
    }
    for kind, (result, pattern) in shown.items():
        assert type(result) is kind
        assert re.search(pattern, repr(result)) and len(repr(result)) < 300, repr(result)
    assert len(repr(report.systems[0])) < 100


def test_dir_lists_all_that_is_public():
    public = [name for name in dir(aacsel) if not name.startswith("_")]
    assert public == sorted([*aacsel.__all__, "api", "testing"])
    assert {"Scorer", "evaluate", "score", "__version__"} <= set(dir(aacsel))
    assert all(getattr(aacsel, name) for name in public)


def test_the_guides_code_prints_what_it_shows(capsys):
    page = (REPOSITORY / "docs/library.md").read_text(encoding="utf-8")
    code = "".join(re.findall("```python\n(.*?)```", page, re.DOTALL))
    exec(code, {})
    shown = re.findall(r"^print\(.*\)  # (.*)", code, re.MULTILINE)
    assert capsys.readouterr().out.splitlines() == shown and len(shown) == 4
