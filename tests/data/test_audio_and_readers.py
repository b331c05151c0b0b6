from types import SimpleNamespace

import numpy as np
import pytest
import soundfile

from aacsel.api import AacselError, Clip
from aacsel.data import audio
from aacsel.data.sources import DataSource
from aacsel.decoding.options import DecodingOptions
from samples import chirp, listed
from support import shared


def read(setting):
    return DataSource.from_setting(setting, "data").read()


def test_channels_are_averaged(tmp_path):
    channels = np.random.RandomState(0).uniform(-1, 1, (500, 6)).astype(np.float32)
    soundfile.write(tmp_path / "a.wav", channels, 22_050, subtype="FLOAT")
    found = audio.read_audio(tmp_path / "a.wav")
    assert found.sample_rate == 22_050
    np.testing.assert_allclose(found.samples, channels.mean(axis=1), atol=1e-6)


def test_bad_clips_are_named_skipped_and_counted(tmp_path, caplog):
    audio.write_audio(tmp_path / "good.flac", chirp(3))
    (tmp_path / "cut.flac").write_bytes((tmp_path / "good.flac").read_bytes()[:90])
    (tmp_path / "zero.wav").touch()
    soundfile.write(tmp_path / "silent.wav", np.zeros(0), 8000)
    soundfile.write(tmp_path / "nan.wav", np.full(9, np.nan), 8000, subtype="FLOAT")
    audio.write_audio(tmp_path / "long.wav", chirp(6))
    clips = [*read(tmp_path), Clip("absent.wav")]
    model = SimpleNamespace(max_seconds=5, caption=lambda sounds: ["a chirp"] * len(sounds))
    assert list(listed(model, clips, DecodingOptions())) == ["good.flac"]
    for name in ("cut.flac", "zero.wav", "silent.wav", "nan.wav", "long.wav", "absent", "6 of 7"):
        assert name in caplog.text


def test_a_manifest_finds_audio_beside_it_or_in_a_named_folder(tmp_path):
    audio.write_audio(tmp_path / "wavs/a.flac", chirp(0.1))
    (tmp_path / "m.csv").write_text(
        "audio,caption,tags\nwavs/a.flac,Rain.,wet;calm\nb.wav,Wind.,\n"
    )
    (tmp_path / "n.jsonl").write_text('{"file_name": "a.wav", "captions": ["Rain.", "Drops."]}\n')
    assert read(tmp_path / "m.csv") == [
        Clip("wavs/a.flac", tmp_path / "wavs/a.flac", ("Rain.",), ("wet", "calm")),
        Clip("b.wav", None, ("Wind.",)),
    ]
    assert read({"path": tmp_path / "n.jsonl", "audio": tmp_path / "wavs"}) == [
        Clip("a.wav", tmp_path / "wavs/a.flac", ("Rain.", "Drops."))
    ]


def test_clotho_by_split_or_by_caption_file():
    folder = shared("data/clotho-20")
    clips = read({"path": folder, "split": ["development", "validation", "evaluation"]})
    assert len(clips) == 20
    assert all(clip.audio.name == clip.name and len(clip.captions) == 5 for clip in clips)
    assert read(folder / "clotho_captions_validation.csv") == clips[1:6]
    with pytest.raises(AacselError, match="Did you mean 'evaluation'"):
        read({"path": folder, "split": "evaluaton"})


def test_soundscapes_are_repeatable_varied_and_differ_by_split():
    def generate(split):
        return read({"reader": "soundscapes", "split": split, "clips": 60})

    clips, again, other = generate("a"), generate("a"), generate("b")
    assert [clip.captions for clip in clips] == [clip.captions for clip in again]
    assert np.array_equal(clips[7].audio().samples, again[7].audio().samples)
    assert not {clip.captions for clip in clips} & {clip.captions for clip in other}
    assert len({caption for clip in clips for caption in clip.captions}) > 270
    assert {len(clip.tags) for clip in clips} == {1, 2, 3}
    assert audio.duration_of(clips[7]) == clips[7].audio().seconds
    assert all(0.02 < np.abs(clip.audio().samples).max() < 1 for clip in clips)
