"""The study on Clotho's captions, from keywords. Its settings were chosen on validation clips."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from random import Random
from typing import Any

from aacsel.examples.study import project
from aacsel.examples.study.claims import (
    Claims,
    Comparison,
    evaluate_claims,
    gets_both,
    measure,
    pair,
    pairs,
    paper_claims,
)
from aacsel.examples.study.keywords import TEST, TRAINING, VALIDATION, Keywords
from aacsel.examples.study.project import MIXED, PLAIN_DECODING, inline, stage, toml_text
from aacsel.examples.study.results import (
    JUDGED,
    Decoded,
    Study,
    caption_table,
    difference_text,
    label,
    per_clip,
)
from aacsel.project import RECIPE_FILE
from aacsel.report.tables import Table
from aacsel.scoring.catalog import MEANING_SCORES
from aacsel.scoring.score_report import ScoreReport, compare
from aacsel.scoring.scorer import Scorer
from aacsel.support.cache import digest

FEATURES_FOLDER = "features"
SENTENCE_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
JUDGE_MODEL = "sentence-transformers/all-mpnet-base-v2"
"""It has no part in any reward or selection."""
_JUDGED_FENSE, _JUDGED_SIM = f"fense{JUDGED}", f"sbert_sim{JUDGED}"
_CHANGES = ("cider_d", "spice", "fense", _JUDGED_FENSE, _JUDGED_SIM, "fer", "broken")
_EXAMPLES = 50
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
_SCST = {"batch_size": 24, "samples": 5, "baseline": "mean"}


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

    base = toml_text(
        # With other keywords this file differs, so their study cannot go on from these models.
        f"A small BART on one-hot keywords, whose digest is {digest(keywords)[:12]}.",
        preset="small",
        encoder={"dropout": 0.15},
        bart=_BART,
        finetune=stage(
            data(TRAINING, "../"), SIZE.finetune_steps, 1.5e-3, batch_size=32, label_smoothing=0
        ),
    )
    return {"models/base.toml": base} | project.study_files(
        _recipes(data(TRAINING, "../../")),
        [*SEEDS, *RL],
        _ensembles(),
        data={"validation": data(VALIDATION), "test": data(TEST)},
        decoding={"max_tokens": SIZE.max_tokens},
        metrics={"sbert_sim": {"model": SENTENCE_MODEL}},
    )


def _recipes(training: Any) -> dict[str, str]:
    recipes = {
        name: toml_text(
            "Cross-entropy alone.",
            extends="../base.toml",
            seed=seed,
            finetune={"synonyms": inline(share=0.1) if name in TWINS else False},
        )
        for name, seed in SEEDS.items()
    }
    plain = project.PLAIN_SCST | _SCST | {"temperature": 0.7}
    for starts, about, settings in (
        (RL, "SCST on CIDEr-D alone, as in the paper.", plain),
        (ANCHORED, "SCST with the default reward and anchor.", _SCST),
    ):
        scst = stage(training, SIZE.scst_steps, 3e-4, **settings)
        for name, start in starts.items():
            recipes[name] = toml_text(about, extends=f"../{start}/{RECIPE_FILE}", scst=scst)
    return recipes


def _ensembles() -> project.Tables:
    shared = project.study_ensembles()
    by_meaning = {"strategy": "greedy", "method": "consensus", "n_best": 3, "guard": True}
    return {
        **shared,
        **{name: {"members": [*SEEDS, rl], **PLAIN_DECODING} for name, rl in FOUR_WITH.items()},
        MIXED_GUARDED: shared[MIXED] | {"guard": True},
        MEANING: by_meaning | {"by": "fense"},
        MEANING_AND_WORDS: by_meaning | {"by": ["fense", "cider_d"]},
    }


def results(decoded: Decoded, references: Mapping[str, Sequence[str]]) -> Study:
    report = _score_twice(references, decoded.captions)
    findings = {
        heading: evaluate_claims(claims, per_clip(report))
        for heading, claims in _claims(decoded.rival_ratio).items()
    }
    clips = Random(0).sample(sorted(references), min(_EXAMPLES, len(references)))
    trios = [(RL[plain], plain, anchored) for plain, anchored in zip(RL, ANCHORED, strict=True)]
    shown = {clip: trios[place % len(trios)] for place, clip in enumerate(clips)}
    tables = {
        "Each RL model against its start": _changes(report),
        "Captions of random clips, by each seed in turn": caption_table(shown, references, decoded),
    }
    method = (
        "The models' input is five keywords that a tagger predicted for each clip, not audio. "
        f"All figures are for the {len(references):,} clips of the evaluation split, and ensembles "
        "are chosen on the validation split. Intervals cover the choice of clips, but not training "
        "seeds. The judge is a second sentence model, which has no part in any reward or "
        "selection. The guard and the default reward use `broken`, which flatters them on every "
        "score with a flag in it. SPIDEr and SBERT-sim have none."
    )
    title = "The paper's claims on Clotho, from keywords"
    return Study(title, method, findings, tables, decoded, report)


def _claims(rival_ratio: str) -> dict[str, Claims]:
    """The rivals' guard is judged by SPIDEr too, and their choice by the second sentence model."""
    rivals = (MIXED_GUARDED, project.GUARDED, project.GREEDY, MEANING, MEANING_AND_WORDS)
    ways = {"by words": ("spider_fl", "spider"), "by meaning": (_JUDGED_FENSE, _JUDGED_SIM)}
    paper = {f"4:1 gets both with {rl}": gets_both([rl], mixed) for mixed, rl in FOUR_WITH.items()}
    beyond = {
        "SCST breaks sentences, by broken": [pairs("broken", RL)],
        "SCST loses meaning": [pairs(_JUDGED_SIM, RL, higher=False)],
        "Log-probabilities average better": [pair("spider_fl", MIXED + project.LOG_SUFFIX, MIXED)],
        **{
            f"{name} beats 4:1 {how}": [pair(metric, name, MIXED) for metric in metrics]
            for name in rivals
            for how, metrics in ways.items()
        },
    }
    default = {
        "It raises CIDEr-D": [pairs("cider_d", ANCHORED)],
        "It raises SPICE": [pairs("spice", ANCHORED)],
        "It raises FENSE": [pairs("fense", ANCHORED), pairs(_JUDGED_FENSE, ANCHORED)],
        "It gains meaning, fluency apart": [pairs(_JUDGED_SIM, ANCHORED)],
        "It breaks fewer captions": [pairs(m, ANCHORED, higher=False) for m in ("broken", "fer")],
        "It beats plain SCST": [
            Comparison(metric, [*ANCHORED], [*RL]) for metric in ("spider_fl", _JUDGED_FENSE)
        ],
    }
    return {
        "The paper's claims": {**paper_claims(RL, TWINS, rival_ratio), **paper},
        "Beyond the paper": beyond,
        "SCST with the default reward and anchor": default,
    }


