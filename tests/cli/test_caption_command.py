from pathlib import Path

import numpy as np
import pytest
import soundfile

from aacsel.data.audio import write_audio
from aacsel.data.captions import read_predictions
from aacsel.models.checkpoint import save_model
from samples import chirp, random_model


@pytest.fixture
def caption(cli):
    save_model(random_model(0, 4), Path("model"))
    write_audio(Path("clips/a.wav"), chirp(2, 1))
    return lambda *words: cli("caption", *words)


def test_a_folder_of_mixed_audio_is_captioned_and_bad_files_are_counted(caption):
    stereo = np.column_stack([chirp(2, 1).samples] * 2)
    soundfile.write("clips/stereo.WAV", stereo, 16_000)
    write_audio(Path("clips/more/fast.flac"), chirp(1, 2, 96_000))
    write_audio(Path("clips/short.wav"), chirp(0.001))
    for name in ("broken.wav", "._a.wav", "notes.txt"):
        Path("clips", name).write_text("not audio")
    outcome = caption("model", "clips", "-o", "out.csv")
    captions = read_predictions("out.csv").captions
    assert list(captions) == ["a.wav", "more/fast.flac", "short.wav", "stereo.WAV"]
    assert captions["stereo.WAV"] == captions["a.wav"]
    assert "broken.wav" in outcome.err
    assert "Skipped 1 of 5" in outcome.err


def test_two_files_of_one_name_both_keep_their_caption(caption):
    write_audio(Path("other/a.wav"), chirp(4, 7))
    captions = caption("model", "clips", "other", "clips/a.wav", "--json").json["captions"]
    assert list(captions) == ["clips/a.wav", "other/a.wav"]


def test_weights_decide_between_models_joined_by_commas(caption):
    save_model(random_model(1, 4), Path("second"))
    first, second = (caption(name, "clips", "--json").json for name in ("model", "second"))
    assert first != second
    assert caption("model,second", "clips", "--weights", "1,1e-9", "--json").json == first
    assert caption("model,second", "clips", "--weights", "1e-9,1", "--json").json == second


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("absent clips", "no such model folder"),
        ("absent," * 50 + "gone clips", "absent"),
        ("clips clips", "holds no trained model"),
        ("model absent.wav", "no such file or folder"),
        ("model model", "no audio files"),
        ("model model/model.json", "The clip has no usable audio"),
        ("model clips --beam-size 0", "beam_size must be from 1"),
        ("model clips --average median", "unknown value 'median'"),
        ("model clips --n-best 4", "from 1 to the beam size, 3"),
        ("model clips --precision half", "unknown value 'half'"),
        ("clips/a.wav clips", "is audio, and the model comes first"),
        ("other.pt clips", "not a whole WavCaps checkpoint"),
        ("model clips --prompt Hm", "takes no prompt"),
        ("model clips --samples 0", "from 1 to 255"),
        ("model clips --method consensus --log-probs", "has no log-probabilities"),
        ("model clips --weights 1,2", "one weight above 0"),
        ("model clips -o model/model.json", "would be lost"),
        ("model clips/a.wav -o clips/a.wav", "is also an input"),
    ],
)
def test_bad_input_exits_2_with_the_fix(caption, words, message):
    Path("other.pt").write_text("not a model")
    assert message in caption(*words.split()).refusal


def test_an_entry_of_caption_files_does_not_hide_the_folder_of_its_name(caption):
    expected = caption("model", "clips", "--json").json
    Path("ensembles.toml").write_text('models.model.predictions = "model.csv"')
    assert caption("model", "clips", "--json").json == expected
    Path("ensembles.toml").write_text('models.model.recipe = "other.toml"')
    assert "has no weights" in caption("model", "clips").refusal


def test_only_what_has_weights_is_suggested(caption):
    Path("ensembles.toml").write_text("""
        models.trained.path = "model"
        models.written.predictions = "written.csv"
        ensembles.alone.members = ["trained"]
        ensembles.mixed.members = ["trained", "written"]
        ensembles.chosen.strategy = "all"
    """)
    assert "names: trained, alone." in " ".join(caption("clips").refusal.split())
    assert "from: trained, alone." in " ".join(caption("writen", "clips").refusal.split())
