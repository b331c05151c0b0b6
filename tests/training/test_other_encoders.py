"""Training on a Hugging Face encoder, and on stored features."""

import json
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
import torch

from aacsel.data.captions import write_references
from aacsel.training.recipe import read_recipe
from hub_encoders import save_encoder
from runs import card, stage, stopping_at_a_checkpoint, tensors, write_data

ON_CPU = ("--device", "cpu", "--workers", 0)
WHISPER = 'pretrained_encoder = "whisper"\n[encoder]\nlayers = [1, -2]\n'
PLAIN = "pairmix = false\nspec_augment = false"
SOUNDS = ("a dog barks", "rain falls", "a bell rings")


def on_features(recipe):
    return recipe.replace('"train.csv"', '{ path = "train.csv", features = "arrays" }')


def write_arrays(clips=12):
    """A faint pattern tells each sound, under a large offset and beside one loud channel."""
    random = np.random.RandomState(0)
    Path("arrays").mkdir()
    for index in range(clips):
        array = 50 + random.normal(0, 0.002, (3 + index % 4, 6))
        array[:, index % 3] += 0.02
        array[:, -1] = random.normal(0, 0.3, len(array))
        if index % 2:
            np.save(f"arrays/train-{index}.npy", array)
        else:
            safetensors.numpy.save_file({"x": array}, f"arrays/train-{index}.safetensors")
    return {f"train-{index}.wav": [SOUNDS[index % 3]] for index in range(clips)}


def train(cli, name, recipe, *flags):
    Path(f"{name}.toml").write_text(recipe)
    outcome = cli("train", f"{name}.toml", *ON_CPU, *flags)
    assert outcome.code == 0, outcome.err
    return outcome


def refusal(cli, recipe):
    Path("bad.toml").write_text(recipe)
    message = cli("train", "bad.toml", *ON_CPU).refusal
    assert not Path("bad").exists()
    return " ".join(message.split())


def encoder_weights(folder):
    return torch.cat([t.flatten() for n, t in tensors(folder).items() if n.startswith("encoder.")])


def test_a_model_learns_from_stored_features_and_captions_them(cli):
    references = write_arrays()
    write_references(Path("train.csv"), references | {"train-12.wav": ["x"], "train-13.wav": ["x"]})
    np.save("arrays/train-12.npy", np.zeros((4, 5)))
    np.save("arrays/train-13.npy", np.array([{}]), allow_pickle=True)
    recipe = 'overlap = "warn"\n' + on_features(
        stage("finetune", 'validation = "train.csv"\nvalidate_every = 99', 60, 3e-3)
    )
    notes = " ".join(train(cli, "m", recipe).err.split())
    assert "train-12.npy: has the shape [4, 5], where [steps, 6]" in notes
    assert "train-13.npy: not a whole array" in notes and "skipped 2 of 14" in notes
    captions = cli("caption", "m", "arrays", "--json").json["captions"]
    said = {Path(name).stem: text for name, text in captions.items() if text}
    assert said == {Path(name).stem: text for name, (text,) in references.items()}

    write_data("audio", 1)
    assert "no stored features" in cli("caption", "m", "audio-0.wav").refusal
    more = 'init = "m"\n[finetune]\ndata = "audio.csv"'
    assert "gives no stored features" in refusal(cli, more)
    assert "no encoder to give" in refusal(cli, more.replace("init", "pretrained_encoder"))


def test_an_encoder_is_frozen_or_trained_and_can_be_handed_on(cli):
    write_data(clips=5)
    save_encoder("whisper", "whisper")
    train(cli, "frozen", WHISPER + stage("pretrain", "freeze_encoder = true", 1))
    train(cli, "trained", WHISPER + stage("pretrain", steps=1))
    train(cli, "next", 'pretrained_encoder = "trained"\n' + stage("finetune", steps=1))
    published = tensors("whisper")["model.encoder.conv1.weight"]
    assert torch.equal(tensors("frozen")["encoder.network.conv1.weight"], published)
    assert not torch.equal(tensors("trained")["encoder.network.conv1.weight"], published)
    assert torch.equal(encoder_weights("next"), encoder_weights("trained"))
    assert card("next")["encoder"]["layers"] == [1, 2]
    assert not [name for name in tensors("next") if "network.layers.2" in name]


