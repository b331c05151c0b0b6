"""`--audio` of `score` and `combine`, on a tiny random CLAP and against its own methods."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import aacsel
from aacsel.data.audio import write_audio
from aacsel.ensembles.features.confidence import AudioSimilarity, Likelihood
from caption_pools import fit_reranker, made_up_pool
from hub_models import clap_cosine, clap_model
from plugin_support import install as install
from samples import GOOD, chirp, write_systems

RATE = 48_000
SOUNDS = {name: chirp(0.3 + 0.2 * seed, seed, RATE) for seed, name in enumerate(GOOD)}
OTHER = dict(zip(GOOD, [*GOOD.values()][::-1], strict=True))
VAGUE = dict(zip(GOOD, ["a hum", "a machine is running", "wind", "it is quiet"], strict=True))
DATA = 'data.test = { reader = "manifest", path = "references.csv", audio = "clips" }'
SYSTEMS = {"good": GOOD, "vague": VAGUE, "other": OTHER}


@pytest.fixture(scope="module")
def clap(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clap")
    return folder, *clap_model(folder)


@pytest.fixture(scope="module")
def cosines(clap):
    return {
        name: {clip: clap_cosine(clap, SOUNDS[clip], text) for clip, text in said.items()}
        for name, said in SYSTEMS.items()
    }


@pytest.fixture
def heard(cli, clap):
    """The flags for these systems' audio, which lies a folder down and in another format."""
    write_systems(**SYSTEMS)
    Path("refs.csv").rename("references.csv")
    for name, sound in SOUNDS.items():
        write_audio(Path("clips/day 1", name).with_suffix(".w64"), sound, "FLOAT")
    return "--audio", "clips", "--clap-model", clap[0]


def best_by(values):
    return {clip: SYSTEMS[max(SYSTEMS, key=lambda name: values[name][clip])][clip] for clip in GOOD}


def test_the_vote_takes_the_caption_nearest_to_the_audio(cli, heard, cosines):
    vote = "combine", "good.csv", "vague.csv", "other.csv", "--utility", "clap_sim", "--json"
    expected = best_by(cosines)
    assert expected not in SYSTEMS.values()
    assert cli(*vote, *heard).json["captions"] == expected

    Path("clips/day 1/dog.w64").unlink()
    outcome = cli(*vote, *heard, "--weights", "1,1.5,1")
    assert outcome.json["captions"] == expected | {"dog.wav": VAGUE["dog.wav"]}
    assert "dog.wav: has no audio file in clips" in outcome.err


def test_a_vote_says_when_audio_is_missing_or_unused(cli, heard):
    vote = "combine", "good.csv", "vague.csv", "--utility"
    assert "with --audio" in cli(*vote, "clap_sim").refusal
    assert "no such folder" in cli(*vote, "clap_sim", "--audio", "absent").refusal
    Path("empty").mkdir()
    assert "none of the clips" in cli(*vote, "clap_sim", "--audio", "empty").refusal
    assert "The audio is not used" in cli(*vote, "cider_d", *heard).err


def write_reranked(feature, project=""):
    """The ensemble `e`, whose reranker goes by this feature alone."""
    references, systems = made_up_pool(40, dict.fromkeys(SYSTEMS, 0.7))
    fitted = replace(fit_reranker(systems, references), weights=dict.fromkeys(SYSTEMS, 1 / 3))
    replace(fitted, others=[feature], coefficients=np.array([0.0, 1.0])).write(Path("e.json"))
    models = "".join(f'models.{name}.predictions.test = "{name}.csv"\n' for name in SYSTEMS)
    ensemble = f'members = {list(SYSTEMS)}, reranker = "e.json", guard = false, n_best = 2'
    Path("ensembles.toml").write_text(f"{models}{project}\nensembles.e = {{ {ensemble} }}")


