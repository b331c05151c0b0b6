"""What the study on Clotho finds: the paper's claims, other ways to mend RL, and the recipe."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from random import Random
from typing import TypeVar

from aacsel.examples.study.claims import (
    Claims,
    Comparison,
    Difference,
    Finding,
    evaluate_claims,
    gets_both,
    measure,
    pair,
    paper_claims,
)
from aacsel.examples.study.clotho import project
from aacsel.examples.study.clotho.project import ANCHORED, FOUR_WITH, RL, TWINS
from aacsel.examples.study.project import GREEDY, GUARDED, LOG_SUFFIX, MIXED, PAPER
from aacsel.examples.study.results import JUDGED, Example, Scored, Study
from aacsel.scoring.catalog import MEANING_SCORES
from aacsel.scoring.comparison import ScoreReport, compare
from aacsel.scoring.scorer import Scorer

T = TypeVar("T")

JUDGED_FENSE, _JUDGED_SIM = f"fense{JUDGED}", f"sbert_sim{JUDGED}"
CHANGES = ("cider_d", "spice", "fense", JUDGED_FENSE, _JUDGED_SIM, "fer", "broken")
_EXAMPLES = 50


@dataclass(frozen=True)
class Change:
    """What SCST did to one model."""

    start: str
    differences: Mapping[str, Difference]
    vocabulary_kept: float


@dataclass(frozen=True)
class KeywordStudy(Study):
    clips: int
    recipe_claims: Sequence[Finding]
    changes: Mapping[str, Change]
    """By RL model."""


def score_twice(
    references: Mapping[str, Sequence[str]], systems: Mapping[str, Mapping[str, str]]
) -> ScoreReport:
    """With the official tools where they are set up, and by meaning under both sentence models."""
    standard = Scorer(references, sentence_model=project.SENTENCE_MODEL)
    report = compare(standard.with_metrics([*standard.plan.scores, "broken"]), systems)
    judged = compare(
        Scorer(references, MEANING_SCORES, sentence_model=project.JUDGE_MODEL), systems
    )

    def joined(ours: Mapping[str, T], theirs: Mapping[str, T]) -> dict[str, T]:
        return {**ours, **{name + JUDGED: theirs[name] for name in MEANING_SCORES}}

    both = [
        replace(
            ours,
            scores=joined(ours.scores, theirs.scores),
            intervals=joined(ours.intervals, theirs.intervals),
            per_clip=joined(ours.per_clip, theirs.per_clip),
        )
        for ours, theirs in zip(report.systems, judged.systems, strict=True)
    ]
    return replace(
        report,
        systems=both,
        estimated=[*report.estimated, *(name + JUDGED for name in judged.estimated)],
        signature=f"{report.signature}; judge: {judged.signature}",
    )


def _after(starts: Mapping[str, str], metric: str, *, higher: bool = True) -> Comparison:
    kind = "anchored" if starts is ANCHORED else "RL"
    about = f"the {len(starts)} {kind} models − their starts"
    return Comparison(about, metric, [*starts], [*starts.values()], higher)


def _claims(rival_ratio: str) -> Claims:
    with_rl = Comparison("paper-2 to paper-7 − paper-1", "spider", PAPER[1:], PAPER[:1])
    return {
        **paper_claims(RL, TWINS, rival_ratio),
        **{f"4:1 gets both with {rl}": gets_both([rl], mixed) for mixed, rl in FOUR_WITH.items()},
        "SCST lowers SPIDEr-FL": [_after(RL, "spider_fl", higher=False)],
        "RL members raise an ensemble's SPIDEr": [with_rl],
    }


def _further_claims() -> Claims:
    """The rivals' guard is judged by SPIDEr too, and their choice by the second sentence model."""
    rivals = (project.MIXED_GUARDED, GUARDED, GREEDY, project.MEANING, project.MEANING_AND_WORDS)
    return {
        "SCST breaks sentences, by broken": [_after(RL, "broken")],
        "SCST loses meaning": [_after(RL, _JUDGED_SIM, higher=False)],
        "Log-probabilities average better": [pair("spider_fl", MIXED + LOG_SUFFIX, MIXED)],
        **{
            f"{name} beats 4:1 {how}": [pair(metric, name, MIXED) for metric in metrics]
            for name in rivals
            for how, metrics in (
                ("by words", ("spider_fl", "spider")),
                ("by meaning", (JUDGED_FENSE, _JUDGED_SIM)),
            )
        },
    }


def _recipe_claims() -> Claims:
    against_plain = f"the {len(ANCHORED)} anchored models − the {len(RL)} RL models"
    return {
        "It raises CIDEr-D": [_after(ANCHORED, "cider_d")],
        "It raises SPICE": [_after(ANCHORED, "spice")],
        "It raises FENSE": [_after(ANCHORED, "fense"), _after(ANCHORED, JUDGED_FENSE)],
        "It gains meaning, fluency apart": [_after(ANCHORED, _JUDGED_SIM)],
        "It breaks fewer captions": [_after(ANCHORED, m, higher=False) for m in ("broken", "fer")],
        "It beats plain SCST": [
            Comparison(against_plain, metric, [*ANCHORED], [*RL])
            for metric in ("spider_fl", JUDGED_FENSE)
        ],
    }


def summarise(scored: Scored, references: Mapping[str, Sequence[str]]) -> KeywordStudy:
    def change(name: str, start: str) -> Change:
        after, before = (scored.systems[one].wording.vocabulary for one in (name, start))
        gaps = {metric: measure(pair(metric, name, start), scored.per_clip) for metric in CHANGES}
        return Change(start, gaps, after / max(before, 1))

    return KeywordStudy(
        **scored.fields(_claims(scored.rival_ratio), _further_claims()),
        examples=_examples(scored, references),
        clips=len(references),
        recipe_claims=evaluate_claims(_recipe_claims(), scored.per_clip),
        changes={name: change(name, start) for name, start in (RL | ANCHORED).items()},
    )


def _examples(scored: Scored, references: Mapping[str, Sequence[str]]) -> list[Example]:
    """Clips drawn at random. The seeds take turns."""
    clips = Random(0).sample(sorted(references), min(_EXAMPLES, len(references)))
    trios = [(RL[plain], plain, anchored) for plain, anchored in zip(RL, ANCHORED, strict=True)]
    examples = []
    for place, clip in enumerate(clips):
        trio = trios[place % len(trios)]
        captions = {name: scored.systems[name].captions[clip] for name in trio}
        seed = f"seed {project.SEEDS[trio[0]]}"
        examples.append(Example(clip, seed, references[clip][0], captions))
    return examples
