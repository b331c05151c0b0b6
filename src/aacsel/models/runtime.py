"""A run of captioning: linear layers at a lower precision, and features that are computed once."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

import torch
from safetensors.torch import load, save
from torch import Tensor, nn
from torch.nn import functional

from aacsel.api import AacselError, Audio, Run
from aacsel.data.audio import fingerprint
from aacsel.data.features import nominal_seconds
from aacsel.models.devices import free_bytes, upload
from aacsel.support import settings
from aacsel.support.cache import GIB, Cache
from aacsel.support.spelling import setting
from aacsel.support.threads import Background

BATCH_SECONDS = 480
"""Of audio in a batch, except on CUDA."""
# CNN14's frames of so many seconds come to just under 2 ** 17, so little is rounded up.
_GPU_SECONDS, _BYTES_A_SECOND, _CLIPS_AT_ONCE = 1280, 2e7, 256
CACHE_LIMIT = "AACSEL_FEATURE_CACHE_GIB"
_DEFAULT_GIB = 8
_CACHE_FORMAT = 2
T = TypeVar("T")
Linear = Callable[[Tensor], Tensor]
Encode = Callable[[Sequence[Audio]], Sequence[Tensor]]


class Runtime(Run):
    """No weights change while it lasts, and nothing in memory outlives it."""

    def __init__(self, precision: str = "float32", *, cache_features: bool = False) -> None:
        self.precision = precision
        self._linears: WeakKeyDictionary[nn.Linear, Linear] = WeakKeyDictionary()
        self._fingerprints: WeakKeyDictionary[Audio, str] = WeakKeyDictionary()
        self._of_batch: dict[object, list[Tensor]] = {}
        gib = settings.convert(float, os.environ.get(CACHE_LIMIT) or _DEFAULT_GIB, CACHE_LIMIT)
        wanted = cache_features and gib > 0
        self.cache = Cache("features", _CACHE_FORMAT, gib * GIB) if wanted else None
        self.background = Background()
        """Where caches are written."""

    @contextmanager
    def batch(self) -> Iterator[None]:
        try:
            with super().batch():
                yield
        finally:
            self._of_batch.clear()

    def fingerprint(self, clip: Audio) -> str:
        """The thread that reads a clip asks first, so that the search's thread need not hash."""
        if clip not in self._fingerprints:
            self._fingerprints[clip] = fingerprint(clip)
        return self._fingerprints[clip]

    def linear(self, layer: nn.Linear, x: Tensor) -> Tensor:
        if self.precision == "float32" or layer.weight.dtype == x.dtype == torch.bfloat16:
            return layer.forward(x)
        if layer not in self._linears:
            self._linears[layer] = _int8(layer) if self.precision == "int8" else _bfloat16(layer)
        return self._linears[layer](x)

    def features(
        self, encoder: str | None, clips: Sequence[Audio], encode: Encode, device: str = "cpu"
    ) -> list[Tensor]:
        if encoder is None:
            return _encoded(clips, encode, torch.device(device))
        key = encoder, device, tuple(clips)
        if key not in self._of_batch:
            self._of_batch[key] = self._cached(encoder, clips, encode, torch.device(device))
        return list(self._of_batch[key])

    def _cached(
        self, encoder: str, clips: Sequence[Audio], encode: Encode, device: torch.device
    ) -> list[Tensor]:
        if not self.cache:
            return _encoded(clips, encode, device)
        keys = [(self.fingerprint(clip), encoder, device.type, self.precision) for clip in clips]
        stored = self.cache.read(keys)
        found = {key: upload(load(data)["features"], device) for key, data in stored.items()}
        if new := {key: clip for key, clip in zip(keys, clips, strict=True) if key not in found}:
            made = dict(zip(new, _encoded(list(new.values()), encode, device), strict=True))
            self.background.do(_store, self.cache, made)
            found |= made
        return [found[key] for key in keys]


def _store(cache: Cache, features: Mapping[Any, Tensor]) -> None:
    here = ((key, one.detach().cpu().contiguous()) for key, one in features.items())
    cache.write({key: save({"features": one}) for key, one in here if one.isfinite().all()})


def _encoded(clips: Sequence[Audio], encode: Encode, device: torch.device) -> list[Tensor]:
    """The encoder's own batches, longest clips first."""
    room = free_bytes(device) / _BYTES_A_SECOND
    seconds = min(room, _GPU_SECONDS) if room < math.inf else BATCH_SECONDS
    found: dict[Audio, Tensor] = {}
    for batch in longest_first(clips, nominal_seconds, _CLIPS_AT_ONCE, seconds):
        found.update(zip(batch, encode(batch), strict=True))
    return [found[clip].to(device) for clip in clips]


def longest_first(
    clips: Iterable[T], length: Callable[[T], float], size: int, seconds: float
) -> Iterator[list[T]]:
    """Batches of like length, each of at most `size` clips and `seconds` of audio."""
    batch: list[T] = []
    held = 0.0
    for clip in sorted(clips, key=length, reverse=True):
        if batch and (len(batch) == size or held + length(clip) > seconds):
            yield batch
            batch, held = [], 0.0
        batch.append(clip)
        held += length(clip)
    if batch:
        yield batch


def gpu_has_bfloat16() -> bool:
    """An older GPU can emulate it, but more slowly than it computes float32."""
    return bool(torch.cuda.is_bf16_supported(including_emulation=False))


def _bfloat16(layer: nn.Linear) -> Linear:
    if layer.weight.is_cuda and not gpu_has_bfloat16():
        raise AacselError(f"This GPU has no bfloat16. Use {setting('precision', 'float32')}.")
    weight = layer.weight.bfloat16()
    bias = None if layer.bias is None else layer.bias.bfloat16()
    return lambda x: functional.linear(x.bfloat16(), weight, bias)


def _int8(layer: nn.Linear) -> Linear:
    if not layer.weight.is_cpu:
        raise AacselError(f"int8 is for a CPU. Use {setting('precision', 'bfloat16')} on a GPU.")
    (weight, weight_scales), bias = _quantised(layer.weight), layer.bias

    def linear(x: Tensor) -> Tensor:
        x, scales = _quantised(x)
        y = torch._int_mm(x, weight.T).float().mul_(scales).mul_(weight_scales.T)
        return y if bias is None else y.add_(bias)

    return linear


def _quantised(rows: Tensor) -> tuple[Tensor, Tensor]:
    """Each row has its own scale, so a caption does not depend on its batch."""
    largest = torch.maximum(rows.amax(dim=1, keepdim=True), -rows.amin(dim=1, keepdim=True))
    scales = largest.clamp_min(1e-30) / 127
    return (rows / scales).round_().to(torch.int8), scales
