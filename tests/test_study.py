"""The study on ESC-50, at a toy size on made-up recordings, and the parts that judge it."""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest
import soundfile
from numpy.random import RandomState

import aacsel
from aacsel.builtin.readers import Esc50SceneOptions
from aacsel.examples.soundscapes.esc50 import describe, scenes
from aacsel.examples.soundscapes.esc50_words import WORDS, classes_named
from aacsel.examples.study import esc50 as project
from aacsel.examples.study.claims import Comparison, evaluate_claims
from aacsel.examples.study.naming import best_constant_cider_d, naming
from aacsel.training.recipe import read_recipe
from hub_encoders import save_encoder
from support import read_rows, shared

PITCHES = {"dog": 400, "rain": 1000, "siren": 2200, "crow": 5000}
RATE = 22_050


@pytest.fixture(scope="module")
def esc50(tmp_path_factory):
    """Each class is a beep in silence. The source recording 999 is in the folds 3 and 5."""
    folder = tmp_path_factory.mktemp('it\'s "ESC" 50')
    (folder / "meta").mkdir()
    (folder / "audio").mkdir()
    clips = [(fold, f"{fold}{hz}", kind) for fold in range(1, 6) for kind, hz in PITCHES.items()]
    rows = ["filename,fold,category,src_file"]
    for fold, source, kind in [*clips, (3, "999", "dog"), (5, "999", "rain")]:
        samples = np.zeros(5 * RATE)
        samples[fold * 9000 :][:4410] = np.sin(2 * np.pi * PITCHES[kind] / RATE * np.arange(4410))
        soundfile.write(folder / "audio" / f"{fold}-{source}-A.wav", samples / 2, RATE)
        rows.append(f"{fold}-{source}-A.wav,{fold},{kind},{source}")
    (folder / "meta/esc50.csv").write_text("\n".join(rows))
    return folder


def made(folder, folds=(5,), clips=40):
    return scenes(folder, Esc50SceneOptions("test", clips, folds=folds))


def files_of(found):
    return {path.name for scene in found for moment in scene.moments for path in moment}


def test_each_event_is_heard_in_its_own_moment_and_in_no_other(esc50):
    found = made(esc50)
    assert {scene.kind for scene in found} == {"single", "sequence", "overlapping"}
    for scene, again in zip(found, made(esc50), strict=True):
        audio = scene.clip.audio()
        assert np.array_equal(audio.samples, pickle.loads(pickle.dumps(again.clip.audio))().samples)
        tags = iter(scene.clip.tags)
        for moment, part in zip(
            scene.moments, np.split(audio.samples, len(scene.moments)), strict=True
        ):
            power = np.abs(np.fft.rfft(part)) ** 2
            hz = np.fft.rfftfreq(len(part), 1 / audio.sample_rate)
            shares = {k: power[abs(hz - at) < 50].sum() / power.sum() for k, at in PITCHES.items()}
            assert {k for k in shares if shares[k] > 0.02} == {next(tags) for _ in moment}


def test_a_source_recording_in_two_folds_is_in_no_scene(esc50):
    assert files_of(made(esc50)) == {f"5-5{hz}-A.wav" for hz in PITCHES.values()}


def test_the_real_splits_share_no_source_and_have_all_fifty_classes():
    folder = shared("data/esc50")
    source_of = {row["filename"]: row["src_file"] for row in read_rows(folder / "meta/esc50.csv")}
    splits = [made(folder, folds, 1000) for folds in ((1, 2, 3), (4,), (5,))]
    sources = [{source_of[name] for name in files_of(split)} for split in splits]
    assert len(set().union(*sources)) == sum(map(len, sources))
    assert {tag for scene in splits[2] for tag in scene.clip.tags} == set(WORDS)


def test_captions_differ_have_clothos_lengths_and_name_exactly_their_classes():
    random, classes = RandomState(0), sorted(WORDS)
    for index in range(600):
        a, b, c = random.choice(classes, 3, replace=False)
        moments = [[[a]], [[a, b]], [[a], [b], [c]], [[a], [b, c]]][index % 4]
        captions = describe(moments, 5, random)
        assert len(set(captions)) == 5
        for caption in captions:
            assert 8 <= len(caption.split()) <= 20
            assert classes_named(caption) == {kind for kinds in moments for kind in kinds}, caption


def test_naming_counts_events_and_punishes_listing_them_all(esc50):
    found = made(esc50)
    events = [tag for scene in found for tag in scene.clip.tags]
    dogs = naming({scene.clip.name: "a hound yaps" for scene in found}, found)
    assert dogs.recall == events.count("dog") / len(events)
    everything = naming({s.clip.name: "a dog a crow rain and a siren" for s in found}, found)
    assert (everything.recall, everything.precision) == (1, len(events) / (4 * len(found)))


