import numpy as np
import pytest
import soundfile

from aacsel.api import AacselError, Audio, Clip
from aacsel.data import audio

RATE = 8000
NOISE = np.random.RandomState(0).uniform(-0.5, 0.5, (10 * RATE, 2)).astype(np.float32)


def written(path):
    soundfile.write(path, NOISE, RATE)
    return Clip(path.name, path)


@pytest.mark.parametrize("suffix", ["wav", "flac", "ogg", "mp3"])
def test_the_start_of_a_file_and_its_duration_agree_with_the_whole(tmp_path, suffix):
    clip = written(tmp_path / f"a.{suffix}")
    whole = audio.audio_of(clip)
    assert audio.duration_of(clip) == whole.seconds == 10
    start = audio.audio_of(clip, max_seconds=1.5).samples
    np.testing.assert_allclose(start, whole.samples[:12_000], atol=1e-6)
    assert len(audio.audio_of(clip, max_seconds=float("inf")).samples) == len(NOISE)


def test_generated_audio_is_measured_and_cut_too():
    clip = Clip("made", lambda: Audio(NOISE[:, 0], RATE))
    assert audio.duration_of(clip) == 10
    assert audio.audio_of(clip, max_seconds=2).seconds == 2


def test_the_start_of_a_file_past_the_limit_can_be_read(tmp_path):
    soundfile.write(tmp_path / "a.flac", np.zeros(4000 * 1000, np.int16), 1000)
    clip = Clip("a", tmp_path / "a.flac")
    assert audio.duration_of(clip) == 4000
    assert audio.audio_of(clip, max_seconds=30).seconds == 30
    with pytest.raises(AacselError, match=r"is 4000\.0 s long, and the limit is 3600 s"):
        audio.audio_of(clip)


@pytest.mark.parametrize("suffix", ["wav", "ogg"])
def test_a_file_cut_anywhere_is_refused_or_read_as_far_as_it_goes(tmp_path, suffix):
    clip = written(tmp_path / f"a.{suffix}")
    data, whole = clip.audio.read_bytes(), audio.audio_of(clip).samples
    for size in (0, 3, 20, 44, 100, 5000, len(data) // 2, len(data) - 9):
        clip.audio.write_bytes(data[:size])
        try:
            duration = audio.duration_of(clip)
        except AacselError as error:
            assert str(clip.audio) in str(error)
            continue
        found = audio.audio_of(clip)
        assert duration == found.seconds < 10
        assert np.array_equal(found.samples, whole[: len(found.samples)])


@pytest.mark.parametrize("suffix", ["wav", "aiff", "au", "w64", "rf64"])
@pytest.mark.parametrize("read", [audio.audio_of, audio.duration_of])
def test_a_file_that_is_cut_short_is_named_once_and_used(tmp_path, caplog, suffix, read):
    clip = written(tmp_path / f"a.{suffix}")
    read(clip)
    assert not caplog.messages
    clip.audio.write_bytes(clip.audio.read_bytes()[:160_000])
    read(clip), read(clip)
    assert caplog.messages == [f"{clip.audio}: is cut short. The 5.0 s that it holds are used."]


@pytest.mark.parametrize("size", [0xFFFFFFFF, 0x7FFFF000], ids=["ffmpeg", "sox"])
def test_a_wav_that_was_written_to_a_pipe_is_not_called_cut_short(tmp_path, caplog, size):
    clip = written(tmp_path / "a.wav")
    head, samples = clip.audio.read_bytes().split(b"data", 1)
    clip.audio.write_bytes(head + b"data" + size.to_bytes(4, "little") + samples[4:])
    assert (audio.duration_of(clip), caplog.messages) == (10, [])


def test_missing_audio_has_no_duration(tmp_path):
    for clip in (Clip("a"), Clip("a", tmp_path / "a.wav"), Clip("a", tmp_path)):
        with pytest.raises(AacselError):
            audio.duration_of(clip)
