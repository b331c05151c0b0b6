"""Settings of the search. Importing them loads no torch."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from aacsel.support import settings

Precision = Literal["auto", "float32", "bfloat16", "int8"]
Average = Literal["probabilities", "log-probabilities"]
MOST_TOKENS = 1000


@dataclass(frozen=True)
class DecodingOptions:
    beam_size: int = 3
    max_tokens: int | None = None
    """With the end token. By default, the model's `caption_tokens`."""
    min_tokens: int = 1
    """Before the end token may come."""
    length_penalty: float = 1.0
    """Finished captions are ranked by log-probability / tokens ** length_penalty."""
    average: Average = "probabilities"
    """What a token-level ensemble takes the weighted mean of."""
    batch_size: int | None = None
    """Clips in one search. By default 32, or as many as a GPU has memory for."""
    guard: bool | None = None
    """The fluency guard. The search takes None as off, and the commands have their own default."""
    precision: Precision = "auto"
    """`auto` is what the model was loaded as. A lower one is faster, and can change a caption."""
    cache_features: bool | None = None
    """Keep an encoder's features on disk for the next search. By default, except on CUDA."""

    def __post_init__(self) -> None:
        settings.require_within(self, 1, MOST_TOKENS, "max_tokens")
        settings.require_within(self, 1, 4096, "batch_size")
        settings.require_within(self, 1, 64, "beam_size")
        settings.require_within(self, 0, self.max_tokens or MOST_TOKENS, "min_tokens")
        settings.require_within(self, -10, 10, "length_penalty")
