from pathlib import Path

import numpy as np
import pytest
import soundfile

from aacsel.api import AacselError, Clip
from aacsel.data.audio import duration_of, read_audio
from aacsel.data.folders import audio_by_stem, read_folder
from aacsel.data.matching import match_audio
from recordings import encode
from samples import chirp

RATE = 48_000
SOUND = chirp(2, 1, RATE).samples
STEREO = np.column_stack([SOUND, SOUND / 2])


def likeness(found, sound):
    """The best correlation, within the delay that an encoder adds."""
    part = sound[: len(sound) // 2]
    best = max(found[delay : delay + len(part)] @ part for delay in (0, 1024, 1105))
    return best / (part @ part)


def test_every_format_of_libsndfile_is_found_in_a_folder_and_read(tmp_path):
    sound, kinds = chirp(1, 1, 8000).samples, soundfile.available_formats().keys() - {"RAW"}
    for kind in kinds:
        soundfile.write(tmp_path / f"a.{kind.lower()}", sound, 8000, format=kind)
    clips = read_folder(tmp_path)
    assert len(clips) == len(kinds)
    for clip in clips:
        assert likeness(read_audio(clip.audio).samples, sound) > 0.9, clip.name


@pytest.mark.parametrize(
    ("name", "codec", "how"),
    [
        ("a.m4a", "aac", {}),
        ("lossless.m4a", "alac", {}),
        ("a.aac", "aac", {}),
        ("misnamed.wav", "aac", {"kind": "mp4"}),
        ("longer video.mp4", "aac", {"video": 5}),
        ("fragments.mp4", "aac", {"options": {"frag_duration": "300000"}}),
        ("a.webm", "libopus", {}),
        ("no length.webm", "libopus", {"options": {"live": "1"}}),
        ("no length.mp3", "libmp3lame", {"options": {"write_xing": "0"}}),
    ],
)
def test_containers_give_the_mean_of_their_channels(tmp_path, name, codec, how):
    path = encode(tmp_path / name, STEREO, RATE, codec, **how)
    (clip,), whole = read_folder(tmp_path), read_audio(path)
    assert duration_of(clip) == pytest.approx(whole.seconds, abs=0.02)
    assert whole.seconds == pytest.approx(2, abs=0.05)
    assert likeness(whole.samples, SOUND) == pytest.approx(0.75, abs=0.05)
    assert np.array_equal(read_audio(path, 0.5).samples, whole.samples[: RATE // 2])


@pytest.mark.parametrize(
    ("name", "codec", "how"),
    [("a.mp4", "aac", {"video": 5, "late": 2}), ("a.webm", "libopus", {"gap": 2})],
)
def test_sound_stays_at_the_time_that_a_player_shows(tmp_path, name, codec, how):
    path = encode(tmp_path / name, STEREO, RATE, codec, **how)
    samples = read_audio(path).samples
    assert duration_of(Clip(name, path)) == pytest.approx(4, abs=0.02)
    assert len(samples) / RATE == pytest.approx(4, abs=0.01)
    assert not samples[int(1.1 * RATE) : int(1.9 * RATE)].any()
    assert samples[3 * RATE :].std() == pytest.approx(0.75 * SOUND[RATE:].std(), rel=0.05)


def test_an_mp3_of_varying_bit_rate_is_read_to_its_end_without_its_header(tmp_path):
    loud_then_quiet = np.r_[np.random.RandomState(0).uniform(-0.5, 0.5, RATE), np.zeros(9 * RATE)]
    soundfile.write(path := tmp_path / "a.mp3", loud_then_quiet, RATE)
    data = path.read_bytes()
    path.write_bytes(data[data.index(b"\xff\xfb", data.index(b"Xing")) :])
    assert read_audio(path).seconds == pytest.approx(10, abs=0.1)


def test_what_is_not_audio_is_refused_by_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    whole = encode(Path("a.m4a"), STEREO, RATE, "aac").read_bytes()
    encode(Path("mute.mp4"), STEREO[:0], RATE, "aac", video=1)
    Path("cut.m4a").write_bytes(whole[: len(whole) // 2])
    Path("playlist.m4a").write_text("ffconcat version 1.0\nfile a.m4a\n")
    Path("a.raw").write_bytes(bytes(1000))
    soundfile.write("table.mat", SOUND, RATE, format="MAT5")
    Path("table.mat").write_bytes(Path("table.mat").read_bytes().replace(b"samplerate", b"x" * 10))
    soundfile.write("huge.wav", SOUND * 1e30, RATE, "FLOAT")
    soundfile.write("overflow.wav", np.full((9, 2), 3e38), RATE, "FLOAT")
    causes = {"mute.mp4": "no sound track", "cut.m4a": "damaged", "playlist.m4a": "unknown format"}
    causes |= {"a.raw": "no rate", "table.mat": "not audio", "huge.wav": "as large as 3e.29"}
    for name, cause in (causes | {"overflow.wav": "not finite"}).items():
        with pytest.raises(AacselError, match=f"{name}: .*{cause}"):
            read_audio(Path(name))


def test_a_clip_is_its_wav_rather_than_the_video_that_it_came_from(tmp_path):
    for name in ("dog.wav", "dog.webm", "cat.mp4"):
        (tmp_path / name).touch()
    expected = {"dog": tmp_path / "dog.wav", "cat": tmp_path / "cat.mp4"}
    assert audio_by_stem(tmp_path) == match_audio(tmp_path, ["dog", "cat"]) == expected
