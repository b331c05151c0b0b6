"""A stage's last and best checkpoints. One appears by a rename, so it is whole or absent.

Each file is checked before it is used, against checkpoint.sha256 or, for the weights of aacsel's
own model, against model.json. A checkpoint may lack checkpoint.sha256.
"""

from __future__ import annotations

import json
import re
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import safetensors.torch
from safetensors import SafetensorError
from torch import Tensor

from aacsel.api import AacselError
from aacsel.models.card import BACKEND, CARD_FILE, MODEL_FILES, WEIGHTS_FILE, read_card, write_card
from aacsel.support import settings
from aacsel.support.files import read_text, remove_leftovers, replacing, sha256, write_text
from aacsel.support.formats import check_format
from aacsel.training.model import Model
from aacsel.training.runs import card_if_any

CHECKPOINT_FORMAT = 1
_STATE_FILE, _OPTIMIZER_FILE = "checkpoint.json", "optimizer.safetensors"
_DIGESTS_FILE = "checkpoint.sha256"
_NOT_OF_THE_MODEL = (_STATE_FILE, _OPTIMIZER_FILE, _DIGESTS_FILE)
_SCRATCH = ".unfinished"
_DAMAGE = AacselError, OSError, SafetensorError, ValueError, TypeError, KeyError, RecursionError
_STEP = re.compile(r"step-([0-9]+)")


@dataclass
class StageState:
    steps: int
    step: int = 0
    """How many are taken."""
    recent: list[dict[str, float]] = field(default_factory=list)
    """The figures of the last steps."""
    best_step: int | None = None
    best_scores: dict[str, float] = field(default_factory=dict)

    @property
    def finished(self) -> bool:
        return self.step == self.steps

    @property
    def result_step(self) -> int:
        """The step whose weights the stage hands on."""
        return self.best_step or self.step


