"""The one loop that every stage runs: step, log, validate, save."""

from __future__ import annotations

import logging
import time
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean

from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter

from aacsel.api import AacselError, Clip
from aacsel.decoding.captioning import NoUsableAudio, caption_clips
from aacsel.decoding.options import DecodingOptions
from aacsel.scoring import catalog
from aacsel.scoring.score_report import rank_key
from aacsel.scoring.scorer import Scorer
from aacsel.support import progress
from aacsel.support.processes import Processes
from aacsel.training.checkpoints import Checkpoints, StageState
from aacsel.training.corpus import Corpus
from aacsel.training.inputs import Inputs
from aacsel.training.model import Model, evaluating, step_model
from aacsel.training.runs import log_folder
from aacsel.training.stages import CaptionStage, Scst
from aacsel.training.steps import NotFinite, Steps, TrainingProcesses
from aacsel.training.wording import STEPS_BETWEEN_CHECKS, WordingWatch, wording_figures

_EVENTS_AT_ONCE = 10
log = logging.getLogger(__name__)
_STEPS_AVERAGED = 50
_MAX_EMPTY_STEPS = 20
# A bar is drawn only on a terminal, so a job's log would stay empty for days.
_SECONDS_BETWEEN_NOTES = 600


class Events:
    """TensorBoard's event files. Its own writers use a thread, where a full disk goes unseen."""

    def __init__(self, folder: Path, steps_taken: int) -> None:
        now = time.time()
        self._path = folder / f"events.out.tfevents.{time.time_ns()}"
        # The start makes TensorBoard drop what an interrupted run logged after its checkpoint.
        start = SessionLog(status=SessionLog.START)
        self._waiting = [
            Event(wall_time=now, file_version="brain.Event:2"),
            Event(wall_time=now, step=steps_taken + 1, session_log=start),
        ]

    def add(self, step: int, group: str, scalars: Mapping[str, float]) -> None:
        values = [Summary.Value(tag=f"{group}/{n}", simple_value=v) for n, v in scalars.items()]
        self._waiting.append(Event(wall_time=time.time(), step=step, summary=Summary(value=values)))
        if len(self._waiting) >= _EVENTS_AT_ONCE:
            self.flush()

    def flush(self) -> None:
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            with self._path.open("ab") as file:
                for event in self._waiting:
                    RecordWriter(file).write(event.SerializeToString())
        except OSError as error:
            raise AacselError(
                f"{self._path}: cannot be written ({error.strerror}). Once that is mended, the "
                "same command goes on from the last checkpoint."
            ) from error
        self._waiting = []


class Validation:
    """Scores a model in training on held-out clips."""

    def __init__(self, corpus: Corpus, stage: CaptionStage, processes: Processes) -> None:
        self._clips: dict[str, Clip] = {}
        for clip in filter(lambda clip: clip.captions, corpus.clips):
            name = f"{clip.name} ({len(self._clips)})" if clip.name in self._clips else clip.name
            self._clips[name] = replace(clip, name=name)
        self._source = (stage.validation or stage.data)[0]
        if len(self._clips) < 2:
            raise AacselError(
                f"{self._source}: validation needs at least two clips with captions, "
                "since CIDEr-D is always 0 on one."
            )
        self.corpus, self._processes = corpus, processes
        self.metric = catalog.score_name(stage.best_by)
        references = {name: clip.captions for name, clip in self._clips.items()}
        metrics = dict.fromkeys([self.metric, "cider_d", "fer"])
        mode, options = (
            (stage.scorer, stage.metrics) if isinstance(stage, Scst) else ("builtin", {})
        )
        self.scorer = Scorer(references, list(metrics), mode, options, [*self._clips.values()])
        self.estimated = self.scorer.estimated
        self.varied = len({frozenset(captions) for captions in references.values()}) > 1
        """If all clips have the same references, CIDEr-D is 0 for any model."""
        self.only_caption: str | None = None
        """What the model that was scored last wrote for every clip, if it wrote nothing else."""

    def scores(self, model: Model) -> dict[str, float]:
        device, options = self._processes.device, DecodingOptions(precision="float32")

        def captions(clips: Sequence[Clip]) -> list[str | None]:
            try:
                by_name = caption_clips(step_model(model, device), clips, options)
            except NoUsableAudio:  # Another process may have some.
                by_name = {}
            return [by_name.get(clip.name) for clip in clips]

        with evaluating(model):
            texts = self._processes.spread(captions, list(self._clips.values()))
        if all(text is None for text in texts):
            raise AacselError(f"{self._source}: none of its validation clips has usable audio.")
        by_name = {name: text or "" for name, text in zip(self._clips, texts, strict=True)}
        self.only_caption = texts[0] if self.varied and len(set(texts)) == 1 else None
        return dict(self.scorer.score(by_name).scores)

    def improves(self, scores: Mapping[str, float], best: Mapping[str, float]) -> bool:
        """A tie goes to the later weights."""
        return not best or rank_key(self.metric, scores, "") <= rank_key(self.metric, best, "")


def recent_means(state: StageState) -> dict[str, float]:
    names = state.recent[0] if state.recent else ()
    return {name: fmean(figures[name] for figures in state.recent) for name in names}


def _tags(values: Mapping[str, float], estimated: Collection[str]) -> dict[str, float]:
    return {
        f"{name}_estimate" if name in estimated else name: value for name, value in values.items()
    }


def _shown(name: str, value: float, estimated: Collection[str]) -> str:
    return f"{name} ≈{value:.3f}" if name in estimated else f"{name} {value:.3f}"


