"""Work that runs beside the main thread, never more than a few steps ahead or behind."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import copy_context
from itertools import repeat, takewhile
from typing import Any, TypeVar

T = TypeVar("T")
U = TypeVar("U")


def mapped(function: Callable[[T], U], items: Iterable[T], threads: int) -> Generator[U]:
    """`map`, with `threads` results in the making while the caller has one. Close it."""
    pending: deque[Future[U]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for item in items:
            pending.append(pool.submit(copy_context().run, function, item))
            if len(pending) > threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def one_ahead(items: Iterator[T]) -> Generator[T]:
    """The items, of which none is false. The next is made while the caller has one. Close it."""
    made: Generator[Any] = mapped(lambda _: next(items, None), repeat(None), 1)
    try:
        yield from takewhile(bool, made)
    finally:
        made.close()


class Background:
    """Does jobs in turn on another thread, and its block ends once they are done.

    A job's error comes with a later call.
    """

    def __init__(self) -> None:
        self._pool = ThreadPoolExecutor(1)
        self._jobs: deque[Future[None]] = deque()

    def __enter__(self) -> Background:
        return self

    def __exit__(self, *_: object) -> None:
        while self._jobs:
            self._jobs.popleft().result()

    def do(self, job: Callable[..., None], *arguments: object) -> None:
        if len(self._jobs) > 1:
            self._jobs.popleft().result()
        self._jobs.append(self._pool.submit(copy_context().run, job, *arguments))
