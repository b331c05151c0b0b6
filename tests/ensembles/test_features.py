"""What a reranker goes by beside the words: meaning, log-probabilities, and the audio."""

import json
import random
from pathlib import Path

import numpy as np
import pytest

import aacsel
from aacsel.data.audio import write_audio
from aacsel.data.split import Split
from aacsel.ensembles.candidates import Candidates
from aacsel.ensembles.features import meaning, regression
from aacsel.ensembles.features.confidence import LogProbability
from aacsel.ensembles.features.coverage import SoundAgreement
from aacsel.ensembles.member import Member
from caption_pools import candidates_of, made_up_pool, write_lists, write_pool
from samples import chirp, random_model
from sentence_models import write_sentence_model

GREEDY = ("--strategy", "greedy", "--bags", 5, "--margin", 0, "--folds", 0)


def saved(cli, *arguments):
    return cli("select", *arguments, *GREEDY, "--save", "e", "-o", "chosen.csv", "--json").json


def applies_as_chosen(cli, *command):
    outcome = cli(*command, "-o", "applied.csv")
    assert outcome.code == 0, outcome.err
    return Path("applied.csv").read_text() == Path("chosen.csv").read_text()


def test_the_expected_embedding_is_one_ridge_regression():
    draw, (clips, members, width) = np.random.default_rng(0), (30, 2, 3)
    mean, target = draw.normal(size=(2, clips, width)).astype(np.float32)
    deviations = draw.normal(size=(clips, members, width)).astype(np.float32)
    weights, linear_map, held_out = meaning._least_squares(mean, deviations, target)

    # A row for each clip and dimension. The columns are the members, the mean, the map, the offset.
    inputs = np.c_[mean, np.ones(clips)]
    scalars = np.concatenate([deviations, mean[:, None]], axis=1).transpose(0, 2, 1)
    design = np.c_[scalars.reshape(clips * width, -1), np.kron(inputs, np.eye(width))]
    ridge = np.diag([1] * (members + 1) + [3] * width**2 + [0] * width)
    solution = np.linalg.solve(design.T @ design + ridge, design.T @ (target - mean).ravel())
    predicted = weights @ deviations + inputs @ linear_map
    assert predicted == pytest.approx(mean + (design @ solution).reshape(mean.shape), abs=1e-4)

    fixed = (design[:, : members + 1] @ solution[: members + 1]).reshape(mean.shape) + mean
    rest = inputs[1:]
    refitted = np.linalg.solve(
        rest.T @ rest + np.diag([3] * width + [0]), rest.T @ (target - fixed)[1:]
    )
    assert held_out[0] == pytest.approx(fixed[0] + inputs[0] @ refitted, abs=1e-4)


@pytest.mark.parametrize("seed", range(20))
def test_no_feature_gets_a_weight_below_zero(seed):
    from scipy.optimize import nnls

    draw = np.random.default_rng(seed)
    features = draw.normal(size=(40, 5)) + draw.normal(size=(40, 1))
    target = features @ draw.normal(size=5) + draw.normal(size=40)
    found = regression.non_negative(features.T @ features, features.T @ target)
    assert found == pytest.approx(nnls(features, target)[0], abs=1e-5)


@pytest.fixture
def by_meaning(cli):
    files = write_pool(*made_up_pool(120, {"a": 0.6, "b": 0.6, "c": 0.6, "d": 0.3, "e2": 0.3}))
    write_sentence_model("tiny")
    return files, saved(cli, *files, "--by", "fense,cider_d", "--sentence-model", "tiny")


