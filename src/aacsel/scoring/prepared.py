"""Call a metric, and check what it returns. An error names the plugin."""

from __future__ import annotations

import copy
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import nullcontext
from typing import Any

import numpy as np

from aacsel.api import AacselError, Caption, Clip, Metric, MetricComponent, Statistics
from aacsel.plugins import registry
from aacsel.scoring import catalog
from aacsel.scoring.catalog import MetricOptions
from aacsel.scoring.metrics.base import Captions, Needed, Rows
from aacsel.scoring.ngrams import Floats, Indices

_Record = tuple[Floats, str | None, dict[str, Sequence[str]]]
"""One caption's part of a `Statistics`."""


class PreparedMetric:
    def __init__(
        self,
        component: MetricComponent,
        references: Sequence[Captions],
        options: MetricOptions,
        clips: Sequence[Clip] = (),
    ) -> None:
        self._component, self._references = component, references
        # Asking at every call would be a twentieth of a reward's time.
        self._isolated = registry.isolated if registry.is_third_party(component) else nullcontext
        if component.needs_audio and not any(clip.audio for clip in clips):
            raise _fault(component, "needs the clips' audio, and there is none")
        arguments = _arguments(component, references, options)
        audio = {"clips": clips} if component.needs_audio or component.takes_clips else {}
        with registry.isolated(component):
            self._metric: Metric = registry.load(component)(*arguments, **audio)
            self.version = self._metric.version
            self.estimated = getattr(self._metric, "estimated", False) is True
        self.needs = {spelling: catalog.score_name(spelling) for spelling in component.needs}

    def statistics(self, captions: Captions, scores: Needed, rows: Rows = None) -> Statistics:
        """`scores` holds at least those that it needs. `rows` may repeat."""
        if rows is None or self._component.takes_rows:
            return self._checked(captions, scores, **({} if rows is None else {"rows": rows}))
        # It wants one caption for every clip. So it runs once for each repeat, and a clip that is
        # not asked for gets its first reference.
        turns: dict[int, dict[int, int]] = defaultdict(dict)
        repeats: Counter[int] = Counter()
        for place, row in enumerate(rows.tolist()):
            turns[repeats[row]][row] = place
            repeats[row] += 1
        records: dict[int, _Record] = {}
        for turn in turns.values():
            whole = [clip[0] if clip else Caption("", ()) for clip in self._references]
            needed = {name: np.zeros(len(whole)) for name in self.needs.values()}
            for row, place in turn.items():
                whole[row] = captions[place]
                for name, column in needed.items():
                    column[row] = scores[name][place]
            found = self._checked(whole, needed)
            records |= {place: _record(found, row) for row, place in turn.items()}
        return _joined([records[place] for place in range(len(rows))])

    def _checked(self, captions: Captions, scores: Needed, **rows: Indices) -> Statistics:
        needed = {key: scores[name] for spelt, name in self.needs.items() for key in (spelt, name)}
        with self._isolated(self._component):
            found = self._metric.statistics(captions, needed, **rows)
        values, count = _finite(getattr(found, "values", None)), len(captions)
        if values is None or values.ndim != 2 or len(values) != count or not values.size:
            rule = "one row of finite numbers per clip, in a Statistics"
        elif found.reasons is not None and not _is_list(found.reasons, str | None, count):
            rule = "a list with one reason or None per clip"
        elif not isinstance(found.phrases, Mapping) or not all(
            _is_list(lists, object, count) and all(_is_list(one, str) for one in lists)
            for lists in found.phrases.values()
        ):
            rule = "each clip a list of phrases under each name"
        else:
            return Statistics(values, found.reasons, found.phrases)
        raise _fault(self._component, f"must give {rule}")

    def aggregate(self, totals: Floats, clips: int) -> dict[str, Floats]:
        with self._isolated(self._component):
            found = self._metric.aggregate(totals, clips)
        scores = {}
        for name in self._component.score_names:
            values = _finite(found.get(name)) if isinstance(found, Mapping) else None
            if values is None or values.shape != (len(totals),):
                rule = f"must aggregate each row to a finite number, under {name!r}"
                raise _fault(self._component, rule)
            scores[name] = values
        return scores


class CachedMetric(PreparedMetric):
    """For a search: a caption that it has scored for a clip costs nothing."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._rows = np.arange(len(self._references))
        self._seen: dict[tuple[int, str], _Record] = {}

    def on(self, rows: Sequence[int]) -> CachedMetric:
        """For some of its clips, with the same cache."""
        part = copy.copy(self)
        part._rows = self._rows[list(rows)]
        return part

    def statistics(self, captions: Captions, scores: Needed, rows: Rows = None) -> Statistics:
        own, seen = self._rows, self._seen
        if rows is not None:  # A batch of samples, which are seldom seen again.
            return super().statistics(captions, scores, own[rows])
        keys = list(zip(own.tolist(), [caption.text for caption in captions], strict=True))
        if new := [place for place, key in enumerate(keys) if key not in seen]:
            needed = {name: scores[name][new] for name in self.needs.values()}
            found = super().statistics([captions[place] for place in new], needed, own[new])
            seen.update((keys[place], _record(found, at)) for at, place in enumerate(new))
        return _joined([seen[key] for key in keys])


def pairwise_scores(
    component: MetricComponent, clips: Sequence[Captions], options: MetricOptions
) -> Iterator[Floats]:
    """What the metric's `pairwise` gives, checked."""
    arguments = _arguments(component, clips, options)
    with registry.isolated(component):
        matrices = iter(registry.load(component, component.pairwise)(*arguments))
    for clip in clips:
        with registry.isolated(component):
            matrix = _finite(next(matrices, None))
        if matrix is None or matrix.shape != (len(clip), len(clip)):
            raise _fault(component, "must give each clip a square array of finite numbers")
        yield matrix


def _record(found: Statistics, row: int) -> _Record:
    phrases = {name: lists[row] for name, lists in found.phrases.items()}
    return found.values[row], found.reasons[row] if found.reasons else None, phrases


def _joined(records: Sequence[_Record]) -> Statistics:
    values, reasons, phrases = zip(*records, strict=True)
    lists = {name: [own.get(name, ()) for own in phrases] for name in phrases[0]}
    return Statistics(np.array(values), reasons if any(reasons) else None, lists)


def _arguments(component: MetricComponent, first: object, options: MetricOptions) -> list[object]:
    owner = "sbert_sim" if catalog.uses_sentence_model(component) else component.name
    chosen = registry.options_for(component, options.get(owner, {}), owner)
    return [first] if chosen is None else [first, chosen]


def _finite(values: object) -> Floats | None:
    try:
        array = np.asarray(values, np.float64)
    except (TypeError, ValueError):
        return None
    return array if np.isfinite(array).all() else None


def _is_list(items: object, kind: Any, length: int | None = None) -> bool:
    if not isinstance(items, list | tuple) or length not in (None, len(items)):
        return False
    return all(isinstance(item, kind) for item in items)


def _fault(component: MetricComponent, rule: str) -> AacselError:
    return AacselError(f"The {registry.named(component)} {rule}.")
