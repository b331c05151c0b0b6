"""What the study on ESC-50 finds: its claims, and whether models hear."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from aacsel.examples.soundscapes.esc50 import Scene
from aacsel.examples.soundscapes.esc50_words import classes_named
from aacsel.examples.study.claims import Claims, Comparison, gets_both, pair, paper_claims
from aacsel.examples.study.esc50.project import NO_PAIRMIX, RL_END, RL_FLUENT
from aacsel.examples.study.project import GREEDY, GUARDED, LOG_SUFFIX, MIXED, PAPER
from aacsel.examples.study.results import Example, Scored, Study, System
from aacsel.scoring.bootstrap import interval, resampled_totals
from aacsel.scoring.comparison import DEFAULT_RESAMPLES, SystemResult
from aacsel.scoring.metrics.cider import CiderIndex
from aacsel.scoring.ngrams import ClipNGrams
from aacsel.scoring.tokenizer import prepare

_RL_EXAMPLE = "pairmix-rl-1"
_STARTS = {_RL_EXAMPLE: "pairmix-1", "pairmix-rl-2": "pairmix-2", "pairmix-ss-rl": "pairmix-ss-2"}
_TWINS = {"pairmix-ss-1": "pairmix-1", "pairmix-ss-2": "pairmix-2"}
_PAIRMIX = {
    "PairMix helps with overlapping events": [
        Comparison(
            f"pairmix-1 − {NO_PAIRMIX}, on overlapping scenes",
            "spider",
            ["pairmix-1"],
            [NO_PAIRMIX],
            only_overlapping=True,
        )
    ]
}


def _further_claims(best_model: str) -> Claims:
    """What bears on aacsel's defaults. `best_model` is the best on the validation scenes."""
    logs = [name + LOG_SUFFIX for name in PAPER]
    return {
        "The end token mends sentences": [pair("fer", RL_END, "pairmix-rl-1", higher=False)],
        "The end token raises SPIDEr-FL": [pair("spider_fl", RL_END, "pairmix-rl-1")],
        "The fluency penalty adds to that": [pair("spider_fl", RL_FLUENT, RL_END)],
        "Log-probabilities average better": [
            Comparison("the paper's 7 ensembles, log − plain", "spider_fl", logs, PAPER)
        ],
        "With them, 4:1 gets both": gets_both(
            [*_STARTS], MIXED + LOG_SUFFIX, PAPER[0] + LOG_SUFFIX
        ),
        "The guard raises SPIDEr-FL": [pair("spider_fl", GUARDED, "paper-7")],
        "The guard costs SPIDEr": [pair("spider", GUARDED, "paper-7", higher=False)],
        "greedy beats the best model": [pair("spider_fl", GREEDY, best_model)],
        "greedy beats the paper's choice": [pair("spider_fl", GREEDY, "paper-3")],
    }


@dataclass(frozen=True)
class Naming:
    recall: float
    """The share of the events that the captions name."""
    interval: tuple[float, float]
    precision: float
    """The share of the named events that are there."""
    recall_by_kind: Mapping[str, float]


@dataclass(frozen=True)
class ConstantCaption:
    caption: str
    cider_d: float


def naming(captions: Mapping[str, str], scenes: Sequence[Scene]) -> Naming:
    rows = []
    for scene in scenes:
        named, present = classes_named(captions[scene.clip.name]), set(scene.clip.tags)
        rows.append((len(named & present), len(present), len(named)))
    counts, kinds = np.array(rows, np.float64), np.array([scene.kind for scene in scenes])
    right, events, claimed = counts.T
    (totals,) = resampled_totals([counts], DEFAULT_RESAMPLES, seed=0)
    return Naming(
        float(right.sum() / events.sum()),
        interval(totals[:, 0] / totals[:, 1]),
        float(right.sum() / max(1, claimed.sum())),
        {
            kind: float(right[kinds == kind].sum() / events[kinds == kind].sum())
            for kind in sorted(set(kinds.tolist()))
        },
    )


def best_constant_caption(references: Sequence[Sequence[str]]) -> ConstantCaption:
    """Of all the references, the one that scores best when it is given for every clip.

    It is chosen on the clips that it is scored on, which can only favour it.
    """
    tokens = {text: prepare(text).tokens for clip in references for text in clip}
    index = CiderIndex(ClipNGrams([[tokens[text] for text in clip] for clip in references]))
    clips = np.arange(len(references))
    scores = {
        t: float(index.score([said] * len(clips), clips).mean()) for t, said in tokens.items()
    }
    return ConstantCaption(*max(scores.items(), key=lambda item: item[1]))


@dataclass(frozen=True)
class SceneSystem(System):
    naming: Naming


@dataclass(frozen=True)
class SceneStudy(Study):
    models: Mapping[str, SceneSystem]
    scenes: Mapping[str, int]
    """The test scenes, by kind."""
    recordings: int
    """How many they are made of."""
    constant_caption: ConstantCaption


def summarise(scored: Scored, scenes: Sequence[Scene]) -> SceneStudy:
    def system(result: SystemResult) -> SceneSystem:
        return SceneSystem(**vars(scored.system(result)), naming=naming(result.captions, scenes))

    claims = {**_PAIRMIX, **paper_claims(_STARTS, _TWINS, scored.rival_ratio)}
    overlapping = np.array([scene.kind == "overlapping" for scene in scenes])
    shown = [scored.systems[name] for name in (scored.best_model(rl=False), _RL_EXAMPLE, MIXED)]
    flagged = {flag.clip for flag in scored.systems[_RL_EXAMPLE].flags}
    return SceneStudy(
        **scored.fields(claims, _further_claims(scored.best_model()), overlapping, system),
        examples=_examples(scenes, shown, flagged),
        scenes=dict(Counter(scene.kind for scene in scenes)),
        recordings=len({path for scene in scenes for paths in scene.moments for path in paths}),
        constant_caption=best_constant_caption([scene.clip.captions for scene in scenes]),
    )


def _examples(
    scenes: Sequence[Scene], systems: Sequence[SystemResult], flagged: set[str]
) -> list[Example]:
    """Not picked for their quality: the first scene of each kind, and the first that is flagged."""
    first: dict[str, Scene] = {}
    for scene in scenes:
        first.setdefault(scene.kind, scene)
        if scene.clip.name in flagged:
            first.setdefault("flagged", scene)
    return [
        Example(
            name,
            scene.kind,
            scene.clip.captions[0],
            {system.name: system.captions[name] for system in systems},
        )
        for name, scene in {scene.clip.name: scene for scene in first.values()}.items()
    ]
