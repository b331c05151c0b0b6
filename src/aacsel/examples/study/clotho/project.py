"""The files of the project on Clotho. Every setting was chosen on the validation split."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from aacsel.examples.study.clotho.keywords import TEST, TRAINING, VALIDATION, Keywords
from aacsel.examples.study.project import (
    ALL_MODELS_FILE,
    MIXED,
    PLAIN_DECODING,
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
from aacsel.support.cache import digest

FEATURES_FOLDER = "features"
SENTENCE_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
JUDGE_MODEL = "sentence-transformers/all-mpnet-base-v2"
"""It has no part in any reward or selection."""
MIXED_GUARDED, MEANING, MEANING_AND_WORDS = f"{MIXED}-guard", "meaning", "meaning-and-words"

# The number is the seed, and ss stands for synonym substitution.
SEEDS = {"xe-1": 1, "xe-2": 2, "xe-ss-3": 3, "xe-ss-4": 4}
TWINS = {"xe-ss-3": "xe-1", "xe-ss-4": "xe-2"}
RL = {"rl-1": "xe-1", "rl-2": "xe-2", "rl-ss-4": "xe-ss-4"}
ANCHORED = {name.replace("rl", "anchored"): start for name, start in RL.items()}
"""These two give each model's start."""
FOUR_WITH = {f"four-with-{name}": name for name in RL}
"""4:1 with each RL model in turn. The paper's rule takes the best, which may need no mending."""
# For two cores. The last of the second share starts from the first of the first.
SHARES = (
    ("xe-ss-4", "xe-1", "rl-1", "anchored-1", "rl-ss-4"),
    ("xe-ss-3", "xe-2", "rl-2", "anchored-2", "anchored-ss-4"),
)

_BART: dict[str, float] = {"width": 128, "encoder_layers": 1, "decoder_layers": 2}
_BART |= {"feed_forward": 128, "positions": 128, "max_vocabulary": 3000, "dropout": 0.1}
_FINETUNE = {"batch_size": 32, "learning_rate": 1.5e-3, "schedule": "cosine", "label_smoothing": 0}
_SYNONYMS = inline(share=0.1)
_SCST = {"batch_size": 24, "samples": 5, "baseline": "mean"}
_SCST |= {"learning_rate": 3e-4, "schedule": "cosine"}
PLAIN_SCST = plain_scst() | _SCST | {"temperature": 0.7}


@dataclass(frozen=True)
class Size:
    finetune_steps: int = 3600
    scst_steps: int = 1000
    max_tokens: int = 30


SIZE = Size()


def project_files(clotho: Path, keywords: Mapping[str, Keywords]) -> dict[str, str]:
    """The text of each file, by its path in the project."""

    def data(split: str, root: str = "") -> Any:
        features = f"{root}{FEATURES_FOLDER}/{split}"
        return inline(path=clotho.resolve().as_posix(), split=split, features=features)

    common = {
        "data": {"validation": data(VALIDATION), "test": data(TEST)},
        "decoding": {"max_tokens": SIZE.max_tokens},
        "metrics": {"sbert_sim": {"model": SENTENCE_MODEL}},
    }
    recipes = _recipes(data(TRAINING, "../../"))
    return {
        PROJECT_FILE: toml_text(
            "Four models without RL and three with it, and every ensemble that the study decodes.",
            **common,
            models={name: model_table(name) for name in [*SEEDS, *RL]},
            ensembles=_ensembles(),
        ),
        ALL_MODELS_FILE: toml_text(
            "Those seven, and three with the default SCST, which join no ensemble.",
            **common,
            models={name: model_table(name) for name in recipes},
        ),
        # With other keywords this file differs, so their study cannot go on from these models.
        "models/base.toml": toml_text(
            f"A small BART on one-hot keywords, whose digest is {digest(keywords)[:12]}.",
            preset="small",
            encoder={"dropout": 0.15},
            bart=_BART,
            finetune={"data": data(TRAINING, "../"), "steps": SIZE.finetune_steps, **_FINETUNE},
        ),
        **{f"models/{name}/{RECIPE_FILE}": recipe for name, recipe in recipes.items()},
    }


def _recipes(training: Any) -> dict[str, str]:
    recipes = {
        name: toml_text(
            "Cross-entropy alone.",
            extends="../base.toml",
            seed=seed,
            finetune={"synonyms": _SYNONYMS if name in TWINS else False},
        )
        for name, seed in SEEDS.items()
    }
    for starts, about, settings in (
        (RL, "SCST on CIDEr-D alone, as in the paper.", PLAIN_SCST),
        (ANCHORED, "SCST with the default reward and anchor.", _SCST),
    ):
        scst = {"data": training, "steps": SIZE.scst_steps, **settings}
        for name, start in starts.items():
            recipes[name] = toml_text(about, extends=f"../{start}/{RECIPE_FILE}", scst=scst)
    return recipes


def _ensembles() -> Tables:
    paper = paper_ensembles()
    by_meaning = {"strategy": "greedy", "method": "consensus", "n_best": 3, "guard": True}
    return {
        **paper,
        **{name: {"members": [*SEEDS, rl], **PLAIN_DECODING} for name, rl in FOUR_WITH.items()},
        **by_log_probabilities({MIXED: paper[MIXED]}),
        MIXED_GUARDED: paper[MIXED] | {"guard": True},
        **further_ensembles(),
        MEANING: by_meaning | {"by": "fense"},
        MEANING_AND_WORDS: by_meaning | {"by": ["fense", "cider_d"]},
    }
