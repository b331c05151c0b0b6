"""Full-size models with random weights, audio of Clotho's kind, and the usual way to run them."""

import wave
from copy import deepcopy
from dataclasses import replace

import numpy as np
import soundfile
import torch
import torchaudio
from tokenizers import Tokenizer, models
from torch import nn
from torch.nn import functional

from aacsel.api import Clip
from aacsel.data.audio import audio_of
from aacsel.data.resampling import waveform
from aacsel.decoding.options import DecodingOptions
from aacsel.models.bart import BpeVocabulary, read_bart
from aacsel.models.caption_model import CaptionModel
from aacsel.models.encoders.cnn14 import Cnn14
from aacsel.models.sizes import PRESETS

TOKENS, MEMBERS, RATE = 14, 5, 32_000
CLOTHO_RATE, BART_TOKENS = 44_100, 50_265
OPTIONS = DecodingOptions(beam_size=3, min_tokens=TOKENS, max_tokens=TOKENS)
"""Every caption has about Clotho's mean length."""


def generated_clips(count, folder):
    """16-bit WAV files of gliding tones in noise, 15 to 30 s long."""
    random, times = np.random.default_rng(0), np.arange(40 * CLOTHO_RATE) / CLOTHO_RATE
    sources = []
    for _ in range(min(count, 20)):
        tone = np.sin(times * (random.uniform(500, 20_000) + random.uniform(0, 500) * times))
        samples = 0.3 * tone + random.normal(0, 10 ** random.uniform(-3, -1), len(times))
        sources.append((samples * 2**15).astype("<i2"))
    clips = []
    for index in range(count):
        start, length = random.integers([0, 15 * CLOTHO_RATE], [10 * CLOTHO_RATE, 30 * CLOTHO_RATE])
        clips.append(Clip(str(index), folder / f"{index}.wav"))
        with wave.open(str(clips[-1].audio), "wb") as file:
            file.setparams((1, 2, CLOTHO_RATE, length, "NONE", ""))
            file.writeframes(sources[index % len(sources)][start : start + length])
    return clips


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
def members(clips, preset, device, published=None):
    """Models that share one encoder, as a pool's do, and differ in the rest."""
    torch.manual_seed(0)
    encoder, bart = PRESETS[preset]
    with torch.device(device):
        encoder = Cnn14(replace(encoder, dropout=0.0))
        model = None if published else random_bart(encoder, bart)
    if published:
        size, vocabulary, weights = read_bart(published, bart)
        model = CaptionModel(encoder, size, vocabulary)
        model.bart.load_state_dict(weights)
    # With the statistics of real audio in its batch norms, a random encoder tells clips apart.
    for module in encoder.modules():
        if isinstance(module, nn.BatchNorm1d | nn.BatchNorm2d):
            module.momentum = 1.0
    encoder.to(device).train()([waveform(audio_of(clip, 2), RATE) for clip in clips[:8]])
    model.to(device).eval().encoder = encoder = encoder.shared()
    for _ in range(MEMBERS):
        member = deepcopy(model, {id(encoder): encoder})
        for parameter in member.bart.model.decoder.layers.parameters():
            parameter.mul_(parameter.new_empty(parameter.shape[-1]).normal_(1, 0.02))
        member.projection[1].reset_parameters()
        yield member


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

    def forward(self, waves):
        """[clips, samples] to [clips, steps, channels]."""
        with torch.autocast(waves.device.type, enabled=False):
            x = self.bn0(10 * self.mel(waves).clamp_min(1e-10).log10()).mT[:, None]
        for block in self.blocks[:-1]:
            x = functional.avg_pool2d(block(x), 2)
        return self.blocks[-1](x).mean(dim=3).mT


def plain_wave(clip, rate=RATE):
    """Read as floats, and resampled with torchaudio's defaults."""
    with soundfile.SoundFile(clip.audio) as file:
        samples = file.read(file.frames, "float32", always_2d=True).mean(axis=1)
        return torchaudio.functional.resample(torch.from_numpy(samples), file.samplerate, rate)


def generate(model, features, mask, **options):
    """The captions of transformers' `generate`."""
    rows = model.bart.generate(
        inputs_embeds=model.projection(features).to(model.bart.dtype),
        attention_mask=mask.long(),
        decoder_input_ids=torch.tensor([model.vocabulary.prefix] * len(mask), device=mask.device),
        min_new_tokens=TOKENS,
        max_new_tokens=TOKENS,
        **{"num_beams": OPTIONS.beam_size, "do_sample": False} | options,
    )
    return [*map(model.vocabulary.decode, rows.tolist())]
