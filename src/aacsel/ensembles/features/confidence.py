"""The features that ask a model how well a candidate suits its clip."""

from __future__ import annotations

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from aacsel.api import AacselError
from aacsel.builtin.metrics import ClapOptions
from aacsel.data.matching import examples
from aacsel.ensembles.candidates import Candidates
from aacsel.ensembles.features import Feature, checked
from aacsel.ensembles.member import Member
from aacsel.scoring.metrics import clap
from aacsel.scoring.ngrams import Floats
from aacsel.scoring.scorer import MetricOptions

log = logging.getLogger(__name__)

# A caption that a model rules out must not outweigh every other feature.
_LOWEST_LOG_PROB, _LOWEST_SUM = -20.0, -1e4


def _bounded(log_probs: Floats, typical: Floats | float) -> Floats:
    """Sums over a caption's tokens are far larger than means, so the bound follows their size."""
    lowest = np.clip(-4 * np.abs(typical), _LOWEST_SUM, _LOWEST_LOG_PROB)
    return np.where(np.isposinf(log_probs), np.nan, np.clip(log_probs, lowest, -lowest))


@dataclass(frozen=True, eq=False)
class LogProbability(Feature):
    """What each member made of its own captions, from its file or its search.

    Members differ in scale, so each one's values are standardised. The columns are that value and
    its distance from the best of its list, each as a mean over the candidate's offers.
    """

    name: ClassVar[str] = "log_prob"
    columns = 2
    scales: Floats
    """[members by name, 2]: the mean and the standard deviation, which is 0 without values."""

    @classmethod
    def for_members(cls, candidates: Candidates, metrics: MetricOptions) -> LogProbability:
        if not (given := np.isfinite(values := candidates.log_prob)).any():
            raise AacselError(
                "The feature log_prob needs log-probabilities, and no member has any. Add a "
                "log_prob column to the files, or leave that feature out."
            )
        scales = np.zeros((len(candidates.members), 2))
        for row, member in enumerate(candidates.by_name):
            if not (given & (offers := candidates.member == member)).any():
                continue
            if (typical := float(np.median(values[offers & given]))) > 1:
                log.warning(
                    "%s: its log-probabilities are positive, and a higher one counts as surer. If "
                    "they are losses, change their sign.",
                    candidates.members[member].name,
                )
            own = _bounded(values[offers], typical)
            scales[row] = np.nanmean(own), np.nanstd(own).round(9)
        return cls(scales)

    def values(self, candidates: Candidates, metrics: MetricOptions) -> Floats:
        mean, spread = self.scales[np.argsort(candidates.by_name)[candidates.member]].T
        given = np.isfinite(log_probs := _bounded(candidates.log_prob, mean))
        lacking = np.setdiff1d(candidates.member[spread > 0], candidates.member[given])
        if len(lacking):
            names = examples([candidates.members[one].name for one in lacking])
            raise AacselError(
                f"The ensemble's reranker uses log-probabilities, and there are none from {names}. "
                "Add the log_prob column."
            )
        known = given & (spread > 0)
        standard = (log_probs[known] - mean[known]) / spread[known]
        lists = (candidates.clip * len(candidates.members) + candidates.member)[known]
        best = np.full(len(candidates.clips) * len(candidates.members), -np.inf)
        np.maximum.at(best, lists, standard)
        places, size = candidates.candidate[known], len(candidates.captions)
        offers = np.maximum(np.bincount(places, minlength=size), 1)
        sums = [np.bincount(places, column, size) for column in (standard, standard - best[lists])]
        return np.column_stack(sums) / offers[:, None]

    @classmethod
    def from_json(cls, document: Mapping[str, Any], members: int) -> LogProbability:
        return cls(checked(document["scales"], members, 2))


@dataclass(frozen=True, eq=False)
class Likelihood(Feature):
    """Each member's mean log-probability per token of every candidate, given the audio.

    A member reads the text with its own tokeniser, so their vocabularies may differ.
    """

    name: ClassVar[str] = "likelihood"
    needs_audio = True
    members: tuple[str, ...]
    """Those that can say. Each has a column."""

    @property
    def columns(self) -> int:
        return len(self.members)

    @classmethod
    def for_members(cls, candidates: Candidates, metrics: MetricOptions) -> Likelihood:
        able = (one for one in candidates.members if _likelihoods(one, candidates) is not None)
        if not (names := tuple(sorted(member.name for member in able))):
            raise AacselError(
                "The feature likelihood needs a member with weights that can score a given "
                "caption. Give the models a path in ensembles.toml, or leave that feature out."
            )
        return cls(names)

    def values(self, candidates: Candidates, metrics: MetricOptions) -> Floats:
        members, columns = {member.name: member for member in candidates.members}, []
        for name in self.members:
            if (values := _likelihoods(members.get(name), candidates)) is None:
                raise AacselError(
                    f"The ensemble's reranker asks {name} how likely each caption is. Give that "
                    "model the weights that it was selected with."
                )
            columns.append(values)
        return np.column_stack(columns)

    @classmethod
    def from_json(cls, document: Mapping[str, Any], members: int) -> Likelihood:
        return cls(tuple(map(str, document["members"])))


def _likelihoods(member: Member | None, candidates: Candidates) -> Floats | None:
    if member is None or member.model is None:
        return None
    pairs = [(clip.name, caption.text) for clip, caption in candidates.pairs()]
    found = member.likelihoods(candidates.split, pairs)
    # All candidates of a clip without usable audio are alike.
    return None if found is None else np.fmax(found, _LOWEST_LOG_PROB)


@dataclass(frozen=True, eq=False)
class AudioSimilarity(Feature):
    """The metric `clap_sim`."""

    name: ClassVar[str] = "clap_sim"
    needs_audio = True
    model: str

    @classmethod
    def for_members(cls, candidates: Candidates, metrics: MetricOptions) -> AudioSimilarity:
        source = metrics.get(cls.name, {}).get("model", ClapOptions().model)
        return cls(clap.clap_model(source).name)

    def values(self, candidates: Candidates, metrics: MetricOptions) -> Floats:
        source = metrics.get(self.name, {}).get("model", self.model)
        if (name := clap.clap_model(source).name) != self.model:
            raise AacselError(
                f"The ensemble's reranker was fitted with the CLAP model {self.model}, and this is "
                f"{name}. Name that one under [metrics.clap_sim], or select again."
            )
        clips, texts = zip(*((clip, one.text) for clip, one in candidates.pairs()), strict=True)
        return clap.audio_similarities(source, clips, texts).astype(np.float64)[:, None]

    @classmethod
    def from_json(cls, document: Mapping[str, Any], members: int) -> AudioSimilarity:
        return cls(str(document["model"]))
