"""The interface of an encoder, and holding identical ones in memory once."""

from __future__ import annotations

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any
from weakref import WeakValueDictionary

import torch
from torch import Tensor, nn

from aacsel.api import Audio, current_run
from aacsel.data.resampling import waveforms
from aacsel.support.cache import digest

_FEATURES_VERSION = 2  # Raise it with any change to resampling or to what an encoder computes.
Augment = Callable[[Tensor], Tensor]
"""Edits one clip's [frames, mels] spectrogram."""


class Encoder(nn.Module, ABC):
    """Turns each clip into [steps, width] features, whatever else is in its batch."""

    size: Any
    """A frozen dataclass of its settings, which model.json stores and stages are keyed by."""
    sample_rate: int
    width: int
    dropout: float = 0.0
    _frozen: tuple[str, object] | None = None

    @abstractmethod
    def forward(self, waves: Sequence[Tensor], augment: Augment | None = None) -> list[Tensor]:
        """The features of waveforms at `sample_rate`, for training."""

    @abstractmethod
    def seconds(self, steps: int) -> float:
        """The longest clip that gives at most `steps` features."""

    @torch.no_grad()
    def infer(self, waves: Sequence[Tensor]) -> list[Tensor]:
        """What `forward` gives, within rounding, by the fastest way that needs no gradients."""
        return self.forward(waves)

    @property
    def architecture(self) -> object:
        """All but the weights that its features depend on."""
        return self.size

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    @property
    def _wave_device(self) -> torch.device:
        """Where `infer` wants its waveforms."""
        return torch.device("cpu")

    def features(self, clips: Sequence[Audio]) -> list[Tensor]:
        """For captioning. Those of a `shared` encoder are computed once, and cached."""
        return current_run().features(self.fingerprint, clips, self._encode, str(self.device))

    def _encode(self, clips: Sequence[Audio]) -> list[Tensor]:
        waves = waveforms(clips, self.sample_rate, self._wave_device)
        halved = current_run().precision == "bfloat16" and self.device.type == "cuda"
        with torch.autocast("cuda", torch.bfloat16, enabled=halved):
            return [features.float() for features in self.infer(waves)]

    def shared(self) -> Encoder:
        """An identical encoder that is already in memory, or else this one. Never train it."""
        weights = weights_digest(self, memory_order=True)
        name = digest([_FEATURES_VERSION, repr(self.architecture), weights])
        if (held := _held.get((name, self.device))) and held.fingerprint:
            return held
        _held[name, self.device] = self.requires_grad_(False)
        self._frozen = name, self._versions()
        return self

    @property
    def fingerprint(self) -> str | None:
        """A digest of a `shared` encoder. None for any other, and once its weights have changed."""
        if self._frozen is None or self.training:
            return None
        name, versions = self._frozen
        return name if versions == self._versions() else None

    def _versions(self) -> object:
        return [(tensor.data_ptr(), tensor._version) for tensor in self.state_dict().values()]


_held: WeakValueDictionary[tuple[str, torch.device], Encoder] = WeakValueDictionary()


def weights_digest(module: nn.Module, *, memory_order: bool = False) -> str:
    """Stages' folders are named by it, so it must never change.

    `memory_order` spares transposing CNN14's weights, and gives another digest.
    """
    content = hashlib.sha256()
    for _, tensor in sorted(module.state_dict().items()):
        axes = sorted(range(tensor.ndim), key=tensor.stride, reverse=True)
        ordered = tensor.permute(axes) if memory_order else tensor
        content.update(ordered.cpu().flatten().view(torch.uint8).numpy())
    return content.hexdigest()


def valid_steps(lengths: Tensor, steps: int) -> Tensor:
    """[clips, steps], true where a step is not padding."""
    return torch.arange(steps, device=lengths.device) < lengths[:, None]


def pooled(features: Tensor, count: int) -> Tensor:
    """The mean of every `count` steps, and of those that are left over."""
    return nn.functional.avg_pool1d(features.T[None], min(count, len(features)), ceil_mode=True)[
        0
    ].T
