"""The files of the demo project. The repository's own example is the same project."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from aacsel.examples.study.project import PAPER_ENSEMBLES, PLAIN_SCST, inline, stage, toml_text
from aacsel.project import PROJECT_FILE, RECIPE_FILE


@dataclass(frozen=True)
class Variant:
    name: str
    title: str
    rate: float
    """The share of the higher learning rate. As in the paper, a 2 in a name means the lower."""
    synonyms: bool = False
    rl: bool = False

    def recipe(self, learning_rate: float, scst: dict[str, Any]) -> str:
        stages: dict[str, Any] = {
            "finetune": {"learning_rate": learning_rate * self.rate, "synonyms": self.synonyms}
        }
        if self.rl:
            stages["scst"] = (
                scst | {"learning_rate": scst["learning_rate"] * self.rate} | PLAIN_SCST
            )
        return toml_text(
            f"The paper's {self.title}, at a small size.", extends="../base.toml", **stages
        )


VARIANTS = (
    Variant("pairmix-1", "PairMix 1", 1),
    Variant("pairmix-2", "PairMix 2", 0.5),
    Variant("pairmix-ss-1", "PairMix+S-S 1", 1, synonyms=True),
    Variant("pairmix-ss-2", "PairMix+S-S 2", 0.5, synonyms=True),
    Variant("pairmix-rl-1", "PairMix+RL 1", 1, rl=True),
    Variant("pairmix-rl-2", "PairMix+RL 2", 0.5, rl=True),
    Variant("pairmix-ss-rl", "PairMix+S-S+RL", 0.5, synonyms=True, rl=True),
)
# For two cores. Each SCST model comes after the one whose fine-tuning it takes.
SHARES = (
    ("pairmix-1", "pairmix-rl-1", "pairmix-ss-2", "pairmix-ss-rl"),
    ("pairmix-2", "pairmix-rl-2", "pairmix-ss-1"),
)


def project_files() -> dict[str, str]:
    """The text of each file, by its path in the project."""

    def sounds(split: str, clips: int, **options: float) -> Any:
        return inline(reader="soundscapes", split=split, clips=clips, **options)

    def model(variant: Variant) -> dict[str, Any]:
        folder = f"example_models/{variant.name}"
        files = {"validation": f"{folder}/preds-validation.json", "test": f"{folder}/preds.json"}
        return {"path": folder, "rl": variant.rl, "predictions": files}

    mixtures, training = sounds("pretraining", 1200, single_share=0.7), sounds("training", 800)
    scst, stripes = stage(training, 120, 5e-4), inline(max_frames=16, max_mels=4)
    return {
        PROJECT_FILE: toml_text(
            "The seven models and seven ensembles of Kim et al. (2023), on generated soundscapes.",
            data={split: sounds(split, 150) for split in ("validation", "test")},
            models={variant.name: model(variant) for variant in VARIANTS},
            ensembles=PAPER_ENSEMBLES,
        ),
        "example_models/base.toml": toml_text(
            "The stages and augmentations of Kim et al. (2023), sized for a few minutes on a CPU.",
            preset="tiny",
            tagging=stage(mixtures, 400, 6e-3),
            pretrain=stage(mixtures, 500, 3e-3, pairmix=True, spec_augment=stripes),
            finetune=stage(training, 400, 4e-3),
        ),
        **{f"example_models/{v.name}/{RECIPE_FILE}": v.recipe(4e-3, scst) for v in VARIANTS},
    }
