"""The study of encoders: how well each hears, and what a reranker gains from their likelihoods."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from aacsel.examples.soundscapes.esc50 import Scene
from aacsel.examples.study.claims import Finding, evaluate_claims, pair
from aacsel.examples.study.esc50 import project
from aacsel.examples.study.esc50.results import Naming, naming
from aacsel.examples.study.project import toml_text
from aacsel.examples.study.results import STUDY_FORMAT
from aacsel.project import PROJECT_FILE, RECIPE_FILE
from aacsel.scoring.comparison import ScoreReport

WHISPER, CNN14, RERANKED, LIKELIHOOD = "whisper", "cnn14", "reranked", "likelihood"
WHISPER_SOURCE = "openai/whisper-tiny"
_BART = {"encoder_layers": 1, "feed_forward": 256, "dropout": 0.0}


def project_files(esc50: Path) -> dict[str, str]:
    """The text of each file, by its path in the project."""
    data, size = project.data_sets(esc50), project.SIZE

    def stage(scenes: int, steps: int, rate: float = 2e-3) -> dict[str, Any]:
        training = project.training_scenes(esc50, scenes)
        return {"data": training, "steps": steps, "learning_rate": rate, "schedule": "cosine"}

    greedy = {"strategy": "greedy", "by": "spider_fl", "method": "consensus", "n_best": 3}
    return {
        PROJECT_FILE: toml_text(
            "Two models on different encoders, reranked with and without their likelihoods.",
            data={name: data[name] for name in ("validation", "test")},
            decoding={"max_tokens": size.max_tokens},
            models={name: {"path": f"models/{name}"} for name in (WHISPER, CNN14)},
            ensembles={RERANKED: greedy, LIKELIHOOD: greedy | {"features": ["likelihood"]}},
        ),
        f"models/{WHISPER}/{RECIPE_FILE}": toml_text(
            "A small BART on the first layers of Whisper's encoder, which is frozen.",
            preset="small",
            pretrained_encoder=WHISPER_SOURCE,
            encoder={"layers": [1, 2], "pool": 32, "dropout": 0.4},
            bart=_BART,
            finetune=stage(size.whisper_training, size.whisper_steps) | {"batch_size": 32},
        ),
        f"models/{CNN14}/{RECIPE_FILE}": toml_text(
            "The same BART on a narrow CNN14, briefly trained as a tagger and then frozen.",
            preset="small",
            encoder={"dropout": 0.0},
            bart=_BART,
            tagging=stage(size.cnn14_training, size.cnn14_tagging_steps, 2.5e-3),
            finetune=stage(size.cnn14_training, size.cnn14_finetune_steps),
        ),
    }


@dataclass(frozen=True)
class EncoderStudy:
    """On the test scenes. The ensembles are chosen and fitted on the validation scenes."""

    scenes: int
    scores: Mapping[str, Mapping[str, float]]
    naming: Mapping[str, Naming]
    claims: Sequence[Finding]
    estimated: Sequence[str]
    signature: str

    def to_json(self) -> dict[str, Any]:
        return {"format": STUDY_FORMAT, **asdict(self)}


def summarise(report: ScoreReport, scenes: Sequence[Scene]) -> EncoderStudy:
    """`report` scores the models and the ensembles on `scenes`."""
    systems = {system.name: system for system in report.systems}
    pairs = {
        "Likelihoods help the reranker": (LIKELIHOOD, RERANKED),
        "With them, it beats Whisper alone": (LIKELIHOOD, WHISPER),
    }
    claims = {
        claim: [pair(metric, a, b) for metric in ("cider_d", "spider_fl")]
        for claim, (a, b) in pairs.items()
    }
    per_clip = {name: system.per_clip for name, system in systems.items()}
    return EncoderStudy(
        len(scenes),
        {name: system.scores for name, system in systems.items()},
        {name: naming(system.captions, scenes) for name, system in systems.items()},
        evaluate_claims(claims, per_clip),
        report.estimated,
        report.signature,
    )