class Checkpoints:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def at(self, step: int) -> Path:
        return self.folder / f"step-{step}"

    def _saved(self) -> list[int]:
        names = (_STEP.fullmatch(path.name) for path in self.folder.glob("step-*"))
        return sorted(int(name[1]) for name in names if name)

    def has_fallback(self) -> bool:
        """Whether a run could also go on from the checkpoint before the last."""
        return any((self.at(step) / _OPTIMIZER_FILE).exists() for step in self._saved()[:-1])

    def last(self) -> StageState | None:
        if not (saved := self._saved()):
            return None
        path = self.at(saved[-1]) / _STATE_FILE
        with self._reading(path):
            stored = dict(json.loads(read_text(path)))
        check_format(stored.pop("format", None), CHECKPOINT_FORMAT, path)
        self._verify(path.parent, _STATE_FILE)
        return settings.build(StageState, stored, str(path))

    def load_model(self, model: Model, step: int) -> None:
        self._model_files(step)
        with self._reading(self.at(step)):
            model.restore(self.at(step))

    def publish(self, step: int, folder: Path, details: Mapping[str, Any]) -> None:
        """Make that checkpoint the model of `folder`, with `details` in its card."""
        source, files = self.at(step), self._model_files(step)
        for name in files:
            with replacing(folder / name) as scratch:
                # The model and its checkpoint need their gigabytes only once.
                with suppress(OSError):
                    if name.endswith(".safetensors"):
                        scratch.hardlink_to(source / name)
                if not scratch.exists():
                    shutil.copyfile(source / name, scratch)
        # A whole model's files beside an adapter's would leave in doubt which one to load.
        card = card_if_any(folder)
        former = card.get("files", MODEL_FILES if card.get("backend") == BACKEND else ())
        for path in (folder / name for name in former if name not in (*files, CARD_FILE)):
            if path.parent.resolve().is_relative_to(folder.resolve()):
                path.unlink(missing_ok=True)
        write_card(folder, **{**read_card(source), **details, "files": files})
        remove_leftovers(folder)

    def _model_files(self, step: int) -> list[str]:
        """The names of all but its card, once all are found whole."""
        folder = self.at(step)
        names = {*_files_in(folder), *self._digests(folder)} - {*_NOT_OF_THE_MODEL, CARD_FILE}
        self._verify(folder, CARD_FILE)
        with self._reading(folder / CARD_FILE):
            weights = read_card(folder).get("weights_sha256")
        if weights:
            self._require(folder / WEIGHTS_FILE, weights)
        self._verify(folder, *sorted(names - {WEIGHTS_FILE} if weights else names))
        return sorted(names)

    def optimizer_state(self, step: int) -> dict[str, Tensor]:
        self._verify(self.at(step), _OPTIMIZER_FILE)
        with self._reading(path := self.at(step) / _OPTIMIZER_FILE):
            return safetensors.torch.load_file(path)

    def _digests(self, folder: Path) -> dict[str, str]:
        with self._reading(listing := folder / _DIGESTS_FILE):
            lines = read_text(listing).splitlines() if listing.exists() else ()
            return {name: digest for digest, name in (line.split(maxsplit=1) for line in lines)}

    def _verify(self, folder: Path, *names: str) -> None:
        for name in names if (folder / _DIGESTS_FILE).exists() else ():
            with self._reading(folder / _DIGESTS_FILE):
                digest = self._digests(folder)[name]
            self._require(folder / name, digest)

    def _require(self, path: Path, digest: str) -> None:
        with self._reading(path):
            if sha256(path) != digest:
                raise ValueError("another digest")

    @contextmanager
    def _reading(self, path: Path) -> Iterator[None]:
        try:
            yield
        except _DAMAGE as error:
            raise AacselError(
                f"{path}: missing or damaged. Copy the checkpoint again, or remove {self.folder} "
                "to start that stage anew."
            ) from error

    def save(
        self,
        model: Model,
        state: StageState,
        optimizer: Mapping[str, Tensor],
        card: Mapping[str, Any],
    ) -> None:
        scratch = self.folder / _SCRATCH
        shutil.rmtree(scratch, ignore_errors=True)
        try:
            scratch.mkdir(parents=True)
            model.save(scratch)
            written = card_if_any(scratch)
            write_card(scratch, **{**written, **card})
            for weights in scratch.glob("*.safetensors"):  # They are written as private files.
                shutil.copymode(scratch / CARD_FILE, weights)
            if not state.finished:
                with replacing(scratch / _OPTIMIZER_FILE) as file:
                    tensors = {name: value.cpu().contiguous() for name, value in optimizer.items()}
                    safetensors.torch.save_file(tensors, file)
            stored = {"format": CHECKPOINT_FORMAT, **asdict(state)}
            write_text(scratch / _STATE_FILE, json.dumps(stored) + "\n")
            checked_by_card = [WEIGHTS_FILE] if "weights_sha256" in written else []
            files = (name for name in _files_in(scratch) if name not in checked_by_card)
            digests = "".join(f"{sha256(scratch / name)}  {name}\n" for name in files)
            write_text(scratch / _DIGESTS_FILE, digests)
            scratch.rename(self.at(state.step))
        except (AacselError, OSError, SafetensorError) as error:
            shutil.rmtree(scratch, ignore_errors=True)
            cause = error.__cause__ or error
            raise AacselError(
                f"{self.folder}: a checkpoint cannot be written "
                f"({getattr(cause, 'strerror', None) or cause}). Once that is mended, the same "
                "command goes on from the last one."
            ) from error

    def keep_only(self, state: StageState) -> None:
        """The checkpoint of `state`, and the weights of the best one."""
        for step in self._saved():
            if step not in (state.step, state.best_step):
                self.remove(step)
            elif step != state.step:
                (self.at(step) / _OPTIMIZER_FILE).unlink(missing_ok=True)

    def remove(self, step: int) -> None:
        scratch = self.folder / _SCRATCH
        shutil.rmtree(scratch, ignore_errors=True)
        shutil.rmtree(self.at(step).rename(scratch))

    def remove_all(self) -> None:
        # Renamed first, as half of the checkpoints would pass for a stage that can go on.
        scratch = self.folder.with_name(_SCRATCH)
        shutil.rmtree(scratch, ignore_errors=True)
        shutil.rmtree(self.folder.rename(scratch))


def _files_in(folder: Path) -> list[str]:
    """Without hidden ones, which a file manager may have added."""
    files = (path for path in folder.rglob("[!.]*") if path.is_file())
    return sorted(path.relative_to(folder).as_posix() for path in files)
