"""SCST with a mix of metrics, with an anchor, and its watch on the wording."""

from pathlib import Path
from random import Random

import numpy as np
import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from torch.distributions import Categorical, kl_divergence

from aacsel.api import Clip
from aacsel.scoring.scorer import Scorer
from aacsel.scoring.wording import Wording
from aacsel.training import scst, wording
from aacsel.training.bart_model import TrainableBart
from aacsel.training.reward import Reward
from aacsel.training.stages import Anchor, Scst
from plugin_support import install  # noqa: F401
from runs import card, stage, stopping_at_a_checkpoint, write_data
from samples import GOOD, REFERENCES, random_model
from sentence_models import write_sentence_model

CLIPS = [Clip(name, None, captions) for name, captions in REFERENCES.items()]
TEXTS = [*GOOD.values(), "a dog barks in a", "rain falls and rain falls", ""]
ON_CPU = ("--device", "cpu", "--workers", 0)
RARITY = """
import numpy as np
from aacsel.api import MeanMetric, MetricComponent, Statistics, hookimpl

class Rarity(MeanMetric):
    name = "rarity"

    def __init__(self, references):
        self.words = [{word for one in clip for word in one.tokens} for clip in references]

    def statistics(self, captions, needed):
        def rarity(word):
            return 1 / sum(word in clip for clip in self.words)

        pairs = zip(captions, self.words, strict=True)
        return Statistics(np.array([[sum(map(rarity, own & {*c.tokens}))] for c, own in pairs]))

@hookimpl
def aacsel_metrics():
    return [MetricComponent("rarity", "It weighs words by the corpus.", "rarity:Rarity")]
"""


def test_the_reward_is_the_weighted_sum_of_what_the_scorer_gives(cli, install):  # noqa: F811
    install("rarity", RARITY)
    options = {"sbert_sim": {"model": write_sentence_model("sentences")}}
    weights = {"cider_d": 1, "fense": 2, "spider_fl": 0.5, "bleu_2": 3, "rarity": 0.1, "broken": -1}
    spelt = weights | {"broken": 1, "ROUGE-L": 0}
    reward = Reward(Scst(("data",), reward=spelt, metrics=options, reward_end_token=False), CLIPS)
    assert reward.scorer.estimated == ["fense", "spider_fl", "broken"]

    scorer = Scorer(REFERENCES, list(weights), "builtin", options)
    scores = {text: scorer.score(dict.fromkeys(REFERENCES, text)).per_clip for text in TEXTS}
    assert scores["a dog barks in a"]["broken"].all()
    random = Random(0)
    for count in (1, 3, 12):
        texts, clips = random.choices(TEXTS, k=count), random.choices(range(len(CLIPS)), k=count)
        expected = [
            sum(weight * scores[text][name][clip] for name, weight in weights.items())
            for text, clip in zip(texts, clips, strict=True)
        ]
        np.testing.assert_allclose(reward(texts, [True] * count, clips)[0], expected, atol=1e-5)


def test_the_divergence_is_torchs():
    torch.manual_seed(0)
    ours, theirs = torch.randn(2, 4, 7)
    each = kl_divergence(Categorical(logits=ours), Categorical(logits=theirs))
    torch.testing.assert_close(scst.divergence(ours, theirs), each.sum())


@pytest.mark.parametrize("temperature", [0.5, 1])
def test_the_policy_that_is_sampled_is_the_one_that_is_trained(temperature, monkeypatch):
    seen = []
    monkeypatch.setattr(scst, "policy_loss", lambda *given: seen.extend(given) or given[0].sum())
    model = TrainableBart(random_model())
    settings = Scst(("data",), samples=256, baseline="mean", max_tokens=2, temperature=temperature)
    objective, features = scst.ScstObjective(model, CLIPS, settings), torch.randn(1, 3, 64)
    with torch.no_grad():
        model.bart.final_logits_bias[0, 10:13] = 4
        first = model.hypotheses(features).next_log_probs()[0]
    objective(objective.examples[:1], features)
    logits, targets, _, lengths = seen
    firsts = targets[torch.tensor([0, *lengths[:-1]]).cumsum(0)]
    policy = first.exp() ** (1 / temperature) / (first.exp() ** (1 / temperature)).sum()
    torch.testing.assert_close(logits[0].softmax(dim=0), policy, atol=1e-4, rtol=0)
    drawn = torch.bincount(firsts, minlength=len(policy)) / len(firsts)
    assert (drawn.cumsum(0) - policy.cumsum(0)).abs().max() < 0.1  # Kolmogorov's, at 1%.


