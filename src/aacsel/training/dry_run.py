"""A dry run: check the data and the weights, and time a few steps of each stage."""

from __future__ import annotations

import math
import tempfile
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from statistics import fmean
from typing import Any, TypeVar

from aacsel.api import AacselError
from aacsel.models.caption_model import CaptionModel
from aacsel.models.loading import threads_for
from aacsel.support import progress
from aacsel.training.checkpoints import Checkpoints
from aacsel.training.corpus import Corpus, DataCheck
from aacsel.training.loop import Validation
from aacsel.training.preparation import Preparation
from aacsel.training.recipe import Recipe
from aacsel.training.runs import CHECKPOINTS, Job
from aacsel.training.stages import CaptionStage
from aacsel.training.steps import NotFinite
from aacsel.training.trainer import finished_stage, last_stage_to_repeat

T = TypeVar("T")

# Steps are timed for this long, but at least one is, after one that warms up.
_TIMED_SECONDS, _MAX_TIMED_STEPS = 1.0, 20
_VALIDATION_CLIPS = 8


@dataclass(frozen=True)
class PlannedStage:
    model: str
    stage: str
    clips: int
    steps: int
    steps_left: int
    """Fewer where a checkpoint exists, and 0 where an earlier model has the same stage."""
    seconds: float
    """An estimate for what is left, with encoding and validation."""


@dataclass(frozen=True)
class TrainingPlan:
    device: str
    data: list[DataCheck]
    stages: list[PlannedStage]

    @property
    def seconds(self) -> float:
        return sum(stage.seconds for stage in self.stages)

    def to_json(self) -> dict[str, Any]:
        return {"format": 1, **asdict(self), "seconds": self.seconds}


def plan(
    jobs: Mapping[str, Job], prepared: Preparation, other_folders: Iterable[Path]
) -> TrainingPlan:
    folders = [*other_folders, *(job.folder for job in jobs.values())]
    origins: dict[Path, Recipe] = {}
    planned, seen = [], set()
    with tempfile.TemporaryDirectory(prefix="aacsel-") as scratch:
        timer = _Timer(prepared, Path(scratch))
        for name, job in jobs.items():
            recipe, folder = job.recipe, job.folder
            # A model that this run would make is stood in for by what that one starts from.
            origin = (
                origins.get(recipe.start.init.resolve(), recipe) if recipe.start.init else recipe
            )
            origins[folder.resolve()] = origin
            model = prepared.first_model(origin).to(prepared.processes.device)
            names = prepared.stage_names(recipe, model)
            repeated = last_stage_to_repeat(job, [*names.values()][-1])
            for kind, stage_name in names.items():
                corpus = prepared.corpus(recipe, recipe.stages[kind])
                per_epoch = _steps_per_epoch(recipe, kind, corpus)
                steps = recipe.stages[kind].length(per_epoch)
                own, sources = Checkpoints(folder / CHECKPOINTS / stage_name).last(), folders
                if repeated and repeated.folder.name == stage_name:
                    own, sources = None, [f for f in folders if f.resolve() != folder.resolve()]
                done = stage_name in seen or finished_stage(stage_name, sources)
                left = 0 if done else steps - (own.step if own else 0)
                seen.add(stage_name)
                with threads_for(model):
                    seconds = timer.stage(model, recipe, kind, left, per_epoch) if left else 0.0
                planned.append(PlannedStage(name, kind, len(corpus.clips), steps, left, seconds))
    return TrainingPlan(prepared.processes.device, list(prepared.corpora.checks.values()), planned)


def _steps_per_epoch(recipe: Recipe, kind: str, corpus: Corpus) -> int:
    counts = [len(clip.captions) for clip in corpus.clips]
    examples = {"tagging": len(counts), "scst": sum(map(bool, counts))}.get(kind, sum(counts))
    return math.ceil(examples / recipe.stages[kind].batch_size)


class _Timer:
    """Measures on clips of the corpus's mean length, since batches hold clips of like length."""

    def __init__(self, prepared: Preparation, scratch: Path) -> None:
        self._prepared, self._scratch = prepared, scratch
        self._rates: dict[object, tuple[float, float, float]] = {}
        self._encoded: set[object] = set()

    def stage(
        self, model: CaptionModel, recipe: Recipe, kind: str, left: int, per_epoch: int
    ) -> float:
        stage, sizes = recipe.stages[kind], (model.encoder.size, model.bart_size)
        corpus = self._prepared.corpus(recipe, stage)
        alike = (sizes, replace(stage, learning_rate=1, epochs=1, steps=None))
        if alike not in self._rates:
            with progress.task(f"Timing {kind}", 1) as advance:
                self._rates[alike] = self._measure(model, recipe, kind, corpus)
                advance()
        per_step, per_validation, per_clip = self._rates[alike]
        seconds = per_step * left
        if isinstance(stage, CaptionStage):
            seconds += per_validation * math.ceil(left / max(1, stage.validate_every * per_epoch))
        if not stage.needs_waveforms and (sizes, corpus) not in self._encoded:
            self._encoded.add((sizes, corpus))
            seconds += per_clip * len(corpus.clips)
        return seconds

    def _measure(
        self, model: CaptionModel, recipe: Recipe, kind: str, corpus: Corpus
    ) -> tuple[float, float, float]:
        """The seconds of a step, of a validation, and of encoding a clip."""
        prepared = self._prepared
        stage = replace(recipe.stages[kind], steps=_MAX_TIMED_STEPS + 1)
        sample = _typical(corpus, max(2, stage.batch_size), stage.max_seconds)
        per_validation = 0.0
        if isinstance(stage, CaptionStage) and (whole := prepared.validation(recipe, stage)):
            # A GPU takes as long for a few clips as for a batch, and far longer the first time.
            on_cpu = prepared.processes.device == "cpu"
            count = _VALIDATION_CLIPS if on_cpu else stage.batch_size
            few = _typical(whole.corpus, count, math.inf)
            scores = Validation(few, stage, prepared.processes).scores
            seconds = min(_timed(scores, model)[0] for _ in range(1 if on_cpu else 2))
            per_validation = seconds * len(whole.corpus.clips) / len(few.clips)
        folder = Path(tempfile.mkdtemp(dir=self._scratch))
        seconds, inputs = _timed(prepared.inputs, model, stage, sample, folder)
        per_clip = seconds / len(sample.clips)
        weights = {name: tensor.cpu().clone() for name, tensor in model.state_dict().items()}
        running = prepared.steps(model, kind, stage, sample, recipe.start.seed).run(inputs, 0)
        times: list[float] = []
        try:
            next(running)
            while sum(times) < _TIMED_SECONDS and len(times) < _MAX_TIMED_STEPS:
                times.append(_timed(next, running)[0])
        except NotFinite:
            raise AacselError(
                f"{recipe.path}: the loss of [{kind}] is not finite. Lower its learning_rate."
            ) from None
        del running
        prepared.processes.accelerator.free_memory()
        model.load_state_dict(weights)
        return fmean(times), per_validation, per_clip


def _typical(corpus: Corpus, count: int, max_seconds: float) -> Corpus:
    seconds = [min(length, max_seconds) for length in corpus.seconds]
    mean = fmean(seconds)
    order = sorted(
        range(len(seconds)), key=lambda i: (not corpus.clips[i].captions, abs(seconds[i] - mean))
    )
    return corpus.only(order[:count])


def _timed(work: Callable[..., T], *arguments: object) -> tuple[float, T]:
    start = time.perf_counter()
    result = work(*arguments)
    return time.perf_counter() - start, result
