"""From recipes to what their stages need: checked data, a first model, objectives and inputs."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import MISSING, fields, is_dataclass, replace
from functools import cache, lru_cache
from pathlib import Path
from random import Random
from typing import Any

import torch

from aacsel.api import AacselError, Clip
from aacsel.data.features import NOMINAL_STEPS_A_SECOND
from aacsel.data.sources import DataSource
from aacsel.models import checkpoint
from aacsel.models.bart import BpeVocabulary, check_bart, read_bart
from aacsel.models.caption_model import CaptionModel, Standardiser
from aacsel.models.card import encoder_size
from aacsel.models.encoders.base import weights_digest
from aacsel.models.encoders.cnn14 import Cnn14
from aacsel.models.loading import is_tiny
from aacsel.models.pretrained import first_encoder, pretrained_size
from aacsel.models.sizes import (
    INNER_DROPOUTS,
    AnySize,
    EncoderSize,
    FeatureChoice,
    FeatureSize,
    HubSize,
)
from aacsel.plugins import registry
from aacsel.training import synonyms
from aacsel.training.batches import (
    FEATURES_FORMAT,
    Features,
    Inputs,
    Row,
    Spectrograms,
    StoredArrays,
    Waves,
    default_workers,
)
from aacsel.training.corpus import Corpora, Corpus, digest, training_text
from aacsel.training.loop import Validation
from aacsel.training.objectives import (
    FinetuneObjective,
    Objective,
    PretrainObjective,
    TaggingObjective,
)
from aacsel.training.recipe import Recipe
from aacsel.training.reward import Reward
from aacsel.training.runs import CHECKPOINTS, FEATURES, Job
from aacsel.training.scst import ScstObjective, estimated_figures
from aacsel.training.stages import CaptionStage, Finetune, Scst, Stage
from aacsel.training.steps import Steps, TrainingProcesses

log = logging.getLogger(__name__)

_CLIPS_TO_STANDARDISE_BY = 256
_OBJECTIVES: dict[str, Callable[[CaptionModel, Sequence[Clip], Any], Objective]] = {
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
        self._validation = cache(self._new_validation)
        self._trial_reward = cache(_trial_reward)
        self.features_used: set[Path] = set()
        # A wrong path in the last stage should not come to light only after the first has run.
        check_bart_once = cache(check_bart)
        recipes = [job.recipe for job in jobs]
        self._encoders: dict[int, AnySize] = {}
        made: dict[Path, AnySize] = {}
        for job in jobs:
            recipe = job.recipe
            size = self._encoder_size(recipe, made)
            made[job.folder.resolve()] = self._encoders[id(recipe)] = size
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

    def _encoder_size(self, recipe: Recipe, made: Mapping[Path, AnySize]) -> AnySize:
        """`made` is what the earlier jobs will leave in their folders."""
        start, choice = recipe.start, recipe.encoder
        if start.init:
            return made.get(start.init.resolve()) or encoder_size(start.init)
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
        size = self._encoders[id(recipe)]
        return size.width if isinstance(size, FeatureSize) else None

    def corpus(self, recipe: Recipe, stage: Stage) -> Corpus:
        # A project's own data may be absent where it is only trained.
        present = (data for data in self._held_out if data.path is None or data.path.exists())
        held_out = (*recipe.held_out, *present)
        drop = recipe.start.overlap == "drop"
        return self.corpora.for_training(stage.data, held_out, drop, self._feature_width(recipe))

    def validation(self, recipe: Recipe, stage: Stage) -> Validation | None:
        return self._validation(stage, self._feature_width(recipe))

    def estimated(self, recipe: Recipe, stage: Stage) -> tuple[str, ...]:
        """The stage's logged figures that rest on an estimate."""
        if not isinstance(stage, Scst):
            return ()
        return estimated_figures(stage, self._trial_reward(stage, self.corpus(recipe, stage)))

    def _new_validation(self, stage: Stage, width: int | None) -> Validation | None:
        if not isinstance(stage, CaptionStage) or not stage.validation:
            return None
        corpus = self.corpora.for_validation(stage.validation, width)
        return Validation(corpus, stage, self.processes)

    def first_model(self, recipe: Recipe) -> CaptionModel:
        """The model before the recipe's first stage, on the CPU."""
        start = recipe.start
        torch.manual_seed(Random(start.seed).getrandbits(32))
        if start.init:
            return checkpoint.load_model(start.init)
        if start.pretrained_bart:
            size, vocabulary, weights = read_bart(start.pretrained_bart, recipe.bart)
        else:
            stages = (stage for stage in recipe.stages.values() if isinstance(stage, CaptionStage))
            sources = tuple({s.resolved: s for stage in stages for s in stage.data}.values())
            size, weights = recipe.bart, {}
            vocabulary = self._vocabulary(sources, size.max_vocabulary)
        encoder = first_encoder(self._encoders[id(recipe)], start.pretrained_encoder)
        model = CaptionModel(encoder, size, vocabulary)
        if weights:
            model.bart.load_state_dict(weights)
        is_random = model.needs_samples and not start.pretrained_encoder
        if is_random and not recipe.stages.keys() & {"tagging", "pretrain"}:
            log.warning("%s: no stage trains the encoder. Add a [tagging] table.", recipe.path)
        return model

    def _learn_vocabulary(self, sources: tuple[DataSource, ...], size: int) -> BpeVocabulary:
        clips = (clip for source in sources for clip in self.corpora.read(source))
        captions = [training_text(caption) for clip in clips for caption in clip.captions]
        # Synonyms count whether or not this recipe uses them, so that models with and without
        # substitution have one vocabulary and can share a search.
        words = sorted({word for caption in captions for word in caption.split()})
        extra = [new for word in words for new in synonyms.alternatives(word, synonyms.builtin)]
        return BpeVocabulary.learn(captions + extra, size)

    def stage_names(self, recipe: Recipe, first: CaptionModel) -> dict[str, str]:
        """Per stage, its kind and a digest of all that the weights after it depend on.

        No path goes into it, so a run can move to another folder or machine.
        """
        start = recipe.start
        # Random weights may differ in their last bits between machines. The seed stands for them.
        loaded = {"init": first, "pretrained_bart": first.bart, "pretrained_encoder": first.encoder}
        bart = first.bart_size
        if start.pretrained_bart:  # Its weights stand for the dropouts that came with them.
            bart = replace(bart, **{name: getattr(recipe.bart, name) for name in INNER_DROPOUTS})
        key = digest(
            start.seed,
            [_changed(first.encoder.size), _changed(bart), first.vocabulary.fingerprint],
            {name: weights_digest(part) for name, part in loaded.items() if getattr(start, name)},
        )
        names = {}
        for kind, stage in recipe.stages.items():
            validation = self.validation(recipe, stage)
            data: dict[str, object] = {
                "data": self.corpus(recipe, stage).digest,
                "validation": validation and validation.corpus.digest,
            }
            if isinstance(stage, Scst) and (stage.reward or stage.metrics):
                # A metric's version stands for its settings, which may hold a path.
                reward = self._trial_reward(stage, self.corpus(recipe, stage))
                scorers = [reward.scorer, *([validation.scorer] if validation else [])]
                versions = [scorer.signature.partition("|tok:")[2] for scorer in scorers]
                data |= {"reward": reward.weights, "metrics": versions}
            key = digest(key, kind, _changed(stage) | data)
            names[kind] = f"{kind}-{key}"
        return names

    def steps(
        self, model: CaptionModel, kind: str, stage: Stage, corpus: Corpus, seed: int
    ) -> Steps:
        # Each stage seeds itself, so a recipe gives the same weights alone as among others.
        torch.manual_seed(Random(f"{seed} {kind}").getrandbits(32))
        objective = _OBJECTIVES[kind](model, corpus.clips, stage)
        return Steps(objective, corpus, stage, f"{seed} {kind}", self.processes)

    def inputs(
        self, model: CaptionModel, stage: Stage, corpus: Corpus, model_folder: Path
    ) -> Inputs:
        """The model's standardiser is fitted to them, if it has one and is new."""
        inputs = self._inputs(model, stage, corpus, model_folder)
        if isinstance(first := model.projection[0], Standardiser) and not first.fitted:
            count, device = len(corpus.clips), self.processes.device
            clips = Random(0).sample(range(count), min(count, _CLIPS_TO_STANDARDISE_BY))
            found = (one for rows in inputs.stream([Row((c,))] for c in clips) for _, one in rows)
            if stage.needs_waveforms:
                training, encoder = model.encoder.training, model.encoder.eval()
                features = [encoder.infer([one.to(device)])[0] for one in found]
                encoder.train(training)
            else:
                features = list(found)
            if features:
                first.fit(torch.cat(features))
        on_one_core = self.processes.device == "cpu" and is_tiny(model)
        ahead = on_one_core and stage.needs_waveforms and _bears_a_thread(stage, corpus)
        if ahead and isinstance(model.encoder, Cnn14):
            return Spectrograms(inputs, model.encoder.log_mel)
        return inputs

    def _inputs(
        self, model: CaptionModel, stage: Stage, corpus: Corpus, model_folder: Path
    ) -> Inputs:
        workers, encoder = self.processes.options.workers, model.encoder
        if shape := model.feature_shape:
            _warn_of_long_arrays(stage, corpus, shape[0])
            # A stage that takes waveforms runs the encoder itself.
            return StoredArrays(
                corpus, shape, lambda one: one if stage.needs_waveforms else encoder([one])[0]
            )
        seconds = min(stage.max_seconds, model.max_seconds)
        workers = default_workers() if workers is None else workers
        waves = self._waves(corpus, encoder.sample_rate, seconds, workers)
        if stage.needs_waveforms:
            return waves
        size = encoder.architecture if isinstance(encoder.size, HubSize) else encoder.size
        encoding = [_changed(size), weights_digest(encoder)]
        key = digest(FEATURES_FORMAT, encoding, corpus.digest, seconds)
        folder = model_folder / CHECKPOINTS / f"{FEATURES}-{key}"
        self.features_used.add(folder)
        return Features(waves, encoder, folder, self.processes)


