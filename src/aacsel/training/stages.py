"""The settings of each training stage. None leaves a value to `defaults.completed`."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import Any, Literal

from aacsel.data.sources import DataSource
from aacsel.support import settings

OPEN_SETTINGS = ("epochs", "learning_rate", "schedule", "validate_every")
"""Those whose defaults follow from the model and the data."""
_REWARD = {"cider_d": 1.0, "broken": 0.5}


@dataclass(frozen=True)
class SpecAugment:
    """PANNs' values."""

    time_stripes: int = 2
    max_frames: int = 64
    frequency_stripes: int = 2
    max_mels: int = 8

    def __post_init__(self) -> None:
        settings.require_within(self, 0, 100, "time_stripes", "frequency_stripes")
        settings.require_within(self, 0, 100_000, "max_frames", "max_mels")


@dataclass(frozen=True)
class PairMix:
    weight: float = 0.5
    """The paper's λ: what each waveform is multiplied by."""
    clips: int = 2
    """The paper's N."""
    share: float = 0.5
    """Of each batch, how much is replaced by mixtures."""
    joiner: str = " "

    def __post_init__(self) -> None:
        settings.require_within(self, 0, 1, "weight", "share")
        settings.require_within(self, 2, 16, "clips")


@dataclass(frozen=True)
class Synonyms:
    share: float = 0.5
    """The most captions that get one noun replaced. The paper's is 8 of 16."""
    source: Literal["builtin", "wordnet"] = "builtin"
    keep: float = 0.9
    """The share of its uses that every noun keeps, lest a model learn to prefer the synonym."""

    def __post_init__(self) -> None:
        settings.require_within(self, 0, 1, "share", "keep")


@dataclass(frozen=True)
class Anchor:
    """A second loss, which holds SCST near where it started."""

    loss: Literal["kl", "cross-entropy"] = "kl"
    """The divergence from the stage's first weights, or the loss on the references."""
    weight: float = 0.04
    """In reward per nat of a caption."""

    def __post_init__(self) -> None:
        settings.require_within(self, 0, 1000, "weight")


@dataclass(frozen=True)
class Stage:
    data: tuple[DataSource, ...]
    epochs: float | None = None
    steps: int | None = None
    """If given, it decides the stage's length instead of `epochs`."""
    batch_size: int = 16
    learning_rate: float | None = None
    schedule: Literal["constant", "cosine"] | None = None
    max_seconds: float = 30.0
    """Longer clips are cut to their start."""

    def __post_init__(self) -> None:
        if not self.data:
            raise ValueError("data names no data set")
        lengths = ("epochs", "steps", "learning_rate", "max_seconds", "validate_every")
        settings.require_positive(self, *(n for n in lengths if getattr(self, n, None) is not None))
        settings.require_within(self, 1, 65_536, "batch_size")

    def length(self, steps_per_epoch: int) -> int:
        return self.steps or math.ceil(round((self.epochs or 1) * steps_per_epoch, 6)) or 1

    @property
    def trains_encoder(self) -> bool:
        return False

    @property
    def needs_waveforms(self) -> bool:
        """If not, the encoder's features are computed once."""
        return self.trains_encoder


@dataclass(frozen=True)
class Tagging(Stage):
    spec_augment: SpecAugment | None = None

    @property
    def trains_encoder(self) -> bool:
        return True


@dataclass(frozen=True, kw_only=True)
class CaptionStage(Stage):
    validation: tuple[DataSource, ...] = ()
    """With it, the stage hands on its best weights, and not its last."""
    validate_every: float | None = None
    """In epochs."""
    best_by: str = "cider_d"


@dataclass(frozen=True)
class CrossEntropy(CaptionStage):
    label_smoothing: float = 0.1

    def __post_init__(self) -> None:
        super().__post_init__()
        settings.require_within(self, 0, 1, "label_smoothing")


@dataclass(frozen=True)
class Pretrain(CrossEntropy):
    pairmix: PairMix | None = PairMix()
    spec_augment: SpecAugment | None = SpecAugment()
    freeze_encoder: bool = False

    @property
    def trains_encoder(self) -> bool:
        return not self.freeze_encoder

    @property
    def needs_waveforms(self) -> bool:
        return bool(self.pairmix or self.spec_augment or self.trains_encoder)


@dataclass(frozen=True)
class Finetune(CrossEntropy):
    synonyms: Synonyms | None = None


@dataclass(frozen=True)
class Scst(CaptionStage):
    samples: int = 5
    baseline: Literal["greedy", "mean"] = "mean"
    reward_end_token: bool = True
    """Without it, a caption that stops mid-phrase loses nothing, and RL learns to write those."""
    max_tokens: int = 30
    fluency_penalty: float = 0.0
    """The share of its reward that a caption loses if the fluency guard finds a fault."""
    reward: dict[str, float] = field(default_factory=_REWARD.copy, hash=False)
    """Weights by metric. One that is better when lower is subtracted."""
    metrics: dict[str, dict[str, Any]] | None = field(default=None, hash=False)
    """The settings of the reward's metrics, as in ensembles.toml."""
    scorer: Literal["builtin", "auto", "official"] = "builtin"
    anchor: Anchor | None = Anchor()
    temperature: float = 0.5
    """Of the policy that is sampled and trained. Below 1, it is nearer to what a search writes."""

    def __post_init__(self) -> None:
        super().__post_init__()
        settings.require_within(self, 2 if self.baseline == "mean" else 1, 256, "samples")
        settings.require_within(self, 2, 120, "max_tokens")
        settings.require_within(self, 0, 1, "fluency_penalty")
        settings.require_within(self, 0.05, 10, "temperature")
        if not any(self.reward.values()):
            raise ValueError("reward gives no metric a weight. Try reward = { cider_d = 1 }")
        if any(weight < 0 for weight in self.reward.values()):
            raise ValueError(
                "reward has a negative weight. A metric that is better when lower, such as broken, "
                "is subtracted by itself, so give it a positive one"
            )
        if "cider_d" in (self.metrics or {}):
            raise ValueError("CIDEr-D's corpus is the training clips, so remove its table")


STAGES: dict[str, type[Stage]] = {
    "tagging": Tagging,
    "pretrain": Pretrain,
    "finetune": Finetune,
    "scst": Scst,
}
"""By their table in a recipe, in the order in which they run."""
