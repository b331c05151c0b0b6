"""From recipes to what their stages need: checked data, a first model, objectives and inputs."""

from __future__ import annotations

import logging
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache, lru_cache, partial
from pathlib import Path
from random import Random
from typing import Any

import torch

from aacsel.api import AacselError, Clip, ModelTraits
from aacsel.data.features import NOMINAL_STEPS_A_SECOND
from aacsel.data.sources import DataSource
from aacsel.decoding import guard
from aacsel.models.bart import BpeVocabulary, check_bart
from aacsel.models.card import BACKEND, encoder_size
from aacsel.models.encoders.base import weights_digest
from aacsel.models.encoders.cnn14 import Cnn14
from aacsel.models.pretrained import pretrained_size
from aacsel.models.sizes import (
    INNER_DROPOUTS,
    AnySize,
    EncoderSize,
    FeatureChoice,
    FeatureSize,
    HubSize,
)
from aacsel.plugins import registry
from aacsel.training import defaults, synonyms
from aacsel.training.bart_model import TrainableBart
from aacsel.training.batches import Row
from aacsel.training.corpus import Corpora, Corpus, digest, training_text
from aacsel.training.first_model import first_model, stored_init
from aacsel.training.inputs import (
    FEATURES_FORMAT,
    Encoded,
    FeatureFiles,
    Inputs,
    Reader,
    Waves,
    default_workers,
    stored_arrays,
)
from aacsel.training.keys import encoder_key, stated
from aacsel.training.loop import Validation
from aacsel.training.model import Model
from aacsel.training.objectives import (
    FinetuneObjective,
    Objective,
    PretrainObjective,
    TaggingObjective,
    trained_by,
)
from aacsel.training.recipe import Lora, Recipe
from aacsel.training.reward import Reward
from aacsel.training.runs import CHECKPOINTS, FEATURES, Job
from aacsel.training.scst import ScstObjective, estimated_figures
from aacsel.training.stages import OPEN_SETTINGS, CaptionStage, Finetune, Scst, Stage
from aacsel.training.steps import Steps, TrainingProcesses

log = logging.getLogger(__name__)

_CLIPS_TO_STANDARDISE_BY = 256
_OBJECTIVES: dict[str, Callable[[Model, Sequence[Clip], Any], Objective]] = {
    "tagging": TaggingObjective,
    "pretrain": PretrainObjective,
    "finetune": FinetuneObjective,
    "scst": ScstObjective,
}


