"""Time captioning on a CPU at full size as ratios to plain PyTorch with `generate`, in one run.

    python benchmarks/decoding.py [AUDIO_FOLDER] [--short] [--int8]

The models are a full CNN14 with random weights and facebook/bart-base: five members that share the
encoder and differ in the rest. Every caption has 14 tokens, about Clotho's mean, at beam 3.
Without a folder it needs no file and no network: the audio is generated, with Clotho's rate and
lengths, and the BART has bart-base's sizes and random weights.

The baseline runs CNN14 on one clip at a time, since a padded batch is slower on a CPU and changes
the features, and then `generate` on all clips at once, with a mask. It uses aacsel's resampler, so
that the captions can be compared. Both sides read and resample the audio within their time, and
neither loads weights within it. Each figure is the median of interleaved repeats after a warm-up.
The feature cache is empty, except where a row says otherwise. It exits with 1 if the captions in
float32 differ from the baseline's.
"""

import argparse
import os
import shutil
import tempfile
import time
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import median

import random_models
import torch
from random_models import MEMBERS, OPTIONS, RATE, PlainCnn14, generate, generated_clips
from torch.nn.utils.rnn import pad_sequence

from aacsel.data.audio import audio_of
from aacsel.data.folders import read_folder
from aacsel.data.resampling import waveform
from aacsel.decoding.captioning import caption_clips, joined


@torch.inference_mode()
def baseline(cnn14, model, clips):
    features = [cnn14(waveform(audio_of(clip), RATE)[None])[0] for clip in clips]
    mask = pad_sequence([torch.ones(len(clip)) for clip in features], True)
    texts = generate(model, pad_sequence(features, True), mask)
    return {clip.name: text for clip, text in zip(clips, texts, strict=True)}


def compare(arguments, clips, home):
    published = "facebook/bart-base" if arguments.audio else None
    members = list(random_models.members(clips, "base", "cpu", published))
    cnn14 = PlainCnn14(members[0].encoder).eval()
    ensemble = joined(members, [1] * MEMBERS, OPTIONS)
    clock = time.process_time if arguments.cpu_time else time.perf_counter

    def ours(model, clips, precision="float32", cached=False):
        if not cached:
            shutil.rmtree(home / "cache", ignore_errors=True)
        return caption_clips(model, clips, replace(OPTIONS, precision=precision))

    # By name: how many baseline runs it stands for, whose captions it should give, and the run.
    runs = {
        "baseline": (1, None, partial(baseline, cnn14, members[0])),
        "one model": (1, "baseline", partial(ours, members[0])),
        "five members": (MEMBERS, None, partial(ours, ensemble)),
        "five members, cached": (MEMBERS, "five members", partial(ours, ensemble, cached=True)),
    }
    if arguments.int8:
        runs["one model, int8"] = 1, "baseline", partial(ours, members[0], precision="int8")
        five = partial(ours, ensemble, precision="int8")
        runs["five members, int8"] = MEMBERS, "five members", five
    for name in ("baseline", "one model"):
        runs[name][2](clips[:1])

    seconds, captions = {name: [] for name in runs}, {}
    for _ in range(arguments.repeats):
        for name, (_, _, run) in runs.items():
            start = clock()
            captions[name] = run(clips)
            seconds[name].append(clock() - start)

    print(f"{len(clips)} clips, {torch.get_num_threads()} threads")
    print(f"{len(set(captions['baseline'].values()))} different captions from the baseline")
    print(f"\n{'':<24}{'s a clip':>9}{'clips a s':>11}{'speed-up':>10}  same captions")
    for name, (worth, peer, _) in runs.items():
        took = median(seconds[name])
        ratio = worth * median(seconds["baseline"]) / took
        same = len(captions[name].items() & captions[peer].items()) if peer else None
        agreement = f"  {same} of {len(clips)} as {peer}" if peer else ""
        speed = f"{took / len(clips):>9.3f}{len(clips) / took:>11.1f}"
        print(f"{name:<24}{speed}{ratio:>9.2f}x{agreement}")
    exact = "one model", "five members, cached"
    return all(captions[name] == captions[runs[name][1]] for name in exact)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("audio", type=Path, nargs="?", help="A folder, such as 20 clips of Clotho.")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--clips", type=int, default=20)
    parser.add_argument("--short", action="store_true", help="Four clips, once.")
    parser.add_argument("--int8", action="store_true", help="Also at that precision.")
    parser.add_argument("--cpu-time", action="store_true", help="For a machine that is busy.")
    arguments = parser.parse_args()
    if arguments.short:
        arguments.clips, arguments.repeats = 4, 1
    with tempfile.TemporaryDirectory() as home:
        os.environ["AACSEL_HOME"] = home
        os.environ.pop("AACSEL_FEATURE_CACHE_GIB", None)
        folder, count = arguments.audio, arguments.clips
        clips = list(read_folder(folder) if folder else generated_clips(count, Path(home)))[:count]
        if not compare(arguments, clips, Path(home)):
            raise SystemExit("The captions in float32 differ.")


if __name__ == "__main__":
    main()
