"""Whether captions of ESC-50's scenes come from the sound: which of its events they name."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from aacsel.examples.soundscapes.esc50 import Scene
from aacsel.examples.soundscapes.esc50_words import classes_named
from aacsel.scoring.bootstrap import interval, resampled_totals
from aacsel.scoring.metrics.cider import CiderIndex
from aacsel.scoring.ngrams import ClipNGrams
from aacsel.scoring.score_report import DEFAULT_RESAMPLES
from aacsel.scoring.tokenizer import prepare


@dataclass(frozen=True)
class Naming:
    recall: float
    """The share of the events that the captions name."""
    interval: tuple[float, float]
    precision: float
    """The share of the named events that are there."""

    def __str__(self) -> str:
        return "{:.1%} ({:.1%}, {:.1%})".format(self.recall, *self.interval)


def naming(captions: Mapping[str, str], scenes: Sequence[Scene]) -> Naming:
    rows = []
    for scene in scenes:
        named, present = classes_named(captions[scene.clip.name]), set(scene.clip.tags)
        rows.append((len(named & present), len(present), len(named)))
    counts = np.array(rows, np.float64)
    right, events, claimed = counts.sum(axis=0).tolist()
    (totals,) = resampled_totals([counts], DEFAULT_RESAMPLES, seed=0)
    return Naming(right / events, interval(totals[:, 0] / totals[:, 1]), right / max(1, claimed))


def best_constant_cider_d(references: Sequence[Sequence[str]]) -> float:
    """That of the reference that scores best when it is given for every clip.

    It is chosen on the clips that it is scored on, which can only favour it.
    """
    tokens = {text: prepare(text).tokens for clip in references for text in clip}
    index = CiderIndex(ClipNGrams([[tokens[text] for text in clip] for clip in references]))
    clips = np.arange(len(references))
    return max(float(index.score([said] * len(clips), clips).mean()) for said in tokens.values())
