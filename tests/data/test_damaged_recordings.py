"""Recordings that were joined, damaged, cut, streamed or mixed oddly."""

import os
from itertools import product

import av
import numpy as np
import pytest
import soundfile

from aacsel.api import AacselError, Clip, Pcm16
from aacsel.data.audio import TooLong, audio_of, duration_of, read_audio
from recordings import encode

RATE = 48_000
BARE = {"write_xing": "0", "id3v2_version": "0"}
KINDS = {
    "mp3": ("mp3", "libmp3lame", {}),
    "bare mp3": ("mp3", "libmp3lame", {"options": BARE}),
    "mp3 without tags": ("mp3", "libmp3lame", {"options": {"id3v2_version": "0"}}),
    "mp3 with end tag": ("mp3", "libmp3lame", {"options": {"write_id3v1": "1"}}),
    "aac": ("aac", "aac", {}),
    "opus": ("ogg", "libopus", {}),
    "vorbis": ("ogg", None, {}),
    "webm": ("webm", "libopus", {}),
    "live webm": ("webm", "libopus", {"options": {"live": "1"}}),
    "m4a": ("m4a", "aac", {"options": {"movflags": "faststart"}}),
    "flac": ("flac", None, {}),
    "wav": ("wav", None, {}),
}


def tone(seconds, hertz=440, rate=RATE, channels=1):
    wave = 0.3 * np.sin(np.arange(int(seconds * rate)) * 2 * np.pi * hertz / rate)
    return np.tile(wave.astype(np.float32)[:, None], channels)


def written(folder, kind, samples, rate=RATE):
    suffix, codec, how = KINDS[kind]
    if codec:
        return encode(folder / f"a.{suffix}", samples, rate, codec, **how)
    soundfile.write(folder / f"a.{suffix}", samples, rate)
    return folder / f"a.{suffix}"


