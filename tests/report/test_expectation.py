"""The sentence that leads `aacsel select`, and the trace behind `--verbose`."""

from dataclasses import replace
from pathlib import Path

import pytest

import aacsel
from aacsel.report.selections import expectation
from aacsel.scoring.score_report import Difference
from caption_pools import made_up_pool, write_pool

ACCURACIES = dict.fromkeys("abcd", 0.7)


@pytest.fixture
def chosen(cli):
    references, systems = made_up_pool(20, ACCURACIES)
    return aacsel.select(systems, references, strategy="all", metrics="cider_d", folds=2)


def test_select_leads_with_the_held_out_score_and_keeps_the_trace_for_verbose(cli):
    words = ["select", *write_pool(*made_up_pool(40, ACCURACIES)), "--strategy", "greedy"]
    words += ["--bags", 5, "--steps", 2, "--folds", 2, "--margin", 0]
    found, plain, verbose = (
        cli(*words, "--json").json,
        cli(*words).out,
        cli(*words, "--verbose").out,
    )
    score, (low, high) = (found["held_out"][key]["spider_fl"] for key in ("scores", "intervals"))
    gap = found["gain"]["differences"]["spider_fl"]
    assert f"{score:.3f}" != f"{found['scores']['spider_fl']:.3f}"
    for shown in (plain, verbose):
        assert shown.startswith(
            f"On new clips like these, expect SPIDEr-FL to be about ≈{score:.3f} (95% interval: "
            f"≈{low:.3f} to ≈{high:.3f}). That is ≈{gap['difference']:.3f} better than "
            f"{found['gain']['baseline']}, the best single model"
        )
    steps = [step["label"] for step in found["trace"]]
    assert steps and all(f"\n{step} " in verbose and f"\n{step} " not in plain for step in steps)
    assert "--verbose" in plain and "--verbose" not in verbose


@pytest.mark.parametrize(
    ("metric", "difference", "significant", "words"),
    [
        ("cider_d", 0.02, True, "0.020 better than a, the best single model, and the d"),
        ("cider_d", -0.0002, False, "0.0002 worse than a"),
        ("cider_d", 0, False, "the same as a"),
        ("fer", -0.02, True, "0.020 better than a"),
        ("fer", 0.02, False, "0.020 worse than a"),
    ],
)
def test_the_gain_has_its_direction_and_its_noise(chosen, metric, difference, significant, words):
    held_out = replace(chosen.held_out, scores={metric: 0.5}, intervals={metric: (0.4, 0.6)})
    gap = Difference(difference, (difference,) * 2 if significant else (-1, 1), 0.5, significant)
    gain = replace(chosen.gain, baseline="a", differences={metric: gap})
    said = expectation(replace(chosen, by=metric, held_out=held_out, gain=gain))
    assert f"0.500 (95% interval: 0.400 to 0.600). That is {words}" in said
    assert ("beyond the noise" in said) == significant


def test_the_verdict_does_not_contradict_the_interval_below_it(chosen):
    for interval, significant in (((-0.001, 0.03), True), ((0.001, 0.03), False)):
        gaps = {chosen.by: Difference(0.015, interval, 0.05, significant)}
        said = expectation(replace(chosen, gain=replace(chosen.gain, differences=gaps)))
        assert "at the edge of the noise" in said


def test_a_score_that_is_not_held_out_is_not_promised(chosen):
    tested = replace(chosen.held_out, method="test", fold_members=(), scores={"cider_d": 9})
    alone = replace(chosen.ensemble, members=chosen.ensemble.members[:1], weights=(1.0,))
    in_sample = f"{chosen.scores['cider_d']:.3f}, which is from the clips that it was chosen on."
    for changes, ending in (
        ({"held_out": None}, in_sample),
        (
            {"ensemble": alone, "held_out": replace(chosen.held_out, scores=tested.scores)},
            in_sample,
        ),
        (
            {"ensemble": alone, "held_out": replace(chosen.held_out, fold_members=[["a"], ["b"]])},
            in_sample,
        ),
        ({"held_out": replace(tested, seen_clips=4)}, "9.000, which is from test clips of which"),
    ):
        said = expectation(replace(chosen, **changes))
        assert f"may do worse than its CIDEr-D of {ending}" in said and "expect" not in said


def test_reported_scores_promise_nothing(cli):
    Path("ensembles.toml").write_text("models.a.scores.spider = 0.3\nmodels.b.scores.spider = 0.2")
    shown = cli("select", "--strategy", "top-k", "--k", 1, "--by", "spider").out
    assert shown.startswith("This ensemble has no measured score")
    assert "ranks 2 of 2 on SPIDEr\n" in shown
