from pathlib import Path

import numpy as np
import pytest
import torch

from aacsel import Scorer
from aacsel.training.scst import advantages, policy_loss
from runs import card, stage, write_data
from samples import GOOD, REFERENCES

PLAIN = "max_tokens = 4\nreward = { cider_d = 1 }\n"


def test_the_gradient_is_reinforces():
    logits = torch.tensor([0.5, 0.3, 0.2]).log().repeat(3, 1).requires_grad_()
    policy_loss(logits, torch.tensor([0, 2, 1]), torch.tensor([2.0, -1.0]), [2, 1]).backward()
    # advantage x (probability - one-hot) / captions, for each token.
    expected = [[-0.5, 0.3, 0.2], [0.5, 0.3, -0.8], [-0.25, 0.35, -0.1]]
    torch.testing.assert_close(logits.grad, torch.tensor(expected))


def test_both_baselines():
    rewards = torch.tensor([[1.0, 2.0, 6.0]])
    assert advantages(rewards, "greedy").tolist() == [[-5, -4]]
    assert advantages(rewards, "mean").tolist() == [[-3, -1.5, 4.5]]


@pytest.mark.parametrize("end_token", [False, True])
def test_the_reward_is_cider_d_with_the_end_as_one_more_word(end_token):
    from pycocoevalcap.cider.cider import Cider

    tail = " eos" * end_token
    references = {
        i: [t.lower()[:-1] + tail for t in ts] for i, ts in enumerate(REFERENCES.values())
    }
    captions, ended = list(GOOD.values()), [True, True, False, True]
    said = {i: [text + tail * ended[i]] for i, text in enumerate(captions)}
    scorer = Scorer(list(REFERENCES.values()), "cider_d", end_token=end_token)
    expected = Cider().compute_score(references, said)[1]
    rewards = scorer.per_clip(range(4), captions, ended=ended)["cider_d"]
    np.testing.assert_allclose(rewards, expected, atol=1e-9)
    repeated = scorer.per_clip([1, 1], captions[1:2] * 2)["cider_d"]
    np.testing.assert_allclose(repeated, expected[1], atol=1e-9)


def test_a_flagged_caption_loses_its_share_of_the_reward(monkeypatch):
    from aacsel.api import Clip
    from aacsel.training import scst
    from aacsel.training.bart_model import TrainableBart
    from aacsel.training.stages import Scst
    from samples import random_model

    model = TrainableBart(random_model())
    texts = ["a dog barks in a yard", "a dog barks in a"]
    monkeypatch.setattr(
        scst, "roll_out", lambda *_, **__: [[(model.vocabulary.encode(text), 0) for text in texts]]
    )
    clips = [Clip(name, None, captions) for name, captions in REFERENCES.items()]
    scorer = Scorer(list(REFERENCES.values()), "cider_d", end_token=True)
    whole, broken = scorer.per_clip([0, 0], texts)["cider_d"]
    for penalty in (0, 0.9):
        stage = Scst(("data",), samples=2, reward={"cider_d": 1}, fluency_penalty=penalty)
        objective = scst.ScstObjective(model, clips, stage)
        _, figures = objective(objective.examples[:1], [torch.ones(3, 64)])
        assert figures[:2].tolist() == pytest.approx([(whole + (1 - penalty) * broken) / 2, 0.5])


@pytest.mark.parametrize(("penalty", "estimated"), [(0, ["flagged"]), (0.9, ["reward", "flagged"])])
def test_logged_figures_that_rest_on_the_estimate_are_marked(cli, penalty, estimated):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    write_data()
    Path("m.toml").write_text(stage("scst", f"{PLAIN}fluency_penalty = {penalty}", 1))
    shown = cli("train", "m.toml").err
    assert [name for name in ("reward", "flagged") if f"{name} ≈" in shown] == estimated
    assert card("m")["training"]["scst"]["estimated"] == estimated
    tags = EventAccumulator(str(next(Path("m/logs").iterdir()))).Reload().Tags()["scalars"]
    assert {tag for tag in tags if "estimate" in tag} == {
        f"training/{n}_estimate" for n in estimated
    }