class Preparation:
    def __init__(
        self,
        jobs: Sequence[Job],
        held_out: Iterable[DataSource],
        processes: TrainingProcesses,
    ) -> None:
        """`held_out` is the project's validation and test data."""
        self.processes = processes
        self.corpora = Corpora(processes)
        self._held_out = tuple(held_out)
        self._waves = lru_cache(maxsize=1)(Waves)
        self._vocabulary = cache(self._learn_vocabulary)
        self._validations: dict[object, Validation] = {}
        self._trial_reward = cache(_trial_reward)
        self._reported: set[str] = set()
        self.features_used: set[Path] = set()
        # A wrong path in the last stage should not come to light only after the first has run.
        recipes, check_bart_once = [job.recipe for job in jobs], cache(check_bart)
        self._encoders: dict[Path, AnySize | None] = {}
        """By recipe. None is for another backend's model."""
        made: dict[Path, AnySize | None] = {}
        for job in jobs:
            recipe = job.recipe
            size = self._encoder_size(recipe, made)
            made[job.folder.resolve()] = self._encoders[recipe.path] = size
            if recipe.implied_tagging and isinstance(size, FeatureSize):
                recipe.stages.pop("tagging", None)
            _check_stages_apply(recipe, size)
            if bart := recipe.start.pretrained_bart:
                check_bart_once(bart, recipe.bart)
        stages = [(recipe, stage) for recipe in recipes for stage in recipe.stages.values()]
        for source in (source for _, stage in stages for source in stage.data):
            self.corpora.read(source)
        for recipe, stage in stages:
            self.corpus(recipe, stage)
            self.validation(recipe, stage)
            self.estimated(recipe, stage)  # It tries a reward's metrics.
            if isinstance(stage, Finetune) and stage.synonyms:
                synonyms.load_thesaurus(stage.synonyms.source)

    def _encoder_size(self, recipe: Recipe, made: Mapping[Path, AnySize | None]) -> AnySize | None:
        """`made` is what the earlier jobs will leave in their folders."""
        start, choice = recipe.start, recipe.encoder
        if start.init:
            if (folder := Path(start.init).resolve()) in made:
                return made[folder]
            stored = stored_init(recipe)
            stored.settings()  # Wrong options should fail before any model is trained.
            return encoder_size(stored.path) if stored.component().name == BACKEND else None
        first = next(iter(recipe.stages.values())).data[0]
        if isinstance(choice, FeatureChoice):
            return FeatureSize(self.corpora.feature_width(first), **vars(choice))
        if start.pretrained_encoder:
            return pretrained_size(start.pretrained_encoder, choice)
        assert isinstance(choice, EncoderSize)
        clips = self.corpora.read(first)  # A plugin's reader may give features by itself.
        if any(clip.features for clip in clips) and not any(clip.audio for clip in clips):
            return FeatureSize(self.corpora.feature_width(first))
        return choice

    def _feature_width(self, recipe: Recipe) -> int | None:
        size = self._encoders[recipe.path]
        return size.width if isinstance(size, FeatureSize) else None

    def corpus(self, recipe: Recipe, stage: Stage) -> Corpus:
        corpus, held = self._whole_corpus(recipe, stage), self._hold_out(recipe)
        return self.corpora.without(corpus, held) if held else corpus

    def _hold_out(self, recipe: Recipe) -> Corpus | None:
        """Clips of the last stage's data that no stage trains on, if it names no validation."""
        last, share = [*recipe.stages.values()][-1], recipe.start.validation_share
        if not share or getattr(last, "validation", None):
            return None
        return self.corpora.hold_out(self._whole_corpus(recipe, last), share)

    def _whole_corpus(self, recipe: Recipe, stage: Stage) -> Corpus:
        # A project's own data may be absent where it is only trained.
        present = (data for data in self._held_out if data.path is None or data.path.exists())
        held_out = (*recipe.held_out, *present)
        drop = recipe.start.overlap == "drop"
        return self.corpora.for_training(stage.data, held_out, drop, self._feature_width(recipe))

    def validation(self, recipe: Recipe, stage: Stage) -> Validation | None:
        if not isinstance(stage, CaptionStage):
            return None
        width, corpus = self._feature_width(recipe), self._hold_out(recipe)
        if stage.validation:
            corpus = self.corpora.for_validation(stage.validation, width)
        if corpus is None:
            return None
        if (key := (corpus.digest, _unscheduled(stage))) not in self._validations:
            self._validations[key] = Validation(corpus, stage, self.processes)
        return self._validations[key]

    def estimated(self, recipe: Recipe, stage: Stage) -> tuple[str, ...]:
        """The stage's logged figures that rest on an estimate."""
        if not isinstance(stage, Scst):
            return ()
        return estimated_figures(stage, self._reward(recipe, stage))

    def _reward(self, recipe: Recipe, stage: Stage) -> Reward:
        return self._trial_reward(_unscheduled(stage), self.corpus(recipe, stage))

    def first_model(self, recipe: Recipe, device: str | None = None) -> Model:
        """The model before the recipe's first stage, by default on this process's device."""
        stages = (stage for stage in recipe.stages.values() if isinstance(stage, CaptionStage))
        sources = tuple({s.resolved: s for stage in stages for s in stage.data}.values())
        return first_model(
            recipe,
            self._encoders[recipe.path],
            partial(self._vocabulary, sources, recipe.bart.max_vocabulary),
            device or self.processes.device,
            self.processes.options.gradient_checkpointing,
        )

    def completed(self, recipe: Recipe, model: Model) -> Recipe:
        """The recipe with the lengths and rates that it leaves to the model and the data."""
        start, stages = recipe.start, {}
        pretrained = bool(start.init)
        for kind, stage in recipe.stages.items():
            trained = sum(parameter.numel() for parameter in trained_by(stage, model))
            if not trained:
                raise AacselError(f"{recipe.source}: the model has no weights for [{kind}].")
            pretrained |= kind != "tagging" and bool(start.pretrained_bart)
            per_epoch = self.steps_per_epoch(recipe, kind)
            stages[kind] = defaults.completed(stage, kind, per_epoch, trained, pretrained)
            pretrained |= kind != "tagging"
        return replace(recipe, stages=stages)

    def steps_per_epoch(self, recipe: Recipe, kind: str) -> int:
        stage = recipe.stages[kind]
        counts = [len(clip.captions) for clip in self.corpus(recipe, stage).clips]
        examples = {"tagging": len(counts), "scst": sum(map(bool, counts))}.get(kind, sum(counts))
        return math.ceil(examples / stage.batch_size) or 1

    def _learn_vocabulary(self, sources: tuple[DataSource, ...], size: int) -> BpeVocabulary:
        clips = (clip for source in sources for clip in self.corpora.read(source))
        captions = [training_text(caption) for clip in clips for caption in clip.captions]
        # Synonyms count whether or not this recipe uses them, so that models with and without
        # substitution have one vocabulary and can share a search.
        words = sorted({word for caption in captions for word in caption.split()})
        extra = [new for word in words for new in synonyms.alternatives(word, synonyms.builtin)]
        return BpeVocabulary.learn(captions + extra, size)

    def stage_names(self, recipe: Recipe, first: Model) -> dict[str, str]:
        """Per stage, its kind and a digest of all that the weights after it depend on.

        No path goes into it, so a run can move to another folder or machine.
        """
        key, names = _first_key(recipe, first), {}
        for kind, stage in recipe.stages.items():
            validation = self.validation(recipe, stage)
            data: dict[str, object] = {
                "data": self.corpus(recipe, stage).digest,
                "validation": validation and validation.corpus.digest,
            }
            if isinstance(stage, Scst) and stage.fluency_penalty:
                data["guard"] = guard.VERSION
            if isinstance(stage, Scst) and stated(stage).keys() & {"reward", "metrics"}:
                # A metric's version stands for its settings, which may hold a path.
                reward = self._reward(recipe, stage)
                scorers = [reward.scorer, *([validation.scorer] if validation else [])]
                versions = [scorer.signature.partition("|tok:")[2] for scorer in scorers]
                data |= {"reward": reward.weights, "metrics": versions}
            key = digest(key, kind, stated(stage) | data)
            names[kind] = f"{kind}-{key}"
        return names

    def steps(self, model: Model, kind: str, stage: Stage, corpus: Corpus, seed: int) -> Steps:
        # Each stage seeds itself, so a recipe gives the same weights alone as among others.
        torch.manual_seed(Random(f"{seed} {kind}").getrandbits(32))
        objective = _OBJECTIVES[kind](model, corpus.clips, stage)
        return Steps(objective, corpus, stage, f"{seed} {kind}", self.processes)

    def inputs(self, model: Model, stage: Stage, corpus: Corpus, model_folder: Path) -> Inputs:
        """The model's standardiser is fitted to them, if it has one and is new."""
        inputs = self._inputs(model, stage, corpus, model_folder)
        if isinstance(model, TrainableBart) and (standardiser := model.unfitted_standardiser):
            count = len(corpus.clips)
            clips = Random(0).sample(range(count), min(count, _CLIPS_TO_STANDARDISE_BY))
            encoded = Encoded(inputs, model) if stage.needs_waveforms else inputs
            loaded = encoded.stream([Row((clip,))] for clip in clips)
            if features := [one for rows in loaded for _, one in rows]:
                standardiser.fit(torch.cat(features))
        return inputs

    def _inputs(self, model: Model, stage: Stage, corpus: Corpus, model_folder: Path) -> Inputs:
        processes, traits = self.processes, ModelTraits.of(model)
        device, workers = processes.device, processes.options.workers
        workers = default_workers() if workers is None else workers
        if shape := traits.feature_shape:
            _warn_of_long_arrays(stage, corpus, shape[0])
            arrays = Reader(stored_arrays(corpus, *shape), workers, device, self._reported)
            return arrays if stage.needs_waveforms else Encoded(arrays, model)
        seconds = min(stage.max_seconds, traits.max_seconds)
        read = self._waves(corpus, model.sample_rate, seconds)
        waves = Reader(read, _threads_for_audio(stage, corpus, workers), device, self._reported)
        if stage.needs_waveforms:
            # A tiny model runs on one core, so the readers can make its spectrograms on another.
            if device == "cpu" and isinstance(encoder := getattr(model, "encoder", None), Cnn14):
                waves.prepare = encoder.log_mel
            return waves
        key = digest(FEATURES_FORMAT, encoder_key(model), corpus.digest, seconds)
        folder = model_folder / CHECKPOINTS / f"{FEATURES}-{key}"
        self.features_used.add(folder)
        files = FeatureFiles([min(one, seconds) for one in corpus.seconds], folder)
        encoded = Encoded(waves, model)
        if not all(processes.gather(files.have_room(encoded))):
            log.info("The disk has no room for the encoder's features, so each step computes them.")
            return encoded
        files.fill(encoded, processes)
        return Reader(files.read, workers, device)


