"""Time captioning at full size as ratios to plain PyTorch with `generate`, in one run.

    python benchmarks/decoding.py [AUDIO_FOLDER] [--short] [--device cuda] [--lower-precision]

The models are a full CNN14 with random weights and facebook/bart-base: five members that share the
encoder and differ in the rest. Every caption has 14 tokens, about Clotho's mean, at beam 3.
Without a folder it needs no file and no network: the audio is generated, with Clotho's rate and
lengths, and the BART has bart-base's sizes and random weights.

The baseline runs CNN14 on one clip at a time, since a padded batch is slower on a CPU and changes
the features, and then `generate` on all clips at once, with a mask. Both sides read and resample
the audio within their time, and neither loads weights within it. Each figure is the median of
interleaved repeats after a warm-up. The feature cache is empty, except where a row says otherwise.
It exits with 1 if the captions in float32 differ from the baseline's.
"""

import argparse
import os
import shutil
import tempfile
import time
from copy import deepcopy
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np
import torch
import torchaudio
from tokenizers import Tokenizer, models
from torch import nn
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from aacsel.api import Audio, Clip
from aacsel.data.audio import audio_of
from aacsel.data.folders import read_folder
from aacsel.data.resampling import waveform
from aacsel.decoding.captioning import caption_clips, joined
from aacsel.decoding.options import DecodingOptions
from aacsel.models.bart import BpeVocabulary, read_bart
from aacsel.models.caption_model import CaptionModel
from aacsel.models.checkpoint import save_model
from aacsel.models.encoders.cnn14 import Cnn14
from aacsel.models.loading import StoredModel
from aacsel.models.sizes import PRESETS

TOKENS, MEMBERS, RATE = 14, 5, 32_000
CLOTHO_RATE, BART_TOKENS = 44_100, 50_265
OPTIONS = DecodingOptions(beam_size=3, min_tokens=TOKENS, max_tokens=TOKENS)


class PlainCnn14(nn.Module):
    """CNN14 as it is usually written, with the weights of `encoder`."""

    def __init__(self, encoder):
        super().__init__()
        self.mel = torchaudio.transforms.MelSpectrogram(
            RATE, 1024, 1024, 320, 50, 14_000, n_mels=64, norm="slaney", mel_scale="slaney"
        )
        self.bn0 = nn.BatchNorm1d(64)
        self.bn0.load_state_dict(encoder.bn0.state_dict())
        self.blocks = nn.ModuleList()
        for number in range(1, 7):
            block, layers = getattr(encoder, f"conv_block{number}"), []
            for source, norm in ((block.conv1, block.bn1), (block.conv2, block.bn2)):
                layer = nn.Conv2d(source.in_channels, source.out_channels, 3, padding=1, bias=False)
                layer.load_state_dict(source.state_dict())
                layers += [layer, norm, nn.ReLU(inplace=True)]
            self.blocks.append(nn.Sequential(*layers))

    def forward(self, wave):
        x = self.bn0(10 * self.mel(wave[None]).clamp_min(1e-10).log10()).mT[:, None]
        for block in self.blocks[:-1]:
            x = functional.avg_pool2d(block(x), 2)
        return self.blocks[-1](x).mean(dim=3)[0].T


@torch.inference_mode()
def baseline(cnn14, model, clips, device):
    features = []
    for clip in clips:
        audio = audio_of(clip)
        samples = torch.from_numpy(audio.samples)
        wave = torchaudio.functional.resample(samples, audio.sample_rate, RATE)
        features.append(cnn14(wave.to(device)))
    mask = pad_sequence([torch.ones(len(clip), device=device) for clip in features], True)
    rows = model.bart.generate(
        inputs_embeds=model.projection(pad_sequence(features, True)),
        attention_mask=mask.long(),
        decoder_input_ids=torch.tensor([model.vocabulary.prefix] * len(clips), device=device),
        num_beams=OPTIONS.beam_size,
        min_new_tokens=TOKENS,
        max_new_tokens=TOKENS,
        do_sample=False,
    )
    texts = map(model.vocabulary.decode, rows.tolist())
    return {clip.name: text for clip, text in zip(clips, texts, strict=True)}


def generated_clips(count):
    """Gliding tones in noise, 16 to 30 s long."""
    random = np.random.default_rng(0)
    for index in range(count):
        times = np.arange(random.integers(16 * CLOTHO_RATE, 30 * CLOTHO_RATE)) / CLOTHO_RATE
        tone = np.sin(times * (random.uniform(500, 20_000) + random.uniform(0, 500) * times))
        samples = 0.3 * tone + random.normal(0, 10 ** random.uniform(-3, -1), len(times))
        audio = Audio(samples.astype(np.float32), CLOTHO_RATE)
        yield Clip(str(index), lambda audio=audio: audio)


