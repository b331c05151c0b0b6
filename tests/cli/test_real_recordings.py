"""`aacsel caption` on long files and untidy folders."""

import os
import tracemalloc
from pathlib import Path

import av
import numpy as np
import pytest
import soundfile

import aacsel
from aacsel.data import audio
from plugin_support import install  # noqa: F401
from support import read_rows, require

RATE = 8000
METER = """
from aacsel.api import Component, hookimpl

heard, stop_at = [], None

class Meter:
    max_seconds = 20

    def __init__(self, path, device, options):
        pass

    def caption(self, clips):
        if len(heard) == stop_at:
            raise KeyboardInterrupt
        heard.extend(len(clip.samples) for clip in clips)
        return [f"a level of {clip.samples.mean() * 100:.0f} is heard" for clip in clips]

@hookimpl
def aacsel_backends():
    return [Component("meter", "Says how loud it is.", "meter:Meter")]
"""


def steps(path, seconds):
    """Its level rises by one each ten seconds."""
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, np.arange(seconds * RATE) // (10 * RATE) % 90 / 100, RATE)


@pytest.fixture
def caption(cli, install):  # noqa: F811
    install("meter", METER)
    Path("ensembles.toml").write_text('models.m.backend = "meter"\nmodels.n.backend = "meter"')
    steps("clips/street.wav", 25)
    return lambda *words, model="m": cli("caption", model, *words)


@pytest.mark.parametrize("model", ["m", "m,n"])
def test_each_window_has_its_times_and_caption(caption, model):
    steps("clips/short.flac", 3)
    Path("clips/empty.wav").touch()
    for _ in range(2):  # Its own output in the folder may be replaced.
        outcome = caption("clips", "--window", 10, "-o", "clips/out.csv", model=model)
        assert outcome.code == 0, outcome.err
    assert "empty.wav" in outcome.err
    assert "Skipped 1 of 3 recordings" in outcome.err
    assert Path("clips/out.csv").read_text().splitlines() == [
        "file_name,start,end,caption_predicted",
        "short.flac,0.0,3.0,a level of 0 is heard",
        "street.wav,0.0,10.0,a level of 0 is heard",
        "street.wav,10.0,20.0,a level of 1 is heard",
        "street.wav,20.0,25.0,a level of 2 is heard",
    ]


@pytest.mark.parametrize("name", ["street.srt", "street.vtt"])
def test_ffmpeg_reads_the_subtitles(caption, name):
    assert caption("clips/street.wav", "--window", 10, "-o", name).code == 0
    with av.open(name) as file:
        cues = [(cue.pts, cue.duration, bytes(cue)) for cue in file.demux() if cue.size]
    times = [(0, 10_000), (10_000, 10_000), (20_000, 5000)]
    assert cues == [(*at, b"a level of %d is heard" % level) for level, at in enumerate(times)]


def test_memory_does_not_grow_with_the_recording(caption):
    peaks = []
    for seconds in (25, 1400, 3700):
        steps("long.wav", seconds)
        tracemalloc.start()
        assert len(aacsel.caption("m", "long.wav", window=10)) == -(-seconds // 10)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    # The peak varies by a batch with how far the reading threads have come.
    assert peaks[2] < min(1.6 * peaks[1], 3700 * RATE * 4 / 2)


def test_an_interrupted_recording_goes_on_from_its_window(caption):
    import meter

    words = "clips", "--window", 10, "--batch-size", 1, "-o", "out.csv"
    meter.stop_at = 2
    assert caption(*words).code == 130
    meter.stop_at = None
    assert caption(*words).code == 0
    assert meter.heard == [10 * RATE, 10 * RATE, 5 * RATE]
    assert [row["caption_predicted"][11] for row in read_rows("out.csv")] == ["0", "1", "2"]


def test_a_long_clip_is_refused_before_it_is_decoded(caption, monkeypatch):
    monkeypatch.delattr(audio._SoundFile, "blocks")
    message = caption("clips").refusal
    assert "street.wav: is 25.0 s long" in message
    assert "--window 20" in message


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--window 21", "--window is too long: the model takes at most 20 s"),
        ("--window 0", "from 0.1 to 3600"),
        ("--window nan", "--window"),
        ("-o a.srt", "Add --window"),
        ("other.wav --window 5 -o a.vtt", "for one recording, and 2 are given"),
    ],
)
def test_bad_windows_are_refused(caption, words, message):
    steps("other.wav", 1)
    assert message in caption("clips", *words.split()).refusal


def test_links_are_followed_once_and_never_upwards_and_the_rest_is_named(caption):
    for name in ("in/real/a.wav", "disk/set/b.wav", "disk/private.wav", "in/.c.wav"):
        steps(name, 1)
    links = {"in/alias": "real", "in/linked": "../disk/set", "in/up": "..", "in/real/loop": "."}
    links |= {"disk/set/out": "..", "in/gone.wav": "nowhere", "in/self": "self"}
    for link, target in links.items():
        Path(link).symlink_to(target)
    os.mkfifo("in/pipe.wav")
    Path("in/song.wma").touch()
    outcome = caption("in", "--json")
    assert list(outcome.json["captions"]) == ["linked/b.wav", "real/a.wav"]
    said = " ".join(outcome.err.split())
    for names in ("alias/, real/loop/", "linked/out/, up/", "gone.wav, pipe.wav, self", ".c.wav"):
        assert names in said
    assert "1 entry of in, as not named as audio is: song.wma" in said


def test_a_name_that_is_not_utf8_and_huge_samples_are_named_and_skipped(caption):
    steps("in/good.wav", 1)
    soundfile.write("in/huge.wav", np.full(RATE, 1e30), RATE, "FLOAT")
    try:
        Path(os.fsdecode(b"in/caf\xe9.wav")).write_bytes(Path("in/good.wav").read_bytes())
    except OSError:
        require(False, "this file system takes only UTF-8")
    outcome = caption("in", "-o", "out.csv")
    assert [row["file_name"] for row in read_rows("out.csv")] == ["good.wav"]
    assert r"caf\xe9.wav" in outcome.err
    assert "huge.wav: holds samples as large as 1e+30" in outcome.err