@pytest.mark.slow
def test_a_saved_reranker_hears_the_given_audio_or_else_the_projects(cli, heard, clap, cosines):
    apply = "combine", "--ensemble", "e", "--json"
    write_reranked(AudioSimilarity(clap[0].name))
    assert cli(*apply, *heard).json["captions"] == best_by(cosines)
    assert "with --audio" in cli(*apply, *heard[2:]).refusal

    write_reranked(AudioSimilarity(clap[0].name), f"{DATA}\nmetrics.clap_sim.model = '{clap[0]}'")
    assert cli(*apply).json["captions"] == best_by(cosines)


JUDGE = """
from aacsel.api import Component, hookimpl

class Judge:
    def caption(self, clips):
        return ["never to be offered" for _ in clips]

    def caption_likelihoods(self, clips, texts):
        seconds = [len(clip.samples) / clip.sample_rate for clip in clips]
        return [[-abs(len(t) / 30 - s) for t in own] for s, own in zip(seconds, texts)]

def load(path, device, options):
    return Judge()

@hookimpl
def aacsel_backends():
    return [Component("judge", "", "judging:load")]
"""


@pytest.mark.slow
def test_a_members_model_judges_the_files_captions_and_adds_none(cli, heard, install):
    install("judging", JUDGE)
    write_reranked(Likelihood(("good",)), 'models.good.backend = "judge"')
    fits = {
        name: {c: -abs(len(t) / 30 - len(SOUNDS[c].samples) / RATE) for c, t in said.items()}
        for name, said in SYSTEMS.items()
    }
    assert cli("combine", "--ensemble", "e", "--json", *heard[:2]).json["captions"] == best_by(fits)
    assert "There are no lists" in cli("caption", "good", "clips", "--samples", 2).err


def test_score_needs_only_the_audio(cli, heard, cosines):
    found = cli("score", "good.csv", "other.csv", "--metrics", "clap_sim", *heard, "--json").json
    for system in found["systems"]:
        mean = np.mean([*cosines[system["name"]].values()])
        assert system["scores"] == {"clap_sim": pytest.approx(mean, abs=1e-5)}

    given = {"metrics": "cider_d,clap_sim", "audio": "clips", "clap_model": heard[3]}
    (system,) = aacsel.score("other.csv", "references.csv", **given).systems
    assert system.per_clip["clap_sim"] == pytest.approx([*cosines["other"].values()], abs=1e-5)

    both = "compare", "good.csv", "other.csv", "--refs", "references.csv", "--by", "clap_sim"
    assert "clap_sim" in cli(*both, *heard).out


def test_a_clip_without_audio_never_lowers_a_score_unseen(cli, heard, cosines):
    score = "score", "good.csv", "--metrics", "clap_sim"
    assert "with --audio" in cli(*score).refusal
    assert "with --audio" in cli(*score, "--refs", "references.csv").refusal
    assert "The audio is not used" in cli("score", "good.csv", *heard).refusal
    Path("bare.txt").write_text("\n".join(GOOD.values()))
    assert "no clip names" in cli("score", "bare.txt", *score[2:], *heard).refusal
    Path("clips/day 1/dog.w64").unlink()
    Path("clips/day 1/car.w64").write_bytes(b"")
    assert "2 have no usable audio: 'dog.wav', 'car.wav'" in cli(*score, *heard).refusal
    (system,) = cli(*score, *heard, "--overlap", "--json").json["systems"]
    rest = np.mean([cosines["good"][clip] for clip in ("rain.wav", "bell.wav")])
    assert (system["clips"], system["scores"]["clap_sim"]) == (2, pytest.approx(rest, abs=1e-5))


def test_score_takes_a_projects_audio_and_model(cli, heard, cosines):
    Path("ensembles.toml").write_text(f"{DATA}\nmetrics.clap_sim.model = '{heard[3]}'")
    (system,) = aacsel.score("good.csv", metrics="clap_sim").systems
    assert system.per_clip["clap_sim"] == pytest.approx([*cosines["good"].values()], abs=1e-5)
