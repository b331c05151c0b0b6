import argparse
import csv
import json

import numpy as np
import pytest
import torch

from aacsel.api import AacselError
from aacsel.data.resampling import waveform
from aacsel.models.encoders.cnn14 import Cnn14, LogMel
from aacsel.models.pretrained import load_encoder
from aacsel.models.sizes import PRESETS, EncoderSize
from samples import chirp, random_model
from support import shared

TINY = PRESETS["tiny"][0]


def test_the_front_end_equals_an_independent_log_mel():
    from transformers import audio_utils

    wave = np.random.RandomState(0).normal(0, 0.1, 20_000).astype(np.float32)
    filters = audio_utils.mel_filter_bank(513, 64, 50, 14_000, 32_000, "slaney", "slaney")
    window = audio_utils.window_function(1024, "hann", periodic=True)
    expected = audio_utils.spectrogram(
        wave, window, 1024, 320, power=2.0, mel_filters=filters, log_mel="dB"
    )
    np.testing.assert_allclose(LogMel(EncoderSize())(torch.tensor(wave)), expected.T, atol=2e-3)


def test_features_do_not_depend_on_the_batch():
    encoder = random_model().encoder
    waves = [waveform(chirp(s, seed), 16_000) for seed, s in enumerate([3.3, 0.001, 1.27, 2.01])]
    together = encoder(waves)
    assert [len(features) for features in together] == [5, 1, 2, 3]
    for wave, features in zip(waves, together, strict=True):
        torch.testing.assert_close(encoder([wave])[0], features)


@pytest.mark.parametrize("rate", [8000, 11_025, 44_100, 44_101, 96_000])
def test_any_sample_rate_keeps_its_pitch(rate):
    def spectrum(audio):
        return 10 ** (LogMel(TINY)(waveform(audio, 16_000))[5:45] / 10)

    expected = spectrum(chirp(1, 5))
    assert (spectrum(chirp(1, 5, rate)) - expected).abs().max() < 0.01 * expected.max()


def test_the_full_encoder_has_the_published_names_and_shapes():
    with shared("data/cnn14_state_dict_keys.tsv").open() as file:
        rows = list(csv.DictReader(file, delimiter="\t"))
    published = {
        row["key"]: json.loads(row["Cnn14"])
        for row in rows
        if row["key"].startswith(("bn0", "conv"))
    }
    ours = Cnn14(EncoderSize()).state_dict()
    assert {name: list(tensor.shape) for name, tensor in ours.items()} == published


def panns_file(path, window, **extra):
    state = random_model().encoder.state_dict()
    fourier = {"spectrogram_extractor.stft.conv_real.weight": torch.zeros(2, 1, window)}
    torch.save({"model": state | fourier, **extra}, path)
    return state


def test_a_panns_checkpoint_loads_even_with_numpy_arrays(tmp_path):
    state = panns_file(tmp_path / "cnn14.pth", 512, sampler={"order": np.arange(4)})
    encoder = Cnn14(TINY)
    load_encoder(encoder, tmp_path / "cnn14.pth")
    torch.testing.assert_close(encoder.state_dict(), state)


def test_a_checkpoint_for_another_rate_names_both(tmp_path):
    panns_file(tmp_path / "cnn14.pth", 1024)
    with pytest.raises(AacselError, match=r"32000 Hz.*16000 Hz"):
        load_encoder(Cnn14(TINY), tmp_path / "cnn14.pth")


def test_other_objects_are_never_unpickled(tmp_path):
    panns_file(tmp_path / "cnn14.pth", 512, arguments=argparse.Namespace())
    with pytest.raises(AacselError, match="plain tensors"):
        load_encoder(Cnn14(TINY), tmp_path / "cnn14.pth")