@pytest.mark.parametrize("kind", ["whisper", "wav2vec2", "ast", "clap", "features"])
def test_a_stopped_run_ends_with_the_weights_of_an_unbroken_one(cli, monkeypatch, kind):
    write_data(clips=2)
    if kind == "features":
        write_arrays(2)
        recipe = "[encoder]\npool = 2\n" + on_features(stage("pretrain", PLAIN, 2))
    else:
        save_encoder(kind, kind)
        stripes = f"spec_augment = {str(kind != 'wav2vec2').lower()}"
        recipe = f'pretrained_encoder = "{kind}"\n' + stage("pretrain", stripes, 2)
    train(cli, "unbroken", recipe)
    with stopping_at_a_checkpoint(monkeypatch):
        cli("train", "unbroken.toml", "-o", "stopped", "--checkpoint-steps", 1, *ON_CPU)
    assert "goes on after step 1 of 2" in train(cli, "stopped", recipe).err
    assert card("stopped")["weights_sha256"] == card("unbroken")["weights_sha256"]


def test_the_three_kinds_of_encoder_share_a_project_and_a_search(cli):
    write_data(clips=4)
    write_arrays(4)
    save_encoder("whisper", "whisper")
    short = stage("finetune", steps=1)
    recipes = {"cnn": short, "hub": WHISPER + short, "arrays-in": on_features(short)}
    recipes["rl"] = 'init = "arrays-in"\n' + on_features(stage("scst", "max_tokens = 3", 1))
    project = '[data]\nvalidation = { path = "train.csv", features = "arrays" }\n'
    project += '[decoding]\nmax_tokens = 3\n[ensembles.all]\nstrategy = "all"\n'
    for name, recipe in recipes.items():
        Path(f"{name}.toml").write_text('overlap = "warn"\n' + recipe)
        project += f'[models.{name}]\npath = "{name}"\nrecipe = "{name}.toml"\n'
    Path("ensembles.toml").write_text(project)
    outcome = cli("train", *ON_CPU)
    assert outcome.code == 0, outcome.err
    chosen = cli("select", "--ensemble", "all", "--json").json
    assert (sorted(chosen["members"]), chosen["method"]) == (sorted(recipes), "token-level")


def test_a_dry_run_times_stored_features_and_warns_of_long_arrays(cli, monkeypatch):
    monkeypatch.setattr("aacsel.training.dry_run._MAX_TIMED_STEPS", 1)
    write_references(Path("train.csv"), write_arrays(3))
    np.save("arrays/train-1.npy", np.ones((1025, 6)))
    recipe = on_features(stage("finetune", steps=1))
    assert train(cli, "m", recipe, "--dry-run", "--json").json["stages"][0]["clips"] == 3
    assert "1 of its 3 arrays have more" in " ".join(train(cli, "m", recipe).err.split())
    assert "have more" not in train(cli, "pooled", "[encoder]\npool = 2\n" + recipe).err


def test_what_cannot_apply_is_refused_by_name(cli):
    write_references(Path("train.csv"), write_arrays(4))
    save_encoder("wav2vec2", "waves")
    waves, finetune = 'pretrained_encoder = "waves"\n', stage("finetune")
    for recipe, message in [
        (on_features(stage("pretrain")), "set pairmix = false and spec_augment = false"),
        (on_features(stage("pretrain", "spec_augment = false")), "pairmix cannot apply to stored"),
        (on_features(stage("tagging") + finetune), "[tagging] trains an encoder"),
        (on_features("[encoder]\nlayers = [1]\n" + finetune), "layers does not apply to stored"),
        (waves + stage("pretrain"), ": spec_augment cannot apply to a wav2vec2 encoder"),
        (waves + "[encoder]\nmels = 32\n" + finetune, "mels does not apply"),
        (waves + on_features(finetune), "gives only stored features"),
        ("[encoder]\npool = 2\n" + finetune, "pool does not apply to CNN14"),
    ]:
        assert message in refusal(cli, recipe)
    for file in Path("arrays").iterdir():
        file.unlink()
    for index in range(4):
        np.save(f"arrays/train-{index}.npy", np.ones((6, 3 + index)))
    assert "may be transposed" in refusal(cli, on_features(finetune))


def test_a_name_is_the_hubs_only_where_it_is_nothing_here(tmp_path):
    (tmp_path / "own/weights").mkdir(parents=True)

    def source(written):
        recipe = tmp_path / "r.toml"
        recipe.write_text(f"pretrained_encoder = {json.dumps(written)}\n" + stage("finetune"))
        return read_recipe(recipe).start.pretrained_encoder

    for name in ("openai/whisper-tiny", "MIT/ast-finetuned-audioset-10-10-0.4593"):
        assert source(name) == name
    for path in ("own/weights", "own/cnn14.pth", "./own/absent", "a/b/c", "own/panns-cnn14-32k"):
        assert source(path) == tmp_path / path
