"""Score any number of systems against references that are prepared once."""

from __future__ import annotations

import hashlib
import sys
import warnings
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from itertools import takewhile
from pathlib import Path
from traceback import walk_stack
from typing import TYPE_CHECKING, Any

import numpy as np

from aacsel import __version__
from aacsel.api import AacselError, Clip, MetricComponent
from aacsel.api.errors import EstimateWarning
from aacsel.builtin.metrics import Corpus
from aacsel.data.fields import FieldNames
from aacsel.data.matching import examples
from aacsel.scoring import catalog, given
from aacsel.scoring.catalog import MetricOptions as MetricOptions
from aacsel.scoring.details import Detail, Details, named_details, reason_name
from aacsel.scoring.given import ClipRows, ReferenceSource, given_references, given_texts, listed
from aacsel.scoring.metrics.cider import CutOff
from aacsel.scoring.metrics.sentence_files import with_model
from aacsel.scoring.ngrams import Floats
from aacsel.scoring.prepared import CachedMetric, PreparedMetric
from aacsel.scoring.tokenizer import prepare, split
from aacsel.support.devices import metrics_on
from aacsel.support.settings import counted

if TYPE_CHECKING:
    from aacsel.scoring.metrics.sentences import SentenceModel

_OWN_COLUMNS = ("system", "file_name", "caption", "estimated", "reason")


@dataclass(frozen=True)
class Flag:
    clip: str
    caption: str
    reason: str


@dataclass(frozen=True, eq=False)
class SystemScores:
    captions: Mapping[str, str]
    """By clip, in the order of `per_clip`."""
    scores: Mapping[str, float]
    per_clip: Mapping[str, Floats]
    """By metric, a value for each caption."""
    details: Mapping[str, Details]
    """By name, the reasons and lists of phrases of every metric that ran."""
    statistics: Floats
    """[clips, columns]: every metric's statistics side by side, for `Scorer.aggregate`."""

    def details_at(self, row: int) -> dict[str, Detail]:
        """One caption's reasons where it has any, and its lists of phrases."""
        found = ((name, details.values[row]) for name, details in self.details.items())
        return {name: detail for name, detail in found if detail is not None}

    def flagged_by(self, metric: str) -> list[Flag]:
        details = self.details.get(reason_name(metric))
        pairs = zip(self.captions.items(), details.values if details else (), strict=False)
        return [Flag(clip, caption, str(reason)) for (clip, caption), reason in pairs if reason]

    @property
    def flags(self) -> list[Flag]:
        return self.flagged_by("fer")

    @property
    def broken(self) -> list[Flag]:
        return self.flagged_by("broken")


