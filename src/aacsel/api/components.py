"""Light descriptions of components: what the four plugin hooks return."""

from __future__ import annotations

from dataclasses import MISSING, dataclass, field
from typing import Any, Literal

import pluggy

API_VERSION = 1
"""A plugin whose module sets `AACSEL_API` higher is left out, with a word on upgrading."""

hookimpl = pluggy.HookimplMarker("aacsel")


def option(default: Any = MISSING, *, help: str = "", changes_captions: bool = True) -> Any:
    """A field of an options dataclass, with the text that `--help` shows for it.

    A stopped run still resumes after an edit to a backend's option without `changes_captions`.
    """
    return field(default=default, metadata={"help": help}, compare=changes_captions)


@dataclass(frozen=True)
class Component:
    """A backend, strategy or reader, described without importing it."""

    name: str
    summary: str
    target: str
    """Where the object is, as `package.module:attribute`."""
    options: type | None = None
    """A dataclass of settings. The target receives an instance of it, or None."""


@dataclass(frozen=True)
class BackendComponent(Component):
    """A backend that `aacsel train` can train. Any other can be a plain `Component`."""

    train: str | None = None
    """Named like `target`: `train(recipe, folder, device, settings)` saves a model in `folder`."""
    train_options: type | None = None
    """The dataclass of `settings`, filled from the recipe's keys other than `backend`."""
    trainable: str | None = None
    """In place of `train`, for aacsel's own stages: `trainable(path, device, options, tuning)`
    gives a `Trainable`. It is not needed if `target` gives one that shares no weights."""


@dataclass(frozen=True)
class MetricComponent(Component):
    """A metric. Its target takes the references, then the options if any, and gives a `Metric`."""

    scores: tuple[str, ...] = ()
    """The names of the scores that it gives, if not just `name`."""
    tier: Literal["exact", "estimate", "official"] = "exact"
    """`--scorer builtin` never uses an official part, and `--scorer official` never an estimate."""
    needs: tuple[str, ...] = ()
    """Other scores whose per-clip values `Metric.statistics` receives."""
    check: str | None = None
    """A quick function, named like `target`: it returns what is missing and the fix, or None."""
    lower_is_better: bool | tuple[str, ...] = False
    """For all of its scores, or for those that are named."""
    clip_by_clip: bool = False
    """A clip's values never depend on other clips' references, so cross-fitting can reuse them."""
    pairwise: str | None = None
    """A quicker way for a vote, named like `target`. It takes each clip's `Caption`s, then the
    options if any, and yields per clip the [captions, the same as references] array of scores."""
    needs_audio: bool = False
    """The target also gets `clips=`, a `Clip` for each list of references."""
    takes_clips: bool = False
    """The target gets `clips=` for their tags, whether or not they have audio."""
    needs_references: bool = True
    """If False, its lists of references may be empty, and a vote asks it once per candidate."""
    takes_rows: bool = False
    """`statistics` also takes `rows=`, an array with each caption's place among the references.
    `Scorer.per_clip` then gives it only a batch's captions, and else a caption for every clip."""

    @property
    def score_names(self) -> tuple[str, ...]:
        return self.scores or (self.name,)
