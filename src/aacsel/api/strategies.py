"""What a strategy sees and returns. Its target is `choose(pool, options) -> Choice`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal, Protocol

from aacsel.api.components import Component

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

Way = Literal["exact", "quick", "reranked"]


@dataclass(frozen=True)
class StrategyComponent(Component):
    """A strategy may be a plain `Component` too."""

    guard: bool = False
    """Whether the fluency guard is on where the user does not say."""
    searches: bool = False
    """Whether it tries out ensembles. The vote and the reranker then aim at the metrics of its `by`
    option, or at `Pool.goal` where that is empty. The reranker also uses those of a `features`
    option, and long lists are shortlisted."""


@dataclass(frozen=True)
class ScoredModel:
    name: str
    rl: bool
    """Whether the model was trained with reinforcement learning."""
    scores: Mapping[str, float]
    """Validation scores by metric name."""


class Pool(Protocol):
    """The models to choose from. It offers validation data only.

    In cross-fitting, a strategy is called again for each fold, with a pool of the other clips.
    """

    @property
    def candidates(self) -> Sequence[ScoredModel]: ...

    def ranked(self, metric: str) -> Sequence[ScoredModel]:
        """Best first, ties by name. Each model's `scores` then holds `metric_name(metric)`."""

    def metric_name(self, spelling: str) -> str:
        """`spider_fl` for `SPIDEr-FL`. An unknown metric raises `AacselError`."""

    def evaluate(
        self, members: Sequence[str], weights: Sequence[float] | None = None
    ) -> Mapping[str, float]:
        """The measured validation scores of an ensemble. Repeated calls are free."""

    def lower_is_better(self, metric: str) -> bool: ...

    def captions(self, member: str) -> Mapping[str, str]:
        """A model's own caption for each validation clip."""

    def clip_scores(
        self,
        metric: str,
        members: Sequence[str],
        weights: Sequence[float] | None = None,
        *,
        way: Way = "exact",
    ) -> NDArray[np.float64]:
        """An ensemble's score on each clip, in the order of `captions`.

        `exact` combines the members as `evaluate` does. `quick` looks their consensus up in a
        table, for searches of thousands of steps; its document frequencies are the whole pool's,
        so a few captions differ. `reranked` fits a reranker, and scores each clip by coefficients
        that left it out.
        """

    @property
    def goal(self) -> Sequence[str]:
        """The metrics that the vote and the reranker aim at."""

    @property
    def token_level(self) -> bool:
        """Whether all models share one beam search, so that each exact evaluation costs one."""

    @property
    def can_rerank(self) -> bool:
        """Whether there are enough clips to fit a reranker, and the user's settings allow one."""


@dataclass(frozen=True)
class Trial:
    """An ensemble that a strategy tried."""

    label: str
    members: Sequence[str]
    weights: Sequence[float]
    scores: Mapping[str, float]
    """On the validation clips."""
    test_scores: Mapping[str, float] | None = None
    """aacsel adds them to a sweep and a front, once the choice is made."""
    held_out: bool = False
    """In a trace: not a step, but the search's own check on clips that it left out."""


@dataclass(frozen=True)
class Choice:
    members: Sequence[str]
    weights: Sequence[float] | None = None
    """Positive, on any scale. None gives equal weights."""
    excluded: Mapping[str, str] = field(default_factory=dict)
    """Why each other model was left out."""
    method: Literal["consensus"] | None = None
    """For a choice that holds only under consensus, even if its members could share a search."""
    rerank: bool = False
    """Combine by a reranker that is fitted on the validation clips. It needs `Pool.can_rerank`."""
    note: str | None = None
    """A sentence for the user on how the choice was made."""
    trace: Sequence[Trial] = ()
    """The steps of a search."""
    sweep: Sequence[Trial] = ()
    """One trial for each setting that was tried."""
    front: Sequence[Trial] = ()
    """The trials that no other beats on both of two metrics."""
