from pathlib import Path

import numpy as np
import pytest
import soundfile
import torch
from matplotlib.image import imread

from aacsel.models.encoders.cnn14 import Cnn14
from aacsel.models.sizes import PRESETS
from aacsel.training import augment
from aacsel.training.stages import SpecAugment

RATE = 32_000
CAPTIONS = {"a.wav": "A dog barks.", "b.wav": "A car passes $x_^$!", "c.wav": "The wind blows 吹"}


@pytest.fixture
def manifest(tmp_path):
    for number, name in enumerate(CAPTIONS, 1):
        noise = np.random.RandomState(number).uniform(-0.9, 0.9, number * RATE // 2)
        soundfile.write(tmp_path / name, noise, RATE, subtype="FLOAT")
    (tmp_path / "broken.wav").write_text("no audio")
    rows = [*CAPTIONS.items(), ("broken.wav", "Rain."), ("absent.wav", "Rain.")]
    text = "file_name,caption\n" + "".join(f"{name},{caption}\n" for name, caption in rows)
    (tmp_path / "m.csv").write_text(text, encoding="utf-8")
    return "m.csv"


@pytest.mark.slow
def test_the_files_are_the_papers_mixtures_of_the_users_clips(cli, manifest):
    outcome = cli("augment", manifest, "--synonyms", "builtin", "--json")
    clips = {clip["name"]: clip for clip in outcome.json["clips"]}
    assert clips.keys() == CAPTIONS.keys()
    assert "broken.wav" in outcome.err
    assert sum(bool(clip["with_synonym"]) for clip in clips.values()) == 2
    mixtures = [clip["pairmix"] for clip in clips.values() if clip["pairmix"]]
    assert len(mixtures) == 2
    for mixture in mixtures:
        assert mixture["caption"] == " ".join(clips[name]["caption"] for name in mixture["clips"])
        short, long = sorted((soundfile.read(name)[0] for name in mixture["clips"]), key=len)
        long[: len(short)] += short
        np.testing.assert_allclose(soundfile.read(mixture["audio"])[0], long / 2, atol=1e-6)
    assert all(imread(clip["picture"]).std() > 0.1 for clip in clips.values())


def test_a_recipe_brings_its_settings_and_a_new_preview_replaces_the_old(cli, manifest):
    Path("r.toml").write_text(
        '[pretrain]\ndata = "m.csv"\nspec_augment = false\nmax_seconds = 0.25\n'
        'pairmix = { clips = 3, share = 0.3, joiner = " and " }\n'
    )
    document = cli("augment", "r.toml", "--json").json
    [mixture] = [clip["pairmix"] for clip in document["clips"] if clip["pairmix"]]
    assert (len(mixture["clips"]), mixture["caption"].count(" and ")) == (3, 2)
    assert soundfile.info(mixture["audio"]).frames == 16_000 // 4
    assert document["settings"]["synonyms"] is None

    Path("aacsel-augment/notes.txt").write_text("mine")
    assert "SpecAugment  off" in cli("augment", "r.toml", "b.wav").out
    left = {path.name for path in Path("aacsel-augment").iterdir()}
    assert left == {"01-original.wav", "01.png", "preview.json", "notes.txt"}


def test_captions_without_audio_still_show_synonyms(cli):
    Path("m.csv").write_text("file_name,caption\nx,An engine idles.\ny,It hums.\n")
    outcome = cli("augment", "m.csv", "--synonyms", "builtin")
    assert "synonym  [a motor] idles" in outcome.out
    assert "only synonyms are shown" in outcome.err


def test_bad_input_is_refused_and_loses_nothing(cli, manifest):
    Path("photos").mkdir()
    Path("photos/01.png").write_text("mine")
    assert "no earlier preview" in cli("augment", manifest, "-o", "photos").refusal
    assert Path("photos/01.png").read_text() == "mine"
    assert "--clips" in cli("augment", manifest, "--clips", 0).refusal
    assert "'wordnet'" in cli("augment", manifest, "--synonyms", "wordnt").refusal
    assert "usable audio" in cli("augment", "broken.wav", "--synonyms", "builtin").refusal
    assert "Name audio files" in cli("augment").refusal
    assert not Path("aacsel-augment").exists()


def test_the_spectrograms_are_what_the_encoder_is_given():
    size = PRESETS["tiny"][0]
    torch.manual_seed(0)
    waves, given = [torch.randn(16_000), 0.1 * torch.randn(24_000)], []
    Cnn14(size).train()(waves, lambda spectrogram: given.append(spectrogram) or spectrogram)
    settings = augment.Augmentations(None, SpecAugment(), None, size)
    for result, expected in zip(
        augment.augment_audio(waves, ["", ""], settings, 0), given, strict=True
    ):
        torch.testing.assert_close(result.before, expected, atol=1e-4, rtol=0)
        kept = result.masked != 0
        assert not kept.all()
        assert torch.equal(result.masked[kept], result.before[kept])
