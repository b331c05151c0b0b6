"""Share work between the processes that `accelerate launch` or torchrun started."""

from __future__ import annotations

import atexit
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import TypeVar

from aacsel.api import AacselError
from aacsel.support.spelling import setting

T = TypeVar("T")
R = TypeVar("R")
# A process that resumes may have nothing left to do while another has all of its share.
_TIMEOUT = timedelta(days=30)


@dataclass
class Processes:
    device: str
    rank: int = 0
    count: int = 1

    @property
    def is_first(self) -> bool:
        return self.rank == 0

    def share(self, items: Sequence[T]) -> Sequence[T]:
        """Each item goes to exactly one process."""
        return items[self.rank :: self.count]

    def gather(self, own: T) -> list[T]:
        """What every process gives, once all have come this far."""
        if self.count == 1:
            return [own]
        from accelerate.utils import gather_object

        return list(gather_object([own]))

    def wait(self) -> None:
        """Until all have come this far."""
        if self.count > 1:
            from accelerate import PartialState

            PartialState().wait_for_everyone()

    def spread(self, work: Callable[[Sequence[T]], list[R]], items: Sequence[T]) -> list[R]:
        """A result per item, in order, with each process working out its share."""
        own = self.share(items)
        shares = self.gather(work(own) if own else [])
        return [shares[index % self.count][index // self.count] for index in range(len(items))]


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def launched() -> bool:
    return os.environ.get("WORLD_SIZE", "1") != "1" and "RANK" in os.environ


@contextmanager
def joined_processes(
    device: str, *, wanted: bool, timeout: timedelta = _TIMEOUT
) -> Iterator[Processes]:
    """The launcher's processes, each with a GPU of its own. Without one, this process alone."""
    if not (wanted and launched()):
        yield Processes(device)
        return
    if device.startswith("cuda:"):
        raise AacselError(
            f"Under a launcher each process takes its own GPU. Use {setting('device', 'cuda')}."
        )
    from accelerate import PartialState

    was_set_up, finished = bool(PartialState._shared_state), False
    # Only CUDA has a device for each process.
    state = PartialState(cpu=device != "cuda", timeout=timeout)
    try:
        own = str(state.device) if device == "cuda" else "cpu"
        yield Processes(own, state.process_index, state.num_processes)
        finished = True
    finally:
        if not was_set_up:
            PartialState._reset_state()  # It is global, and a later call may want another device.
            # NCCL leaves a group only with the others, who wait for a process that failed.
            if finished or device != "cuda":
                atexit.register(_leave_group)


def _leave_group() -> None:
    from torch import distributed

    if distributed.is_available() and distributed.is_initialized():
        distributed.destroy_process_group()
