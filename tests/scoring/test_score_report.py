import numpy as np
import pytest
from scipy.stats import ttest_rel

import aacsel
from aacsel.scoring import bootstrap
from samples import BROKEN, GOOD, REFERENCES, VAGUE
from support import shared


def test_an_interval_of_a_mean_is_the_textbook_one():
    values = np.random.RandomState(1).normal(0.5, 0.2, (900, 1))
    (totals,) = bootstrap.resampled_totals([values], 4000, seed=0)
    margin = 1.96 * values.std() / 30
    expected = (values.mean() - margin, values.mean() + margin)
    assert bootstrap.interval(totals[:, 0] / 900) == pytest.approx(expected, abs=0.001)


def test_equally_good_systems_differ_about_one_time_in_twenty():
    gaps = np.random.RandomState(2).normal(size=(200, 1000))
    (totals,) = bootstrap.resampled_totals([gaps], 1000, seed=0)
    p_values = np.array(list(map(bootstrap.paired_p_value, gaps.sum(axis=0), totals.T)))
    assert 0.03 < (p_values < 0.05).mean() < 0.075


def p_values_against_the_best(values):
    """The p-values of [clips, systems] scores."""
    values = values[:, np.argsort(-values.mean(axis=0))]
    (totals,) = bootstrap.resampled_totals([values], 400, seed=0)
    return bootstrap.all_pairs_p_values(values.sum(axis=0), totals.T, len(values))


@pytest.mark.parametrize("clips", [20, 150])
def test_the_best_of_twelve_equal_systems_stands_out_in_at_most_one_trial_of_twenty(clips):
    random = np.random.RandomState(3)
    trials = [p_values_against_the_best(random.exponential(size=(clips, 12))) for _ in range(400)]
    assert 0 < np.mean([min(p_values) < 0.05 for p_values in trials]) <= 0.05


@pytest.mark.parametrize("clips", [5, 12, 200])
def test_one_pair_gets_the_p_value_of_a_paired_t_test(clips):
    values = np.random.RandomState(clips).normal([2 / clips**0.5, 0], size=(clips, 2))
    (totals,) = bootstrap.resampled_totals([values], 20_000, seed=0)
    (found,) = bootstrap.all_pairs_p_values(values.sum(axis=0), totals.T, clips)
    assert found == pytest.approx(ttest_rel(*values.T).pvalue, rel=0.08)


def test_a_system_that_is_worse_still_stands_out_and_a_twin_never_does():
    values = np.random.RandomState(4).normal(size=(500, 12))
    values[:, :2], values[:, 2] = values[:, :1] + 0.05, values[:, 2] - 0.4
    p_values = p_values_against_the_best(values + np.eye(12)[:2].sum(axis=0) * 0.1)
    assert p_values[0] == 1 and p_values[-1] < 0.01


def test_only_a_baseline_that_was_not_named_is_corrected_for_its_choice():
    systems = {"a": GOOD, "b": BROKEN, "c": VAGUE}
    picked, named = (
        aacsel.score(systems, REFERENCES, metrics="rouge_l", baseline=b) for b in (None, "a")
    )
    assert picked.baseline == named.baseline
    assert "picking the best" in aacsel.format_scores(picked, "markdown")
    assert "Holm" in aacsel.format_scores(named, "markdown")
    ours, theirs = (one.systems[1].versus_baseline["rouge_l"] for one in (picked, named))
    assert ours.difference == theirs.difference and ours.p_value != theirs.p_value


@pytest.mark.parametrize(
    ("arguments", "by"),
    [
        ({}, "spider_fl"),
        ({"metrics": "rouge_l,cider_d,spider_fl"}, "rouge_l"),
        ({"metrics": "bleu,cider_d"}, "bleu_4"),
        ({"metrics": "cider_d", "by": "FER"}, "fer"),
    ],
)
def test_systems_are_ranked_by_the_metric_that_is_named_first(arguments, by):
    report = aacsel.score({"b": BROKEN, "good": GOOD}, REFERENCES, scorer="builtin", **arguments)
    assert (report.ranked_by, report.to_json()["by"], report.baseline) == (by, by, "good")


def test_holm_on_a_worked_example():
    assert bootstrap.holm([0.01, 0.04, 0.03, 0.005]) == pytest.approx([0.03, 0.06, 0.06, 0.02])


def test_captions_can_be_passed_as_they_come_from_other_calls():
    (alone,) = aacsel.score(
        aacsel.combine([GOOD, GOOD, BROKEN]), REFERENCES, metrics="bleu"
    ).systems
    first, _ = aacsel.score([GOOD, BROKEN], REFERENCES, metrics="bleu").systems
    assert (alone.name, first.name, alone.scores) == ("system", "system (1)", first.scores)


def test_identical_systems_are_never_significant():
    report = aacsel.score(
        {"a": GOOD, "b": dict(reversed(GOOD.items()))}, REFERENCES, scorer="builtin"
    )
    assert report.baseline == "a"
    gaps = report.systems[1].versus_baseline.values()
    assert {(gap.difference, gap.p_value, gap.significant) for gap in gaps} == {(0, 1, False)}


def test_intervals_depend_on_the_seed_but_not_on_row_order_or_other_systems():
    def intervals(systems, references, seed=0):
        report = aacsel.score(systems, references, metrics="rouge_l", resamples=20, seed=seed)
        return report.systems[0].intervals

    alone = intervals({"a": GOOD}, REFERENCES)
    assert alone == intervals({"a": GOOD, "b": BROKEN}, dict(reversed(REFERENCES.items())))
    assert alone != intervals({"a": GOOD}, REFERENCES, seed=1)


def test_real_systems_against_a_named_baseline():
    names = ("conette", "dcase2024-variant-1", "dcase2024-variant-3", "audiocaption")
    report = aacsel.score(
        [shared(f"data/systems/{name}.csv") for name in names],
        shared("data/clotho/clotho_captions_evaluation.csv"),
        metrics="CIDEr-D",
        baseline="dcase2024-variant-1",
    )
    best, baseline, twin, worst = report.systems
    assert best.scores["cider_d"] == pytest.approx(0.482, abs=5e-4)
    assert baseline.versus_baseline == {}
    assert not twin.versus_baseline["cider_d"].significant
    assert worst.versus_baseline["cider_d"].significant
    assert worst.versus_baseline["cider_d"].interval[1] < -0.2
