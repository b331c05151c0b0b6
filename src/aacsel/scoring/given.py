"""Captions as Python programs hold them: lists, arrays and pycocoevalcap's dictionaries."""

from __future__ import annotations

import logging
import os
import reprlib
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence, Sized
from functools import cached_property
from operator import eq
from pathlib import Path
from typing import Any

import numpy as np

from aacsel.api import AacselError
from aacsel.data.captions import read_references
from aacsel.data.fields import INFERRED, FieldNames
from aacsel.data.folders import stem
from aacsel.data.matching import examples
from aacsel.scoring.ngrams import Indices

log = logging.getLogger(__name__)

ReferenceSource = str | os.PathLike[str] | Mapping[Any, Any] | Sequence[Sequence[str]]


def listed(values: Any, argument: str, **as_long_as: Sized) -> list[Any]:
    """A list, tuple, array or tensor as a list of plain values."""
    items = values.tolist() if hasattr(values, "tolist") else values
    # A set has no order to pair by, and a mapping would give its keys.
    if isinstance(items, (str, bytes, set, frozenset, Mapping)) or not isinstance(items, Iterable):
        raise AacselError(f"{argument} must be a list, not {reprlib.repr(values)}.")
    found = list(items)
    for name, other in as_long_as.items():
        if len(other) != len(found):
            lengths = f"{len(other)} and {len(found)}"
            raise AacselError(f"{name} and {argument} must be equally long, not {lengths}.")
    return found


def given_texts(values: Any, argument: str) -> list[str]:
    texts = listed(values, argument)
    if set(map(type, texts)) - {str}:
        for place, text in enumerate(texts):
            if not isinstance(text, str):
                raise AacselError(f"{argument}[{place}] must be text, not {reprlib.repr(text)}.")
    return texts


def captions_in(value: Any, argument: str) -> list[str]:
    """Of one clip: a text, or a list of texts or of `{"caption": text}`."""
    if isinstance(value, list | tuple) and set(map(type, value)) == {str}:  # As nearly always.
        return list(value)
    items = [value] if isinstance(value, str) else listed(value, argument)
    texts = [one.get("caption", one) if isinstance(one, dict) else one for one in items]
    return given_texts(texts, argument)


def given_references(
    source: ReferenceSource, argument: str, fields: FieldNames = INFERRED
) -> Mapping[Any, Sequence[str]]:
    if isinstance(source, str | os.PathLike):
        return read_references(Path(os.path.expanduser(source)), fields)  # noqa: PTH111
    clips = source.items() if hasattr(source, "items") else enumerate(listed(source, argument))
    found = {name: captions_in(texts, f"{argument}[{name!r}]") for name, texts in clips}
    if not found:
        raise AacselError(f"{argument} holds no clips.")
    return found


def caption_lists(values: Any, argument: str, **as_long_as: Sized) -> list[list[str]]:
    clips = enumerate(listed(values, argument, **as_long_as))
    return [captions_in(clip, f"{argument}[{place}]") for place, clip in clips]


class ClipRows(dict[Hashable, int]):
    """Each clip's place. A data loader may give a path or a number where a file has a name."""

    def __init__(self, names: Sequence[Hashable]) -> None:
        super().__init__({name: row for row, name in enumerate(names)})
        self._names = names

    def of(self, names: Sequence[Any]) -> Indices:
        try:
            return np.fromiter(map(self.__getitem__, names), np.intp, len(names))
        except TypeError as error:
            raise AacselError(f"clip_names must be a flat list of names ({error}).") from None

    @cached_property
    def _by_stem(self) -> dict[str, list[tuple[list[str], int]]]:
        found = defaultdict(list)
        for row, name in enumerate(self._names):
            *folders, last = _parts(name)
            found[last].append((folders, row))
        return dict(found)

    def __missing__(self, name: Any) -> int:
        if hasattr(name, "item"):  # One element of a tensor is hashed by its identity.
            return self[name.item()]
        *ours, last = _parts(name)
        named = self._by_stem.get(last, ())
        rows = [row for theirs, row in named if all(map(eq, reversed(ours), reversed(theirs)))]
        if len(rows) != 1:
            known = examples([str(one) for one in self._names[:4]])
            raise AacselError(
                f"clip_names: {name!r} names {len(rows) or 'none'} of the references' clips, "
                f"which are {known}."
            )
        if len(self) == len(self._names):
            log.info("The clip %r is taken to be %r.", name, self._names[rows[0]])
        self[name] = rows[0]
        return rows[0]


def _parts(name: object) -> list[str]:
    """Its folders, then its stem."""
    *folders, last = str(name).replace("\\", "/").split("/")
    return [*folders, stem(last.strip()).strip()]


def require_source(source: object, argument: str) -> None:
    if not isinstance(source, str | os.PathLike | Mapping):
        raise AacselError(
            f"{argument}: expected a file, or captions by clip name, not {reprlib.repr(source)}. "
            "For lists without names, use aacsel.evaluate."
        )


def is_coco_results(systems: Mapping[Any, Any]) -> bool:
    """pycocoevalcap's candidates: by clip, a list of a text or of a `{"caption": text}`."""
    return all(isinstance(value, list | tuple) for value in systems.values())


def plain_captions(results: Mapping[Any, Any], argument: str) -> dict[str, str]:
    captions = {}
    for name, value in results.items():
        texts = captions_in(value, f"{argument}[{name!r}]")
        if len(texts) != 1:
            raise AacselError(
                f"{argument}[{name!r}] holds {len(texts)} captions, and must hold one. Unlike in "
                "pycocoevalcap, the candidates come first and the references second."
            )
        captions[str(name)] = texts[0]
    return captions
