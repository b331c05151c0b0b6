"""What third-party strategies and metrics are given, and how their results are checked."""

from pathlib import Path

import pytest

import aacsel
from caption_pools import made_up_pool, write_pool
from plugin_support import install as install

PLUGIN = """
from dataclasses import dataclass
from pathlib import Path
from typing import Literal
import numpy as np
from aacsel.api import *

seen = []

@dataclass(frozen=True)
class Options:
    result: str = option("Choice(['a'])", help="What to return.")
    strict: bool = option(False, help="A switch.")
    side: Literal["left", "right"] = "left"
    bins: int = option(3, help="Its own bins.")
    json: str = "x"
    guard: float = 0.5
    boosts: Path | None = None

def choose(pool, options):
    seen.append((options, pool.captions("a"), pool.clip_scores("SPIDEr", ["a", "b"], [2, 1])))
    return eval(options.result)

@dataclass(frozen=True)
class Wanted:
    word: str = "dog"

class Has(MeanMetric):
    name = "has"
    def __init__(self, references, options): self.word = options.word
    def statistics(self, captions, needed):
        found = [[self.word in caption.tokens] for caption in captions]
        return Statistics(np.array(found, float) * (np.nan if self.word == "nan" else 1))

@hookimpl
def aacsel_metrics(): return [MetricComponent("has", "", "probe:Has", Wanted)]
@hookimpl
def aacsel_strategies(): return [Component("probe", "", "probe:choose", Options)]
"""


@pytest.fixture
def pool(cli, install):
    install("probe", PLUGIN)
    references, systems = made_up_pool(20, {"a": 0.8, "b": 0.6, "c": 0.4})
    return systems, write_pool(references, systems)


def seen():
    import probe

    return probe.seen


def test_options_are_typed_flags_in_the_strategys_own_help(cli, pool):
    shown = " ".join(cli("select", "--strategy", "probe", "--help").out.split())
    for part in ("--no-strict", "left|right", "INTEGER Its own bins", "PATH"):
        assert part in shown
    assert "--ratio" not in shown
    assert cli("select", *pool[1], "--strategy", "probe", "--strict", "--bins", 9).code == 0
    assert (seen()[-1][0].strict, seen()[-1][0].bins) == (True, 9)
    assert "unknown value 'up'" in cli("select", *pool[1], "--strategy=probe", "--side=up").refusal


def test_options_are_keys_in_the_project_with_paths_from_its_folder(cli, pool):
    Path("sub").mkdir()
    Path("sub/ensembles.toml").write_text(
        'data.validation = "../refs.csv"\nmodels.a.predictions = "../a.csv"\n'
        'models.b.predictions = "../b.csv"\n'
        'ensembles.e = { strategy = "probe", guard = 0.25, boosts = "t.csv" }'
    )
    assert not aacsel.select(ensemble="e", config="sub").ensemble.guard
    assert (seen()[0][0].guard, seen()[0][0].boosts) == (0.25, Path("sub/t.csv"))
    seen().clear()
    aacsel.write_report(config="sub", search=False, folds=0)
    assert seen()[0][0].boosts == Path("sub/t.csv")


def test_the_pool_gives_captions_and_clip_scores_and_each_fold_only_its_own(cli, pool):
    chosen = cli("select", *pool[1], "--strategy", "probe", "--json").json
    assert seen()[0][1] == pool[0]["a"]
    assert [(len(said), len(scores)) for _, said, scores in seen()] == [(20, 20)] + [(16, 16)] * 5
    assert chosen["held_out"]["scores"] == chosen["scores"]


@pytest.mark.parametrize(
    ("result", "message"),
    [
        ("Choice(['nobody'])", "unknown model 'nobody'"),
        ("Choice('a')", "needs a list of members"),
        ("Choice([])", "has no members"),
        ("Choice(['a', 'b'], [1, np.nan])", "one weight above 0"),
        ("Choice(['a'], ['heavy'])", "malformed Choice"),
        ("Choice(['a'], excluded=['b'])", "malformed Choice"),
        ("Choice(['a'], trace=[Trial('x', ['a'], [1], {'s': np.inf})])", "finite scores"),
        ("Choice(['a'], rerank=True)", "cannot fit"),
        ("['a']", "not a Choice"),
        ("1 / 0", "ZeroDivisionError"),
    ],
)
def test_a_bad_result_names_the_plugin(cli, pool, result, message):
    refusal = cli("select", *pool[1], "--strategy", "probe", "--result", result).refusal
    assert message in refusal
    assert "probe (from probe 1.2)" in refusal


def test_numpy_weights_are_saved_as_plain_numbers(cli, pool):
    result = "Choice(np.array(['a', 'b']), np.array([3, 1], np.float32))"
    words = [*pool[1], "--strategy", "probe", "--result", result, "--save", "e", "--json"]
    assert cli("select", *words).json["weights"] == pytest.approx([0.75, 0.25])
    assert cli("select", "--ensemble", "e", "--json").json["members"] == ["a", "b"]


def test_an_outside_metric_is_searched_by_and_is_a_utility_with_its_settings(cli, pool):
    systems, words = pool
    Path("my.toml").write_text('[metrics.has]\nword = "bird"')
    possible = [any(" bird " in said[clip] for said in systems.values()) for clip in systems["a"]]
    how = ["--utility", "has", "--config", "my.toml", "--json"]
    combined = cli("combine", *words[:3], *how).json["captions"]
    assert [" bird " in text for text in combined.values()] == possible
    chosen = cli("select", *words, "--strategy", "exhaustive", "--by", "has", *how).json
    assert chosen["scores"]["has"] == pytest.approx(sum(possible) / 20)
    alone = cli("score", *words, "--metrics", "has", "--config", "my.toml", "--json").json
    assert [one["scores"]["has"] for one in alone["systems"]] == [
        one["scores"]["has"] for one in chosen["candidates"]
    ]

    Path("my.toml").write_text('[metrics.has]\nword = "nan"')
    refusal = cli("combine", *words[:3], *how).refusal
    assert "metric has (from probe 1.2) must give one row of finite numbers" in refusal
