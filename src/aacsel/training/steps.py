"""Optimiser steps, through Accelerate. They depend only on the weights and Adam's state."""

from __future__ import annotations

import math
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from datetime import timedelta
from functools import lru_cache
from random import Random

import torch
from accelerate import Accelerator
from accelerate.state import AcceleratorState, GradientState
from accelerate.utils import patch_environment
from torch import Tensor

from aacsel.api import AacselError
from aacsel.models.loading import is_out_of_memory
from aacsel.models.runtime import gpu_has_bfloat16
from aacsel.support.processes import Processes, joined_processes, launched
from aacsel.support.spelling import setting
from aacsel.training.batches import Batches, Row
from aacsel.training.corpus import Corpus
from aacsel.training.inputs import Inputs, Loaded
from aacsel.training.objectives import Objective
from aacsel.training.runs import RunOptions
from aacsel.training.stages import Stage

_MAX_GRADIENT_NORM = 1.0
_WARM_UP_SHARE = 0.05
_MIN_LOSS_SCALE = 2.0**-14
_ADAM_STATE = ("step", "exp_avg", "exp_avg_sq")
_LOSS_SCALE, _STEPS_AT_SCALE = "loss_scale", "steps_at_loss_scale"
_MIXED_PRECISION = {None: None, "float32": "no", "bfloat16": "bf16", "float16": "fp16"}
# The others wait while the first process saves a model and writes its predictions.
_TIMEOUT = timedelta(hours=2)
# With these, the first process would hold, and save, only its part of the weights.
_SHARDING = ("FSDP", "DEEPSPEED", "MEGATRON_LM")


class TrainingProcesses(Processes):
    """The processes that train together. Usually there is one."""

    def __init__(self, joined: Processes, options: RunOptions) -> None:
        super().__init__(joined.device, joined.rank, joined.count)
        self.options, precision = options, _MIXED_PRECISION[options.precision]
        asked = precision or os.environ.get("ACCELERATE_MIXED_PRECISION")
        if asked == "fp16" and self.device == "cpu":
            raise AacselError("float16 needs a GPU. On a CPU, use bfloat16 or float32.")
        if asked == "bf16" and "cuda" in self.device and not gpu_has_bfloat16():
            raise AacselError(f"This GPU has no bfloat16. Use {setting('precision', 'float16')}.")
        # Accelerate refuses some consumer GPUs without these, even where they need not communicate.
        alone = {} if launched() else {"NCCL_P2P_DISABLE": "1", "NCCL_IB_DISABLE": "1"}
        with patch_environment(**alone):
            self.accelerator = Accelerator(
                cpu=self.device == "cpu",
                device_placement=False,
                mixed_precision=precision,
                gradient_accumulation_steps=options.accumulate,
            )

    def totals(self, values: Tensor) -> Tensor:
        """The sums over all processes. They stay on the device, so this does not wait for it."""
        sums: Tensor = self.accelerator.reduce(values.to(self.device, non_blocking=True), "sum")
        return sums


@contextmanager
def training_processes(device: str, options: RunOptions) -> Iterator[TrainingProcesses]:
    for name in _SHARDING:
        if os.environ.get(f"ACCELERATE_USE_{name}", "").lower() == "true":
            raise AacselError(
                f"Accelerate is set up for {name}, and aacsel keeps a whole model on each GPU. "
                "Start it with `accelerate launch --multi_gpu`."
            )
    was_set_up = bool(AcceleratorState._shared_state)
    with joined_processes(device, wanted=True, timeout=_TIMEOUT) as joined:
        try:
            yield TrainingProcesses(joined, options)
        finally:
            if not was_set_up:  # These are global, and a later call may want other settings.
                AcceleratorState._reset_state(reset_partial_state=True)
                GradientState._reset_state()


class NotFinite(ArithmeticError):
    """The loss or its gradient is not finite. The weights were not updated."""


