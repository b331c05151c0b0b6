"""What `select` does with no more than files and references."""

from pathlib import Path

import pytest

import aacsel
from caption_pools import made_up_pool, write_pool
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
