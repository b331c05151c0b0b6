"""CNN14 of PANNs (Kong et al., 2020), up to its mean over frequency, with PANNs' weight names."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate
from typing import Any

import numpy as np
import torch
import torchaudio
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from aacsel.data.resampling import rounded_up
from aacsel.models.devices import upload
from aacsel.models.encoders import winograd
from aacsel.models.encoders.base import Augment, Encoder, valid_steps
from aacsel.models.sizes import POOLED_BLOCKS, EncoderSize

# Narrower encoders gain nothing from Winograd's algorithm.
_WINOGRAD_CHANNELS = 32


class LogMel(nn.Module):
    window: Tensor
    filters: Tensor

    def __init__(self, size: EncoderSize, min_frames: int = 2**POOLED_BLOCKS) -> None:
        super().__init__()
        self.hop = size.hop
        self.min_samples = max(size.hop * min_frames, size.window)
        with torch.device("cpu"):  # Also in a model that is made blank, as no file holds these.
            window = torch.hann_window(size.window)
            filters = torchaudio.functional.melscale_fbanks(
                size.window // 2 + 1,
                size.min_frequency,
                size.max_frequency,
                size.mels,
                size.sample_rate,
                norm="slaney",
                mel_scale="slaney",
            )
        self.register_buffer("filters", filters, persistent=False)
        self.register_buffer("window", window, persistent=False)

    def forward(self, wave: Tensor) -> Tensor:
        """[samples] to [frames, mels] in decibels. Silence fills a clip too short to encode."""
        return self.decibels(self.frames(wave))

    def frames(self, wave: Tensor) -> Tensor:
        """[frames, window], each centred on its hop, as a view of the wave with mirrored ends."""
        wave, size = wave.to(self.window.device), len(self.window)
        if len(wave) < self.min_samples:
            wave = functional.pad(wave, (0, self.min_samples - len(wave)))
        return functional.pad(wave[None], [size // 2] * 2, "reflect")[0].unfold(0, size, self.hop)

    def decibels(self, frames: Tensor) -> Tensor:
        # Half precision has neither the range nor the digits for power.
        with torch.autocast(frames.device.type, enabled=False):
            spectrum = torch.fft.rfft(frames * self.window)
            power: Tensor = spectrum.real.square() + spectrum.imag.square()
            return 10 * (power @ self.filters).clamp_min(1e-10).log10()


class ConvBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(inputs, outputs, 3, padding=1, bias=False)
        self.conv2 = nn.Conv2d(outputs, outputs, 3, padding=1, bias=False)
        self.bn1 = nn.BatchNorm2d(outputs)
        self.bn2 = nn.BatchNorm2d(outputs)
        self.layers = (self.conv1, self.bn1), (self.conv2, self.bn2)
        for convolution, _ in self.layers:
            nn.init.xavier_uniform_(convolution.weight)

    def forward(self, x: Tensor, lengths: Tensor | None) -> Tensor:
        for convolution, norm in self.layers:
            if lengths is not None:
                # Zeros past its end are what a clip would see alone, so its batch cannot matter.
                x = x * valid_steps(lengths, x.shape[2])[:, None, :, None]
            x = functional.relu(norm(convolution(x)), inplace=True)
        return x


class Cnn14(Encoder):
    size: EncoderSize

    def __init__(self, size: EncoderSize, pooled_blocks: int = POOLED_BLOCKS) -> None:
        super().__init__()
        self.size, self.sample_rate = size, size.sample_rate
        self.width, self.dropout = size.channels[-1], size.dropout
        self.frames_per_feature: int = 2**pooled_blocks
        self._pooled_blocks = pooled_blocks
        self.log_mel = LogMel(size, self.frames_per_feature)
        self.bn0 = nn.BatchNorm1d(size.mels)
        self._blocks = [
            ConvBlock(inputs, outputs)
            for inputs, outputs in zip((1, *size.channels), size.channels, strict=False)
        ]
        for number, block in enumerate(self._blocks, 1):
            self.add_module(f"conv_block{number}", block)
            block.to(memory_format=torch.channels_last)

    @property
    def architecture(self) -> object:
        return replace(self.size, dropout=0.0), self.frames_per_feature

    def seconds(self, steps: int) -> float:
        return steps * self.frames_per_feature * self.size.hop / self.sample_rate

    def forward(self, waves: Sequence[Tensor], augment: Augment | None = None) -> list[Tensor]:
        """In place of a waveform, it also takes what `log_mel` has made of it."""
        spectrograms = [self.log_mel(wave) if wave.ndim == 1 else wave for wave in waves]
        frames = [len(spectrogram) for spectrogram in spectrograms]
        normalised = self.bn0(torch.cat(spectrograms)).split(frames)
        inputs = [augment(clip) if augment else clip for clip in normalised]
        x = pad_sequence(inputs, batch_first=True)[:, None]
        lengths = upload(frames, x.device) if len(set(frames)) > 1 else None
        for index, block in enumerate(self._blocks):
            x = block(x, lengths)
            if index < self._pooled_blocks:
                x = functional.avg_pool2d(x, 2)
                lengths = None if lengths is None else lengths // 2
            x = functional.dropout(x, self.dropout, self.training)
        features = x.mean(dim=3).transpose(1, 2)
        steps = [count // self.frames_per_feature for count in frames]
        return [row[:count] for row, count in zip(features, steps, strict=True)]

    @property
    def _wave_device(self) -> torch.device:
        return self.device

    @torch.no_grad()
    def infer(self, waves: Sequence[Tensor]) -> list[Tensor]:
        """The clips lie end to end in one image, so that none is padded to another's length."""
        wide = self.size.channels[0] >= _WINOGRAD_CHANNELS and winograd.suits(self.size.mels)
        on_cpu = wide and self.device.type == "cpu" and not torch.is_autocast_enabled("cpu")
        if self.training or waves[0].ndim > 1 or not (on_cpu or self.device.type == "cuda"):
            return super().infer(waves)
        stride, clips = self.frames_per_feature, [self.log_mel.frames(wave) for wave in waves]
        # Each starts on a whole feature, after at least one blank one.
        steps = [len(clip) // stride for clip in clips]
        *starts, total = [0, *accumulate(count + 1 for count in steps)]
        real: Any = np.zeros(stride * (total if on_cpu else rounded_up(total)), bool)
        # A CPU is fastest on one clip's spectrum at a time, and a GPU on all at once.
        width = self.size.mels if on_cpu else self.size.window
        image = clips[0].new_zeros(len(real), width)
        for start, clip in zip(starts, clips, strict=True):
            place = slice(start * stride, start * stride + len(clip))
            image[place], real[place] = self.log_mel.decibels(clip) if on_cpu else clip, True
        image = self.bn0(image if on_cpu else self.log_mel.decibels(image))[:, :, None]
        run_block = winograd.run_block if on_cpu else _run_block
        for index, block in enumerate(self._blocks):
            pooling = 2 if index < self._pooled_blocks else 1
            image = run_block(block.layers, image, real, pooling)
            real = real.reshape(-1, pooling).all(axis=1)
        rows = image.mean(dim=1, dtype=torch.float32)
        return [rows[start : start + count] for start, count in zip(starts, steps, strict=True)]


def _run_block(
    layers: Sequence[tuple[nn.Conv2d, nn.BatchNorm2d]], image: Tensor, real: Any, pooling: int
) -> Tensor:
    """As `winograd.run_block`, on a GPU."""
    blank, x = upload(np.flatnonzero(~real), image.device), image[None].permute(0, 3, 1, 2)
    for convolution, norm in layers:
        scale, bias = winograd.scale_and_bias(norm)
        weight = convolution.weight * scale[:, None, None, None]
        x = functional.conv2d(x.index_fill_(2, blank, 0), weight, bias, padding=1).relu_()
    return functional.avg_pool2d(x, pooling)[0].permute(1, 2, 0)
