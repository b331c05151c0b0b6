"""The digests that name a stage's folder and a frozen encoder's features. None holds a path."""

from __future__ import annotations

import hashlib
from dataclasses import MISSING, fields, is_dataclass
from typing import Any

import torch

from aacsel.training.bart_model import TrainableBart
from aacsel.training.model import Model

_STAGE: dict[str, Any] = {"epochs": 1, "steps": None, "batch_size": 16, "learning_rate": 1e-6}
_STAGE |= {"schedule": "constant", "max_seconds": 30, "validate_every": 1, "best_by": "cider_d"}
_STAGE |= {"label_smoothing": 0.1}
# A key leaves out the settings that have these values. They are part of the checkpoints' format,
# and never follow the defaults: a new default then gives a new key, and so does a new setting.
# An empty table stands for settings that are all left out.
_UNSTATED: dict[str, dict[str, object]] = {
    "Tagging": _STAGE | {"learning_rate": 1e-3, "spec_augment": None},
    "Pretrain": _STAGE | {"pairmix": {}, "spec_augment": {}, "freeze_encoder": False},
    "Finetune": _STAGE | {"synonyms": None},
    "Scst": _STAGE
    | {"samples": 4, "baseline": "greedy", "reward_end_token": True, "max_tokens": 30}
    | {"fluency_penalty": 0, "reward": {"cider_d": 1}, "metrics": None, "scorer": "builtin"}
    | {"anchor": None, "temperature": 1},
    "SpecAugment": {"time_stripes": 2, "max_frames": 64, "frequency_stripes": 2, "max_mels": 8},
    "PairMix": {"weight": 0.5, "clips": 2, "share": 0.5, "joiner": " "},
    "Anchor": {"loss": "kl", "weight": 0.05},
    "EncoderSize": {"sample_rate": 32_000, "window": 1024, "hop": 320, "mels": 64, "dropout": 0.2}
    | {"min_frequency": 50, "max_frequency": 14_000, "channels": (64, 128, 256, 512, 1024, 2048)},
    "HubSize": {"layers": (-1,), "pool": None, "dropout": 0.1},
    "FeatureSize": {"pool": 1, "dropout": 0.1},
    "BartSize": {"width": 1024, "encoder_layers": 12, "decoder_layers": 12, "heads": 16}
    | {"feed_forward": 4096, "positions": 1024, "dropout": 0.1, "max_vocabulary": 8000}
    | {"attention_dropout": None, "activation_dropout": None},
}


def stated(settings: Any) -> dict[str, Any]:
    """A dataclass of settings as it goes into a key."""
    unstated = _UNSTATED.get(type(settings).__name__, {})
    values = ((field.name, getattr(settings, field.name)) for field in fields(settings))
    plain = {name: stated(value) if is_dataclass(value) else value for name, value in values}
    return {name: value for name, value in plain.items() if value != unstated.get(name, MISSING)}


def encoder_key(model: Model) -> object:
    """All that the features of `model.encode` depend on."""
    own = model.encoder if isinstance(model, TrainableBart) else None
    trained = {id(parameter) for parameter in model.trained_parameters(encoder=False)}
    content = hashlib.sha256()
    for tensor in (own or model).state_dict(keep_vars=True).values():
        if id(tensor) not in trained:
            content.update(tensor.detach().cpu().flatten().view(torch.uint8).numpy())
    return repr(own.architecture) if own else model.sample_rate, content.hexdigest()
