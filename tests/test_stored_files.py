"""What users stored with an earlier release must open with the same meaning."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile

import aacsel

STORED = Path(__file__).with_name("stored")
# In project-2, each of these won against a clean caption. The guard keeps them out.
BROKEN = {
    "a dog barks while a dog barks in the background",
    "a sneeze followed by a sneeze",
    "birds are chirping and a bird is in the background",
}
_SHORT = 'data = "train.csv"\nsteps = 1\n'
_ENCODER = "[encoder]\nchannels = [4, 4, 8, 8, 8, 8]\n"
ON_CPU = ("--device", "cpu", "--workers", 0)


def read(path):
    return json.loads(Path(path).read_text(encoding="utf-8"))


def unpack(folder, to="."):
    shutil.copytree(STORED / folder, to, dirs_exist_ok=True)


def write_validation_audio():
    Path("audio").mkdir()
    for clip in aacsel.read_clips({"reader": "soundscapes", "split": "validation", "clips": 8}):
        audio = aacsel.audio_of(clip)
        soundfile.write(Path("audio", clip.name), audio.samples, audio.sample_rate)


def write_training_data():
    """The stored runs' data. Their folders' names depend on every byte of it."""
    things = ("dog", "engine", "bird", "car", "clock")
    actions = ("hums", "rattles loudly in the distance", "makes a noise")
    random, rows = np.random.RandomState(0), ["file_name,caption_1,caption_2"]
    for index in range(10):
        samples = random.randint(-64, 64, 12_000 + 2_500 * index) / 128
        soundfile.write(f"train-{index}.wav", samples.astype(np.float32), 16_000)
        captions = [f"A {things[index % 5]} {actions[(index + n) % 3]}." for n in (0, 1)]
        rows.append(",".join([f"train-{index}.wav", *captions]))
    Path("train.csv").write_text("\n".join(rows) + "\n")


def stage_folders(model):
    return sorted(path.parent.name for path in Path(model).glob("checkpoints/*/step-*"))


def as_far_as(now, then):
    """`now`, without the keys that are newer than `then`."""
    if isinstance(then, dict):
        return {key: as_far_as(now[key], value) for key, value in then.items()}
    if isinstance(then, list):
        return [as_far_as(*pair) for pair in zip(now, then, strict=True)]
    return now


def test_a_model_folder_gives_the_captions_that_it_gave(cli):
    unpack("project-1")
    write_validation_audio()
    captions = cli("caption", "trained", "audio", "--no-guard", "--json").json["captions"]
    assert captions == read("trained.json")["captions"]


@pytest.mark.parametrize("model", ["model", "checkpoint.pt"])
def test_a_wavcaps_model_gives_the_captions_that_it_gave(cli, model):
    unpack("model-2")
    write_validation_audio()
    captions = cli("caption", model, "audio", "--no-guard", "--json").json["captions"]
    assert captions == read("captions.json")


@pytest.mark.parametrize("name", ["best-two", "saved"])
def test_an_ensemble_has_the_members_and_scores_that_it_had(cli, name):
    unpack("project-1")
    then = read("selections.json")[name]
    now = cli("select", "--ensemble", name, "--json").json
    assert (now["members"], now["method"]) == (then["members"], then["method"])
    assert now["weights"] == pytest.approx(then["weights"])
    assert as_far_as(now["scores"], then["scores"]) == pytest.approx(then["scores"])


@pytest.mark.parametrize("name", ["reranked", "vote"])
def test_a_guarded_ensemble_gives_the_fluent_captions_that_it_gave(cli, name):
    unpack("project-2")
    with Path("ensembles.toml").open("a") as project:
        project.write('guard_by = "fer"\n[decoding]\nguard_by = "broken"\n')
    then = read("selections.json")[name]
    now = cli("select", "--ensemble", name, "--json").json
    for key in ("members", "method", "guard", "reranked"):
        assert now[key] == then[key], key
    assert now["weights"] == pytest.approx(then["weights"])
    files = [f"{member}=validation/{member}.csv" for member in then["members"]]
    for split, given in (("test", []), ("validation", files)):
        captions = cli("combine", "--ensemble", name, *given, "--json").json["captions"]
        assert {text for clip, text in then[split].items() if captions[clip] != text} == BROKEN
        assert not BROKEN & set(captions.values())


def test_an_ensemble_for_meaning_gives_the_captions_that_it_gave(cli):
    unpack("project-3")
    assert read("meaning.reranker.json")["format"] == 2
    assert cli("combine", "--ensemble", "meaning", "--json").json["captions"] == read(
        "captions.json"
    )


def test_an_ensemble_for_coverage_gives_the_captions_that_it_gave(cli):
    unpack("project-4")
    assert read("sounds.reranker.json")["format"] == 3
    now = cli("combine", "--ensemble", "sounds", "--json").json["captions"]
    # A new word in the list of sounds may turn a near tie.
    assert len(read("captions.json").items() - now.items()) <= 1


def test_a_recipe_keeps_its_settings(cli):
    unpack("project-1")
    then = read("model/model.json")["recipe"]
    for stage in ("tagging", "finetune", "scst"):
        then[stage]["steps"] = 1
    del then["scst"]["samples"], then["scst"]["baseline"]  # It leaves them to the defaults.
    outcome = cli("train", "model/recipe.toml", "-o", "again", "--steps", 1, *ON_CPU)
    assert outcome.code == 0, outcome.err
    assert as_far_as(read("again/model.json")["recipe"], then) == then


def test_a_model_can_be_trained_on(cli):
    unpack("project-1")
    data = '{ reader = "soundscapes", split = "more", clips = 2 }'
    Path("more.toml").write_text(f'init = "model"\n[finetune]\ndata = {data}\n')
    assert cli("train", "more.toml", *ON_CPU).code == 0
    assert read("more/model.json")["vocabulary"] == read("model/model.json")["vocabulary"]


def test_a_checkpoint_goes_on(cli):
    unpack("run-1", "run")
    write_training_data()
    assert "goes on after step 2 of 4" in cli("train", "run", *ON_CPU).err
    # The mean over the four steps of a run that was not stopped.
    loss = read("run/model.json")["training"]["pretrain"]["loss"]
    assert loss == pytest.approx(5.91477, abs=1e-4)


def test_a_run_whose_defaults_have_changed_keeps_the_other_stages_and_names_its_checkpoint(cli):
    unpack("run-2", "run")
    write_training_data()
    outcome = cli("train", "run", *ON_CPU)
    assert outcome.code == 0, outcome.err
    stopped = "run/checkpoints/scst-133e0c16d34e/step-1"
    assert f'init = "{stopped}"' in outcome.err
    assert cli("train", "train.csv", "--init", stopped, "-o", "on", "--steps", 1, *ON_CPU).code == 0
    for stage in ("tagging", "pretrain"):
        assert f"{stage} of run is taken from" in outcome.err