@pytest.mark.parametrize("loss", ["kl", "cross-entropy"])
def test_an_anchor_pulls_the_model_back(loss, monkeypatch):
    monkeypatch.setattr(scst, "advantages", lambda rewards, _: 0 * rewards)
    settings = Scst(("data",), samples=2, max_tokens=3, temperature=1, anchor=Anchor(loss, 0.5))
    objective = scst.ScstObjective(TrainableBart(random_model()), CLIPS, settings)
    batch = objective.examples[:2], torch.randn(2, 3, 64)
    assert (objective(*batch)[1][-1] == 0) == (loss == "kl")
    with torch.no_grad():
        for parameter in objective.model.bart.parameters():
            parameter.add_(0.03 * torch.randn_like(parameter))
    optimizer, distances = torch.optim.Adam(objective.parameters(), 1e-3), []
    for _ in range(10):
        total, figures = objective(*batch)
        assert total.item() == pytest.approx(0.5 * figures[-1].item())
        distances.append(figures[-1].item())
        optimizer.zero_grad()
        total.backward()
        optimizer.step()
    assert distances[-1] < distances[0] / 2


def test_a_mixed_anchored_run_logs_its_parts_resumes_and_can_move(cli, monkeypatch):
    write_data(clips=3)
    write_sentence_model("sentences")
    options = "max_tokens = 4\nanchor = true\nreward = { CIDEr-D = 1, fense = 2, broken = 1 }\n"
    options += '[scst.metrics.sbert_sim]\nmodel = "sentences"'
    Path("m.toml").write_text(stage("scst", options, 3))

    def train(folder, *flags):
        outcome = cli("train", "m.toml", "-o", folder, *ON_CPU, *flags)
        assert outcome.code == 0, outcome.err
        return card(folder)

    whole = train("m")
    summary = whole["training"]["scst"]
    assert summary["estimated"] == ["reward", "flagged", "fense", "broken"] and summary["kl"] > 0
    mix = summary["cider_d"] + 2 * summary["fense"] - summary["broken"]
    assert summary["reward"] == pytest.approx(mix, abs=1e-5)
    events = EventAccumulator(str(next(Path("m/logs").iterdir()))).Reload()
    assert [event.step for event in events.Scalars("wording/vocabulary")] == [0, 3]
    with stopping_at_a_checkpoint(monkeypatch):
        cli("train", "m.toml", "-o", "stopped", "--checkpoint-steps", 1, *ON_CPU)
    Path("moved").mkdir()
    Path("sentences").rename("moved/sentences")
    moved = ("--set", 'scst.metrics={ sbert_sim = { model = "moved/sentences" } }')
    resumed = train("stopped", *moved)
    assert [resumed[key] for key in ("stages", "weights_sha256")] == [
        whole[key] for key in ("stages", "weights_sha256")
    ]
    other = train("other", *moved, "--set", "scst.reward.fense=1")
    assert other["stages"] != whole["stages"] and len(other["recipe"]["scst"]["reward"]) == 3


def test_a_wrong_reward_is_refused_before_any_stage_runs(cli):
    write_data(clips=2)
    for options, message in [
        ("reward = { fens = 1 }", "Did you mean 'fense'?"),
        ("reward = { cider_d = 0 }", "gives no metric a weight"),
        ("reward = { cider = 1, CIDEr-D = 2 }", "names cider_d twice"),
        ("reward = { meteor = 1 }", 'use scorer = "auto" under [scst]'),
        ("reward = { cider_d = 1, broken = -1 }", "is subtracted by itself"),
        ("reward = { cider_d = nan }", "nan"),
        ('anchor = { loss = "l2" }', "unknown value 'l2'"),
    ]:
        Path("m.toml").write_text(stage("finetune") + stage("scst", options))
        assert message in " ".join(cli("train", "m.toml", *ON_CPU).refusal.split())
        assert not Path("m").exists()


def test_lost_words_and_a_stock_phrase_are_a_collapse_and_a_small_change_is_none():
    varied = [f"thing{n} makes sound{n} at place{n}" for n in range(40)]

    def found(texts):
        return wording.collapse(Wording.of(varied), Wording.of(texts), len(texts))

    assert found(varied) is found(varied[:35] + varied[:5]) is None
    assert found(varied[:20] * 2) == "its vocabulary fell from 122 words to 62"
    filler = [f"{text} in the background" for text in varied[:30]] + varied[30:]
    assert found(filler).startswith('75% of its captions end "in the background"')


def test_a_collapse_is_warned_of_once(cli, monkeypatch):
    write_data(clips=3)
    sizes = iter([40, 39, 10, 5])
    monkeypatch.setattr("aacsel.training.loop.STEPS_BETWEEN_CHECKS", 1)
    monkeypatch.setattr(
        wording.WordingWatch, "_measure", lambda _: Wording.of(f"w{n}" for n in range(next(sizes)))
    )
    Path("m.toml").write_text(stage("scst", "max_tokens = 3", 3))
    shown = " ".join(cli("train", "m.toml", *ON_CPU).err.split())
    assert shown.count("has collapsed") == 1
    assert "step 2: the wording has collapsed. On 3 training clips, its vocabulary fell" in shown
