"""The most clips a second that the host can hand to a device, however fast that is.

    python benchmarks/host.py [AUDIO_FOLDER] [--clips 1000]

It captions WAV files with the device's work replaced by nothing. What is left is all that the host
does for a clip: reading, sorting, batching, keying, a search of 14 steps over a tiny table, the
fluency guard, and the cache of finished captions. The peer is one thread that reads each file as
floats, hashes it and resamples it, which a loop does that prepares its clips for the device.
A folder's files are used in turn until there are enough. Without one, the audio is generated.
"""

import argparse
import hashlib
import itertools
import os
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from statistics import median

import soundfile
import torch
import torchaudio
from random_models import OPTIONS, RATE, generated_clips

from aacsel.api import Clip
from aacsel.data.folders import read_folder
from aacsel.data.split import Split
from aacsel.decoding.captioning import candidate_lists
from aacsel.support.cache import Cache

WORDS = "rain falls on a roof while birds sing and the wind blows in trees".split()  # noqa: SIM905
PEER_CLIPS = 100


class NoWork:
    """A step model, with its vocabulary and its hypotheses, that always says the same."""

    fingerprint, end_token, size = "no work", 0, 0

    def __init__(self):
        self.vocabulary, self._table = self, (20 * torch.eye(len(WORDS) + 1)).log_softmax(dim=1)

    def decode(self, tokens):
        return " ".join(WORDS[token - 1] for token in tokens)

    def start(self, clips):
        self._rows, self._length = len(clips), 1
        return self

    def next_log_probs(self):
        return self._table[self._length % len(self._table)].expand(self._rows, -1)

    def extend(self, rows, tokens):
        self._rows, self._length = len(rows), self._length + 1


def peer(clips, _):
    for clip in clips:
        samples, rate = soundfile.read(clip.audio, dtype="float32", always_2d=True)
        hashlib.sha256(samples := samples.mean(axis=1)).digest()
        torchaudio.functional.resample(torch.from_numpy(samples), rate, RATE)


def ours(clips, repeat):
    options = replace(OPTIONS, guard=True, cache_features=True, max_tokens=30)
    split = Split("host", clips, Cache("captions", 1, 2**30))
    assert len(candidate_lists(NoWork, split, options, identity=[repeat])) == len(clips)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("audio", type=Path, nargs="?", help="A folder, such as Clotho's.")
    parser.add_argument("--clips", type=int, default=1000)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as home:
        os.environ["AACSEL_HOME"] = home
        files = (
            read_folder(arguments.audio) if arguments.audio else generated_clips(200, Path(home))
        )
        in_turn = zip(range(arguments.clips), itertools.cycle(files))
        clips = [Clip(str(number), clip.audio) for number, clip in in_turn]
        speeds = {peer: [], ours: []}
        for repeat in range(4):
            for run, some in ((peer, clips[:PEER_CLIPS]), (ours, clips)):
                start = time.perf_counter()
                run(some, repeat)
                speeds[run].append(len(some) / (time.perf_counter() - start))
    slow, fast = (median(found[1:]) for found in speeds.values())  # The first is a warm-up.
    print(f"one thread {slow:.0f} clips/s, aacsel {fast:.0f} clips/s: {fast / slow:.1f}x")


if __name__ == "__main__":
    main()