def test_the_constant_caption_is_the_best_of_the_references(esc50):
    references = {scene.clip.name: scene.clip.captions for scene in made(esc50, clips=6)}
    systems = {text: dict.fromkeys(references, text) for c in references.values() for text in c}
    best = aacsel.score(systems, references, metrics="cider_d", resamples=0).ranked()[0]
    assert best_constant_cider_d([*references.values()]) == pytest.approx(best.scores["cider_d"])


def test_verdicts_go_by_paired_intervals():
    base = RandomState(0).uniform(0, 5, 200)
    gaps = {
        "base": 0,
        "up": 0.01,
        "noisy": np.tile([1.01, -1], 100),
        "half": np.tile([0.4, -0.6], 100),
    }
    scores = {name: {"spider": base + gap} for name, gap in gaps.items()}

    def verdict(*names, **how):
        claim = [Comparison("spider", [name], ["base"], **how) for name in names]
        return evaluate_claims({"claim": claim}, scores)[0].verdict

    assert verdict("up") == "held"
    assert verdict("noisy") == verdict("up", "noisy") == "too close to tell"
    assert verdict("up", higher=False) == verdict("base") == verdict("noisy", "half") == "not held"


def test_a_wrong_path_is_refused_before_anything_is_written(cli):
    assert "esc50.csv" in cli("demo", "study", "--esc50", "nowhere").refusal
    assert "needs --esc50" in cli("demo", "study", "--encoders").refusal
    assert not Path("study").exists()


@pytest.mark.slow
def test_the_study_of_encoders_gives_what_select_gives(cli, esc50, monkeypatch):
    size = {"validation": 40, "test": 8, "whisper_steps": 4, "max_tokens": 3}
    size |= {"whisper_training": 16, "cnn14_training": 16}
    size |= {"cnn14_tagging_steps": 2, "cnn14_finetune_steps": 4}
    monkeypatch.setattr(project, "SIZE", project.Size(**size))
    save_encoder("whisper", "whisper")
    monkeypatch.setattr(project, "WHISPER_SOURCE", str(Path("whisper").resolve()))
    outcome = cli("demo", "study", "--esc50", esc50, "--encoders")
    assert outcome.code == 0, outcome.err
    results = json.loads(Path("study/results.json").read_text())
    assert list(results["systems"]) == ["whisper", "cnn14", "reranked", "likelihood"]
    assert "Likelihoods help the reranker" in Path("study/results.md").read_text(encoding="utf-8")
    flags = ("--strategy", "greedy", "--by", "spider_fl", "--features", "likelihood", "--n-best", 3)
    chosen = cli("select", *flags, "--config", "study", "--json").json
    assert chosen["held_out"]["scores"] == results["systems"]["likelihood"]["scores"]


@pytest.mark.slow
def test_the_study_runs_resumes_and_writes_what_the_commands_give(cli, esc50, monkeypatch):
    monkeypatch.setattr(project, "SIZE", project.Size(16, 16, 16, 6, 12, 2, 2, 4, 1, max_tokens=3))
    first = cli("demo", "study", "--esc50", esc50)
    assert first.code == 0, first.err
    results = json.loads(Path("study/results.json").read_text())
    page = Path("study/results.md").read_text(encoding="utf-8")
    assert sum(not one["members"] for one in results["systems"].values()) == 10
    assert sum(name.startswith("ratio-") for name in results["systems"]) == 19 + 1
    for finding in results["findings"]:
        assert f"| {finding['claim']} | {finding['verdict']} |" in page
        assert finding["claim"] in first.out
    assert "<svg" in Path("study/figure-2.svg").read_text(encoding="utf-8")
    assert "ratio-4-1-log" in Path("study/report.html").read_text(encoding="utf-8")
    controls = {"no-pairmix", "pairmix-rl-end", "pairmix-rl-fluent"}
    assert not controls & {m for one in results["systems"].values() for m in one["members"]}

    def stage(model, name):
        return read_recipe(Path(f"study/models/{model}/recipe.toml")).stages[name]

    rewards = [stage(f"pairmix-rl-{name}", "scst") for name in ("1", "end", "fluent")]
    assert [(r.reward_end_token, r.fluency_penalty) for r in rewards] == [
        (False, 0),
        (True, 0),
        (True, 0.9),
    ]
    assert stage("pairmix-1", "pretrain").pairmix and not stage("no-pairmix", "pretrain").pairmix

    chosen = cli("select", "--ensemble", "ratio-4-1-log", "--config", "study", "--json").json
    scored = cli("score", "study/captions/ratio-4-1-log.json", "--config", "study", "--json")
    assert chosen["held_out"]["scores"] == results["systems"]["ratio-4-1-log"]["scores"]
    assert scored.json["systems"][0]["scores"] == pytest.approx(chosen["held_out"]["scores"])

    Path("study/captions/no-pairmix.json").unlink()
    again = cli("demo", "study", "--esc50", esc50, "--json")
    assert "tagging" in first.err and "tagging" not in again.err
    assert again.json["study"] == results
    assert "--esc50" in cli("demo", "study").refusal
