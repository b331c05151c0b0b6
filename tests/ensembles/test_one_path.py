"""What `select` measures is what `combine` and `caption` apply."""

import gc
import pickle
import weakref
from pathlib import Path

import pytest

import aacsel
from aacsel.data.audio import write_audio
from aacsel.data.captions import write_predictions, write_references
from aacsel.models.loading import StoredModel
from aacsel.plugins import registry
from aacsel.project import read_project
from caption_pools import made_up_pool, write_pool
from plugin_support import install as install
from samples import REFERENCES, chirp, random_model, write_systems
from sentence_models import write_sentence_model

STRATEGIES = {
    "top-k": "--k 2",
    "exclude-lowest": "--by cider_d",
    "rl-ratio": "--ratio 1:1",
    "no-rl": "",
    "all": "",
    "greedy": "--margin 0 --budget 5",
    "exhaustive": "",
    "pareto": "",
}


def test_every_built_in_strategy_is_covered():
    built_in = [one for one in registry.components("strategy") if not registry.is_third_party(one)]
    assert {strategy.name for strategy in built_in} == STRATEGIES.keys()


def selected(cli, *arguments):
    return cli("select", *arguments, "--rl", "c", "--save", "e", "-o", "chosen.csv", "--json").json


def same_file(name):
    return Path(name).read_text() == Path("chosen.csv").read_text()


@pytest.mark.parametrize(
    ("strategy", "how"),
    [*((name, "") for name in STRATEGIES), ("greedy", "--guard --utility rouge_l --n-best 2")],
)
def test_combine_repeats_what_select_wrote(cli, strategy, how):
    references, systems = made_up_pool(50, {"a": 0.8, "b": 0.7, "c": 0.7, "d": 0.6, "more": 0.6})
    more = systems.pop("more")
    files = write_pool(references, systems)
    rows = [f"{c},{rank},{s[c]}" for rank, s in enumerate([systems["b"], more], 1) for c in more]
    Path("b.csv").write_text("\n".join(["file_name,rank,caption_predicted", *rows]))
    flags = f"--strategy {strategy} {STRATEGIES[strategy]} {how} --folds 0".split()
    assert selected(cli, *files, *flags)["method"] == "consensus"
    for command in ("combine", "select"):
        assert cli(command, "--ensemble", "e", "-o", "applied.csv").code == 0
        assert same_file("applied.csv")


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    from aacsel.models.checkpoint import save_model

    folder = tmp_path_factory.mktemp("models")
    for seed, name in enumerate("abc"):
        save_model(random_model(seed, 5), folder / name)
    return folder


@pytest.fixture
def project(cli, models):
    write_systems()
    for seed, name in enumerate(REFERENCES):
        write_audio(Path(name), chirp(0.5, seed))
    listed = "".join(f'models.{name}.path = "{(models / name).as_posix()}"\n' for name in "abc")
    Path("ensembles.toml").write_text(
        f'data.validation = "refs.csv"\ndecoding.max_tokens = 6\n{listed}'
    )


@pytest.mark.parametrize("method", ["token-level", "consensus"])
@pytest.mark.parametrize("strategy", ["rl-ratio", "greedy"])
def test_caption_repeats_what_select_wrote(project, cli, strategy, method):
    flags = f"--strategy {strategy} {STRATEGIES[strategy]} --method {method}".split()
    further = ["--samples", 2] if method == "consensus" else ["--average", "log-probabilities"]
    assert selected(cli, *flags, *further)["method"] == method
    assert cli("caption", "e", *REFERENCES, "-o", "applied.csv").code == 0
    assert same_file("applied.csv")


RERANKING = """
from aacsel.api import Choice, StrategyComponent, hookimpl

def choose(pool, options): return Choice(["a", "b", "c"], [3, 2, 2], rerank=True)

@hookimpl
def aacsel_strategies(): return [StrategyComponent("rerank", "", "reranking:choose", guard=True)]
"""


