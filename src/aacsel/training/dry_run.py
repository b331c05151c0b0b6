"""A dry run: check the data and the weights, and measure a few steps of each stage."""

from __future__ import annotations

import math
import tempfile
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from statistics import fmean
from typing import Any, TypeVar

import torch

from aacsel.api import AacselError, ModelTraits
from aacsel.models.hub.names import HUB_BACKEND
from aacsel.models.loading import is_out_of_memory, threads_for
from aacsel.support import progress
from aacsel.support.cache import GIB
from aacsel.training import memory
from aacsel.training.checkpoints import Checkpoints
from aacsel.training.corpus import Corpus, DataCheck
from aacsel.training.first_model import stored_init
from aacsel.training.loop import Validation
from aacsel.training.model import Model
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
_MOST_PARAMETERS_ON_A_CPU = 2e9


@dataclass(frozen=True)
class PlannedStage:
    model: str
    stage: str
    clips: int
    steps: int
    steps_left: int
    """Fewer where a checkpoint exists, and 0 where an earlier model has the same stage."""
    seconds: float | None = 0.0
    """An estimate for what is left, with encoding and validation. None for a model too large to
    be loaded here."""
    seconds_per_step: float | None = None
    memory_bytes: int = 0
    """An estimate for one process with the longest clips, or 0 where no step is left."""


@dataclass(frozen=True)
class TrainingPlan:
    device: str
    data: list[DataCheck]
    stages: list[PlannedStage]

    @property
    def seconds(self) -> float:
        return sum(stage.seconds or 0 for stage in self.stages)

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
            origin = origins.get(Path(recipe.start.init).resolve()) if recipe.start.init else None
            origins[folder.resolve()] = origin = origin or recipe
            if untimed := _too_large(prepared, name, origin, recipe):
                planned += untimed
                continue
            model = prepared.first_model(origin)
            recipe = prepared.completed(recipe, model)
            names = prepared.stage_names(recipe, model)
            repeated = last_stage_to_repeat(job, [*names.values()][-1])
            for kind, stage_name in names.items():
                corpus = prepared.corpus(recipe, recipe.stages[kind])
                per_epoch = prepared.steps_per_epoch(recipe, kind)
                steps = recipe.stages[kind].length(per_epoch)
                own, sources = Checkpoints(folder / CHECKPOINTS / stage_name).last(), folders
                if repeated and repeated.folder.name == stage_name:
                    own, sources = None, [f for f in folders if f.resolve() != folder.resolve()]
                done = stage_name in seen or finished_stage(stage_name, sources)
                left = 0 if done else steps - (own.step if own else 0)
                seen.add(stage_name)
                with threads_for(model):
                    cost = timer.stage(model, recipe, kind, left, per_epoch) if left else ()
                planned.append(PlannedStage(name, kind, len(corpus.clips), steps, left, *cost))
    return TrainingPlan(prepared.processes.device, list(prepared.corpora.checks.values()), planned)


def _too_large(
    prepared: Preparation, name: str, origin: Recipe, recipe: Recipe
) -> list[PlannedStage]:
    """The stages of a Hugging Face model that this machine could not time, from its shapes."""
    if not origin.start.init or stored_init(origin).component().name != HUB_BACKEND:
        return []
    model, processes = prepared.first_model(origin, "meta"), prepared.processes
    if ModelTraits.of(model).size < _MOST_PARAMETERS_ON_A_CPU:
        return []
    planned = []
    for kind, stage in prepared.completed(recipe, model).stages.items():
        corpus = prepared.corpus(recipe, stage)
        longest = min(max(corpus.seconds), stage.max_seconds, ModelTraits.of(model).max_seconds)
        needed = memory.from_shapes(model, stage, processes.options, longest)
        steps = stage.length(prepared.steps_per_epoch(recipe, kind))
        planned.append(
            PlannedStage(name, kind, len(corpus.clips), steps, steps, None, None, needed)
        )
    room = torch.cuda.mem_get_info(processes.device)[0] if "cuda" in processes.device else 0
    return planned if max(stage.memory_bytes for stage in planned) > room else []


class _Timer:
    """Measures on clips of the corpus's mean length, since batches hold clips of like length."""

    def __init__(self, prepared: Preparation, scratch: Path) -> None:
        self._prepared, self._scratch = prepared, scratch
        self._rates: dict[object, tuple[float, float, float, int]] = {}
        self._encoded: set[object] = set()

    def stage(
        self, model: Model, recipe: Recipe, kind: str, left: int, per_epoch: int
    ) -> tuple[float, float, int]:
        """The seconds that are left, those of a step, and the bytes of memory."""
        stage, sizes = recipe.stages[kind], tuple(part.shape for part in model.parameters())
        corpus = self._prepared.corpus(recipe, stage)
        alike = (sizes, replace(stage, learning_rate=1, epochs=1, steps=None))
        if alike not in self._rates:
            with progress.task(f"Timing {kind}", 1) as advance:
                self._rates[alike] = self._measure(model, recipe, kind, corpus)
                advance()
        per_step, per_validation, per_clip, needed = self._rates[alike]
        seconds = per_step * left
        if isinstance(stage, CaptionStage):
            interval = max(1, (stage.validate_every or 1) * per_epoch)
            seconds += per_validation * math.ceil(left / interval)
        if not stage.needs_waveforms and (sizes, corpus) not in self._encoded:
            self._encoded.add((sizes, corpus))
            seconds += per_clip * len(corpus.clips)
        return seconds, per_step, needed

    def _measure(
        self, model: Model, recipe: Recipe, kind: str, corpus: Corpus
    ) -> tuple[float, float, float, int]:
        """The seconds of a step, of a validation, and of encoding a clip, then the memory."""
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
        captioned = (index for index, clip in enumerate(corpus.clips) if clip.captions)
        longest = max(captioned, key=corpus.seconds.__getitem__, default=0)
        pair = Corpus.joined([corpus.only([longest]), sample.only([0])])  # A reward needs two.
        seed, folder = recipe.start.seed, Path(tempfile.mkdtemp(dir=self._scratch))
        inputs = prepared.inputs(model, stage, pair, folder)
        objective = prepared.steps(model, kind, stage, pair, seed).objective
        needed = memory.measured(objective, inputs, stage, prepared.processes)
        prepared.processes.accelerator.free_memory()
        seconds, inputs = _timed(prepared.inputs, model, stage, sample, folder)
        per_clip = seconds / len(sample.clips)
        running = prepared.steps(model, kind, stage, sample, seed).run(inputs, 0)
        times: list[float] = []
        try:
            next(running)
            while sum(times) < _TIMED_SECONDS and len(times) < _MAX_TIMED_STEPS:
                times.append(_timed(next, running)[0])
        except NotFinite:
            raise AacselError(
                f"{recipe.source}: the loss of [{kind}] is not finite. Lower its learning_rate."
            ) from None
        except AacselError as error:
            if not is_out_of_memory(error):
                raise
            raise AacselError(f"[{kind}] needs about {needed / GIB:.1f} GiB. {error}") from error
        del running
        prepared.processes.accelerator.free_memory()
        return fmean(times), per_validation, per_clip, needed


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