def pitch(audio, start):
    """In hertz, of the half second from `start`."""
    part = audio.samples[int(start * audio.sample_rate) :][: audio.sample_rate // 2]
    return 2 * np.abs(np.fft.rfft(part)).argmax()


@pytest.mark.parametrize(("kind", "rate"), list(product(KINDS, [RATE, 24_000])))
def test_joined_files_are_read_to_the_end_even_if_the_rate_changes(tmp_path, caplog, kind, rate):
    first = written(tmp_path, kind, tone(2, 440, rate), rate).read_bytes()
    path = written(tmp_path, kind, tone(3, 1000, channels=2))
    path.write_bytes(first + path.read_bytes())
    audio = read_audio(path)
    assert audio.seconds == pytest.approx(5, abs=0.2)
    assert (pitch(audio, 1), pitch(audio, 4.3)) == (440, 1000)
    assert not caplog.messages
    if kind != "flac":
        assert duration_of(Clip("a", path)) == pytest.approx(audio.seconds, abs=0.06)


@pytest.mark.parametrize("kind", KINDS)
def test_damage_in_the_middle_costs_only_that_moment(tmp_path, kind):
    path = written(tmp_path, kind, np.r_[tone(6), tone(2, 1000)])
    data = bytearray(path.read_bytes())
    data[len(data) // 2 : len(data) // 2 + 300] = np.random.RandomState(0).bytes(300)
    path.write_bytes(data)
    audio = read_audio(path)
    assert audio.seconds == pytest.approx(8, abs=0.2)
    assert pitch(audio, 7.2) == 1000


@pytest.mark.parametrize("kind", ["m4a", "flac"])
def test_a_bad_packet_is_named(tmp_path, caplog, kind):
    path = written(tmp_path, kind, tone(4))
    with av.open(path) as file:
        packet = list(file.demux())[20]
    data = bytearray(path.read_bytes())
    data[packet.pos + 4 : packet.pos + packet.size] = b"\xfe" * (packet.size - 4)
    path.write_bytes(data)
    assert read_audio(path).seconds == pytest.approx(4, abs=0.1)
    assert caplog.messages == [f"{path}: is damaged. What can be decoded is used."]


@pytest.mark.parametrize("kind", ["mp3", "opus", "webm", "m4a", "flac"])
def test_a_cut_file_is_named_and_used(tmp_path, caplog, kind):
    path = written(tmp_path, kind, tone(8))
    read_audio(path)
    assert not caplog.messages
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    audio = read_audio(path)
    assert 2.5 < audio.seconds < 4.5
    assert duration_of(Clip("a", path)) == pytest.approx(audio.seconds, abs=0.1)
    assert len(caplog.messages) == 1
    assert caplog.messages[0].startswith(f"{path}: is cut short")


def test_sound_that_ends_before_its_video_is_not_called_cut(tmp_path, caplog):
    path = encode(tmp_path / "a.mkv", tone(2), RATE, "libopus", video=5)
    assert (round(read_audio(path).seconds), caplog.messages) == (2, [])


@pytest.mark.parametrize("suffix", ["mkv", "mp4"])
def test_the_default_track_is_heard(tmp_path, suffix):
    with av.open(str(path := tmp_path / f"a.{suffix}"), "w") as file:
        tracks = {hertz: file.add_stream("aac", RATE, layout="mono") for hertz in (440, 1000)}
        tracks[1000].disposition = av.stream.Disposition.default.value
        for hertz, track in tracks.items():
            frame = av.AudioFrame.from_ndarray(tone(1, hertz).T, "flt", "mono")
            frame.rate, frame.pts = RATE, 0
            file.mux(track.encode(frame) + track.encode())
    assert pitch(read_audio(path), 0.2) == 1000


@pytest.mark.parametrize(("riff", "size"), [(36, 0), (0, 0), (2**32 - 1, 0), (4036, 4000)])
def test_a_wav_is_read_past_a_size_that_was_never_updated(tmp_path, riff, size):
    path = written(tmp_path, "wav", tone(2))
    expected, data = read_audio(path).samples, bytearray(path.read_bytes())
    data[4:8], data[40:44] = riff.to_bytes(4, "little"), size.to_bytes(4, "little")
    path.write_bytes(data)
    assert np.array_equal(read_audio(path).samples, expected)
    assert duration_of(Clip("a", path)) == 2


def test_a_tag_after_a_wav_is_not_heard(tmp_path):
    path = written(tmp_path, "wav", tone(2))
    path.write_bytes(path.read_bytes() + b"ID3\3" + bytes(9000))
    assert read_audio(path).seconds == 2


@pytest.mark.parametrize("kind", ["wav", "mp3", "webm"])
def test_channels_that_cancel_are_heard_and_named(tmp_path, caplog, kind):
    path = written(tmp_path, kind, np.c_[tone(2), -0.9 * tone(2)])
    assert read_audio(path).samples.std() == pytest.approx(tone(2).std(), rel=0.1)
    assert [message.startswith(f"{path}: its channels cancel") for message in caplog.messages] == [
        1
    ]


def test_one_live_channel_among_many_is_still_averaged(tmp_path, caplog):
    path = written(tmp_path, "wav", np.c_[tone(1), np.zeros((RATE, 31))])
    assert read_audio(path).samples.max() == pytest.approx(0.3 / 32, rel=0.01)
    assert not caplog.messages


@pytest.mark.parametrize("scale", [1, 10, 2**15, 2**23, 2**31])
def test_floats_at_an_integer_scale_are_scaled_and_named(tmp_path, caplog, scale):
    soundfile.write(path := tmp_path / "a.wav", tone(1) * scale, RATE, "FLOAT")
    is_integer = scale > 10
    assert read_audio(path).samples.max() == pytest.approx(0.3 * (1 if is_integer else scale))
    assert (str(path) in caplog.text) == is_integer


@pytest.mark.parametrize("kind", ["wav", "flac"])
def test_mono_16_bit_files_stay_integers(tmp_path, kind):
    audio = read_audio(path := written(tmp_path, kind, tone(1)))
    assert isinstance(audio, Pcm16)
    assert np.array_equal(audio.samples, soundfile.read(path, dtype="float32")[0])
    assert np.array_equal(read_audio(path, 0.5).pcm, audio.pcm[: RATE // 2])


@pytest.mark.parametrize("kind", ["wav", "mp3"])
def test_a_clip_past_the_limit_is_refused_with_its_length(tmp_path, kind):
    clip = Clip("a", written(tmp_path, kind, tone(3)))
    assert audio_of(clip, limit=3).seconds == 3
    assert audio_of(clip, 1, limit=2).seconds == 1
    for one in (clip, Clip("made", lambda: audio_of(clip))):
        with pytest.raises(TooLong, match=r"is 3\.0 s long, and the model takes at most 2 s"):
            audio_of(one, limit=2)


@pytest.mark.parametrize("kind", KINDS)
def test_any_damage_is_read_or_refused_by_name_and_leaves_no_file_open(tmp_path, kind):
    path, random = written(tmp_path, kind, tone(0.5)), np.random.RandomState(0)
    whole, free = np.frombuffer(path.read_bytes(), "u1"), os.open(path, os.O_RDONLY)
    os.close(free)
    for _ in range(25):
        data = whole.copy()
        data[random.randint(random.choice([100, 1000, len(data)]), size=4)] = random.randint(256)
        path.write_bytes(data[: random.choice([len(data), random.randint(len(data))])].tobytes())
        try:
            assert read_audio(path, limit=60).seconds > 0
        except AacselError as error:
            assert str(path) in str(error)
    with path.open() as file:
        assert file.fileno() <= free
