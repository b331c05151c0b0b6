"""The paper's ways to choose an ensemble."""

import re
from dataclasses import dataclass

from aacsel import settings
from aacsel.api import Component, hookimpl, option


@dataclass(frozen=True)
class TopKOptions:
    k: int = option(5, help="How many models to keep.")
    by: str = option("spider_fl", help="The metric to rank by.")

    def __post_init__(self) -> None:
        settings.require_positive(self, "k")


@dataclass(frozen=True)
class ExcludeLowestOptions:
    n: int = option(1, help="How many of the lowest to leave out, on each metric.")
    by: tuple[str, ...] = option(("spider", "spider_fl"), help="The metrics to rank by.")

    def __post_init__(self) -> None:
        settings.require_positive(self, "n")
        if not self.by:
            raise ValueError("by names no metric")


@dataclass(frozen=True)
class RlRatioOptions:
    ratio: str = option("4:1", help="How many models without RL, and how many with it.")
    by: str = option("spider_fl", help="The metric to rank each side by.")

    def __post_init__(self) -> None:
        if not re.fullmatch(r"\s*\d{1,6}\s*:\s*\d{1,6}\s*", self.ratio) or not any(self.counts):
            raise ValueError(f"ratio must be two counts, as in 4:1, not {self.ratio!r}")

    @property
    def counts(self) -> list[int]:
        return [int(count) for count in self.ratio.split(":")]


@hookimpl
def aacsel_strategies() -> list[Component]:
    package = "aacsel.selection.strategies"
    return [
        Component("top-k", "The k best models.", f"{package}.by_rank:top_k", TopKOptions),
        Component(
            "exclude-lowest",
            "All but the n lowest on each metric.",
            f"{package}.by_rank:exclude_lowest",
            ExcludeLowestOptions,
        ),
        Component(
            "rl-ratio",
            "The best models without RL and the best with it.",
            f"{package}.by_training:rl_ratio",
            RlRatioOptions,
        ),
        Component("no-rl", "Every model trained without RL.", f"{package}.by_training:no_rl"),
        Component("all", "Every model.", f"{package}.by_rank:everything"),
    ]