class Scorer:
    """Prepares references once, and then scores any captions for their clips.

    `references` and `corpus` are each a file, a mapping from a clip's name to its captions, or a
    list with a list of captions for each clip, whose place is then its name. CIDEr-D takes its
    document frequencies from `corpus`, and with `end_token` counts a caption's end as a word.
    Without `tokenize`, texts are only split at spaces. `options` holds the settings of each
    metric, by its name. `audio` holds the clips, for a metric that listens to them. With `cached`,
    `score` keeps each caption's statistics, so that a consensus of scored captions is free.
    The metrics' models run on `device`. Without `references`, each batch must bring its own.
    """

    def __init__(
        self,
        references: ReferenceSource | None = None,
        metrics: str | Sequence[str] | None = None,
        scorer: str = "auto",
        options: MetricOptions | None = None,
        audio: Sequence[Clip] = (),
        cached: bool = False,
        *,
        corpus: ReferenceSource | None = None,
        end_token: bool = False,
        tokenize: bool = True,
        sentence_model: str | Path | None = None,
        name_field: str | None = None,
        reference_field: str | Sequence[str] = (),
        device: object = None,
    ) -> None:
        fields = FieldNames.of(name_field, None, reference_field)
        self._tokenize, self._device = tokenize, device
        self._prepare = cache(prepare if tokenize else split)
        options = with_model(options or {}, sentence_model)
        if end_token:
            options["cider_d"] = {**options.get("cider_d", {}), "end_token": True}
        if corpus is not None:
            clips = given_references(corpus, "corpus").values()
            tokens = tuple(tuple(self._prepare(text).tokens for text in clip) for clip in clips)
            options["cider_d"] = {**options.get("cider_d", {}), "corpus": Corpus(tokens)}
        self.plan = catalog.plan(metrics, scorer, options)
        self._mode, self._options = scorer, options
        self._has_warned = False
        self._kind = CachedMetric if cached else PreparedMetric
        self._audio = {clip.name: clip for clip in audio}
        self._widths: dict[MetricComponent, int] = {}
        self._take({} if references is None else given_references(references, "references", fields))

    def _take(self, references: Mapping[Any, Sequence[str]]) -> None:
        self.clips, self._rows = list(references), ClipRows(list(references))
        prepared = (map(self._prepare, texts) for texts in references.values())
        self._references = [[caption for caption in clip if caption.tokens] for clip in prepared]
        bare = [name for name, clip in zip(self.clips, self._references, strict=True) if not clip]
        if bare and any(metric.needs_references for metric in self.plan.metrics):
            raise AacselError(
                f"{counted(len(bare), 'clip has', 'clips have')} no reference caption: "
                f"{examples(list(map(str, bare)))}. Add their references, or remove those clips."
            )
        self._whole: tuple[Scorer, Sequence[int]] | None = None
        # Scorers of other metrics on the same clips share these, and the widths.
        self._prepared: dict[MetricComponent, PreparedMetric] = {}
        self._metrics = {one: self._metric(one) for one in self.plan.metrics if references}

    def _like(self, **changes: object) -> Scorer:
        other = object.__new__(type(self))
        vars(other).update(vars(self), **changes)
        return other

    def _on_batch(self, references: Mapping[Any, Sequence[str]]) -> Scorer:
        """A scorer of these references, with this one's document frequencies."""
        batch = self._like(_prepare=cache(self._prepare.__wrapped__), _kind=PreparedMetric)
        cider = self._options.get("cider_d", {})
        if "corpus" not in cider and any(part.name == "cider_d" for part in self.plan.metrics):
            if not self.clips:
                raise AacselError(
                    "CIDEr-D takes no weights from a batch. Give the Scorer a `corpus`, such as "
                    "the training references or some thousands of them."
                )
            batch._options = {**self._options, "cider_d": {**cider, "corpus": self._corpus}}
        batch._take(references)
        return batch

    @cached_property
    def _corpus(self) -> Corpus:
        return Corpus(tuple(tuple(one.tokens for one in clip) for clip in self._references))

    def __reduce__(self) -> tuple[Any, ...]:
        """Only what it was made from, since models and Java processes cannot be pickled."""
        texts = ([caption.text for caption in clip] for clip in self._references)
        references = dict(zip(self.clips, texts, strict=True)) or None
        remake = partial(Scorer, cached=self._kind is CachedMetric, tokenize=self._tokenize)
        arguments = references, self.plan.scores, self._mode, self._options, [*self._audio.values()]
        return partial(remake, device=self._device), arguments

    def __repr__(self) -> str:
        estimated = self.estimated
        names = ", ".join(f"≈{name}" if name in estimated else name for name in self.plan.scores)
        return f"<Scorer of {counted(len(self.clips), 'clip')}: {names}>"

    def _metric(self, component: MetricComponent) -> PreparedMetric:
        if component in self._prepared:
            return self._prepared[component]
        if self._whole and component.clip_by_clip and not component.needs:
            whole, rows = self._whole
            if isinstance(metric := whole._metric(component), CachedMetric):
                return metric.on(rows)
        clips = [self._audio.get(name) or Clip(name) for name in self.clips]
        with metrics_on(self._device):
            metric = self._kind(component, self._references, self._options, clips)
        return self._prepared.setdefault(component, metric)

    def with_metrics(self, metrics: Sequence[str]) -> Scorer:
        """A scorer of the same clips, which repeats none of this one's work."""
        plan = replace(catalog.plan(metrics, self._mode), absent=self.plan.absent)
        return self._like(plan=plan, _metrics={part: self._metric(part) for part in plan.metrics})

    def on_clips(self, rows: Sequence[int]) -> Scorer:
        """A scorer that has seen no other clips' references, even for document frequencies."""
        part = self._like(_whole=(self, rows), _prepared={}, clips=[self.clips[r] for r in rows])
        part._references, part._rows = [self._references[r] for r in rows], ClipRows(part.clips)
        part._metrics = {component: part._metric(component) for component in self.plan.metrics}
        return part

    @property
    def estimated(self) -> list[str]:
        """The scores that rest on an estimate, or on another model than the official one."""
        return list(filter(self._estimates().__contains__, self.plan.scores))

    def _estimates(self) -> set[str]:
        names: set[str] = set()
        for part in self.plan.metrics:
            own = part.tier == "estimate" or (self.clips and self._metrics[part].estimated)
            if own or names.intersection(map(catalog.score_name, part.needs)):
                names.update(part.score_names)
        return names

    @property
    def sentence_model(self) -> SentenceModel | None:
        """The one that its settings name or its metrics use, if any."""
        from aacsel.scoring.metrics.sentences import sentence_model

        is_used = any(map(catalog.uses_sentence_model, self.plan.metrics))
        is_named = "model" in self._options.get("sbert_sim", {})
        return sentence_model(self._options) if is_used or is_named else None

    @property
    def signature(self) -> str:
        # Neither clip names nor any order changes a score, so they do not change the digest.
        clips = ("\t".join(sorted(" ".join(c.tokens) for c in clip)) for clip in self._references)
        text = "\n".join(sorted(clips)).encode(errors="surrogatepass")
        digest = hashlib.sha256(text).hexdigest()[:8]
        parts = [f"{part.name}:{metric.version}" for part, metric in self._metrics.items()]
        start = [f"aacsel:{__version__}", f"clips:{len(self.clips)}", f"refs:{digest}"]
        start.append("tok:ptb" if self._tokenize else "tok:none")
        return "|".join([*start, *parts])

    def per_clip(
        self,
        clip_names: Iterable[Hashable] | None = None,
        captions: Iterable[str] = (),
        *,
        references: Mapping[Any, Any] | Sequence[Sequence[str]] | None = None,
        ended: Iterable[bool] | None = None,
    ) -> dict[str, Floats]:
        """By metric, an array with each caption's score for the clip of the name beside it.

        Names may repeat. `references` are for this batch alone: by name, or a list for each
        caption, which then needs no name. `ended` is false for a sample that was cut off.
        """
        texts = given_texts(captions, "captions")
        if references is not None and not isinstance(references, Mapping):
            # Samples of one clip repeat its references, and those are prepared once.
            lists = given.caption_lists(references, "references", captions=texts)
            first: dict[tuple[str, ...], int] = {}
            clip_names = [first.setdefault(tuple(one), place) for place, one in enumerate(lists)]
            references = {place: one for one, place in first.items()}
        names = listed(clip_names, "clip_names", captions=texts)
        # Samples are seldom seen again, so they stay out of the cache of `_prepare`.
        prepared = list(map(prepare if self._tokenize else split, texts))
        if ended is not None:
            ended = listed(ended, "ended", captions=texts)
            prepared = [c if end else CutOff(*c) for c, end in zip(prepared, ended, strict=True)]
        if not prepared:
            return {name: np.zeros(0) for name in self.plan.scores}
        scorer = self
        if references is not None:
            scorer = self._on_batch(given_references(references, "references"))
        scorer._require_references()
        rows = scorer._rows.of(names)
        if not self._has_warned:
            self._has_warned = True
            warn_of_estimates(scorer.estimated)
        scores: dict[str, Floats] = {}
        with metrics_on(self._device):
            for metric in scorer._metrics.values():
                scores.update(metric.aggregate(metric.statistics(prepared, scores, rows).values, 1))
        return {name: scores[name] for name in self.plan.scores}

    def _require_references(self) -> None:
        if not self.clips:
            raise AacselError("This Scorer has no references. Pass `references` to it or per_clip.")

    def score(self, captions: Mapping[str, str]) -> SystemScores:
        """`captions` must hold every clip of the references, under the same name."""
        self._require_references()
        ordered: dict[str, Any] = {name: captions.get(name) for name in self.clips}
        if bare := [str(name) for name, text in ordered.items() if not isinstance(text, str)]:
            raise AacselError(
                f"captions has no text for {counted(len(bare), 'clip')}: {examples(bare)}. "
                "To score only some clips, use per_clip."
            )
        prepared = [self._prepare(text) for text in ordered.values()]
        per_clip: dict[str, Floats] = {}
        blocks: list[Floats] = []
        details: dict[str, Details] = {}
        estimates = self._estimates()
        for component, metric in self._metrics.items():
            with metrics_on(self._device):
                found = metric.statistics(prepared, per_clip)
            self._widths[component] = found.values.shape[1]
            blocks.append(found.values)
            per_clip.update(metric.aggregate(found.values, 1))
            first, taken = component.score_names[0], {*details, *self.plan.scores, *_OWN_COLUMNS}
            for name, values in named_details(first, found, taken):
                details[name] = Details(first, values, first in estimates)
        statistics = np.hstack(blocks)
        totals = self.aggregate(statistics.sum(axis=0, keepdims=True))
        scores = {name: float(values[0]) for name, values in totals.items()}
        per_clip = {name: per_clip[name] for name in scores}
        return SystemScores(ordered, scores, per_clip, details, statistics)

    def aggregate(self, totals: Floats) -> dict[str, Floats]:
        """Scores from [sets, columns] sums of statistics, each over as many clips as there are."""
        scores: dict[str, Floats] = {}
        ends = np.cumsum([self._widths[component] for component in self._metrics])
        for metric, columns in zip(self._metrics.values(), np.hsplit(totals, ends), strict=False):
            scores.update(metric.aggregate(columns, len(self.clips)))
        return {name: scores[name] for name in self.plan.scores}


def callers_level() -> int:
    """The `stacklevel` that puts a warning at the line that called into aacsel."""
    modules = (frame.f_globals.get("__name__", "") for frame, _ in walk_stack(sys._getframe()))
    return len(list(takewhile(lambda name: name.startswith("aacsel."), modules)))


def warn_of_estimates(names: Sequence[str]) -> None:
    """For a public call that returns plain numbers, which cannot carry the mark."""
    if names:
        warnings.warn(
            f"Not official scores: {', '.join(names)}. They rest on a built-in estimate or on "
            "another model than the official one, so do not report them as official. "
            "See `aacsel doctor`.",
            EstimateWarning,
            stacklevel=callers_level(),
        )
