"""The files of the study's project."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tomlkit

from aacsel.examples.demo_project import VARIANTS
from aacsel.examples.soundscapes.esc50 import files_by_class
from aacsel.examples.study.project import (
    ALL_MODELS_FILE,
    Tables,
    by_log_probabilities,
    further_ensembles,
    inline,
    model_table,
    paper_ensembles,
    plain_scst,
    toml_text,
)
from aacsel.project import PROJECT_FILE, RECIPE_FILE

NO_PAIRMIX, RL_END, RL_FLUENT = "no-pairmix", "pairmix-rl-end", "pairmix-rl-fluent"
_TRAINING_FOLDS, _VALIDATION_FOLDS, _TEST_FOLDS = [1, 2, 3], [4], [5]


@dataclass(frozen=True)
class Size:
    """Scenes per split, steps per stage, and the longest caption."""

    tagging: int = 16_000
    pretraining: int = 6000
    training: int = 6000
    validation: int = 300
    test: int = 600
    tagging_steps: int = 3200
    pretrain_steps: int = 1200
    finetune_steps: int = 2000
    scst_steps: int = 200
    max_tokens: int = 30
    whisper_training: int = 9000
    """This and the next four are for the study of encoders."""
    whisper_steps: int = 2600
    cnn14_training: int = 3000
    cnn14_tagging_steps: int = 600
    cnn14_finetune_steps: int = 800


SIZE = Size()

_BASE_RECIPE = """\
# What the study's models share. The stages, augmentations and batch size are those of Kim et al.
# (2023), and the sizes and learning rates suit a CPU. Tagging stands in for PANNs' weights.
format = 1
preset = "small"
seed = 0

[encoder]
dropout = 0.0

[bart]
encoder_layers = 1
feed_forward = 256
dropout = 0.0

[tagging]
data = {tagging}
steps = {size.tagging_steps}
learning_rate = 2.5e-3
schedule = "cosine"

[pretrain]
data = {pretraining}
steps = {size.pretrain_steps}
learning_rate = 2e-3
schedule = "cosine"
freeze_encoder = true
pairmix = {{ weight = 0.5, clips = 2 }}
spec_augment = {{ max_frames = 16, max_mels = 4 }}

[finetune]
data = {training}
steps = {size.finetune_steps}
schedule = "cosine"
"""

# As in the paper, a 1 in a name means the higher learning rate and a 2 the lower.
_FINETUNE_RATES = {1: 2e-3, 2: 1e-3}
_SCST_RATES = {1: 2e-4, 2: 1e-4}

# Each differs from the model that it extends in one setting.
_CONTROLS: dict[str, tuple[str, dict[str, Any]]] = {
    NO_PAIRMIX: ("pairmix-1", {"pretrain": {"pairmix": False}}),
    RL_END: ("pairmix-rl-1", {"scst": {"reward_end_token": True}}),
    RL_FLUENT: (RL_END, {"scst": {"fluency_penalty": 0.9}}),
}


def data_sets(esc50: Path) -> dict[str, tomlkit.items.InlineTable]:
    """The scenes for each use. ESC-50 is checked first."""
    esc50 = esc50.expanduser()
    for folds in _TRAINING_FOLDS, _VALIDATION_FOLDS, _TEST_FOLDS:
        files_by_class(esc50, folds)
    return {
        "tagging": _scenes(esc50, "tagging", _TRAINING_FOLDS, SIZE.tagging, 0.5),
        "pretraining": _scenes(esc50, "pretraining", _TRAINING_FOLDS, SIZE.pretraining, 0.7),
        "validation": _scenes(esc50, "validation", _VALIDATION_FOLDS, SIZE.validation),
        "test": _scenes(esc50, "test", _TEST_FOLDS, SIZE.test),
    }


def training_scenes(esc50: Path, clips: int) -> tomlkit.items.InlineTable:
    return _scenes(esc50.expanduser(), "training", _TRAINING_FOLDS, clips)


def project_files(esc50: Path) -> dict[str, str]:
    """The text of each file, by its path in the project."""
    data, training = data_sets(esc50), training_scenes(esc50, SIZE.training)
    tagging, pretraining = data.pop("tagging"), data.pop("pretraining")
    common = {"data": data, "decoding": {"max_tokens": SIZE.max_tokens}}
    recipes, paper = _recipes(training), [variant.name for variant in VARIANTS]
    return {
        PROJECT_FILE: toml_text(
            "The paper's seven models, and every ensemble that the study decodes.",
            **common,
            models={name: model_table(name) for name in paper},
            ensembles=_ensembles(),
        ),
        ALL_MODELS_FILE: toml_text(
            "The paper's seven models and three controls, which join no ensemble.",
            **common,
            models={name: model_table(name) for name in recipes},
        ),
        "models/base.toml": _BASE_RECIPE.format(
            size=SIZE,
            tagging=tagging.as_string(),
            pretraining=pretraining.as_string(),
            training=training.as_string(),
        ),
        **{f"models/{name}/{RECIPE_FILE}": recipe for name, recipe in recipes.items()},
    }


def _scenes(
    esc50: Path, split: str, folds: list[int], clips: int, single_share: float = 0.33
) -> tomlkit.items.InlineTable:
    scenes = {"reader": "esc50-scenes", "path": esc50.resolve().as_posix(), "folds": folds}
    return inline(**scenes, split=split, clips=clips, single_share=single_share)


def _recipes(training: tomlkit.items.InlineTable) -> dict[str, str]:
    recipes = {}
    for variant in VARIANTS:
        finetune = {"learning_rate": _FINETUNE_RATES[variant.rate], "synonyms": variant.synonyms}
        stages: dict[str, Any] = {"finetune": finetune}
        if variant.rl:
            stages["scst"] = {
                "data": training,
                "steps": SIZE.scst_steps,
                "learning_rate": _SCST_RATES[variant.rate],
                "schedule": "cosine",
                **plain_scst(),
            }
        about = f"The paper's {variant.title}, at a small size."
        recipes[variant.name] = toml_text(about, extends="../base.toml", **stages)
    for name, (twin, change) in _CONTROLS.items():
        about = f"A control: {twin} with one setting changed."
        recipes[name] = toml_text(about, extends=f"../{twin}/{RECIPE_FILE}", **change)
    return recipes


def _ensembles() -> Tables:
    return paper_ensembles() | by_log_probabilities(paper_ensembles()) | further_ensembles()
