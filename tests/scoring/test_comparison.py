import numpy as np
import pytest

import aacsel
from aacsel.scoring import resampling
from samples import BROKEN, GOOD, REFERENCES
from support import shared


def test_an_interval_of_a_mean_is_the_textbook_one():
    values = np.random.RandomState(1).normal(0.5, 0.2, (900, 1))
    (totals,) = resampling.resampled_totals([values], 4000, seed=0)
    margin = 1.96 * values.std() / 30
    expected = (values.mean() - margin, values.mean() + margin)
    assert resampling.interval(totals[:, 0] / 900) == pytest.approx(expected, abs=0.001)


def test_equally_good_systems_differ_about_one_time_in_twenty():
    gaps = np.random.RandomState(2).normal(size=(200, 1000))
    (totals,) = resampling.resampled_totals([gaps], 1000, seed=0)
    p_values = np.array(list(map(resampling.paired_p_value, gaps.sum(axis=0), totals.T)))
    assert 0.03 < (p_values < 0.05).mean() < 0.075


def test_holm_on_a_worked_example():
    assert resampling.holm([0.01, 0.04, 0.03, 0.005]) == pytest.approx([0.03, 0.06, 0.06, 0.02])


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
