"""PairMix and SpecAugment."""

from __future__ import annotations

from collections.abc import Sequence
from random import Random

from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from aacsel.training.stages import PairMix, SpecAugment


def pair_mix(
    waves: Sequence[Tensor], captions: Sequence[str], options: PairMix, random: Random
) -> tuple[list[Tensor], list[str]]:
    """The batch, with a share of it replaced by mixed waveforms under their joined captions."""
    mixed_waves, mixed_captions = list(waves), list(captions)
    if len(waves) >= options.clips:
        for index in random.sample(range(len(waves)), round(options.share * len(waves))):
            others = [other for other in range(len(waves)) if other != index]
            group = [index, *random.sample(others, options.clips - 1)]
            padded = pad_sequence([waves[member] for member in group], batch_first=True)
            mixed_waves[index] = options.weight * padded.sum(dim=0)
            mixed_captions[index] = options.joiner.join(captions[member] for member in group)
    return mixed_waves, mixed_captions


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