def test_an_ensemble_for_meaning_applies_with_its_own_model_alone(cli, by_meaning):
    _, made = by_meaning
    assert (made["features"], made["sentence_model"]) == (["words", "meaning"], "tiny")
    assert made["gain"]["differences"]["fense"]["difference"] > 0
    assert applies_as_chosen(cli, "combine", "--ensemble", "e")
    shown = cli("select", "--ensemble", "e", "--by", "fense", "--sentence-model", "tiny").out
    assert "were chosen with the sentence model tiny" in shown

    write_sentence_model("other", seed=1)
    refusal = cli("combine", "--ensemble", "e", "--sentence-model", "other").refusal
    assert "tiny, not with other" in refusal
    write_sentence_model("elsewhere/tiny", seed=1)
    refusal = cli("combine", "--ensemble", "e", "--sentence-model", "elsewhere/tiny").refusal
    assert "another model of that name" in refusal
    Path("moved").mkdir()
    Path("tiny").rename("moved/tiny")
    assert applies_as_chosen(cli, "combine", "--ensemble", "e", "--sentence-model", "moved/tiny")


def test_one_model_that_was_kept_for_meaning_needs_no_sentence_model(cli, monkeypatch):
    write_pool(*made_up_pool(12, {"a": 0.6}))
    Path("ensembles.toml").write_text(
        'data.validation = "refs.csv"\nmodels.a.predictions = "a.csv"\n'
        'ensembles.e = { members = ["a"], utility = "sbert_sim" }'
    )
    monkeypatch.setattr("aacsel.scoring.metrics.sentence_files.find", None)
    assert cli("select", "--ensemble", "e", "--json").json["members"] == ["a"]


def test_a_stored_reranker_reads_the_text_that_it_was_fitted_on(cli):
    references, systems = made_up_pool(60, dict.fromkeys("abcd", 0.6))
    systems["a"] = {clip: text.replace(" in", ", in") + "." for clip, text in systems["a"].items()}
    write_sentence_model("tiny")
    settings = '[metrics.sbert_sim]\nmodel = "tiny"\ntokenize = false\n'
    Path("ensembles.toml").write_text(settings)
    assert "meaning" in saved(cli, *write_pool(references, systems), "--by", "fense")["features"]
    project, reranker = Path("ensembles.toml"), Path("e.reranker.json")
    project.write_text(project.read_text().replace("tokenize = false", ""))
    assert applies_as_chosen(cli, "combine", "--ensemble", "e")
    reranker.write_text(reranker.read_text().replace('"tokenize": false', '"tokenize": true'))
    assert not applies_as_chosen(cli, "combine", "--ensemble", "e")


def test_coverage_finds_agreement_in_other_words():
    said = {"a": "a dog barks", "b": "a puppy yaps", "c": "a hound is barking", "d": "rain falls"}
    candidates = candidates_of({name: {"x": text} for name, text in said.items()})
    covers, is_covered = SoundAgreement().values(candidates, {}).T
    assert covers[3] == is_covered[3] == pytest.approx(1 / 4)
    assert min(*covers[:3], *is_covered[:3]) > 0.4


@pytest.mark.slow
def test_greedy_selects_by_fidelity(cli):
    files = write_pool(*made_up_pool(60, dict.fromkeys("abcdf", 0.6)))
    write_sentence_model("tiny")
    made = saved(
        cli, *files, "--by", "fidelity", "--sentence-model", "tiny", "--features", "coverage"
    )
    assert (made["by"], made["features"]) == ("fidelity", ["words", "meaning", "coverage"])
    assert made["gain"]["differences"]["fidelity"]["difference"] > 0.05
    assert applies_as_chosen(cli, "combine", "--ensemble", "e")


def test_damage_to_a_feature_is_named(cli, by_meaning):
    path = Path("e.reranker.json")
    whole = json.loads(path.read_text())
    own, coefficients = whole["features"]["meaning"], whole["feature_coefficients"]
    changes = [{"linear_map": own["linear_map"][8:]}, {"width": 0}, {"member_weights": [1e9]}]
    damaged = [{"features": {"meaning": own | change}} for change in changes]
    damaged += [{"features": {}}, {"features": {"new": {}}}]
    damaged += [{"feature_coefficients": coefficients | {"words": [None]}}]
    for change in damaged:
        path.write_text(json.dumps(whole | change))
        assert "not a reranker" in cli("combine", "--ensemble", "e").refusal