class Steps:
    def __init__(
        self,
        objective: Objective,
        corpus: Corpus,
        stage: Stage,
        seed: str,
        processes: TrainingProcesses,
    ) -> None:
        if not objective.examples:
            raise AacselError(f"{stage.data[0]}: no clip has both audio and a caption.")
        self.objective, self.estimated = objective, objective.estimated
        self._stage, self._seed, self._processes = stage, seed, processes
        seconds = [min(corpus.seconds[r.clips[0]], stage.max_seconds) for r in objective.examples]
        self._batches = Batches(seconds, stage.batch_size, seed)
        self._epoch = lru_cache(maxsize=1)(lambda n: objective.epoch(Random(f"{seed} words {n}")))
        self.per_epoch = self._batches.per_epoch
        self.count = stage.length(self.per_epoch)
        self._trained = {name: p for name, p in objective.named_parameters() if p.requires_grad}
        self._adam = torch.optim.Adam(self._trained.values(), fused=True)
        self._accelerator = processes.accelerator
        self._module, self._optimizer = self._accelerator.prepare(objective, self._adam)

    def run(self, inputs: Inputs, start: int) -> Iterator[dict[str, float]]:
        """Take the steps after the first `start`. One whose clips all fail yields no figures."""
        _keep_freed_memory()
        planned = map(self._rows, range(start, self.count))
        for step, loaded in enumerate(inputs.stream(planned), start):
            try:
                figures = self._take(step, loaded)
            except (RuntimeError, MemoryError) as error:
                if not is_out_of_memory(error):
                    raise
                passes = 2 * self._accelerator.gradient_accumulation_steps
                raise AacselError(
                    f"Out of memory at step {step + 1}. {setting('accumulate', passes)} takes the "
                    f"same batch in smaller parts, and {setting('gradient_checkpointing', True)} "
                    "saves more. Either goes on from the last checkpoint."
                ) from error
            yield figures

    def learning_rate(self, step: int) -> float:
        rate = self._stage.learning_rate or 0.0
        if self._stage.schedule == "constant":
            return rate
        warm_up = min(1.0, (step + 1) / max(1.0, _WARM_UP_SHARE * self.count))
        return rate * warm_up * (1 + math.cos(math.pi * step / self.count)) / 2

    def _rows(self, step: int) -> list[Row]:
        """This process's share. Every process plans the whole batch, and alike."""
        random = Random(f"{self._seed} step {step}")
        examples = self._epoch(step // self.per_epoch)
        rows = self.objective.augmented([examples[i] for i in self._batches.at(step)], random)
        seeded = [replace(row, seed=random.getrandbits(32)) for row in rows]
        return list(self._processes.share(seeded))

    def _take(self, step: int, loaded: Loaded) -> dict[str, float]:
        processes, accelerator = self._processes, self._accelerator
        own_weight = float(sum(self.objective.weight(row) for row, _ in loaded))
        total = processes.totals(torch.tensor([own_weight]))
        torch.manual_seed(Random(f"{self._seed} dropout {step} {processes.rank}").getrandbits(32))
        passes = accelerator.gradient_accumulation_steps
        sums = torch.zeros(1 + len(self.objective.figures), device=processes.device)
        for part in (loaded[index::passes] for index in range(passes)):
            with accelerator.accumulate(self._module):
                loss, figures = self._module([row for row, _ in part], [one for _, one in part])
                # Accelerate takes the mean over passes and processes, where the sum is wanted.
                accelerator.backward(loss * (passes * processes.count / total[0].clamp_min(1)))
            sums += torch.cat([loss.detach()[None], figures])
        norm = accelerator.clip_grad_norm_(self._trained.values(), _MAX_GRADIENT_NORM)
        # The step's one wait for the device.
        norm, weight, loss, *rest = torch.cat([norm[None], total, processes.totals(sums)]).tolist()
        if not math.isfinite(loss) or not (math.isfinite(norm) or self._may_overflow()):
            raise NotFinite
        # A step without rows still steps the loss scaler, but changes no weights.
        self._adam.param_groups[0]["lr"] = self.learning_rate(step) if weight else 0.0
        self._optimizer.step()
        self._optimizer.zero_grad()
        named = zip(self.objective.figures, rest, strict=True)
        return {name: value / weight for name, value in named if weight}

    def _may_overflow(self) -> bool:
        """In float16 a gradient overflows by design: the scaler skips the step and scales down."""
        scaler = self._accelerator.scaler
        return bool(scaler and scaler.get_scale() > _MIN_LOSS_SCALE)

    def has_finite_weights(self) -> bool:
        """Or buffers: batch norm's statistics can overflow while the loss stays finite."""
        trained = self._trained.values()
        return all(one.isfinite().all() for one in trained) and not any(
            one.isnan().any() | one.isposinf().any() for one in self.objective.buffers()
        )

    def state(self) -> dict[str, Tensor]:
        """All that a restart needs beside the model."""
        state = {
            f"{name}.{key}": value
            for name, parameter in self._trained.items()
            for key, value in self._adam.state.get(parameter, {}).items()
        }
        if scaler := self._accelerator.scaler:
            scaling = scaler.state_dict()
            state[_LOSS_SCALE] = torch.tensor(scaling["scale"])
            state[_STEPS_AT_SCALE] = torch.tensor(scaling["_growth_tracker"])
        return state | self._own_parameters()

    def restore(self, state: Mapping[str, Tensor]) -> None:
        for name, parameter in self._own_parameters().items():
            parameter.copy_(state[name])
        moments = {
            # The fused kernel needs the memory layout of the parameter, which a file does not keep.
            index: {key: _laid_out(state[f"{name}.{key}"], parameter) for key in _ADAM_STATE}
            for index, (name, parameter) in enumerate(self._trained.items())
            if f"{name}.step" in state
        }
        self._adam.load_state_dict(self._adam.state_dict() | {"state": moments})
        if (scaler := self._accelerator.scaler) and _LOSS_SCALE in state:
            scaling = {"scale": float(state[_LOSS_SCALE])}
            scaling["_growth_tracker"] = int(state[_STEPS_AT_SCALE])
            scaler.load_state_dict(scaler.state_dict() | scaling)

    def _own_parameters(self) -> dict[str, Tensor]:
        """Those that the objective has beside the model's, such as a tagger's head."""
        return {n: p.detach() for n, p in self._trained.items() if not n.startswith("model.")}


def _keep_freed_memory() -> None:
    """Otherwise a small model's memory goes back to the system after each step, at a fifth of
    the step's time. Once a large block has been freed, glibc keeps twice its size (mallopt(3))."""
    bytes(31 * 2**20)


def _laid_out(stored: Tensor, like: Tensor) -> Tensor:
    return torch.empty_like(like).copy_(stored) if stored.ndim else stored.clone()
