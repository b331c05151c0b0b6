"""What a data set reader yields. Its target is `read(path, options) -> Iterable[Clip]`."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray


@dataclass(frozen=True, eq=False)
class Audio:
    """One mono recording."""

    samples: NDArray[np.float32]
    sample_rate: int
    features: NDArray[np.float32] | None = None
    """The clip's stored [steps, width] features, for a model with a `feature_shape`."""

    @property
    def seconds(self) -> float:
        return len(self.samples) / self.sample_rate


class Pcm16(Audio):
    """A recording as its file's 16-bit integers. They are converted where the model runs."""

    FULL_SCALE = 2**15
    pcm: NDArray[np.int16]

    def __init__(
        self, pcm: NDArray[np.int16], sample_rate: int, features: NDArray[np.float32] | None = None
    ) -> None:
        vars(self).update(pcm=pcm, sample_rate=sample_rate, features=features)

    def __new__(cls, *given: Any, **named: Any) -> Any:
        # `dataclasses.replace` passes `samples`, and gets a plain Audio.
        return Audio(**named) if "samples" in named else super().__new__(cls)

    @property
    def seconds(self) -> float:
        return len(self.pcm) / self.sample_rate

    @cached_property
    def samples(self) -> NDArray[np.float32]:
        samples = self.pcm.astype("float32")
        samples /= self.FULL_SCALE
        return samples


@dataclass(frozen=True)
class Clip:
    """One entry of a data set. Its audio is read only when needed."""

    name: str
    audio: Path | Callable[[], Audio] | None = None
    captions: tuple[str, ...] = ()
    tags: tuple[str, ...] = ()
    """Sound classes, for training the encoder as a tagger."""
    origin: str | None = None
    """The recording that it was cut from, such as `freesound:1234` or `youtube:r1nicOVtvkQ`."""
    features: Path | None = None
    """A .npy or .safetensors file of its [steps, width] features, beside audio or in its place."""
