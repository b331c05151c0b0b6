"""Time captioning on a GPU, from WAV files on disk, with the paper's CNN14 and bart-large.

    python benchmarks/gpu.py [--clips 2048] [--device cpu --preset base]

The weights are random and the audio is generated, so it needs no network. Every caption has 14
tokens. aacsel runs with the defaults of `caption`, at each precision. The peer is what a competent
user writes: a DataLoader whose eight workers read and resample, batches of 64 clips of like length,
a batched CNN14 and `generate`, at the same precision. Its workers have started before it is timed.
Five members stand against five runs of the peer. Each figure follows a warm-up on the same clips.
Last comes Qwen2-Audio-7B, against its own processor and `generate` in batches of 16.
"""

import argparse
import logging
import os
import tempfile
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

import random_models
import torch
from chat_model import PROMPT, random_chat_captioner
from random_models import (
    MEMBERS,
    OPTIONS,
    TOKENS,
    PlainCnn14,
    generate,
    generated_clips,
    plain_wave,
)
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import DataLoader

from aacsel.data.split import Split
from aacsel.decoding.captioning import candidate_lists, joined

SAMPLES, PEER_BATCH, PEER_WORKERS = 50, 64, 8
CHAT_RATE, CHAT_BATCH = 16_000, 16
SAMPLES_A_FEATURE = 320 * 32


def padded(clips):
    waves = [plain_wave(clip) for clip in clips]
    return pad_sequence(waves, True), torch.tensor([len(wave) for wave in waves])


def loader(clips, size, collate, pinned=False):
    by_length = sorted(clips, key=lambda clip: clip.audio.stat().st_size)
    options = {"num_workers": PEER_WORKERS, "pin_memory": pinned, "persistent_workers": True}
    return DataLoader(by_length, size, collate_fn=collate, **options)


@torch.inference_mode()
def peer(cnn14, model, batches, samples=0):
    device, halved = model.bart.device, model.precision == "bfloat16"
    for waves, lengths in batches:
        with torch.autocast(device.type, torch.bfloat16, enabled=halved):
            features = cnn14(waves.to(device, non_blocking=True)).float()
        mask = (torch.arange(features.shape[1]) < lengths[:, None] // SAMPLES_A_FEATURE).to(device)
        generate(model, features, mask)
        if samples:
            sampling = {"do_sample": True, "num_beams": 1, "top_k": 0}
            generate(model, features, mask, num_return_sequences=samples, **sampling)


def ours(model, clips, samples=0):
    options = replace(OPTIONS, guard=True)
    return candidate_lists(lambda: model, Split("gpu", clips), options, samples=samples)


def speed(run, clips):
    """Clips a second. Each run ends by reading its captions, which waits for the device."""
    run()
    start = time.perf_counter()
    run()
    return len(clips) / (time.perf_counter() - start)


def show(name, found, theirs):
    print(f"{name:<24}{found:>10.1f}{theirs:>8.1f}{found / theirs:>9.1f}x")


def compare(clips, preset, device):
    members = list(random_models.members(clips, preset, device))
    cnn14 = PlainCnn14(members[0].encoder).to(device, memory_format=torch.channels_last).eval()
    half, few = clips[: len(clips) // 2], clips[: max(1, len(clips) // 8)]
    batches, few_batches = (
        loader(some, PEER_BATCH, padded, device != "cpu") for some in (half, few)
    )
    print(f"{'':<24}{'clips a s':>10}{'peer':>8}{'speed-up':>10}")
    for precision in ("float32", "bfloat16"):
        for member in members:
            member.bart.to(getattr(torch, precision))
        one, five = members[0], joined(members, [1] * MEMBERS, OPTIONS)
        plain = speed(partial(peer, cnn14, one, batches), half)
        sampling = speed(partial(peer, cnn14, one, few_batches, SAMPLES), few)
        for name, found, theirs in (
            ("one model", speed(partial(ours, one, clips), clips), plain),
            ("five members", speed(partial(ours, five, half), half), plain / MEMBERS),
            (f"{SAMPLES} samples", speed(partial(ours, one, few, SAMPLES), few), sampling),
        ):
            show(f"{name}, {precision}", found, theirs)


def chat_inputs(processor, clips):
    waves = [plain_wave(clip, CHAT_RATE).numpy() for clip in clips]
    options = {"sampling_rate": CHAT_RATE, "padding": True, "return_tensors": "pt"}
    return processor(text=[PROMPT] * len(clips), audio=waves, **options)


def compare_chat(clips, device):
    captioner, network, processor = random_chat_captioner(device, small=device == "cpu")
    batches = loader(clips, CHAT_BATCH, partial(chat_inputs, processor))
    options = {"num_beams": OPTIONS.beam_size, "min_new_tokens": TOKENS, "max_new_tokens": TOKENS}

    def plain():
        for inputs in batches:
            network.generate(**inputs.to(device).to(network.dtype), **options).tolist()

    show("7B chat, bfloat16", speed(partial(ours, captioner, clips), clips), speed(plain, clips))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--clips", type=int, default=2048)
    parser.add_argument("--preset", default="paper", help="base is a rehearsal for a CPU.")
    arguments = parser.parse_args()
    logging.getLogger("aacsel").setLevel(logging.ERROR)  # Every caption is cut, on purpose.
    with tempfile.TemporaryDirectory() as home:
        os.environ["AACSEL_HOME"] = home
        clips = generated_clips(arguments.clips, Path(home))
        compare(clips, arguments.preset, arguments.device)
        compare_chat(clips[: max(1, len(clips) // 32)], arguments.device)


if __name__ == "__main__":
    main()