def _threads_for_audio(stage: Stage, corpus: Corpus, workers: int) -> int:
    """Threads gain nothing on generating audio, and a plugin's function may not be thread-safe."""
    if not any(callable(clip.audio) for clip in corpus.clips):
        return workers
    readers = (registry.find("reader", source.reader) for source in stage.data)
    return 0 if any(map(registry.is_third_party, readers)) else min(workers, 1)


def _first_key(recipe: Recipe, first: Model) -> str:
    start = recipe.start
    if not isinstance(first, TrainableBart):
        adapter = start.lora and start.lora.rank
        return digest(start.seed, weights_digest(first), adapter, start.options)
    model, bart = first.captioner, first.captioner.bart_size
    # Random weights may differ in their last bits between machines. The seed stands for them.
    loaded = {"init": model, "pretrained_bart": model.bart, "pretrained_encoder": model.encoder}
    if start.pretrained_bart:  # Its weights stand for the dropouts that came with them.
        bart = replace(bart, **{name: getattr(recipe.bart, name) for name in INNER_DROPOUTS})
    return digest(
        start.seed,
        [stated(model.encoder.size), stated(bart), model.vocabulary.fingerprint],
        {name: weights_digest(part) for name, part in loaded.items() if getattr(start, name)},
    )


def _unscheduled(stage: Stage) -> Any:
    """Equal for a stage before and after its defaults are filled in."""
    open_values: Any = dict.fromkeys(OPEN_SETTINGS)
    return replace(stage, **open_values)


