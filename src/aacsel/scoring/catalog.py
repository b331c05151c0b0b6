"""Score names, and which installed metric computes each."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from aacsel.api import AacselError, MetricComponent
from aacsel.builtin.metrics import SentenceOptions
from aacsel.plugins import registry
from aacsel.plugins.inventory import name_key as name_key
from aacsel.scoring.metrics import sentence_files
from aacsel.support import settings
from aacsel.support.spelling import setting

ScorerName = Literal["auto", "builtin", "official"]
MetricOptions = Mapping[str, Mapping[str, Any]]
"""The settings of each metric that takes some, by its name."""

LABELS = {
    **{f"bleu_{n}": f"BLEU-{n}" for n in range(1, 5)},
    "rouge_l": "ROUGE-L",
    "meteor": "METEOR",
    "cider_d": "CIDEr-D",
    "spice": "SPICE",
    "spider": "SPIDEr",
    "fer": "FER",
    "spider_fl": "SPIDEr-FL",
}
STANDARD_SCORES = tuple(LABELS)
MEANING_SCORES = ("sbert_sim", "fense")
"""These join the standard ones where the sentence model is at hand."""
PARAGRAPH_SCORES = ("fidelity", "coverage", "hallucination")
"""These lead where a system writes paragraphs, and the sentence model is at hand."""
LABELS |= {"sbert_sim": "SBERT-sim", "fense": "FENSE"}
LABELS |= {name: name.capitalize() for name in PARAGRAPH_SCORES}
_ALIASES = {"cider": "cider_d", "rouge": "rouge_l"}


def label(name: str) -> str:
    return LABELS.get(name, name)


def brief(scores: Mapping[str, float], estimated: Collection[str], leading: str | None) -> str:
    """For a repr: the few scores that people quote, such as `cider_d=0.482, spider_fl≈0.305`."""
    names = [name for name in scores if name in (leading, "cider_d", "spider_fl", "fense")]
    signs = {name: "≈" if name in estimated else "=" for name in names or list(scores)[:3]}
    return ", ".join(f"{name}{sign}{scores[name]:.3f}" for name, sign in signs.items())


def _metrics() -> list[MetricComponent]:
    return [c for c in registry.components("metric") if isinstance(c, MetricComponent)]


def known_name(spelling: str) -> str | None:
    """`spider_fl` for `SPIDEr-FL`, or None if no installed metric gives such a score."""
    names = {name_key(name): name for metric in _metrics() for name in metric.score_names}
    return registry.qualified_score(spelling) or {**_ALIASES, **names}.get(name_key(spelling))


def score_name(spelling: str) -> str:
    name = known_name(spelling)
    if name is None:
        names = dict.fromkeys(name for metric in _metrics() for name in metric.score_names)
        raise AacselError(settings.unknown("metric", spelling, names) + registry.absence_hint())
    return name


def score_names(spellings: str | Sequence[str]) -> list[str]:
    """The names in a list or in comma-separated text. `bleu` stands for all four."""
    names: list[str] = []
    for spelling in settings.convert(tuple[str, ...], spellings, "metrics"):
        family = [m for m in _metrics() if m.name == spelling.lower() and len(m.scores) > 1]
        names += family[0].scores if family else [score_name(spelling)]
    if not names:
        raise AacselError(f"No metric is named. Try {setting('metrics', 'cider_d,spider_fl')}.")
    return list(dict.fromkeys(names))


def ranking_score(by: str | None, metrics: str | Sequence[str] | None) -> str | None:
    """`by`, else the first of the `metrics`. `bleu` stands for BLEU-4."""
    if by is None and metrics is not None:
        by = next(iter(settings.convert(tuple[str, ...], metrics, "metrics")), None)
    return None if by is None else score_names("bleu_4" if by.lower() == "bleu" else [by])[0]


def lower_is_better(name: str) -> bool:
    offers = (metric.lower_is_better for metric in _metrics() if name in metric.score_names)
    return any(name in lower if isinstance(lower, tuple) else lower for lower in offers)


def uses_sentence_model(metric: MetricComponent) -> bool:
    """Such metrics share the settings of `sbert_sim`, so one run has one sentence model."""
    return metric.options is SentenceOptions


@dataclass(frozen=True)
class Plan:
    scores: tuple[str, ...]
    """The scores to report."""
    metrics: tuple[MetricComponent, ...]
    """What to run, each after those that it needs."""
    absent: dict[str, str]
    """Standard scores that cannot be had, each with how to get it."""


class _UnavailableError(AacselError):
    pass


def plan(
    wanted: str | Sequence[str] | None, scorer: str, options: MetricOptions | None = None
) -> Plan:
    """Choose a metric for each score. With none named: each standard score that can be had."""
    mode: ScorerName = settings.convert(ScorerName, scorer, "scorer")
    chosen: dict[str, MetricComponent] = {}

    def add(name: str, waiting: tuple[str, ...] = ()) -> None:
        if name in waiting:
            raise AacselError(f"The metric {name} needs itself. Report this to its authors.")
        if name not in chosen:
            metric = _provider(name, mode)
            for needed in metric.needs:
                add(score_name(needed), (*waiting, name))
            chosen[name] = metric

    names = list(STANDARD_SCORES) if wanted is None else score_names(wanted)
    no_meaning = None
    if wanted is None and mode != "builtin":
        no_meaning = sentence_files.problem(options or {})
        names += () if no_meaning else MEANING_SCORES
    scores, absent = [], {}
    for name in names:
        try:
            add(name)
            scores.append(name)
        except _UnavailableError as error:
            if wanted is not None or mode == "official":
                raise AacselError(str(error)) from error
            absent[name] = str(error)
    if no_meaning:
        absent["fense"] = f"FENSE is not available. {no_meaning}"
    return Plan(tuple(scores), tuple(dict.fromkeys(chosen.values())), absent)


def absence(name: str, scorer: str, options: MetricOptions) -> str | None:
    """Why a score cannot be had without a download, if so. `official` raises that instead."""
    mode = settings.convert(ScorerName, scorer, "scorer")
    try:
        parts = plan(name, mode, options).metrics
    except AacselError as error:
        if mode == "official":
            raise
        return str(error)
    embeds = mode != "official" and any(map(uses_sentence_model, parts))
    return sentence_files.problem(options) if embeds else None


def _provider(name: str, mode: ScorerName) -> MetricComponent:
    offers = [metric for metric in _metrics() if name in metric.score_names]
    if not offers:
        raise AacselError(f"No installed metric gives {name}. Install aacsel again, with pip.")
    problems: list[str | None] = []
    auto = setting("scorer", "auto")
    for metric in sorted(offers, key=lambda metric: metric.tier == "estimate"):
        if metric.tier == "official" and mode == "builtin":
            problems.append(f"It has no built-in part: use {auto}, and see `aacsel doctor`.")
        elif metric.tier == "estimate" and mode == "official":
            problems.append(f"It has only an estimate. Use {auto}.")
        else:
            with registry.isolated(metric):
                problems.append(metric.check and registry.load(metric, metric.check)())
            if not problems[-1]:
                return metric
    raise _UnavailableError(f"{label(name)} is not available. {problems[0]}")