def _score_twice(
    references: Mapping[str, Sequence[str]], systems: Mapping[str, Mapping[str, str]]
) -> ScoreReport:
    """With the official tools where they are set up, and by meaning under both sentence models."""
    standard = Scorer(references, sentence_model=SENTENCE_MODEL)
    report = compare(standard.with_metrics([*standard.plan.scores, "broken"]), systems)
    judged = compare(Scorer(references, MEANING_SCORES, sentence_model=JUDGE_MODEL), systems)

    def joined(ours: Any, theirs: Any, part: str) -> Any:
        renamed = {name + JUDGED: getattr(theirs, part)[name] for name in MEANING_SCORES}
        return {**getattr(ours, part), **renamed}

    parts = ("scores", "intervals", "per_clip")
    both = [
        replace(ours, **{part: joined(ours, theirs, part) for part in parts})
        for ours, theirs in zip(report.systems, judged.systems, strict=True)
    ]
    estimated = [*report.estimated, *(name + JUDGED for name in judged.estimated)]
    signature = f"{report.signature}; judge: {judged.signature}"
    return replace(report, systems=both, estimated=estimated, signature=signature)


def _changes(report: ScoreReport) -> Table:
    words, rows = {system.name: system.wording.vocabulary for system in report.systems}, []
    for name, start in (RL | ANCHORED).items():
        found = (measure(pair(metric, name, start), per_clip(report)) for metric in _CHANGES)
        cells = [difference_text(one, report.estimated) for one in found]
        rows.append([f"{name} − {start}", *cells, f"{words[name] / max(words[start], 1):.0%}"])
    return Table(["Model", *map(label, _CHANGES), "Vocabulary kept"], rows)