@pytest.mark.parametrize(
    "keys",
    [
        'strategy = "all", method = "token-level", guard = true',
        'strategy = "all", method = "consensus", n_best = 2',
        'strategy = "all", method = "consensus", utility = "sbert_sim", guard = true',
        'strategy = "rerank", n_best = 2',
    ],
    ids=["token level", "vote", "vote by meaning", "reranker"],
)
@pytest.mark.slow
def test_caption_combine_and_select_agree_for_every_combiner(cli, models, install, keys):
    install("reranking", RERANKING)
    references, _ = made_up_pool(40, {})
    write_references(Path("refs.csv"), references)
    for seed, clip in enumerate(references):
        write_audio(Path(clip), chirp(0.2, seed))
    if "sbert_sim" in keys:
        write_sentence_model("tiny")
    listed = "".join(f'models.{name}.path = "{(models / name).as_posix()}"\n' for name in "abc")
    Path("ensembles.toml").write_text(
        f'data.validation = "refs.csv"\ndecoding.max_tokens = 6\n{listed}'
        f'metrics.sbert_sim.model = "tiny"\nensembles.unsaved = {{ {keys} }}\n'
    )
    made = selected(cli, "--ensemble", "unsaved", "--folds", 0, "--metrics", "cider_d")
    assert made["reranked"] == ("rerank" in keys)
    commands = [("caption", name, *references) for name in ("e", "unsaved")]
    commands.append(("select", "--ensemble", "e", "--metrics", "cider_d"))
    if made["method"] == "consensus":  # Caption files hold no distributions to search on.
        for name in "abc":
            lists = ("--n-best", 2) if "n_best" in keys else ()
            cli("caption", name, *references, *lists, "--no-guard", "-o", f"{name}.json")
        commands += [
            ("combine", "--ensemble", n, "a.json", "b.json", "c.json") for n in ("e", "unsaved")
        ]
    for command in commands:
        outcome = cli(*command, "-o", "applied.csv")
        assert outcome.code == 0, outcome.err
        assert same_file("applied.csv"), command


def test_a_strategy_captions_by_the_method_that_it_was_measured_with(project, cli):
    for name in "abc":
        cli("caption", name, *REFERENCES, "--no-guard", "-o", f"{name}.json")
    Path("text").mkdir()
    write_references(Path("text/refs.csv"), REFERENCES)
    text = Path("ensembles.toml").read_text().replace("refs.csv", "text/refs.csv")
    files = "".join(f'models.{name}.predictions = "{name}.json"\n' for name in "abc")
    Path("ensembles.toml").write_text(f'{text}{files}ensembles.e.strategy = "all"')
    assert cli("select", "--ensemble", "e", "-o", "chosen.csv").code == 0
    assert "validation data has no audio" in cli("caption", "e", *REFERENCES, "-o", "out.csv").err
    assert same_file("out.csv")
    assert "at token level" in cli("caption", "e", *REFERENCES, "--method", "token-level").err


def test_an_ensemble_of_untrained_models_is_saved_with_its_method_open(cli):
    Path("ensembles.toml").write_text("models.a.scores.spider = 0.3\nmodels.b.scores.spider = 0.2")
    chosen = aacsel.select(strategy="all", average="log-probabilities", save="e")
    entry = read_project(Path("ensembles.toml")).ensembles["e"]
    assert (chosen.method, entry.method, entry.average) == (None, None, "log-probabilities")


@pytest.mark.slow
def test_a_consensus_holds_one_model_at_a_time_and_a_result_none(project, monkeypatch):
    load, loaded, held = StoredModel.load, [], []

    def watched(*arguments):
        gc.collect()
        held.append(sum(model() is not None for model in loaded))
        loaded.append(weakref.ref(model := load(*arguments)))
        return model

    monkeypatch.setattr(StoredModel, "load", watched)
    chosen = aacsel.select(strategy="all", method="consensus", cache=False)
    aacsel.caption("a,b,c", list(REFERENCES), method="consensus")
    gc.collect()
    assert held == [0] * 6
    assert not any(model() for model in loaded)
    assert pickle.loads(pickle.dumps(chosen)).captions == chosen.captions


def test_a_project_that_was_saved_with_overlap_works_as_it_was_made(cli):
    references, systems = made_up_pool(30, {"a": 0.8, "b": 0.7, "c": 0.7, "short": 0.1})
    del references["0-0.wav"], systems["a"]["0-1.wav"], systems["short"]["0-2.wav"]
    files = write_pool(references, systems)
    made = selected(cli, *files, "--overlap", "--strategy", "top-k", "--k", 3)
    assert ("short" in made["members"], "clips:27" in made["signature"]) == (False, True)
    assert cli("select", "--ensemble", "e", "--json").json["scores"] == made["scores"]
    for command in (["select"], ["combine"], ["combine", *files[:4]]):
        assert "27 shared clips" in cli(*command, "--ensemble", "e", "-o", "applied.csv").err
        assert same_file("applied.csv")


