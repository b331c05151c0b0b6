"""The model that a recipe starts from: a new CNN14-BART, or `init` through its backend."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from random import Random
from typing import cast

import torch

from aacsel.api import AacselError, Trainable, Tuning
from aacsel.models import checkpoint
from aacsel.models.bart import BpeVocabulary, read_bart
from aacsel.models.caption_model import CaptionModel
from aacsel.models.loading import StoredModel
from aacsel.models.pretrained import first_encoder
from aacsel.models.sizes import AnySize
from aacsel.plugins import registry
from aacsel.training.bart_model import TrainableBart
from aacsel.training.model import Model
from aacsel.training.recipe import Recipe


def stored_init(recipe: Recipe) -> StoredModel:
    init, options, base = recipe.start.init or "", recipe.start.options, recipe.path.parent
    stored = StoredModel(init) if isinstance(init, Path) else StoredModel.on_hub(init)
    backend = recipe.start.backend or stored.backend
    return replace(stored, backend=backend, options={**stored.options, **options}, base=base)


def first_model(
    recipe: Recipe,
    encoder: AnySize | None,
    vocabulary: Callable[[], BpeVocabulary],
    device: str,
    gradient_checkpointing: bool,
) -> Model:
    """`encoder` is None for another backend's model. `vocabulary` learns one for a new BART."""
    start = recipe.start
    torch.manual_seed(Random(start.seed).getrandbits(32))
    if encoder is None:
        tuning = Tuning(start.lora.rank if start.lora else None, gradient_checkpointing)
        return _of_backend(stored_init(recipe), device, tuning)
    if start.init:
        model = checkpoint.load_model(Path(start.init))
    else:
        published = start.pretrained_bart and read_bart(start.pretrained_bart, recipe.bart)
        size, words, weights = published or (recipe.bart, vocabulary(), {})
        model = CaptionModel(first_encoder(encoder, start.pretrained_encoder), size, words)
        if weights:
            model.bart.load_state_dict(weights)
    trainable = TrainableBart(model.to(device))
    if gradient_checkpointing:
        trainable.checkpoint_layers()
    return cast(Model, trainable)


def _of_backend(stored: StoredModel, device: str, tuning: Tuning) -> Model:
    backend, options = stored.component(), stored.settings()
    with registry.isolated(backend):
        if target := getattr(backend, "trainable", None):
            model = registry.load(backend, target)(stored.path, device, options, tuning)
        else:
            model = registry.load(backend)(stored.path, device, options)
    if not (isinstance(model, Trainable) and isinstance(model, torch.nn.Module)):
        raise AacselError(
            f"{stored.path}: the {registry.named(backend)} offers no training, since its model "
            "is no torch module that implements aacsel.api.Trainable."
        )
    return cast(Model, model)