def fitted_on(*log_probs):
    lists = {"x": [(f"sound {n}", log_prob) for n, log_prob in enumerate(log_probs)]}
    return LogProbability.fit(Candidates.of(Member("a"), Split.of("test", {"x": ()}), lists), {})


def test_log_probabilities_may_be_sums_or_odd(caplog):
    assert fitted_on(-30, -45, -90)[1] == pytest.approx(fitted_on(-1, -1.5, -3)[1])
    feature, values = fitted_on(-1, -2, -3, -np.inf, 1e12, np.inf, np.nan)
    assert values[3, 0] < values[2, 0] < values[0, 0] and not values[5:].any()
    assert LogProbability.from_json(feature.to_json(), 1).scales == pytest.approx(feature.scales)
    assert not caplog.messages
    fitted_on(1.2, 1.5)
    assert "a: its log-probabilities are positive" in caplog.text
    with pytest.raises(aacsel.AacselError, match="no member has any"):
        fitted_on(np.nan, np.nan)


def test_a_files_log_probabilities_tell_which_caption_to_trust(cli):
    references, systems = made_up_pool(150, dict.fromkeys("abcd", 0.9))
    files, draw = write_pool(references, systems), random.Random(0)
    guesses = made_up_pool(150, dict.fromkeys("abcd", 0))[1]
    lists = {name: {} for name in systems}
    for scale, name in enumerate(systems, 1):
        for clip in references:
            knows = draw.random() < 0.35
            text = (systems if knows else guesses)[name][clip]
            lists[name][clip] = [(text, -scale * (0.5 if knows else 2))]
        write_lists(f"{name}.csv", lists[name])
    made = saved(cli, *files)
    assert made["features"] == ["words", "log_prob"]
    assert applies_as_chosen(cli, "combine", "--ensemble", "e")

    for name, own in lists.items():
        aacsel.write_predictions(f"{name}.csv", {clip: own[clip][0][0] for clip in own})
    blind = cli("select", *files, *GREEDY, "--json").json
    assert made["scores"]["cider_d"] > 1.2 * blind["scores"]["cider_d"]
    assert "Add the log_prob column" in cli("combine", "--ensemble", "e").refusal


@pytest.mark.parametrize(
    ("flags", "cause"),
    [("likelihood", "has no audio"), ("clap_sim", "has no audio"), ("meening", "meaning")],
)
def test_a_feature_that_cannot_be_had_is_refused(cli, flags, cause):
    files = write_pool(*made_up_pool(50, {"a": 0.7, "b": 0.7, "c": 0.7}))
    assert cause in cli("select", *files, *GREEDY, "--features", flags).refusal


@pytest.mark.slow
def test_a_reranker_listens_through_its_members_and_clap(cli):
    from aacsel.models.checkpoint import save_model
    from hub_models import clap_model

    references, systems = made_up_pool(45, {"a": 0.5, "b": 0.5, "c": 0.5, "d": 0.5})
    write_pool(references, systems)
    for seed, clip in enumerate(references):
        write_audio(Path(clip), chirp(0.4, seed))
    save_model(random_model(0), Path("a"))
    save_model(random_model(1, words=("truck", "barks")), Path("b"))
    clap_model("clap")
    listed = "".join(f'models.{name}.predictions = "{name}.csv"\n' for name in systems)
    Path("ensembles.toml").write_text(
        f'data.validation = "refs.csv"\nmetrics.clap_sim.model = "clap"\n{listed}'
        'models.a.path = "a"\nmodels.b.path = "b"\n'
    )
    made = saved(cli, "--features", "likelihood,CLAP-sim")
    assert made["features"] == ["words", "likelihood", "clap_sim"]
    stored = json.loads(Path("e.reranker.json").read_text())
    assert stored["features"]["likelihood"]["members"] == ["a", "b"]
    for command in ("select", "combine"):
        assert applies_as_chosen(cli, command, "--ensemble", "e")
