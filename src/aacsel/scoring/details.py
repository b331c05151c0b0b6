"""What metrics say about single captions beside their numbers: a reason, or lists of phrases."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from aacsel.api import Statistics

Detail = str | list[str] | None
FLAGS = ("fer", "broken")
"""Scores that are 1 for a faulty caption and else 0."""


@dataclass(frozen=True)
class Details:
    """One kind of detail, such as `broken_reason` or `invented`, for all of a system's captions."""

    metric: str
    values: Sequence[Detail]
    """For each caption, its reason or None, or else its list of phrases."""
    estimated: bool


def named_details(
    metric: str, found: Statistics, taken: Collection[str]
) -> Iterator[tuple[str, Sequence[Detail]]]:
    """Each with its name in files. A name that is `taken` gets the metric's in front."""
    reasons = found.reasons
    if metric in FLAGS:
        pairs = zip(found.values[:, 0], reasons or [None] * len(found.values), strict=True)
        reasons = [(reason or "not fluent") if flag else None for flag, reason in pairs]
    if reasons:
        yield reason_name(metric), [reason or None for reason in reasons]
    for name, lists in found.phrases.items():
        yield f"{metric}_{name}" if name in taken else name, [list(phrases) for phrases in lists]


def reason_name(metric: str) -> str:
    return "reason" if metric == "fer" else f"{metric}_reason"


def detail_text(detail: Detail) -> str:
    return "; ".join(detail) if isinstance(detail, list) else detail or ""
