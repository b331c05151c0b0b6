"""PairMix and SpecAugment, and a preview of one batch by the functions that training calls."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from random import Random

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from aacsel.models.encoders.cnn14 import LogMel
from aacsel.models.sizes import EncoderSize
from aacsel.training.stages import PairMix, SpecAugment, Stage, Synonyms
from aacsel.training.synonyms import load_thesaurus, substitute


def pair_groups(count: int, options: PairMix, random: Random) -> list[list[int]]:
    """For each row of a batch, the rows that it is made of: itself first, then any others."""
    groups = [[index] for index in range(count)]
    if count >= options.clips:
        for index in random.sample(range(count), round(options.share * count)):
            others = [other for other in range(count) if other != index]
            groups[index] += random.sample(others, options.clips - 1)
    return groups


def mixture(waves: Sequence[Tensor], weight: float) -> Tensor:
    """A single waveform stays as it is."""
    if len(waves) == 1:
        return waves[0]
    return weight * pad_sequence(list(waves), batch_first=True).sum(dim=0)


def spec_augment(spectrogram: Tensor, options: SpecAugment, random: Random) -> Tensor:
    """Zero random stripes of a normalised [frames, mels] spectrogram."""
    kept = spectrogram.new_ones(spectrogram.shape)
    for axis, stripes, widest in (
        (0, options.time_stripes, options.max_frames),
        (1, options.frequency_stripes, options.max_mels),
    ):
        size = spectrogram.shape[axis]
        for _ in range(stripes):
            # PANNs' stripes are meant for 10 s. Uncapped, they would blank out a short clip.
            width = random.randint(0, min(widest, size // 4))
            kept.narrow(axis, random.randint(0, size - width), width).zero_()
    return spectrogram * kept


@dataclass(frozen=True)
class Augmentations:
    """Each with its defaults, unless a recipe says otherwise. None is off."""

    pairmix: PairMix | None = field(default_factory=PairMix)
    spec_augment: SpecAugment | None = field(default_factory=SpecAugment)
    synonyms: Synonyms | None = field(default_factory=Synonyms)
    encoder: EncoderSize = field(default_factory=EncoderSize)
    max_seconds: float = Stage.max_seconds


@dataclass(frozen=True)
class AugmentedRow:
    """What happens to the audio of one row. Spectrograms are [frames, mels], normalised."""

    rows: tuple[int, ...]
    """The rows that it is a mixture of: itself first, and alone if it is not mixed."""
    wave: Tensor
    caption: str
    before: Tensor
    mixed: Tensor | None
    masked: Tensor | None


@torch.no_grad()
def augment_audio(
    waves: Sequence[Tensor], captions: Sequence[str], settings: Augmentations, seed: int
) -> list[AugmentedRow]:
    options = settings.pairmix or PairMix(share=0)
    groups = pair_groups(len(waves), options, Random(seed))
    mixed = [mixture([waves[row] for row in group], options.weight) for group in groups]
    log_mel, random = LogMel(settings.encoder), Random(seed)
    inputs = [log_mel(wave) for wave in mixed]
    variance, mean = torch.var_mean(torch.cat(inputs), dim=0, correction=0)

    def normalised(spectrogram: Tensor) -> Tensor:
        """As the encoder's first batch norm does it, before that has learned anything."""
        return functional.batch_norm(spectrogram, mean, variance)

    results, stripes = [], settings.spec_augment
    for group, wave, spectrogram in zip(groups, mixed, map(normalised, inputs), strict=True):
        caption = options.joiner.join(captions[row] for row in group)
        before = normalised(log_mel(waves[group[0]])) if group[1:] else spectrogram
        after = spectrogram if group[1:] else None
        masked = spec_augment(spectrogram, stripes, random) if stripes else None
        results.append(AugmentedRow(tuple(group), wave, caption, before, after, masked))
    return results


def augment_captions(captions: Sequence[str], settings: Augmentations, seed: int) -> list[str]:
    if settings.synonyms is None or not any(captions):
        return list(captions)
    thesaurus = load_thesaurus(settings.synonyms.source)
    return substitute(captions, settings.synonyms, thesaurus, Random(seed))
