"""How members are combined: the keys that ensembles.toml, the flags and the results share."""

from __future__ import annotations

from dataclasses import dataclass, fields
from typing import Any, Final, Literal

from aacsel.data.captions import MAX_LIST_LENGTH
from aacsel.decoding.options import Average
from aacsel.support import settings

Method = Literal["token-level", "consensus"]
TOKEN_LEVEL: Final = "token-level"
CONSENSUS: Final = "consensus"
DEFAULT_UTILITY = "cider_d"


@dataclass(frozen=True, kw_only=True)
class Combination:
    """None leaves a setting at its default."""

    method: Method | None = None
    """By default, the token level wherever that is possible."""
    average: Average | None = None
    """What the token level takes the mean of. By default, as under [decoding]."""
    guard: bool | None = None
    """The fluency guard. By default as the strategy has it, and off for listed members."""
    utility: str | None = None
    """The metric that a vote compares captions by."""
    sentence_model: str | None = None
    """The one that its vote or its reranker was chosen with. Naming another is then an error."""
    n_best: int | None = None
    """In a consensus. By default a file offers its whole lists, and a model its best caption."""
    samples: int | None = None
    shortlist: int | None = None
    """In a consensus: how many of each member's list go on, after a vote within that list."""

    def __post_init__(self) -> None:
        counts = [
            name for name in ("n_best", "samples", "shortlist") if getattr(self, name) is not None
        ]
        settings.require_within(self, 1, MAX_LIST_LENGTH, *counts)

    def combination(self) -> dict[str, Any]:
        """These settings alone, without those that a subclass adds."""
        return {field.name: getattr(self, field.name) for field in fields(Combination)}
