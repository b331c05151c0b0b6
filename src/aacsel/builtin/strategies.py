"""The paper's ways to choose an ensemble, and three searches."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from aacsel.api import StrategyComponent, hookimpl, option
from aacsel.support import settings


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
    sweep: bool = option(False, help="Score every ratio, and keep the best.")
    largest: int = option(7, help="The most members of an ensemble in the sweep.")

    def __post_init__(self) -> None:
        settings.require_within(self, 1, 100, "largest")
        if not re.fullmatch(r"\s*\d{1,6}\s*:\s*\d{1,6}\s*", self.ratio) or not any(self.counts):
            raise ValueError(f"ratio must be two counts, as in 4:1, not {self.ratio!r}")

    @property
    def counts(self) -> list[int]:
        return [int(count) for count in self.ratio.split(":")]


@dataclass(frozen=True)
class GreedyOptions:
    by: tuple[str, ...] = option(
        (),
        help="The metrics to raise. Default: fense,cider_d with a sentence model, else spider_fl.",
    )
    steps: int = option(12, help="How many models a search adds to its start, new or not.")
    bags: int = option(20, help="Under consensus: how many searches to average, in fives.")
    largest: int = option(24, help="The most members.")
    margin: float = option(1.65, help="Standard errors by which a gain must stand out.")
    rerank: bool = option(True, help="Under consensus: fit a reranker, and keep it if it helps.")
    budget: int = option(30, help="At token level: the most beam searches.")
    seed: int = option(0, help="For drawing the bags.")
    features: tuple[str, ...] = option(
        (), help="More for the reranker to go by: meaning, coverage, likelihood, clap_sim."
    )

    def __post_init__(self) -> None:
        if self.features and not self.rerank:
            raise ValueError("features are the reranker's, so they need rerank")
        settings.require_within(self, 1, 1000, "steps", "largest")
        settings.require_within(self, 0, 100, "margin")
        settings.require_positive(self, "budget")
        if self.bags % 5 or not 5 <= self.bags <= 1000:
            raise ValueError(f"bags must be a multiple of 5, up to 1000, not {self.bags}")


@dataclass(frozen=True)
class ExhaustiveOptions:
    by: str = option("spider_fl", help="The metric to raise.")
    budget: int = option(255, help="The most ensembles to score. 255 covers 8 models.")
    largest: int | None = option(None, help="The most members.")

    def __post_init__(self) -> None:
        settings.require_positive(self, "budget", "largest")


@dataclass(frozen=True)
class ParetoOptions:
    by: str = option("spider", help="The metric to set against the flagged share.")
    max_flagged: float | None = option(
        None, help="Keep the best ensemble with at most this share flagged, such as 0.01."
    )
    budget: int = option(63, help="The most ensembles to score. 63 covers every subset of 6.")

    def __post_init__(self) -> None:
        settings.require_positive(self, "budget")
        settings.require_within(self, 0, 1, "max_flagged")


_STRATEGIES = [
    ("top-k", "top_k", TopKOptions, "The k best models."),
    ("exclude-lowest", "exclude_lowest", ExcludeLowestOptions, "All but each metric's n lowest."),
    ("rl-ratio", "rl_ratio", RlRatioOptions, "The best models without RL and the best with it."),
    ("no-rl", "no_rl", None, "Every model trained without RL."),
    ("all", "everything", None, "Every model."),
    ("greedy", "greedy", GreedyOptions, "Weights by forward selection, or else the best model."),
    ("exhaustive", "exhaustive", ExhaustiveOptions, "The best of all subsets of a small pool."),
    ("pareto", "pareto", ParetoOptions, "The front of SPIDEr against the flagged share."),
]
_MODULES_OF_SEARCHES = {"greedy": "greedy", "exhaustive": "search", "pareto": "search"}


@hookimpl
def aacsel_strategies() -> Iterator[StrategyComponent]:
    for name, function, options, summary in _STRATEGIES:
        module = _MODULES_OF_SEARCHES.get(name, "paper")
        target, searches = f"aacsel.selection.strategies.{module}:{function}", module != "paper"
        yield StrategyComponent(name, summary, target, options, guard=searches, searches=searches)
