"""What every study's project holds: its files' names, and the paper's ensembles."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import tomlkit

from aacsel.examples.demo_project import PAPER_ENSEMBLES, PLAIN_SCST

ALL_MODELS_FILE = "all-models.toml"
CAPTIONS_FOLDER = "captions"
MIXED, GUARDED, SWEEP, GREEDY = "ratio-4-1", "paper-7-guard", "sweep", "greedy"
LOG_SUFFIX = "-log"
PAPER = tuple(f"paper-{number}" for number in range(1, 8))
# The rule and the guard are spelt out, so that no default decides what is compared.
PLAIN_DECODING = {"average": "probabilities", "guard": False}
Tables = dict[str, dict[str, Any]]


def ratio_name(ratio: str) -> str:
    return f"ratio-{ratio.replace(':', '-')}"


def toml_text(comment: str, **tables: Any) -> str:
    return f"# {comment}\n" + tomlkit.dumps({"format": 1, **tables})


def inline(**values: Any) -> tomlkit.items.InlineTable:
    table = tomlkit.inline_table()
    table.update(values)
    return table


def model_table(name: str) -> dict[str, Any]:
    folder = f"models/{name}"
    test = f"{CAPTIONS_FOLDER}/{name}.json"
    files = {"validation": f"{folder}/preds-validation.json", "test": test}
    return {"path": folder, "predictions": files}


def plain_scst() -> dict[str, Any]:
    return dict(tomlkit.parse(PLAIN_SCST))


def paper_ensembles() -> Tables:
    """The seven of its Table 2, and the ratio that it recommends."""
    tables = tomlkit.parse(PAPER_ENSEMBLES).unwrap()["ensembles"]
    tables[MIXED] = {"strategy": "rl-ratio", "ratio": "4:1"}
    return {name: entry | PLAIN_DECODING for name, entry in tables.items()}


def by_log_probabilities(tables: Mapping[str, dict[str, Any]]) -> Tables:
    logs = {"average": "log-probabilities"}
    return {name + LOG_SUFFIX: entry | logs for name, entry in tables.items()}


def further_ensembles() -> Tables:
    return {
        SWEEP: {"strategy": "rl-ratio", "sweep": True, **PLAIN_DECODING},
        GUARDED: paper_ensembles()["paper-7"] | {"guard": True},
        GREEDY: {"strategy": "greedy", "by": "spider_fl", **PLAIN_DECODING, "guard": True},
    }
