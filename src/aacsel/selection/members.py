"""What each model of a pool says about a split: from its caption file, or decoded from weights."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from aacsel.api import AacselError, Clip
from aacsel.data.captions import Predictions, read_predictions
from aacsel.data.matching import align, examples
from aacsel.decoding.consensus import consensus
from aacsel.decoding.options import DecodingOptions, Method
from aacsel.models.loading import Model, Weights

TOKEN_LEVEL, CONSENSUS = "token-level", "consensus"


@dataclass(frozen=True)
class Split:
    name: str
    clips: Sequence[Clip]

    @cached_property
    def references(self) -> dict[str, tuple[str, ...]]:
        """Empty where they are hidden, as in a challenge's test set."""
        references = {clip.name: clip.captions for clip in self.clips}
        if len(references) < len(self.clips):
            raise AacselError(f"The {self.name} data has two clips of one name. Rename one.")
        return references if any(references.values()) else {}

    @cached_property
    def has_audio(self) -> bool:
        return any(clip.audio is not None for clip in self.clips)


@dataclass(eq=False)
class Member:
    name: str
    rl: bool = False
    files: Mapping[str, Path | Predictions] = field(default_factory=dict)
    """By split."""
    weights: Weights | None = None
    reported: Mapping[str, float] = field(default_factory=dict)
    device: str = "auto"
    _captions: dict[str, dict[str, str]] = field(default_factory=dict)

    @cached_property
    def model(self) -> Model:
        if self.weights is None:
            raise AacselError(f"{self.name} has no weights. Run `aacsel train {self.name}`.")
        return self.weights.load(self.device)

    def can_caption(self, split: Split) -> bool:
        return split.name in self.files or bool(self.weights and split.has_audio)

    def predictions(self, split: str) -> Predictions:
        file = self.files[split]
        return read_predictions(file) if isinstance(file, Path) else file

    def captions(self, split: Split, options: DecodingOptions) -> dict[str, str]:
        if split.name not in self._captions:
            if split.name in self.files:
                found = self.predictions(split.name)
                self._captions[split.name] = align(
                    found.captions,
                    dict.fromkeys(clip.name for clip in split.clips),
                    source=found.source,
                    other=f"the {split.name} data",
                    fix="Use files of the same split.",
                )
            else:
                self._captions[split.name] = _decode(self.model, split, options, self.name)
        return self._captions[split.name]


def _decode(model: Model, split: Split, options: DecodingOptions, name: str) -> dict[str, str]:
    from aacsel.decoding.captioning import caption_split

    return caption_split(model, split.clips, options, f"{name} ({split.name})")


def choose_method(
    members: Sequence[Member],
    splits: Sequence[Split],
    wanted: Method | None,
    barred: str | None = None,
) -> tuple[str, str | None]:
    """How the members are combined on these splits and, for consensus, why not at token level."""
    if wanted == CONSENSUS:
        return CONSENSUS, "that was asked for"
    obstacle = _token_level_obstacle(members, splits) or barred
    if obstacle and wanted:
        raise AacselError(f"The members cannot share a search: {obstacle}. Use --method consensus.")
    return (CONSENSUS if obstacle else TOKEN_LEVEL), obstacle


def _token_level_obstacle(members: Sequence[Member], splits: Sequence[Split]) -> str | None:
    if untrained := [member.name for member in members if member.weights is None]:
        if len(untrained) == len(members):
            return "the members have no weights"
        return f"there are no weights for {examples(untrained)}"
    if silent := [split.name for split in splits if not split.has_audio]:
        return f"the {silent[0]} data has no audio"
    from aacsel.decoding.captioning import search_obstacle

    return search_obstacle({member.name: member.model for member in members})


def combined_captions(
    members: Sequence[Member],
    weights: Sequence[float],
    method: str,
    split: Split,
    options: DecodingOptions,
) -> dict[str, str]:
    if method == CONSENSUS:
        return consensus({m.name: m.captions(split, options) for m in members}, weights)
    from aacsel.decoding.captioning import joined

    model = joined((member.model for member in members), weights, options)
    return _decode(model, split, options, "Ensemble")