def _bears_a_thread(stage: Stage, corpus: Corpus) -> bool:
    """Only audio that aacsel generates: files have forked workers, and a plugin may not."""
    readers = (registry.find("reader", source.reader) for source in stage.data)
    is_generated = all(callable(clip.audio) for clip in corpus.clips)
    return is_generated and not any(map(registry.is_third_party, readers))


def _trial_reward(stage: Scst, corpus: Corpus) -> Reward:
    """On two clips, which is enough to load its metrics and learn their versions."""
    return Reward(stage, [clip for clip in corpus.clips if clip.captions][:2])


def _check_stages_apply(recipe: Recipe, size: AnySize) -> None:
    if isinstance(size, FeatureSize):
        if "tagging" in recipe.stages:
            raise AacselError(
                f"{recipe.path}: [tagging] trains an encoder, and stored features have none. "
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
                f"{recipe.path}: {' and '.join(names)} cannot apply to {cause}. "
                f"Under [{kind}], set {' and '.join(f'{name} = false' for name in names)}."
            )


def _warn_of_long_arrays(stage: Stage, corpus: Corpus, most: int) -> None:
    if longer := sum(round(one * NOMINAL_STEPS_A_SECOND) > most for one in corpus.seconds):
        log.warning(
            "%s: the model takes %d steps, and %d of its %d arrays have more. Training cuts them, "
            "and captioning skips such arrays. Raise pool under [encoder].",
            *(stage.data[0], most, longer, len(corpus.clips)),
        )


def _changed(settings: Any) -> dict[str, Any]:
    """The fields that differ from their defaults, so that a new setting changes no digest."""
    values = {
        field.name: getattr(settings, field.name)
        for field in fields(settings)
        if field.default is MISSING or getattr(settings, field.name) != field.default
    }
    return {name: _changed(v) if is_dataclass(v) else v for name, v in values.items()}
