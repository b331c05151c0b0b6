"""Settings of the search. Importing them loads no torch."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from aacsel.support import settings

Precision = Literal["float32", "bfloat16", "int8"]
Average = Literal["probabilities", "log-probabilities"]


@dataclass(frozen=True)
class DecodingOptions:
    beam_size: int = 3
    max_tokens: int = 30
    """With the end token."""
    min_tokens: int = 1
    """Before the end token may come."""
    length_penalty: float = 1.0
    """Finished captions are ranked by log-probability / tokens ** length_penalty."""
    average: Average = "probabilities"
    """What a token-level ensemble takes the weighted mean of."""
    batch_size: int = 32
    guard: bool | None = None
    """The fluency guard. The search takes None as off, and the commands have their own default."""
    precision: Precision = "float32"
    """Of aacsel's own models. The lower ones are faster, and can change a caption."""
    cache_features: bool = True
    """Keep a loaded CNN14's features on disk for the next search on the same audio."""

    def __post_init__(self) -> None:
        settings.require_within(self, 1, 64, "beam_size")
        settings.require_within(self, 1, 1000, "max_tokens")
        settings.require_within(self, 0, self.max_tokens, "min_tokens")
        settings.require_within(self, -10, 10, "length_penalty")
        settings.require_within(self, 1, 4096, "batch_size")
