from dataclasses import replace

import numpy as np
import pytest
import torch

from aacsel.api import Audio, Pcm16
from aacsel.data import resampling
from aacsel.data.resampling import waveform, waveforms


def tone(hertz, rate):
    return np.sin(2 * np.pi * hertz * np.arange(rate) / rate)


def decibels(wave):
    return 10 * np.log10(2 * np.mean(np.square(wave[500:-500], dtype=float)))


@pytest.mark.parametrize("rate, target", [(44_100, 32_000), (48_000, 16_000)])
def test_a_tone_comes_out_as_if_it_had_been_sampled_at_the_new_rate(rate, target):
    for share in (0.05, 0.5, 0.9):
        hertz = share * min(rate, target) / 2
        wave = waveform(Audio(tone(hertz, rate), rate), target).numpy()
        assert decibels(wave - tone(hertz, target)) < -70


@pytest.mark.parametrize("hertz", [8_050, 9_000, 15_000])
def test_a_tone_that_the_new_rate_cannot_hold_leaves_no_alias(hertz):
    assert decibels(waveform(Audio(tone(hertz, 44_100), 44_100), 16_000).numpy()) < -75


@pytest.mark.parametrize("rate", [8_000, 32_000, 44_100, 44_101, 48_000])
def test_clips_end_to_end_come_out_as_they_do_alone(rate):
    random = np.random.default_rng(rate)
    clips = [
        Pcm16(random.integers(-(2**15), 2**15, length, np.int16), rate)
        for length in (1, *random.integers(2, 3000, 6))
    ]
    together = resampling._end_to_end(clips, 32_000, torch.device("cpu"))
    alone = waveforms([Audio(clip.samples, rate) for clip in clips], 32_000)
    torch.testing.assert_close(together, alone)


def test_16_bit_audio_is_an_audio_to_a_plugin():
    audio = Pcm16(np.array([-(2**15), 2**14], np.int16), 2)
    assert audio.seconds == 1 and audio.samples.dtype == np.float32
    assert audio.samples.tolist() == replace(audio, sample_rate=4).samples.tolist() == [-1, 0.5]
