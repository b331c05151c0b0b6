"""What `select` does with no more than files and references."""

from pathlib import Path

import pytest

import aacsel
from caption_pools import made_up_pool, write_pool
from samples import BROKEN, GOOD, write_systems
from sentence_models import write_sentence_model

QUICK = ("--folds", 0, "--bags", 5, "--margin", 0)


@pytest.fixture
def files(cli):
    return write_pool(*made_up_pool(60, dict.fromkeys("abcd", 0.6)))


def test_without_a_sentence_model_greedy_goes_by_spider_fl_and_names_setup(cli, files):
    chosen = cli("select", *files, *QUICK, "--json").json
    assert (chosen["strategy"], chosen["by"], chosen["guard"]) == ("greedy", "spider_fl", True)
    assert "`aacsel setup sbert`" in chosen["note"]
    named = cli("select", *files, *QUICK, "--by", "spider_fl", "--json").json
    assert named == chosen | {"note": None}


def test_with_a_sentence_model_greedy_goes_by_fense_and_cider_d(cli, files):
    write_sentence_model("tiny")
    named = cli("select", *files, *QUICK, "--sentence-model", "tiny", "--json").json
    assert (named["by"], named["note"], named["sentence_model"]) == ("fense", None, "tiny")
    Path("ensembles.toml").write_text('metrics.sbert_sim.model = "tiny"')
    for flags in ([], ["--strategy", "greedy", "--by", "fense,cider_d"]):
        assert cli("select", *files, *QUICK, *flags, "--json").json == named


def test_the_papers_strategies_keep_the_papers_metric(cli, files):
    write_sentence_model("tiny")
    how = {"strategy": "top-k", "options": {"k": 2}, "sentence_model": "tiny", "folds": 0}
    assert aacsel.select(files[:-2], files[-1], **how).by == "spider_fl"


@pytest.mark.parametrize(
    ("keys", "guarded"),
    [
        ("", True),
        ("weights = [2, 2, 1]\nmethod = 'consensus'", True),
        ("weights = [0.4, 0.4, 0.2]", True),
        ("guard = false", False),
        # As 0.1.0 saved an ensemble without the guard: measured, and of untrained members.
        ("weights = [0.4, 0.4, 0.2]\nmethod = 'consensus'", False),
        (f"weights = {[1 / 3] * 3}", False),
    ],
)
def test_listed_members_are_guarded_unless_they_were_saved_without(cli, keys, guarded):
    write_systems(a=BROKEN, b=BROKEN, c=GOOD)
    models = "".join(f"models.{name}.predictions = '{name}.csv'\n" for name in "abc")
    entry = f"[ensembles.e]\nmembers = ['a', 'b', 'c']\n{keys}"
    Path("ensembles.toml").write_text(f"data.validation = 'refs.csv'\n{models}{entry}")
    assert aacsel.combine(ensemble="e") == (GOOD if guarded else BROKEN)
    assert aacsel.select(ensemble="e", save="again").captions == (GOOD if guarded else BROKEN)
    assert aacsel.combine(ensemble="again") == (GOOD if guarded else BROKEN)


@pytest.mark.parametrize("metrics", ["spider_fl,fidelity", "fidelity,spider_fl"])
def test_a_report_ranks_by_the_first_metric_named(cli, files, metrics):
    write_sentence_model("tiny")
    how = ["--metrics", metrics, "--sentence-model", "tiny", "--no-search"]
    assert cli("report", *files, *how).code == 0
    first = {"s": "SPIDEr-FL", "f": "Fidelity"}[metrics[0]]
    assert f'"metric":"{first}"' in Path("report.html").read_text()
