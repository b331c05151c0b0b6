"""The dimensions of the encoders and of BART, and the presets."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from aacsel.support import settings

BLOCKS = 6
POOLED_BLOCKS = 5
INNER_DROPOUTS = ("attention_dropout", "activation_dropout")


@dataclass(frozen=True)
class EncoderSize:
    """The defaults are PANNs' CNN14 at 32 kHz."""

    sample_rate: int = 32_000
    window: int = 1024
    hop: int = 320
    mels: int = 64
    min_frequency: float = 50.0
    max_frequency: float = 14_000.0
    channels: tuple[int, ...] = (64, 128, 256, 512, 1024, 2048)
    dropout: float = 0.2

    def __post_init__(self) -> None:
        settings.require_within(self, 1_000, 192_000, "sample_rate")
        settings.require_within(self, 16, 16_384, "window", "hop")
        settings.require_within(self, 2**POOLED_BLOCKS, 512, "mels")
        settings.require_within(self, 0, self.max_frequency - 1, "min_frequency")
        settings.require_within(self, 1, self.sample_rate / 2, "max_frequency")
        settings.require_within(self, 0, 0.9, "dropout")
        if len(self.channels) != BLOCKS or not all(0 < width <= 8192 for width in self.channels):
            raise ValueError(f"channels must be {BLOCKS} numbers from 1 to 8192, one per block")


@dataclass(frozen=True, kw_only=True)
class FeatureChoice:
    """What a recipe may set for stored features."""

    pool: int = 1
    """How many steps are averaged into one."""
    dropout: float = 0.1
    """On the features, before BART."""

    def __post_init__(self) -> None:
        settings.require_within(self, 1, 10_000, "pool")
        settings.require_within(self, 0, 0.9, "dropout")


@dataclass(frozen=True)
class FeatureSize(FeatureChoice):
    width: int


@dataclass(frozen=True, kw_only=True)
class HubChoice:
    """What a recipe may set for a Hugging Face encoder."""

    layers: tuple[int, ...] = (-1,)
    """Those whose outputs are taken, from 1 for the first or from -1 for the last."""
    pool: int | None = None
    """How many steps are averaged into one. None takes as many as last 0.32 s."""
    dropout: float = 0.1
    """On the features, before BART."""

    def __post_init__(self) -> None:
        if not self.layers:
            raise ValueError("layers names no layer")
        settings.require_within(self, 1, 10_000, "pool")
        settings.require_within(self, 0, 0.9, "dropout")


@dataclass(frozen=True)
class HubSize(HubChoice):
    """All that builds the encoder, so that a trained model needs no hub. Layers count from 1."""

    kind: str
    """transformers' `model_type`."""
    config: dict[str, Any] = field(hash=False)
    preprocessor: dict[str, Any] = field(hash=False)


AnySize = EncoderSize | HubSize | FeatureSize
ENCODER_TYPES: dict[str, type[AnySize]] = {
    "cnn14": EncoderSize,
    "hugging-face": HubSize,
    "stored-features": FeatureSize,
}
"""By their names in model.json."""
EncoderChoice = EncoderSize | HubChoice | FeatureChoice
"""A recipe's [encoder] table."""


@dataclass(frozen=True)
class BartSize:
    """The defaults are bart-large, which has the paper's 12 + 12 layers."""

    width: int = 1024
    encoder_layers: int = 12
    decoder_layers: int = 12
    heads: int = 16
    feed_forward: int = 4096
    positions: int = 1024
    dropout: float = 0.1
    max_vocabulary: int = 8000
    """For a vocabulary that is learned from the training captions."""
    attention_dropout: float | None = None
    activation_dropout: float | None = None
    """For both, None takes a pretrained BART's, and is otherwise 0."""

    def __post_init__(self) -> None:
        settings.require_within(self, 1, 64, "encoder_layers", "decoder_layers", "heads")
        settings.require_within(self, 8, 16_384, "width", "feed_forward")
        settings.require_within(self, 128, 16_384, "positions")
        settings.require_within(self, 300, 1_000_000, "max_vocabulary")
        given = [name for name in INNER_DROPOUTS if getattr(self, name) is not None]
        settings.require_within(self, 0, 0.9, "dropout", *given)
        if self.width % self.heads:
            raise ValueError(f"width ({self.width}) must be a multiple of heads ({self.heads})")


def _narrow(mels: int, channels: tuple[int, ...], dropout: float) -> EncoderSize:
    return EncoderSize(16_000, 512, 320, mels, 50.0, 8000.0, channels, dropout)


PRESETS = {
    "tiny": (_narrow(32, (8, 16, 16, 32, 64, 64), 0.0), BartSize(64, 1, 2, 4, 128, dropout=0.0)),
    "small": (_narrow(64, (8, 16, 32, 64, 128, 256), 0.1), BartSize(128, 2, 2, 4, 512)),
    "base": (EncoderSize(), BartSize(768, 6, 6, 12, 3072)),
    "paper": (EncoderSize(), BartSize()),
}