METRICS = """
import numpy as np
from aacsel import audio_of
from aacsel.api import MeanMetric, MetricComponent, Statistics, hookimpl

calls = []

class Short(MeanMetric):
    name = "short"
    def __init__(self, references): calls.append(len(references))
    def statistics(self, captions, needed):
        return Statistics(np.array([[-len(caption.tokens)] for caption in captions]))

def longest(clips):
    for clip in clips:
        yield np.array([[len(ours.tokens)] * len(clip) for ours in clip])

class Heard(MeanMetric):
    name = "heard"
    def __init__(self, references, clips):
        self.seconds = [len(audio_of(clip).samples) / 16_000 for clip in clips]
    def statistics(self, captions, needed):
        pairs = zip(captions, self.seconds, strict=True)
        return Statistics(np.array([[-abs(len(c.tokens) - seconds)] for c, seconds in pairs]))

class Twice(MeanMetric):
    name = "twice"
    def __init__(self, references): pass
    def statistics(self, captions, needed):
        return Statistics((needed["SPICE"] + needed["spice"])[:, None])

@hookimpl
def aacsel_metrics():
    return [
        MetricComponent("short", "", "doors:Short", clip_by_clip=True, pairwise="doors:longest"),
        MetricComponent("heard", "", "doors:Heard", needs_audio=True),
        MetricComponent("twice", "", "doors:Twice", needs=("SPICE",)),
    ]
"""


def test_a_plugin_declares_what_a_built_in_metric_does(cli, install):
    install("doors", METRICS)
    import doors

    references, systems = made_up_pool(20, {"a": 0.8, "b": 0.7})
    systems["b"] = {clip: f"{text} outside" for clip, text in systems["b"].items()}
    assert aacsel.combine(systems, utility="short") == systems["b"]
    chosen = aacsel.select(systems, references, strategy="top-k", options={"k": 1}, by="short")
    assert (chosen.members, chosen.held_out.folds, doors.calls) == (["a"], 5, [20])


def test_a_metric_may_need_another_in_any_spelling(cli, install):
    install("doors", METRICS)
    references, systems = made_up_pool(5, {"a": 0.8, "b": 0.7})
    report = aacsel.score(systems, references, metrics="twice,spice", scorer="builtin")
    assert report.systems[0].scores["twice"] == pytest.approx(2 * report.systems[0].scores["spice"])
    assert report.estimated == ["twice", "spice"]
    assert aacsel.combine(systems, utility="twice") == aacsel.combine(systems, utility="spice")


def test_audio_reaches_a_metric_and_a_vote(cli, install):
    install("doors", METRICS)
    write_references(Path("refs.csv"), {"2.wav": ["a b"], "4.wav": ["c d"]})
    for words in (2, 4):
        write_audio(Path(f"{words}.wav"), chirp(words))
        write_predictions(f"{words}.csv", dict.fromkeys(["2.wav", "4.wav"], "dog " * words))
    assert (
        "needs the clips' audio" in cli("combine", "2.csv", "4.csv", "--utility", "heard").refusal
    )
    Path("ensembles.toml").write_text(
        'data.validation = "refs.csv"\n'
        'models.a.predictions = "2.csv"\nmodels.b.predictions = "4.csv"'
    )
    chosen = aacsel.select(strategy="all", utility="heard", by="heard")
    assert [len(text.split()) for text in chosen.captions.values()] == [2, 4]
    assert (chosen.scores["heard"], chosen.candidates[0].scores["heard"]) == (0, -1)


def test_a_named_strategy_selects_by_the_given_scorer_in_every_command(cli, install):
    install(
        "doors", METRICS.replace('clip_by_clip=True, pairwise="doors:longest"', 'tier="official"')
    )
    references, systems = made_up_pool(5, {"a": 0.8, "b": 0.7})
    systems["a"] = {clip: f"{text} outside" for clip, text in systems["a"].items()}
    write_pool(references, systems)
    Path("ensembles.toml").write_text(
        'data.validation = "refs.csv"\n'
        'models.a.predictions = "a.csv"\nmodels.b.predictions = "b.csv"\n'
        'ensembles.e = { strategy = "top-k", k = 1, by = "short" }'
    )
    for command in ("select", "combine"):
        assert "--scorer auto" in cli(command, "--ensemble", "e").refusal
    chosen = aacsel.select(ensemble="e", scorer="auto")
    assert aacsel.combine(ensemble="e", scorer="auto") == chosen.captions == systems["b"]
