"""The files of a project that the demo or a study writes, and the ensembles that they share."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import tomlkit

from aacsel.project import PROJECT_FILE, RECIPE_FILE

ALL_MODELS_FILE = "all-models.toml"
CAPTIONS_FOLDER = "captions"
MIXED, GUARDED, SWEEP, GREEDY = "ratio-4-1", "paper-7-guard", "sweep", "greedy"
LOG_SUFFIX = "-log"
Tables = dict[str, dict[str, Any]]
PAPER_ENSEMBLES: Tables = {
    "paper-1": {"strategy": "no-rl"},
    "paper-2": {"strategy": "top-k", "k": 5, "by": "spider"},
    "paper-3": {"strategy": "top-k", "k": 5, "by": "spider_fl"},
    "paper-4": {"strategy": "exclude-lowest", "n": 1, "by": ["spider", "spider_fl"]},
    "paper-5": {"strategy": "top-k", "k": 6, "by": "spider"},
    "paper-6": {"strategy": "top-k", "k": 6, "by": "spider_fl"},
    "paper-7": {"strategy": "all"},
}
PAPER = tuple(PAPER_ENSEMBLES)
# The rule and the guard are spelt out, so that no default decides what is compared.
PLAIN_DECODING = {"average": "probabilities", "guard": False}


def toml_text(comment: str, **tables: Any) -> str:
    return f"# {comment}\n" + tomlkit.dumps({"format": 1, **tables})


def inline(**values: Any) -> tomlkit.items.InlineTable:
    table = tomlkit.inline_table()
    table.update(values)
    return table


def stage(data: Any, steps: int, learning_rate: float, **settings: Any) -> dict[str, Any]:
    rate = {"learning_rate": learning_rate, "schedule": "cosine"}
    return {"data": data, "steps": steps, **rate, **settings}


# The paper does not say whether its reward counts the end token. Leaving that out is a known cause
# of its broken endings.
PLAIN_SCST = {"reward": inline(cider_d=1), "reward_end_token": False, "anchor": False}
PLAIN_SCST |= {"temperature": 1.0, "samples": 4, "baseline": "greedy"}


def study_files(
    recipes: Mapping[str, str], members: list[str], ensembles: Tables, **common: Any
) -> dict[str, str]:
    """The text of each file by its path. Of the models, only `members` join the ensembles."""

    def model(name: str) -> dict[str, Any]:
        files = f"models/{name}/preds-validation.json", f"{CAPTIONS_FOLDER}/{name}.json"
        return {"path": f"models/{name}", "predictions": inline(validation=files[0], test=files[1])}

    return {
        PROJECT_FILE: toml_text(
            "Every ensemble that the study decodes, and their members.",
            **common,
            models={name: model(name) for name in members},
            ensembles=ensembles,
        ),
        ALL_MODELS_FILE: toml_text(
            "Every model that the study trains, also those that join no ensemble.",
            **common,
            models={name: model(name) for name in recipes},
        ),
        **{f"models/{name}/{RECIPE_FILE}": recipe for name, recipe in recipes.items()},
    }


def study_ensembles() -> Tables:
    """The seven of the paper's Table 2, the ratio that it recommends, and their rivals."""
    paper = PAPER_ENSEMBLES | {MIXED: {"strategy": "rl-ratio", "ratio": "4:1"}}
    paper = {name: entry | PLAIN_DECODING for name, entry in paper.items()}
    return paper | {
        MIXED + LOG_SUFFIX: paper[MIXED] | {"average": "log-probabilities"},
        SWEEP: {"strategy": "rl-ratio", "sweep": True, **PLAIN_DECODING},
        GUARDED: paper["paper-7"] | {"guard": True},
        GREEDY: {"strategy": "greedy", "by": "spider_fl", **PLAIN_DECODING, "guard": True},
    }
