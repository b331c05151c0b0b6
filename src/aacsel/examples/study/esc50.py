"""Two studies on ESC-50's scenes: the paper's claims, and Whisper's encoder against CNN14."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from aacsel.data.split import TEST
from aacsel.examples.demo_project import VARIANTS
from aacsel.examples.soundscapes.esc50 import Scene, files_by_class, scenes
from aacsel.examples.study import project
from aacsel.examples.study.claims import Finding, evaluate_claims, pair, paper_claims
from aacsel.examples.study.naming import best_constant_cider_d, naming
from aacsel.examples.study.project import GREEDY, GUARDED, MIXED, inline, stage, toml_text
from aacsel.examples.study.results import Decoded, Study, caption_table, per_clip
from aacsel.project import RECIPE_FILE
from aacsel.report.tables import Table, number
from aacsel.scoring.score_report import ScoreReport, compare
from aacsel.scoring.scorer import Scorer

WHISPER_SOURCE = "openai/whisper-tiny"
_TRAINING_FOLDS, _FOLDS = [1, 2, 3], {"validation": [4], "test": [5]}
_BART = {"encoder_layers": 1, "feed_forward": 256, "dropout": 0.0}
_CNN14 = {"preset": "small", "encoder": {"dropout": 0.0}, "bart": _BART}
_STARTS = {"pairmix-rl-1": "pairmix-1", "pairmix-rl-2": "pairmix-2"}
_STARTS |= {"pairmix-ss-rl": "pairmix-ss-2"}
_TWINS = {"pairmix-ss-1": "pairmix-1", "pairmix-ss-2": "pairmix-2"}
# Each differs from the model that it extends in one setting.
_CONTROLS: dict[str, tuple[str, dict[str, Any]]] = {
    "no-pairmix": ("pairmix-1", {"pretrain": {"pairmix": False}}),
    "pairmix-rl-end": ("pairmix-rl-1", {"scst": {"reward_end_token": True}}),
    "pairmix-rl-fluent": ("pairmix-rl-end", {"scst": {"fluency_penalty": 0.9}}),
}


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


def _scenes(esc50: Path, split: str, clips: int, single_share: float = 0.33) -> Any:
    folds = _FOLDS.get(split, _TRAINING_FOLDS)
    where = {"reader": "esc50-scenes", "path": esc50.resolve().as_posix(), "folds": folds}
    return inline(**where, split=split, clips=clips, single_share=single_share)


def _files(esc50: Path, recipes: Mapping[str, str], ensembles: project.Tables) -> dict[str, str]:
    for folds in (_TRAINING_FOLDS, *_FOLDS.values()):
        files_by_class(esc50, folds)  # A wrong folder is refused before anything is written.
    data = {split: _scenes(esc50, split, getattr(SIZE, split)) for split in _FOLDS}
    members = [name for name in recipes if name not in _CONTROLS]
    decoding = {"max_tokens": SIZE.max_tokens}
    return project.study_files(recipes, members, ensembles, data=data, decoding=decoding)


def project_files(esc50: Path) -> dict[str, str]:
    """The text of each file, by its path in the project."""
    training = _scenes(esc50, "training", SIZE.training)
    mixtures = _scenes(esc50, "pretraining", SIZE.pretraining, 0.7)
    frozen = {"freeze_encoder": True, "spec_augment": inline(max_frames=16, max_mels=4)}
    base = toml_text(
        "The stages of Kim et al. (2023), sized for a CPU. Tagging stands in for PANNs' weights.",
        **_CNN14,
        tagging=stage(_scenes(esc50, "tagging", SIZE.tagging, 0.5), SIZE.tagging_steps, 2.5e-3),
        pretrain=stage(mixtures, SIZE.pretrain_steps, 2e-3, **frozen),
        finetune=stage(training, SIZE.finetune_steps, 2e-3),
    )
    scst = stage(training, SIZE.scst_steps, 2e-4)
    recipes = {variant.name: variant.recipe(2e-3, scst) for variant in VARIANTS}
    for name, (twin, change) in _CONTROLS.items():
        about = f"A control: {twin} with one setting changed."
        recipes[name] = toml_text(about, extends=f"../{twin}/{RECIPE_FILE}", **change)
    return {"models/base.toml": base} | _files(esc50, recipes, project.study_ensembles())


def encoder_files(esc50: Path) -> dict[str, str]:
    """As `project_files`, for the study of encoders."""
    many, few = (
        _scenes(esc50, "training", n) for n in (SIZE.whisper_training, SIZE.cnn14_training)
    )
    recipes = {
        "whisper": toml_text(
            "A small BART on the first layers of Whisper's encoder, which is frozen.",
            preset="small",
            pretrained_encoder=WHISPER_SOURCE,
            encoder={"layers": [1, 2], "pool": 32, "dropout": 0.4},
            bart=_BART,
            finetune=stage(many, SIZE.whisper_steps, 2e-3, batch_size=32),
        ),
        "cnn14": toml_text(
            "The same BART on a narrow CNN14, briefly trained as a tagger and then frozen.",
            **_CNN14,
            tagging=stage(few, SIZE.cnn14_tagging_steps, 2.5e-3),
            finetune=stage(few, SIZE.cnn14_finetune_steps, 2e-3),
        ),
    }
    greedy = {"strategy": "greedy", "by": "spider_fl", "method": "consensus", "n_best": 3}
    ensembles = {"reranked": greedy, "likelihood": greedy | {"features": ["likelihood"]}}
    return _files(esc50, recipes, ensembles)


def results(decoded: Decoded, references: Mapping[str, Sequence[str]]) -> Study:
    report, found = _scored(decoded, references)
    scores, overlapping = per_clip(report), np.array([one.kind == "overlapping" for one in found])
    of_overlapping = {name: {"spider": own["spider"][overlapping]} for name, own in scores.items()}
    pairmix = {"PairMix helps on overlapping scenes": [pair("spider", "pairmix-1", "no-pairmix")]}
    paper = paper_claims(_STARTS, _TWINS, decoded.rival_ratio)
    plain, ended, fluent = "pairmix-rl-1", "pairmix-rl-end", "pairmix-rl-fluent"
    beyond = {
        "The end token mends sentences": [pair("fer", ended, plain, higher=False)],
        "The end token raises SPIDEr-FL": [pair("spider_fl", ended, plain)],
        "The fluency penalty adds to that": [pair("spider_fl", fluent, ended)],
        "Log-probabilities average better": [pair("spider_fl", MIXED + project.LOG_SUFFIX, MIXED)],
        "The guard raises SPIDEr-FL": [pair("spider_fl", GUARDED, "paper-7")],
        "The guard costs SPIDEr": [pair("spider", GUARDED, "paper-7", higher=False)],
        "greedy beats the best model": [pair("spider_fl", GREEDY, decoded.best_model())],
        "greedy beats the paper's choice": [pair("spider_fl", GREEDY, "paper-3")],
    }
    findings = {
        "The paper's claims": evaluate_claims(pairmix, of_overlapping)
        + evaluate_claims(paper, scores),
        "Beyond the paper": evaluate_claims(beyond, scores),
    }
    return _study("The paper's claims on ESC-50", findings, decoded, report, found)


def encoder_results(decoded: Decoded, references: Mapping[str, Sequence[str]]) -> Study:
    report, found = _scored(decoded, references)
    rivals = {"Likelihoods help the reranker": "reranked", "It beats Whisper alone": "whisper"}
    claims = {
        claim: [pair(metric, "likelihood", rival) for metric in ("cider_d", "spider_fl")]
        for claim, rival in rivals.items()
    }
    findings = {"Reranking across encoders": evaluate_claims(claims, per_clip(report))}
    return _study("Encoders on ESC-50", findings, decoded, report, found)


def _scored(
    decoded: Decoded, references: Mapping[str, Sequence[str]]
) -> tuple[ScoreReport, list[Scene]]:
    test = decoded.project.data[TEST]
    report = compare(Scorer(references, scorer="builtin"), decoded.captions)
    return report, scenes(test.path or Path(), test.options)


def _study(
    title: str,
    findings: Mapping[str, Sequence[Finding]],
    decoded: Decoded,
    report: ScoreReport,
    found: Sequence[Scene],
) -> Study:
    kinds = sorted({scene.kind for scene in found})
    by_kind = {kind: [scene for scene in found if scene.kind == kind] for kind in kinds}
    rows = []
    for name in decoded.models:
        whole, *parts = (naming(decoded.captions[name], one) for one in (found, *by_kind.values()))
        shares = [*(part.recall for part in parts), whole.precision]
        rows.append([name, str(whole), *(f"{share:.1%}" for share in shares)])
    best = decoded.best_model(rl=False)
    references = {scene.clip.name: scene.clip.captions for scene in found}
    firsts = {of_kind[0].clip.name: [best, decoded.best_model()] for of_kind in by_kind.values()}
    tables = {
        "Events named": Table(["Model", "All scenes (95%)", *kinds, "Precision"], rows),
        "Captions of the first scene of each kind": caption_table(firsts, references, decoded),
    }
    counts = ", ".join(f"{len(of_kind)} {kind}" for kind, of_kind in by_kind.items())
    recordings = {path for scene in found for paths in scene.moments for path in paths}
    constant = best_constant_cider_d([*references.values()])
    method = (
        f"All figures are for {len(found)} test scenes ({counts}), made of {len(recordings)} "
        "recordings of fold 5, with captions that are generated from the labels. Intervals cover "
        "the choice of scenes, but not training seeds, and are too narrow for new recordings. "
        "Any guard or penalty uses FER's detector, which flatters it on FER and SPIDEr-FL. "
        f"Choices are made on fold 4, where {best} is the best cross-entropy model. It names "
        f"{naming(decoded.captions[best], found)} of the test events. The best reference as a "
        f"constant caption has a CIDEr-D of {number(constant)}."
    )
    return Study(title, method, findings, tables, decoded, report)
