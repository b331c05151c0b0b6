"""A training run's jobs, options and folders. Importing this loads no torch.

A model folder keeps the work of its stages, each under a digest (KEY) of all that it depends on:

    checkpoints/STAGE-KEY/step-N/   a model folder, with checkpoint.json and optimizer.safetensors
    checkpoints/features-KEY/       a frozen encoder's features, while they are needed
    logs/STAGE-KEY/                 TensorBoard's events
"""

from __future__ import annotations

import errno
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, Literal

from aacsel.api import AacselError
from aacsel.models.card import read_card
from aacsel.support import settings
from aacsel.training.recipe import Recipe
from aacsel.training.stages import STAGES

CHECKPOINTS, LOGS, FEATURES = "checkpoints", "logs", "features"
SAVED_RECIPE_HEADING = "# Written by `aacsel train`, with the settings that it used.\n"
_LOCK_FILE = ".training.lock"


@dataclass(frozen=True)
class Job:
    recipe: Recipe
    folder: Path
    anew: bool = False
    """Its last stage runs again, even if the folder's model came from the very same."""


@dataclass(frozen=True)
class RunOptions:
    """How training uses the machine. A run may be resumed with other values."""

    precision: Literal["float32", "bfloat16", "float16"] | None = None
    """None takes what `accelerate launch` was given, else float32."""
    accumulate: int = 1
    """The passes in which a process works through its share of a batch."""
    gradient_checkpointing: bool = False
    workers: int | None = None
    """Threads that read ahead. None goes by the number of cores."""
    checkpoint_minutes: float = 10.0
    checkpoint_steps: int | None = None

    def __post_init__(self) -> None:
        settings.require_within(self, 1, 65_536, "accumulate")
        settings.require_positive(self, "checkpoint_minutes")
        settings.require_within(self, 0, 256, "workers")
        settings.require_positive(self, "checkpoint_steps")


def card_if_any(folder: Path) -> dict[str, Any]:
    try:
        return read_card(folder)
    except AacselError:
        return {}


def _keyed(parent: Path, *kinds: str) -> list[Path]:
    """Only folders that training made: a user may keep others here."""
    pattern = re.compile(f"({'|'.join(kinds)})-[0-9a-f]{{12}}")
    return sorted(path for path in parent.glob("*") if pattern.fullmatch(path.name))


def stage_folders(model_folder: Path) -> list[Path]:
    return _keyed(model_folder / CHECKPOINTS, *STAGES)


def feature_folders(model_folder: Path) -> list[Path]:
    return _keyed(model_folder / CHECKPOINTS, FEATURES)


def log_folder(stage_folder: Path) -> Path:
    return stage_folder.parent.parent / LOGS / stage_folder.name


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Keep a second command, such as a job that was submitted twice, out of a model's folder.

    It also shows at once whether the folder can be written. An unused one is not left behind.
    """
    made = [path for path in (folder, *folder.parents) if not path.exists()]
    try:
        folder.mkdir(parents=True, exist_ok=True)
        file = (folder / _LOCK_FILE).open("ab")
    except OSError as error:
        raise AacselError(f"{folder}: cannot be written ({error.strerror}).") from error
    with file:
        if _is_held_elsewhere(file):
            raise AacselError(
                f"{folder}: another command is training into it. Let that one end, or stop it."
            )
        try:
            yield
        finally:
            with suppress(OSError):
                (folder / _LOCK_FILE).unlink()
                for path in made:
                    path.rmdir()


def _is_held_elsewhere(file: IO[bytes]) -> bool:
    """Takes the lock if not. Where the file system has no locks, training goes on without one."""
    if sys.platform != "win32":
        import fcntl

        try:
            fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:
            return error.errno in (errno.EACCES, errno.EAGAIN)
    return False