def _trial_reward(stage: Scst, corpus: Corpus) -> Reward:
    """On two clips, which is enough to load its metrics and learn their versions."""
    return Reward(stage, [clip for clip in corpus.clips if clip.captions][:2])


def _check_stages_apply(recipe: Recipe, size: AnySize | None) -> None:
    if size and recipe.start.lora not in (None, Lora()):
        raise AacselError(f"{recipe.source}: aacsel's own models take no [lora]. Remove it.")
    start, stages = recipe.start, recipe.stages.values()
    is_random = isinstance(size, EncoderSize) and not (start.init or start.pretrained_encoder)
    if is_random and not any(stage.trains_encoder for stage in stages):
        log.warning("%s: no stage trains the encoder. Add a [tagging] table.", recipe.source)
    if isinstance(size, FeatureSize):
        if "tagging" in recipe.stages:
            raise AacselError(
                f"{recipe.source}: [tagging] trains an encoder, and stored features have none. "
                "Remove that table, or set tagging = false."
            )
        unfit, cause = ["pairmix", "spec_augment"], "stored features, which hold no audio"
    elif isinstance(size, HubSize):
        from aacsel.models.encoders.hub import FAMILIES

        family = FAMILIES.get(size.kind)
        unfit = ["spec_augment"] if family and not family.has_spectrogram else []
        cause = f"a {size.kind} encoder, which takes no spectrogram"
    else:
        return
    for kind, stage in recipe.stages.items():
        if names := [name for name in unfit if getattr(stage, name, None)]:
            raise AacselError(
                f"{recipe.source}: {' and '.join(names)} cannot apply to {cause}. "
                f"Under [{kind}], set {' and '.join(f'{name} = false' for name in names)}."
            )


def _warn_of_long_arrays(stage: Stage, corpus: Corpus, most: int) -> None:
    if longer := sum(round(one * NOMINAL_STEPS_A_SECOND) > most for one in corpus.seconds):
        log.warning(
            "%s: the model takes %d steps, and %d of its %d arrays have more. Training cuts them, "
            "and captioning skips such arrays. Raise pool under [encoder].",
            *(stage.data[0], most, longer, len(corpus.clips)),
        )
