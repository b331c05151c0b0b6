from itertools import combinations

import pytest

import aacsel
from caption_pools import made_up_pool, write_pool
from support import shared

EQUALS = dict.fromkeys("abcdef", 0.7)


def scores_of(systems, references, names, **how):
    captions = aacsel.combine({name: systems[name] for name in names}, **how)
    return aacsel.score(captions, references, scorer="builtin", resamples=0).systems[0].scores


def with_broken_endings(captions, every):
    return {c: t + " and a" * (i % every == 0) for i, (c, t) in enumerate(captions.items())}


def test_greedy_combines_systems_that_err_apart(cli):
    words = write_pool(*made_up_pool(100, EQUALS))
    chosen = cli("select", *words, "--strategy", "greedy", "--bags", 5, "--json").json
    assert len(chosen["members"]) > 2
    assert sum(chosen["weights"]) == pytest.approx(1)
    assert (chosen["held_out"]["method"], chosen["guard"]) == ("cross-fit", True)
    assert chosen["gain"]["differences"]["cider_d"]["interval"][0] > 0
    best = max(chosen["candidates"], key=lambda model: model["scores"]["spider_fl"])
    assert chosen["gain"]["baseline"] == best["name"]
    assert chosen["trace"][0]["scores"] == pytest.approx({"spider_fl": best["scores"]["spider_fl"]})


def test_greedy_keeps_one_strong_system_among_many_weak_and_similar(cli):
    references, systems = made_up_pool(100, {"strong": 0.9, "weak": 0.3})
    systems |= {f"copy-{i}": systems["weak"] for i in range(6)}
    words = [*write_pool(references, systems), "--strategy", "greedy", "--bags", 5]
    chosen = cli("select", *words, "--json").json
    assert chosen["members"] == ["strong"]
    assert chosen["gain"]["differences"]["cider_d"]["difference"] == 0
    assert "best single model is kept" in cli("select", *words, "--folds", 0).out


@pytest.mark.slow
def test_greedy_on_twenty_real_systems_meets_its_targets(cli):
    files = sorted(shared("data/systems").glob("*.csv"))
    references = shared("data/clotho/clotho_captions_evaluation.csv")
    chosen = cli("select", *files, "--refs", references, "--strategy", "greedy", "--json").json
    scores = chosen["held_out"]["scores"]
    assert scores["cider_d"] >= 0.530
    assert scores["fer"] <= 0.005
    assert scores["spider_fl"] > 0.332


def test_exhaustive_finds_what_trying_each_subset_by_hand_finds(cli):
    references, systems = made_up_pool(30, {"a": 0.7, "b": 0.7, "c": 0.6, "d": 0.5})
    subsets = [names for size in range(1, 5) for names in combinations(systems, size)]
    best = max(scores_of(systems, references, names)["bleu_4"] for names in subsets)
    words = [*write_pool(references, systems), "--strategy", "exhaustive"]
    chosen = cli("select", *words, "--by", "bleu_4", "--folds", 0, "--json").json
    assert chosen["scores"]["bleu_4"] == pytest.approx(best)
    refusal = cli("select", *words, "--budget", 10).refusal
    assert "15 subsets" in refusal
    assert "--largest 2" in refusal


def test_pareto_gives_the_subsets_that_no_other_beats_on_both(cli):
    references, systems = made_up_pool(40, {"rl": 0.95, "mixed": 0.7, "plain": 0.45})
    systems["rl"] = with_broken_endings(systems["rl"], 2)
    systems["mixed"] = with_broken_endings(systems["mixed"], 5)
    subsets = [names for size in range(1, 4) for names in combinations(systems, size)]
    scored = [scores_of(systems, references, names, guard=False) for names in subsets]
    points = {(scores["fer"], scores["spider"]) for scores in scored}
    front = sorted(
        p for p in points if not any(q != p and q[0] <= p[0] and q[1] >= p[1] for q in points)
    )
    words = [*write_pool(references, systems), "--strategy", "pareto", "--no-guard", "--folds", 0]
    chosen = cli("select", *words, "--max-flagged", 0.25, "--json").json
    assert len(front) > 2
    assert [(one["scores"]["fer"], one["scores"]["spider"]) for one in chosen["front"]] == front
    assert chosen["scores"]["spider"] == max(spider for fer, spider in front if fer <= 0.25)
    assert "5 promising ensembles" in cli("select", *words, "--budget", 5).out


def test_the_sweep_scores_each_ratio_as_that_ratio_alone_does(cli):
    words = [*write_pool(*made_up_pool(30, dict.fromkeys("abcd", 0.7))), "--strategy", "rl-ratio"]
    assert "needs a model that was trained with RL" in cli("select", *words, "--sweep").refusal
    words += ["--rl", "c,d", "--folds", 0, "--json"]
    chosen = cli("select", *words, "--sweep", "--largest", 3).json
    assert [one["label"] for one in chosen["sweep"]] == [
        "0:1",
        "0:2",
        "1:0",
        "1:1",
        "1:2",
        "2:0",
        "2:1",
    ]
    for trial in chosen["sweep"]:
        alone = cli("select", *words, "--ratio", trial["label"]).json
        assert (trial["members"], trial["scores"]) == (alone["members"], alone["scores"])
    best = max(trial["scores"]["spider_fl"] for trial in chosen["sweep"])
    assert (chosen["scores"]["spider_fl"], chosen["guard"]) == (best, False)


@pytest.mark.parametrize("strategy", ["greedy", "exhaustive", "pareto"])
@pytest.mark.parametrize("clips", [2, 45])
def test_a_search_survives_tiny_pools_and_empty_captions(cli, strategy, clips):
    references, systems = made_up_pool(clips, {"a": 0.9})
    assert aacsel.select(systems, references, strategy=strategy, folds=0).members == ["a"]
    systems |= {"mute": dict.fromkeys(references, ""), "word": dict.fromkeys(references, "dog")}
    assert aacsel.select(systems, references, strategy=strategy, folds=2).members == ["a"]
