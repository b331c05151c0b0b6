"""Which device to run on. Importing this loads no torch."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from typing import Any, TypeVar, cast

from aacsel.api import AacselError

F = TypeVar("F", bound=Callable[..., Any])
_for_metrics = ContextVar("device_for_metrics", default="auto")


def pick_device(name: str = "auto") -> str:
    """`auto` takes CUDA, then MPS, then the CPU. A named device must be present."""
    import torch

    gpus = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available()}
    present = [kind for kind, is_here in gpus.items() if is_here]
    present += ["cpu", *(f"cuda:{index}" for index in range(torch.cuda.device_count()))]
    name = name.strip().lower()
    if name != "auto" and name not in present:
        raise AacselError(f"No device {name!r} here. Use auto or one of: {', '.join(present)}.")
    return present[0] if name == "auto" else name


def metric_device() -> str:
    """Where a metric runs its model: on the device that the current call was given."""
    return pick_device(_for_metrics.get())


@contextmanager
def metrics_on(device: object) -> Iterator[None]:
    """`device` is a name or a `torch.device`. None keeps that of the enclosing call."""
    token = _for_metrics.set(_for_metrics.get() if device is None else str(device))
    try:
        yield
    finally:
        _for_metrics.reset(token)


def metrics_follow_device(function: F) -> F:
    """Every metric, vote and reward inside the call runs on its keyword argument `device`."""

    @wraps(function)
    def call(*arguments: Any, **keywords: Any) -> Any:
        with metrics_on(keywords.get("device")):
            return function(*arguments, **keywords)

    return cast(F, call)
