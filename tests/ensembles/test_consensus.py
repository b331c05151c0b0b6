import random

import pytest

import aacsel
from aacsel.selection.table import UtilityTable
from caption_pools import consensus, ensemble_of
from plugin_support import install as install


def systems(*captions):
    return {f"s{i}": {"clip": caption} for i, caption in enumerate(captions)}


def test_the_caption_nearest_to_the_others_wins_even_on_one_clip():
    said = systems(
        "a bell rings twice", "a dog barks loudly", "a dog barks in a yard", "a dog barks"
    )
    assert consensus(said) == {"clip": "a dog barks loudly"}


def test_weights_outvote_numbers():
    said = systems("a dog barks loudly", "A dog barks loudly.", "rain falls on tin")
    assert consensus(said) == {"clip": "a dog barks loudly"}
    assert consensus(said, [1, 1, 3]) == {"clip": "rain falls on tin"}


def test_the_order_of_members_and_clips_changes_nothing():
    draw = random.Random(0)
    said = {
        name: {
            str(clip): " ".join(draw.choices("abcde", k=draw.randint(0, 5))) for clip in range(60)
        }
        for name in "wxyz"
    }
    turned = {name: dict(reversed(said[name].items())) for name in reversed(said)}
    chosen = consensus(said)
    assert chosen == consensus(turned)
    assert all(
        any(text == system[clip] for system in said.values()) for clip, text in chosen.items()
    )


def random_lists(seed, clips=12):
    draw = random.Random(seed)

    def text():
        return " ".join(draw.choices(["dog", "rain", "car", "hum", "wind"], k=draw.randint(1, 7)))

    return {
        name: {f"c{clip}": [text() for _ in range(draw.randint(1, 3))] for clip in range(clips)}
        for name in "xyz"
    }


def assert_chooses_the_best(said, weights, utility, pair_score):
    chosen = consensus(said, weights, utility=utility)
    for clip, winner in chosen.items():
        votes = [
            (text, weight / len(lists[clip]))
            for lists, weight in zip(said.values(), weights, strict=True)
            for text in lists[clip]
        ]
        gains = {ours: sum(w * pair_score(ours, t) for t, w in votes) for ours, _ in votes}
        assert gains[winner] == pytest.approx(max(gains.values()))
        origin = chosen.provenance[clip]
        assert said[origin.members[0]][clip][origin.rank - 1] == winner
        assert set(origin.members) == {name for name in said if winner in said[name][clip]}


@pytest.mark.parametrize("seed", range(3))
def test_weighted_lists_give_the_highest_expected_cider_by_pycocoevalcap(seed):
    from pycocoevalcap.cider.cider_scorer import CiderScorer

    said = random_lists(seed)
    documents = [[text for lists in said.values() for text in lists[clip]] for clip in said["x"]]
    corpus = CiderScorer()
    for texts in [*documents, ["unrelated"]]:
        corpus += ("", texts)
    corpus.compute_doc_freq()

    def cider(ours, theirs):
        scorer = CiderScorer(ours, [theirs])
        scorer.document_frequency = corpus.document_frequency
        scorer.crefs += [[]] * len(documents)  # It takes the number of documents from here.
        return scorer.compute_cider()[0]

    assert_chooses_the_best(said, [1, 2.5, 0.7], "cider_d", cider)


def test_another_metric_is_the_utility_by_pycocoevalcap():
    from pycocoevalcap.rouge.rouge import Rouge

    def rouge(ours, theirs):
        return Rouge().calc_score([ours], [theirs])

    assert_chooses_the_best(random_lists(0), [1, 2.5, 0.7], "ROUGE-L", rouge)


def test_the_spider_estimate_counts_synonyms_where_cider_cannot():
    said = systems("wind blows hard", "the automobile honks", "a car passes", "")
    assert consensus(said, [1.03, 1, 1, 1])["clip"] == "wind blows hard"
    assert consensus(said, [1.03, 1, 1, 1], utility="spider")["clip"] != "wind blows hard"


def test_a_flagged_caption_wins_only_when_no_fluent_one_exists():
    broken = "a dog barks in a yard and a"
    said = systems(broken, broken, "a dog barks in a yard and the", "a bell rings")
    assert consensus(said)["clip"] == broken
    assert consensus(said, [9, 9, 9, 1], guard=True)["clip"] == "a bell rings"
    del said["s3"]
    assert consensus(said, guard=True)["clip"] == broken
    said["s2"]["clip"] = ["a dog barks in a yard and the", "a dog barks"]
    origin = consensus(said, guard=True).provenance["clip"]
    assert (origin.members, origin.rank) == (("s2",), 2)


@pytest.mark.parametrize("guard", [False, True])
def test_the_table_of_a_pool_gives_the_consensus_of_any_of_its_members(guard):
    said, weights = random_lists(5, 40), {"z": 0.63, "x": 0.37}
    everyone, split = ensemble_of(said, guard=guard, utility="rouge_l")
    table = UtilityTable(everyone, split)
    looked_up = list(table.candidates.texts(table.winners(weights)).values())
    voters = {name: said[name] for name in weights}
    exact = consensus(voters, list(weights.values()), guard=guard, utility="rouge_l")
    assert looked_up == list(exact.values())


BRIEF = """
import numpy as np
from aacsel.api import MeanMetric, MetricComponent, Statistics, hookimpl

seen = []

class Brief(MeanMetric):
    name = "brief"
    def __init__(self, references): seen.extend(references)
    def statistics(self, captions, needed):
        return Statistics(np.array([[-len(caption.tokens)] for caption in captions]))

@hookimpl
def aacsel_metrics():
    return [MetricComponent("brief", "", "brevity:Brief", needs_references=False)]
"""


def test_a_utility_without_references_costs_one_value_per_candidate(cli, install):
    install("brevity", BRIEF)
    import brevity

    texts = ["a dog barks loudly", "a dog barks", "a dog barks loudly outside"]
    systems = {str(n): {"a.wav": text, "b.wav": f"then {text}"} for n, text in enumerate(texts)}
    assert aacsel.combine(systems, utility="brief", guard=False) == systems["1"]
    assert brevity.seen == [[]] * 6