@dataclass
class Loop:
    description: str
    steps: Steps
    validation: Validation | None
    validate_every: float
    """In epochs."""
    checkpoints: Checkpoints
    card: Mapping[str, object]
    """What a checkpoint's model.json says beside the sizes."""
    processes: TrainingProcesses
    wording: WordingWatch | None = None

    def run(self, inputs: Inputs) -> StageState:
        """Train to the stage's end, from its last checkpoint if it has one."""
        state = self._restored()
        events = Events(log_folder(self.checkpoints.folder), state.step)
        if self.wording and not state.step:
            events.add(0, "wording", wording_figures(self.wording.start))
        saved_at = noted_at = time.monotonic()
        empty_steps = 0
        # The checkpoint before the newest stays until a step from the newest has proved finite.
        unproven = self.processes.is_first and self.checkpoints.has_fallback()
        with progress.task(self.description, state.steps, state.step) as advance:
            try:
                for figures in self.steps.run(inputs, state.step):
                    if unproven:
                        self.checkpoints.keep_only(state)
                    state.step += 1
                    empty_steps = 0 if figures else empty_steps + 1
                    if empty_steps == min(_MAX_EMPTY_STEPS, state.steps):
                        raise AacselError(f"{self.description}: its audio cannot be read any more.")
                    self._record(state, figures, events)
                    self._check_wording(state, events)
                    validated = self._validate(state, events)
                    unproven = self.processes.is_first and (validated or self._due(state, saved_at))
                    if unproven:
                        self._save(state, events)
                        saved_at = time.monotonic()
                    advance(note=(note := self._note(state)))
                    if time.monotonic() - noted_at >= _SECONDS_BETWEEN_NOTES:
                        noted_at = time.monotonic()
                        log.info(
                            "%s, step %d/%d: %s", self.description, state.step, state.steps, note
                        )
            except NotFinite:
                if unproven:
                    self.checkpoints.remove(state.step)
                self.processes.wait()  # A launcher ends all processes as soon as one fails.
                raise self._not_finite(state.step + 1) from None
        if self.processes.is_first:
            self.checkpoints.keep_only(state)
        return state

    def _restored(self) -> StageState:
        state = self.checkpoints.last()
        if state is None:
            return StageState(self.steps.count)
        log.info("%s goes on after step %d of %d.", self.description, state.step, state.steps)
        self.checkpoints.load_model(self.steps.objective.model, state.step)
        self.steps.restore(self.checkpoints.optimizer_state(state.step))
        return state

    def _record(self, state: StageState, figures: dict[str, float], events: Events) -> None:
        if figures:
            state.recent = [*state.recent, figures][-_STEPS_AVERAGED:]
        if self.processes.is_first:
            rate = self.steps.learning_rate(state.step - 1)
            tagged = _tags(figures, self.steps.estimated)
            events.add(state.step, "training", tagged | {"learning_rate": rate})

    def _check_wording(self, state: StageState, events: Events) -> None:
        if self.wording and (state.finished or not state.step % STEPS_BETWEEN_CHECKS):
            self._require_finite_weights(state)
            now = self.wording.check(f"{self.description}, step {state.step}")
            events.add(state.step, "wording", wording_figures(now))

    def _validate(self, state: StageState, events: Events) -> bool:
        interval = max(1, round(self.validate_every * self.steps.per_epoch))
        if self.validation is None or (state.step % interval and not state.finished):
            return False
        self._require_finite_weights(state)
        scores = self.validation.scores(self.steps.objective.model)
        if self.validation.improves(scores, state.best_scores):
            state.best_step, state.best_scores = state.step, scores
            if state.finished and (caption := self.validation.only_caption):
                log.warning(
                    '%s: the model writes "%s" for every validation clip, so it has not learned '
                    "to use the audio. Train it for longer, or start from a pretrained model.",
                    *(self.description, caption),
                )
        if self.processes.is_first:
            events.add(state.step, "validation", _tags(scores, self.validation.estimated))
        return True

    def _due(self, state: StageState, saved_at: float) -> bool:
        options = self.processes.options
        by_steps = bool(options.checkpoint_steps and not state.step % options.checkpoint_steps)
        by_time = time.monotonic() - saved_at >= 60 * options.checkpoint_minutes
        return state.finished or by_steps or by_time

    def _save(self, state: StageState, events: Events) -> None:
        self._require_finite_weights(state)
        events.flush()
        self.checkpoints.save(self.steps.objective.model, state, self.steps.state(), self.card)

    def _require_finite_weights(self, state: StageState) -> None:
        if not self.steps.has_finite_weights():
            raise self._not_finite(state.step)

    def _not_finite(self, step: int) -> AacselError:
        last = self.checkpoints.last()
        advice = "Lower the stage's learning_rate"
        advice += ", or leave float16." if self.processes.accelerator.scaler else "."
        if last:
            advice += (
                " With another rate the stage starts anew, unless its recipe has a checkpoint as "
                f"init. The last good checkpoint is {self.checkpoints.at(last.step)}."
            )
        return AacselError(f"{self.description}: the loss is not finite at step {step}. {advice}")

    def _note(self, state: StageState) -> str:
        notes = [_shown(*mean, self.steps.estimated) for mean in recent_means(state).items()]
        if self.validation and state.best_scores:
            metric = self.validation.metric
            best = _shown(metric, state.best_scores[metric], self.validation.estimated)
            notes.append(f"best {best}")
        return ", ".join(notes)
