"""The four hooks. A plugin is a module in the entry-point group `aacsel` that implements some."""

from collections.abc import Iterable

import pluggy

from aacsel.api import Component, MetricComponent

hookspec = pluggy.HookspecMarker("aacsel")


@hookspec
def aacsel_backends() -> Iterable[Component]:
    """Kinds of model. Target: `load(path, device, options) -> StepModel | Captioner`."""
    return ()


@hookspec
def aacsel_strategies() -> Iterable[Component]:
    """Ways to choose an ensemble. Target: `choose(pool, options) -> Choice`."""
    return ()


@hookspec
def aacsel_metrics() -> Iterable[MetricComponent]:
    """Scores. Target: `prepare(references) -> Metric`."""
    return ()


@hookspec
def aacsel_readers() -> Iterable[Component]:
    """Data set layouts. Target: `read(path, options) -> Iterable[Clip]`."""
    return ()