def random_bart(encoder, size):
    words = ["<s>", "<pad>", "</s>", *map(str, range(3, BART_TOKENS))]
    numbers = {word: number for number, word in enumerate(words)}
    tokenizer = Tokenizer(models.WordLevel(numbers, "<pad>"))
    tokenizer.add_special_tokens(words[:3])
    model = CaptionModel(encoder, size, BpeVocabulary(tokenizer))
    # Or the decoder would only repeat its last token, whatever the audio.
    for layer in model.bart.model.decoder.layers:
        layer.fc2.weight.mul_(4)
    return model


@torch.no_grad()
def make_members(clips, folder, device, published):
    """Saved and loaded again, as a pool's members are."""
    torch.manual_seed(0)
    encoder, bart = PRESETS["base"]
    encoder = Cnn14(replace(encoder, dropout=0.0))
    if published:
        size, vocabulary, weights = read_bart("facebook/bart-base", bart)
        model = CaptionModel(encoder, size, vocabulary)
    else:
        model = random_bart(encoder, bart)
        weights = deepcopy(model.bart.state_dict())
    # With the statistics of real audio in its batch norms, a random encoder tells clips apart.
    for module in model.encoder.modules():
        if isinstance(module, nn.BatchNorm1d | nn.BatchNorm2d):
            module.momentum = 1.0
    model.encoder.train()([waveform(audio_of(clip, 2), RATE) for clip in clips[:8]])
    for _ in range(MEMBERS):
        model.bart.load_state_dict(weights)
        for parameter in model.bart.model.decoder.layers.parameters():
            parameter.mul_(torch.empty(parameter.shape[-1]).normal_(1, 0.02))
        model.projection[1].reset_parameters()
        save_model(model, folder)
        yield StoredModel(folder).load(device)


def cpu_or_wall_time(arguments):
    if arguments.device.startswith("cuda"):
        torch.cuda.synchronize(arguments.device)
    return time.process_time() if arguments.cpu_time else time.perf_counter()


def compare(arguments, clips, home):
    members = list(make_members(clips, home / "model", arguments.device, bool(arguments.audio)))
    cnn14 = PlainCnn14(members[0].encoder).to(arguments.device).eval()
    ensemble = joined(members, [1] * MEMBERS, OPTIONS)

    def ours(model, clips, precision="float32", cached=False):
        if not cached:
            shutil.rmtree(home / "cache", ignore_errors=True)
        return caption_clips(model, clips, replace(OPTIONS, precision=precision))

    # By name: how many baseline runs it stands for, whose captions it should give, and the run.
    runs = {
        "baseline": (1, None, partial(baseline, cnn14, members[0], device=arguments.device)),
        "one model": (1, "baseline", partial(ours, members[0])),
        "five members": (MEMBERS, None, partial(ours, ensemble)),
        "five members, cached": (MEMBERS, "five members", partial(ours, ensemble, cached=True)),
    }
    lower = "int8" if arguments.device == "cpu" else "bfloat16"
    if arguments.lower_precision:
        runs[f"one model, {lower}"] = 1, "baseline", partial(ours, members[0], precision=lower)
        five = partial(ours, ensemble, precision=lower)
        runs[f"five members, {lower}"] = MEMBERS, "five members", five
    for name in ("baseline", "one model"):
        runs[name][2](clips[:1] if arguments.device == "cpu" else clips)

    seconds, captions = {name: [] for name in runs}, {}
    for _ in range(arguments.repeats):
        for name, (_, _, run) in runs.items():
            start = cpu_or_wall_time(arguments)
            captions[name] = run(clips)
            seconds[name].append(cpu_or_wall_time(arguments) - start)

    print(f"{len(clips)} clips on {arguments.device}, {torch.get_num_threads()} threads")
    print(f"{len(set(captions['baseline'].values()))} different captions from the baseline")
    print(f"{len({id(member.encoder) for member in members})} encoder in memory for five members")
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
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--clips", type=int, default=20)
    parser.add_argument("--short", action="store_true", help="Four clips, once.")
    parser.add_argument("--lower-precision", action="store_true", help="Also int8 or bfloat16.")
    parser.add_argument("--cpu-time", action="store_true", help="For a machine that is busy.")
    arguments = parser.parse_args()
    if arguments.short:
        arguments.clips, arguments.repeats = 4, 1
    # Or cuDNN would round the convolutions of both sides to ten bits.
    torch.backends.cudnn.allow_tf32 = False
    with tempfile.TemporaryDirectory() as home:
        os.environ["AACSEL_HOME"] = home
        os.environ.pop("AACSEL_FEATURE_CACHE_GIB", None)
        folder, count = arguments.audio, arguments.clips
        clips = list(read_folder(folder) if folder else generated_clips(count))[:count]
        if not compare(arguments, clips, Path(home)):
            raise SystemExit("The captions in float32 differ.")


if __name__ == "__main__":
    main()
