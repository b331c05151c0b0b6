"""An ensemble as ensembles.toml and the flags describe it, before `Ensemble.resolve`."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Final, Literal

from aacsel.api import AacselError, Component
from aacsel.data.captions import MAX_LIST_LENGTH
from aacsel.decoding.options import Average
from aacsel.plugins import registry
from aacsel.support import settings

Method = Literal["token-level", "consensus"]
TOKEN_LEVEL: Final = "token-level"
CONSENSUS: Final = "consensus"
DEFAULT_UTILITY = "cider_d"


@dataclass(frozen=True, kw_only=True)
class EnsembleEntry:
    """Members with optional weights, or a strategy with its options. None is a key not given."""

    members: tuple[str, ...] = ()
    weights: tuple[float, ...] | None = None
    strategy: str | None = None
    options: dict[str, Any] = field(default_factory=dict)
    method: Method | None = None
    average: Average | None = None
    guard: bool | None = None
    utility: str | None = None
    sentence_model: str | None = None
    n_best: int | None = None
    samples: int | None = None
    shortlist: int | None = None
    reranker: Path | None = None

    def __post_init__(self) -> None:
        if bool(self.members) == bool(self.strategy):
            raise ValueError("give either a strategy or members")
        if self.strategy and self.weights:
            raise ValueError("weights go with members, not with a strategy")
        if self.reranker and (self.strategy or self.utility or self.method == TOKEN_LEVEL):
            raise ValueError("a reranker goes with members under consensus, and with no utility")
        settings.require_within(self, 1, MAX_LIST_LENGTH, "n_best", "samples", "shortlist")

    @property
    def component(self) -> Component | None:
        return registry.find("strategy", self.strategy) if self.strategy else None

    def with_options(self, options: Mapping[str, Any]) -> EnsembleEntry:
        if options and not self.strategy:
            raise AacselError(f"An ensemble that lists its members takes no {', '.join(options)}.")
        given = settings.normal_keys(options, "select", registry.option_fields(self.component))
        return replace(self, options=self.options | given)

    def shares(self, known: Collection[str], where: str) -> dict[str, float]:
        return normalised(self.members, self.weights, known, where)


def normalised(
    members: Sequence[str], weights: Sequence[float] | None, known: Collection[str], where: str
) -> dict[str, float]:
    """Weights by member that add up to 1. A member named twice counts twice."""
    if isinstance(members, str):
        raise AacselError(f"{where}: needs a list of members, not the one name {members!r}.")
    weights = [1.0] * len(members) if weights is None else list(weights)
    if not len(members):
        raise AacselError(f"{where}: has no members.")
    if len(weights) != len(members) or not all(0 < weight < math.inf for weight in weights):
        raise AacselError(f"{where}: needs one weight above 0 for each of {len(members)} members.")
    largest = max(weights)
    weights = [float(weight / largest) for weight in weights]
    shares, total = dict.fromkeys(members, 0.0), sum(weights)
    for name, weight in zip(members, weights, strict=True):
        if name not in known:
            raise AacselError(f"{where}: {settings.unknown('model', str(name), known)}")
        shares[name] += weight / total
    return shares
