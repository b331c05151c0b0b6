from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import soundfile

from aacsel.api import AacselError, Clip
from aacsel.data import audio, containers, windows
from aacsel.data.provenance import Captions, Window
from aacsel.data.subtitles import subtitle_text
from recordings import encode

RATE = 8000
NOISE = np.random.RandomState(0).uniform(-0.5, 0.5, (10 * RATE, 1)).astype(np.float32)


@pytest.fixture
def cut(monkeypatch):
    monkeypatch.setattr(audio, "_SAMPLES_AT_ONCE", 14_000)
    monkeypatch.setattr(containers, "_FRAMES_AT_ONCE", 7000)
    monkeypatch.setattr(windows, "_KEPT_WINDOWS", 2)
    return lambda path, seconds: windows.in_windows([Clip(path.name, path)], seconds)


@pytest.mark.parametrize("suffix", ["wav", "flac", "ogg", "m4a", "aac"])
def test_windows_in_any_order_are_the_slices_of_the_whole(tmp_path, cut, suffix):
    path, random = tmp_path / f"a.{suffix}", np.random.RandomState(0)
    if suffix in ("m4a", "aac"):
        encode(path, NOISE, RATE, "aac")
    else:
        soundfile.write(path, NOISE, RATE)
    whole = audio.read_audio(path).samples
    for seconds in (0.7, 2.875, 4, 60):
        parts = list(cut(path, seconds).items())
        assert np.array_equal(np.concatenate([clip.audio().samples for clip, _ in parts]), whole)
        for clip, window in (parts[index] for index in random.permutation(len(parts))):
            expected = whole[round(window.start * RATE) : round(window.end * RATE)]
            assert np.array_equal(clip.audio().samples, expected)


@pytest.mark.parametrize(
    ("length", "times"),
    [(0.01, ["0,0.01"]), (4.05, ["0,2", "2,4.05"]), (2, ["0,2"]), (2.1, ["0,2", "2,2.1"])],
)
def test_a_sliver_at_the_end_gets_no_window_of_its_own(tmp_path, cut, length, times):
    soundfile.write(tmp_path / "a.wav", NOISE[: round(length * RATE)], RATE)
    assert [clip.name for clip in cut(tmp_path / "a.wav", 2)] == [f"a.wav#t={t}" for t in times]


def test_threads_get_the_right_windows_from_one_pass(tmp_path, monkeypatch):
    monkeypatch.setattr(containers, "_FRAMES_AT_ONCE", 2000)
    path = encode(tmp_path / "a.m4a", NOISE, RATE, "aac")
    whole, clips = audio.read_audio(path), list(windows.in_windows([Clip("a", path)], 0.5))
    clips[0].audio()
    path.unlink()  # A second pass would fail.
    with ThreadPoolExecutor(6) as pool:
        found = list(pool.map(audio.audio_of, clips))
    assert np.array_equal(np.concatenate([one.samples for one in found]), whole.samples)


def test_a_quiet_window_is_scaled_like_the_rest_of_its_file(tmp_path, cut):
    samples = NOISE[:, 0] * np.repeat([2**2, 2**15], 5 * RATE)
    soundfile.write(tmp_path / "a.wav", samples, RATE, "FLOAT")
    found = [clip.audio().samples for clip in cut(tmp_path / "a.wav", 2)]
    np.testing.assert_allclose(np.concatenate(found), samples / 2**15)


def test_a_bad_sample_costs_only_its_window(tmp_path, cut):
    samples = NOISE.copy()
    samples[5 * RATE] = 1e30
    soundfile.write(tmp_path / "a.wav", samples, RATE, "FLOAT")
    first, second, third = cut(tmp_path / "a.wav", 4)
    with pytest.raises(AacselError, match=r"a\.wav from 4 s: holds samples as large"):
        second.audio()
    assert [clip.audio().seconds for clip in (third, first)] == [2, 4]


def test_subtitles_keep_text_as_text_and_leave_out_empty_cues():
    texts = {"a": "<b>rain</b> -->\n\nwind & {hail}", "b": " ", "c": "a dog"}
    times = {"a": (0, 0.5), "b": (0.5, 1), "c": (3599.999, 36_061.25)}
    captions = Captions(texts, windows={key: Window("a.wav", *times[key]) for key in texts})
    assert subtitle_text(captions, "a.VTT") == (
        "WEBVTT\n\n00:00:00.000 --> 00:00:00.500\n&lt;b&gt;rain&lt;/b&gt; --&gt; wind &amp; {hail}"
        "\n\n00:59:59.999 --> 10:01:01.250\na dog\n\n"
    )
    first, second, _ = subtitle_text(captions, "a.srt").split("\n\n")
    assert not set("<>{}") & set(first.splitlines()[2])
    assert second == "2\n00:59:59,999 --> 10:01:01,250\na dog"
