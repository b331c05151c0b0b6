"""The one resampler: torchaudio's, with a filter that does not alias."""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import nullcontext
from functools import lru_cache
from itertools import accumulate
from typing import Any

import numpy as np
import torch
import torchaudio
from torch import Tensor

from aacsel.api import Audio, Pcm16

# Flat to 92% of the lower rate's Nyquist frequency, and 80 dB down past it. torchaudio's default
# filter lets aliases through at -17 dB.
_ZERO_CROSSINGS, _ROLL_OFF, _KAISER_BETA = 64, 0.96, 8.0


def waveform(audio: Audio, sample_rate: int) -> Tensor:
    """The clip's float32 samples at `sample_rate`, on the CPU."""
    return waveforms([audio], sample_rate)[0]


def waveforms(
    clips: Sequence[Audio], sample_rate: int, device: torch.device | str = "cpu"
) -> list[Tensor]:
    """Each clip's `waveform`, on `device`. A CUDA device resamples the clips of a rate at once."""
    device = torch.device(device)
    groups: dict[object, list[Audio]] = {}
    for clip in clips:
        # One clip at a time stays in a CPU's cache.
        group = (clip.sample_rate, type(clip)) if device.type == "cuda" else clip
        groups.setdefault(group, []).append(clip)
    waves: dict[Audio, Tensor] = {}
    for alike in groups.values():
        waves.update(zip(alike, _end_to_end(alike, sample_rate, device), strict=True))
    return [waves[clip] for clip in clips]


def _end_to_end(clips: Sequence[Audio], target: int, device: torch.device) -> list[Tensor]:
    """Resample clips of one rate and type as one wave, with silence between them."""
    # The filter bank has (rate / gcd) x (target / gcd) taps, gigabytes for a rate such as 44,101.
    # Taking that as 44,100 moves pitch by far less than a mel band.
    rate = 25 * round(clips[0].sample_rate / 25)
    stored, cuda = [_stored(clip) for clip in clips], device.type == "cuda"
    period = rate // math.gcd(rate, target)
    reach = math.ceil(_ZERO_CROSSINGS / _ROLL_OFF * max(1, rate / target))
    # A clip starts where the two rates' samples coincide, so it comes out as it would alone.
    starts = [0, *accumulate(period * math.ceil((len(one) + reach) / period) for one in stored)]
    length = rounded_up(starts[-1]) if cuda else starts[-1]
    wave = torch.zeros(length, dtype=stored[0].dtype, device=device)
    for start, one in zip(starts, stored, strict=False):
        wave[start : start + len(one)].copy_(one, non_blocking=cuda)
    if isinstance(clips[0], Pcm16):
        wave = wave / Pcm16.FULL_SCALE
    # TF32 would add noise at -66 dB, which shows in the log-mel of a quiet band.
    exact = torch.backends.cudnn.flags(enabled=True, allow_tf32=False) if cuda else nullcontext()
    with torch.autocast(device.type, enabled=False), exact:
        wave = _resampler(rate, target, device)(wave)
    return [
        wave[start * target // rate :][: -(-len(one) * target // rate)]
        for start, one in zip(starts, stored, strict=False)
    ]


def _stored(clip: Audio) -> Tensor:
    if isinstance(clip, Pcm16):
        return torch.from_numpy(np.require(clip.pcm, np.int16, ["C", "W"]))
    return torch.from_numpy(np.require(clip.samples, np.float32, ["C", "W"]))


def rounded_up(size: int) -> int:
    """To one of four sizes an octave, since CUDA's libraries plan anew for each shape."""
    step = 1 << max(0, size.bit_length() - 3)
    return -(-size // step) * step


@lru_cache(maxsize=8)
@torch.inference_mode(False)
def _resampler(rate: int, target: int, device: torch.device) -> Any:
    # Going up cannot alias. There a sharper filter would empty the bands above the clip's own, in
    # which a trained model's log-mel has always seen faint mirror images.
    sharp = ("sinc_interp_kaiser", _ZERO_CROSSINGS, _ROLL_OFF, _KAISER_BETA) * (target < rate)
    return torchaudio.transforms.Resample(rate, target, *sharp).to(device)
