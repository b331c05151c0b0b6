"""SCST's reward: a weighted sum of the scores that a `Scorer` gives to captions of its clips."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from aacsel.api import AacselError, Clip
from aacsel.api.errors import EstimateWarning
from aacsel.scoring import catalog
from aacsel.scoring.ngrams import Floats
from aacsel.scoring.scorer import Scorer
from aacsel.support.spelling import setting
from aacsel.training.stages import Scst


class Reward:
    def __init__(self, stage: Scst, clips: Sequence[Clip]) -> None:
        """Every clip has captions. CIDEr-D takes its document frequencies from them."""
        if len(clips) < 2:
            raise AacselError(
                "SCST needs at least two captioned clips: on one, CIDEr-D is always 0."
            )
        self.weights = _signed_weights(stage)
        # Two data sets may use one name.
        clips = [replace(clip, name=str(place)) for place, clip in enumerate(clips)]
        try:
            self.scorer = Scorer(
                {clip.name: clip.captions for clip in clips},
                list(self.weights),
                stage.scorer,
                stage.metrics,
                clips,
                end_token=stage.reward_end_token,
            )
        except AacselError as error:
            in_recipe = str(error).replace(
                setting("scorer", "auto"), 'scorer = "auto" under [scst]'
            )
            raise AacselError(f"[scst] reward: {in_recipe}") from error

    def __call__(
        self, texts: Sequence[str], ended: Sequence[bool], clips: Sequence[int]
    ) -> tuple[Floats, dict[str, Floats]]:
        """Each caption's reward, and the scores that it is the weighted sum of."""
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", EstimateWarning)  # The logs mark those themselves.
            scores = self.scorer.per_clip(map(str, clips), texts, ended=ended)
        total = np.sum([weight * scores[name] for name, weight in self.weights.items()], axis=0)
        return total, scores


def _signed_weights(stage: Scst) -> dict[str, float]:
    """A score that is better when lower is subtracted."""
    weights = {}
    for spelling, weight in stage.reward.items():
        if (name := catalog.score_name(spelling)) in weights:
            raise AacselError(f"[scst] reward: it names {name} twice. Give it one weight.")
        weights[name] = -weight if catalog.lower_is_better(name) else weight
    return {name: weight for name, weight in weights.items() if weight}
