"""A second process for the demo, whose models are too small to gain from a second thread.

It only leaves models and cached captions on disk. The first process then goes through the whole
demo as it would alone and finds that work done, so it also does, or reports, whatever failed here.

It is a program of its own, as multiprocessing's spawn would run an unguarded script again.
"""

from __future__ import annotations

import gc
import json
import logging
import os
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout, suppress
from logging.handlers import BufferingHandler
from pathlib import Path
from queue import SimpleQueue

from aacsel.api import AacselError
from aacsel.data.audio import audio_of
from aacsel.ensembles.member import Loader
from aacsel.models.card import is_trained
from aacsel.project import RECIPE_FILE, read_project
from aacsel.support.processes import Processes
from aacsel.training.recipe import read_recipe
from aacsel.training.runs import stage_folders
from aacsel.workflows.pools import open_selector
from aacsel.workflows.train import train

log = logging.getLogger(__name__)
_SECONDS_BETWEEN_LOOKS = 0.2


class SecondProcess:
    """Does one job at a time, on the CPU. A job and its answer are each a line of JSON."""

    def __init__(self) -> None:
        # It imports what this process would, and nothing else from the current folder.
        program = f"import sys; sys.path[:] = sys.argv[1:]; from {__name__} import serve; serve()"
        self._process = subprocess.Popen(
            [sys.executable, "-c", program, *map(str, sys.path)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            bufsize=0,
        )

    def __enter__(self) -> SecondProcess:
        return self

    def __exit__(self, *_: object) -> None:
        with self._process:
            self._process.kill()  # Checkpoints and the cache bear that at any moment.

    @contextmanager
    def meanwhile(self, job: str, config: Path, names: Sequence[str]) -> Iterator[None]:
        """`train` or `decode` these while the block runs. Its end waits for the job."""
        jobs, answers = self._process.stdin, self._process.stdout
        assert jobs and answers
        with suppress(OSError):
            jobs.write(json.dumps([job, str(config), names]).encode() + b"\n")
        yield
        if not (answer := answers.readline()):
            log.info("The second process has stopped, so this one does its work.")
        for warning in json.loads(answer or "[]"):
            log.warning("%s", warning)


def _train(config: Path, names: Sequence[str]) -> None:
    _wait_for_pretraining(config)
    train(names, config=config, device="cpu", checkpoint_minutes=1)


def _wait_for_pretraining(config: Path) -> None:
    """Until the project's first model has got through the stages that all of them share."""
    # The wait is used for imports, and to generate the audio.
    import aacsel.training.trainer  # noqa: F401
    from aacsel.training.checkpoints import Checkpoints

    project = read_project(config)
    first = next(entry.folder for entry in project.models.values() if entry.folder)
    stages = read_recipe(first / RECIPE_FILE, {}).stages
    if "pretrain" not in stages:
        return
    for source in (*stages["finetune"].data, *project.data.values()):
        for clip in source.read():
            audio_of(clip)

    def is_pretrained() -> bool:
        folders = (path for path in stage_folders(first) if path.name.startswith("pretrain"))
        with suppress(AacselError):  # A checkpoint may be replaced as it is read.
            return any((state := Checkpoints(path).last()) and state.finished for path in folders)
        return False

    while not (is_pretrained() or is_trained(first)):
        time.sleep(_SECONDS_BETWEEN_LOOKS)


def _decode(config: Path, names: Sequence[str]) -> None:
    project = read_project(config)
    with Loader(Processes("cpu")) as loader:
        selector = open_selector(project, loader)
        for name in names:
            selector.select(project.ensembles[name], name)


def serve() -> None:
    """The second process's whole life."""
    gc.set_threshold(200_000)  # As the command does.
    lines: SimpleQueue[bytes] = SimpleQueue()

    def listen() -> None:
        # Unbuffered, as a thread that waits in sys.stdin holds a lock that Python needs to exit.
        with open(sys.stdin.fileno(), "rb", buffering=0, closefd=False) as jobs:
            for line in jobs:
                lines.put(line)
        os._exit(0)  # The first process is gone, even if it was killed.

    threading.Thread(target=listen, daemon=True).start()
    warnings = BufferingHandler(sys.maxsize)
    # The first process gives the other warnings itself.
    logging.getLogger("aacsel.training").addHandler(warnings)
    while True:
        job, config, names = json.loads(lines.get())
        with redirect_stdout(sys.stderr):
            {"train": _train, "decode": _decode}[job](Path(config), names)
        print(json.dumps([record.getMessage() for record in warnings.buffer]), flush=True)
        warnings.flush()
