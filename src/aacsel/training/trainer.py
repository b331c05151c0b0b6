"""Run recipes stage by stage. Stages that several recipes begin with run once."""

from __future__ import annotations

import logging
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache, lru_cache
from pathlib import Path
from random import Random
from typing import Any

import torch

from aacsel.data.sources import DataSource
from aacsel.models import checkpoint, pretrained
from aacsel.models.card import read_card
from aacsel.models.cnn14_bart import Cnn14Bart
from aacsel.models.loading import threads_for
from aacsel.models.vocabulary import BpeVocabulary
from aacsel.training import synonyms, thesaurus
from aacsel.training.cross_entropy import FinetuneObjective, PretrainObjective
from aacsel.training.examples import Examples, read_captioned
from aacsel.training.loop import Objective, run_stage
from aacsel.training.recipe import Recipe
from aacsel.training.scst import ScstObjective
from aacsel.training.stages import Finetune, Stage
from aacsel.training.tagging import TaggingObjective

log = logging.getLogger(__name__)

_OBJECTIVES: dict[str, Callable[[Cnn14Bart, Examples, Any, Random], Objective]] = {
    "tagging": TaggingObjective,
    "pretrain": PretrainObjective,
    "finetune": FinetuneObjective,
    "scst": ScstObjective,
}
History = dict[str, dict[str, float]]


def train_all(
    jobs: Mapping[str, tuple[Recipe, Path]], device: str
) -> Iterator[tuple[str, Cnn14Bart]]:
    """Train each named recipe into its folder, and yield each model once it is saved."""
    with tempfile.TemporaryDirectory(prefix="aacsel-") as scratch:
        run = _Run([recipe for recipe, _ in jobs.values()], device, Path(scratch))
        for name, (recipe, folder) in jobs.items():
            model, history = run.train(name, recipe)
            init = recipe.start.init
            rl = "scst" in recipe.stages or bool(init and read_card(init).get("rl"))
            checkpoint.save_model(model, folder, rl=rl, recipe=recipe.record(), training=history)
            yield name, model.eval()


def _caption_sources(recipe: Recipe) -> tuple[DataSource, ...]:
    stages = (stage for name, stage in recipe.stages.items() if name != "tagging")
    return tuple(dict.fromkeys(source for stage in stages for source in stage.data))


def _stage_keys(recipe: Recipe) -> list[str]:
    """Per stage, everything that the weights after it depend on."""
    origin = (recipe.start, recipe.encoder, recipe.bart, _caption_sources(recipe))
    stages = list(recipe.stages.values())
    return [repr((origin, stages[: count + 1])) for count in range(len(stages))]


class _Run:
    def __init__(self, recipes: Sequence[Recipe], device: str, scratch: Path) -> None:
        self._device, self._scratch = device, scratch
        self._users = Counter(key for recipe in recipes for key in _stage_keys(recipe))
        self._done: dict[str, tuple[Path, History]] = {}
        self._clips = cache(read_captioned)
        self._examples = lru_cache(maxsize=1)(self._load_examples)
        # A wrong path in the last stage should not come to light only after the first has run.
        for stage in (stage for recipe in recipes for stage in recipe.stages.values()):
            for source in stage.data:
                self._clips(source)
            if isinstance(stage, Finetune) and stage.synonyms:
                thesaurus.load_thesaurus(stage.synonyms.source)

    def train(self, name: str, recipe: Recipe) -> tuple[Cnn14Bart, History]:
        torch.manual_seed(Random(recipe.start.seed).getrandbits(32))
        model = self._new_model(recipe).to(self._device)
        keys = _stage_keys(recipe)
        finished = sum(key in self._done for key in keys)
        history: History = {}
        if finished:
            weights, earlier = self._done[keys[finished - 1]]
            checkpoint.load_weights(model, weights)
            history |= earlier
        for key, (kind, stage) in list(zip(keys, recipe.stages.items(), strict=True))[finished:]:
            users = self._users[key]
            owner = name if users == 1 else f"{users} models"
            with threads_for(model):
                history[kind] = self._train_stage(model, kind, stage, recipe.start.seed, owner)
            if users > 1:
                self._done[key] = self._scratch / f"{len(self._done)}.safetensors", dict(history)
                checkpoint.save_weights(model, self._done[key][0])
        return model, history

    def _train_stage(
        self, model: Cnn14Bart, kind: str, stage: Stage, seed: int, owner: str
    ) -> dict[str, float]:
        seconds = min(stage.max_seconds, model.max_seconds)
        examples = self._examples(stage.data, model.encoder.size.sample_rate, seconds)
        # Each stage seeds itself, so a recipe gives the same weights alone as among others.
        random = Random(f"{seed} {kind}")
        torch.manual_seed(random.getrandbits(32))
        objective = _OBJECTIVES[kind](model, examples, stage, random)
        return run_stage(objective, stage, f"{kind} ({owner})", random)

    def _load_examples(self, data: tuple[DataSource, ...], rate: int, seconds: float) -> Examples:
        return Examples([clip for source in data for clip in self._clips(source)], rate, seconds)

    def _new_model(self, recipe: Recipe) -> Cnn14Bart:
        start = recipe.start
        if start.init:
            return checkpoint.load_model(start.init)
        if start.pretrained_bart:
            size, vocabulary, weights = pretrained.read_bart(start.pretrained_bart, recipe.bart)
            model = Cnn14Bart(recipe.encoder, size, vocabulary)
            model.bart.load_state_dict(weights)
        else:
            model = Cnn14Bart(recipe.encoder, recipe.bart, self._learn_vocabulary(recipe))
        if start.pretrained_encoder:
            pretrained.load_encoder(model.encoder, start.pretrained_encoder)
        elif not recipe.stages.keys() & {"tagging", "pretrain"}:
            log.warning("%s: no stage trains the encoder. Add a [tagging] table.", recipe.path)
        return model

    def _learn_vocabulary(self, recipe: Recipe) -> BpeVocabulary:
        clips = (clip for source in _caption_sources(recipe) for clip in self._clips(source))
        captions = [caption for clip in clips for caption in clip.captions]
        # Synonyms count whether or not this recipe uses them, so that models with and without
        # substitution have one vocabulary and can share a search.
        words = sorted({word for caption in captions for word in caption.split()})
        extra = [new for word in words for new in synonyms.alternatives(word, thesaurus.builtin)]
        return BpeVocabulary.learn(captions + extra, recipe.bart.max_vocabulary)
