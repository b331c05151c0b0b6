"""CNN14's blocks for inference on a CPU, with a quarter of the multiplications.

Winograd's algorithm (Lavin and Gray, 2016) turns a 3x3 convolution into matrix products over tiles.
PyTorch's CPU kernels do not use it. Images here are [time, frequency, channels]. The weights are
transformed afresh on every call, so they can neither go stale nor stay in memory.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

_TILE = 4
# These round less than the customary 0, ±1 and ±2: about 1e-6 of the largest output.
_POINTS = (0.0, 0.625, -0.625, 1.5, -1.5)
# Narrower layers are bound by memory traffic, and wider ones by reading their weights.
_WIDE = 512


class _Transforms(NamedTuple):
    """The convolution of d with g is `output @ ((weight @ g) * (input @ d))`."""

    input: Tensor
    weight: Tensor
    output: Tensor


def _four_outputs() -> _Transforms:
    def powers(count: int) -> Tensor:
        finite = torch.linalg.vander(torch.tensor(_POINTS, dtype=torch.float64), N=count)
        return torch.cat([finite, torch.eye(count, dtype=torch.float64)[-1:]])

    return _Transforms(powers(_TILE + 2).inverse().T.contiguous(), powers(3), powers(_TILE).T)


def _two_outputs() -> _Transforms:
    """For an axis of two values between its zeros, as the last block's frequencies are."""
    return _Transforms(
        torch.tensor([[0, 1, 1, 0], [0, 0, 1, 0], [0, 1, 0, 0]], dtype=torch.float64),
        torch.tensor([[0, 1, 0], [0, -1, 1], [1, -1, 0]], dtype=torch.float64),
        torch.tensor([[1, 1, 0], [1, 0, 1]], dtype=torch.float64),
    )


def suits(mels: int) -> bool:
    """Whether every block's frequencies fall into whole tiles."""
    return mels == 64 or mels % 128 == 0


def _large(*shape: int) -> Tensor:
    """NumPy asks for huge pages, which are filled three times as fast as torch's ordinary ones."""
    return torch.from_numpy(np.empty(shape, np.float32))


def scale_and_bias(norm: nn.BatchNorm2d) -> tuple[Tensor, Tensor]:
    """All that a batch norm does at inference, for folding it into its convolution."""
    assert norm.running_mean is not None and norm.running_var is not None
    scale = norm.weight * (norm.running_var + norm.eps).rsqrt()
    return scale, norm.bias - norm.running_mean * scale


class _Layer:
    """A convolution with its batch norm folded in, and the ReLU."""

    def __init__(self, convolution: nn.Conv2d, norm: nn.BatchNorm2d, width: int) -> None:
        scale, self._bias = scale_and_bias(norm)
        self._across = min(width, _TILE)
        axes = zip(_four_outputs(), _two_outputs() if width == 2 else _four_outputs(), strict=True)
        self._input, weight, self._output = (
            torch.kron(down.contiguous(), across.contiguous()).float() for down, across in axes
        )
        taps = convolution.weight.permute(2, 3, 0, 1)
        taps = torch.mul(taps, scale[:, None], out=_large(*taps.shape))
        weights = _large(len(weight), *taps.shape[2:])
        torch.mm(weight, taps.view(9, -1), out=weights.flatten(1))
        self._weights = weights.mT if len(scale) > _WIDE else weights.mT.contiguous()

    def __call__(self, padded: Tensor, out: Tensor) -> None:
        """Fill `out`. `padded` has one more row and column on each side."""
        points, inputs, outputs = self._weights.shape
        tiles = padded.unfold(0, _TILE + 2, _TILE).unfold(1, self._across + 2, self._across)
        gathered = tiles.permute(3, 4, 0, 1, 2).reshape(self._input.shape[1], -1)
        products = torch.bmm((self._input @ gathered).view(points, -1, inputs), self._weights)
        sums = self._output @ products.view(points, -1)
        sums = sums.view(_TILE, self._across, *tiles.shape[:2], outputs).permute(2, 0, 3, 1, 4)
        torch.add(sums, self._bias, out=out.view(sums.shape))
        out.relu_()


def run_block(
    layers: Sequence[tuple[nn.Conv2d, nn.BatchNorm2d]], image: Tensor, real: Any, pooling: int
) -> Tensor:
    """Two layers' output, averaged over squares of `pooling`. Rows that are not `real` count as 0.

    It works down the image in strips that stay in the processor's cache.
    """
    rows, width, inputs = image.shape
    outputs = layers[-1][0].out_channels
    first, second = (_Layer(convolution, norm, width) for convolution, norm in layers)
    tiles = min(2 * max(outputs, 64), 224) if outputs < _WIDE else 400
    # An odd count, as strides that are powers of two crowd into few lines of the cache.
    strip = _TILE * (tiles * _TILE // max(width, _TILE) | 1)
    blank = ~np.pad(real, (2, 2 * _TILE))
    result = _large((rows + _TILE) // pooling, width // pooling, outputs)
    before = image.new_zeros(strip + _TILE + 2, width + 2, inputs)
    between = image.new_zeros(strip + _TILE, width + 2, outputs)
    after = image.new_empty(strip, width, outputs)
    for start in range(0, rows, strip):
        count = min(strip, rows - start + (start - rows) % _TILE)
        given, top = image[max(start - 2, 0) : start + count + 2], 0 if start else 2
        before[top : top + len(given), 1:-1] = given
        before[np.flatnonzero(blank[start : start + count + _TILE + 2])] = 0
        first(before[: count + _TILE + 2], between[: count + _TILE, 1:-1])
        between[np.flatnonzero(blank[start + 1 : start + count + 3])] = 0
        second(between[: count + 2], after[:count])
        pooled = functional.avg_pool2d(after[None, :count].permute(0, 3, 1, 2), pooling)
        result[start // pooling : (start + count) // pooling] = pooled[0].permute(1, 2, 0)
    return result[: rows // pooling]
