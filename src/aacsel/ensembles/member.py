"""One system of a pool. It offers candidates from its caption file, or by decoding."""

from __future__ import annotations

import gc
import math
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product, repeat
from pathlib import Path

from aacsel.api import AacselError, StepModel
from aacsel.data.captions import Predictions, read_predictions
from aacsel.data.fields import INFERRED, FieldNames
from aacsel.data.split import Split
from aacsel.decoding.captioning import candidate_lists, caption_likelihoods, joined
from aacsel.decoding.options import DecodingOptions
from aacsel.ensembles.candidates import Candidates, Lists
from aacsel.models.loading import Model, StoredModel, is_tiny
from aacsel.support.cache import Journal
from aacsel.support.processes import Processes


class Loader(AbstractContextManager["Loader"]):
    """Holds the models of one search, and lets them go before it loads those of the next."""

    def __init__(self, processes: Processes) -> None:
        self.processes = processes
        self._held: dict[Member, Model] = {}

    def models(self, members: Sequence[Member]) -> list[Model]:
        large = any(not is_tiny(self._held[one]) for one in self._held.keys() - members)
        self._held = {member: self._held[member] for member in members if member in self._held}
        if large:
            gc.collect()  # A model's objects may refer to each other.
        for member in members:
            if member not in self._held:
                precision = member.decoding.precision
                self._held[member] = member.stored.load(self.processes.device, precision)
        return [self._held[member] for member in members]

    def __exit__(self, *_: object) -> None:
        self._held = {}


@dataclass(eq=False)
class Member:
    name: str
    rl: bool = False
    files: Mapping[str, Path | Predictions] = field(default_factory=dict)
    """By split."""
    model: StoredModel | None = None
    reported: Mapping[str, float] = field(default_factory=dict)
    """Scores that were measured elsewhere."""
    loader: Loader = field(default_factory=lambda: Loader(Processes("auto")))
    """The members of a pool share one."""
    fields: FieldNames = INFERRED
    """The fields of its files that the user named."""
    partial: bool = False
    """Whether its files may lack clips, for which it then offers nothing."""
    decoding: DecodingOptions = field(default_factory=DecodingOptions)
    files_only: bool = False
    """Whether it offers only what its files hold. Its model is then there for a reranker to ask."""
    _likelihoods: dict[str, dict[tuple[str, str], float]] = field(default_factory=dict, init=False)
    _offered: dict[object, Candidates] = field(default_factory=dict, init=False)

    def __getstate__(self) -> dict[str, object]:
        """Without its caches, whose clips may hold audio that cannot be pickled."""
        return vars(self) | {"_likelihoods": {}, "_offered": {}}

    @property
    def stored(self) -> StoredModel:
        if self.model is None:
            raise AacselError(f"{self.name} has no weights. Run `aacsel train {self.name}`.")
        return self.model

    @cached_property
    def vocabulary(self) -> str | None:
        """A fingerprint of its model's vocabulary. None for a model that only returns text."""
        if known := self.stored.vocabulary():
            return known
        (model,) = self.loader.models([self])
        return model.vocabulary.fingerprint if isinstance(model, StepModel) else None

    def can_caption(self, split: Split) -> bool:
        return split.name in self.files or bool(self.model and split.has_audio)

    def predictions(self, split: str) -> Predictions:
        if isinstance(file := self.files[split], Path):
            file = read_predictions(file, self.fields)
            self.files = {**self.files, split: file}
        return file

    def captions(self, split: Split) -> dict[str, str]:
        """Its own caption for each clip, without the guard. One that it skips is empty."""
        own = self.candidates(split, n_best=1)
        return dict.fromkeys(split.names, "") | own.texts(own.starts[:-1])

    def candidates(self, split: Split, n_best: int | None, samples: int = 0) -> Candidates:
        """Without `n_best`, a file offers its whole lists, and a model its best caption."""
        has_lists = split.name in self.files and bool(self.predictions(split.name).n_best)
        wants_lists = bool(samples or (n_best or 1) > 1) and not has_lists
        decodes = split.name not in self.files or bool(
            wants_lists and not self.files_only and self.model and split.has_audio
        )
        if not has_lists:
            n_best, samples = (n_best or 1, samples) if decodes else (1, 0)
        if (key := (split, n_best, samples)) not in self._offered:
            if decodes:
                # One model takes no mean, so every `average` can share its cached captions.
                options = replace(self.decoding, guard=False, average="probabilities")
                lists = decoded({self: 1.0}, split, options, n_best or 1, samples)
            else:
                lists = self._from_file(split, n_best and n_best + samples)
            self._offered[key] = Candidates.of(self, split, lists)
        return self._offered[key]

    def likelihoods(self, split: Split, pairs: Sequence[tuple[str, str]]) -> list[float] | None:
        """For each clip and text, its model's mean log-probability per token, or NaN without usable
        audio. None if the model cannot say."""
        known = self._likelihoods.setdefault(split.name, {})
        new: dict[str, list[str]] = {}
        for clip, text in sorted(pairs - known.keys()):
            new.setdefault(clip, []).append(text)
        found = caption_likelihoods(
            lambda: self.loader.models([self])[0],
            split,
            new,
            self.decoding,
            f"{self.name} scores the captions",
            identity=_identity({self: 1.0}, split),
            processes=self.loader.processes,
        )
        if found is None:
            return None
        for clip, texts in new.items():
            values = found.get(clip) or [math.nan] * len(texts)
            known.update(zip(product([clip], texts), values, strict=True))
        return [known[pair] for pair in pairs]

    def _from_file(self, split: Split, longest: int | None) -> Lists:
        other = f"the {split.name} data"
        file = self.predictions(split.name).aligned(
            split.names, other=other, overlap=self.partial, references=split.references
        )
        unknown = repeat(math.nan)
        return {
            clip: list(zip(texts[:longest], file.log_probs.get(clip, unknown), strict=False))
            for clip, texts in file.lists.items()
        }


def _identity(weights: Mapping[Member, float], split: Split) -> list[object] | None:
    """What their results on the split are cached by, if they can be."""
    stored = [member.stored for member in weights]
    identity: list[object] = [[one.identity() for one in stored], list(weights.values())]
    if isinstance(split.cache, Journal):
        return identity
    # A journal lasts one run. A lasting cache would miss a change to a model that has no files.
    has_files = all(one.has_files for one in stored)
    return [*identity, next(iter(weights)).loader.processes.device] if has_files else None


def decoded(
    weights: Mapping[Member, float],
    split: Split,
    options: DecodingOptions,
    n_best: int = 1,
    samples: int = 0,
) -> Lists:
    """From one search over all these members. Their models load only if the cache lacks a clip."""
    members, shares = list(weights), list(weights.values())
    loader = members[0].loader
    return candidate_lists(
        lambda: joined(loader.models(members), shares, options),
        split,
        options,
        f"{members[0].name if len(members) == 1 else 'Ensemble'} ({split.name})",
        n_best=n_best,
        samples=samples,
        identity=_identity(weights, split),
        processes=loader.processes,
    )
