"""Find the clips in a JSON file: as records, columns or a mapping, among scores and settings."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import islice
from typing import Any

from aacsel.api import AacselError
from aacsel.data.folders import folded, is_audio_name
from aacsel.data.headings import CAPTION_ROLES, NAME_KEYS, Role, headed, role, standard_role
from aacsel.data.records import MAX_FIELDS, flattened, is_list_of, mapping_table, records_table
from aacsel.data.tables import Table
from aacsel.data.texts import Column, Kind, is_file_name, kind_of, name_in
from aacsel.support.formats import check_format

PREDICTIONS_FORMAT = 1
_CONTAINERS = ("results", "captions", "annotations", "references", "audios", "data", "samples")
_MOST_PARTS = 20
_TEXT = (Kind.SENTENCES, Kind.PROMPTS, Kind.FAILURES, Kind.EMPTY)
_BLANK = re.compile(r"\s*,?\s*")


def json_table(text: str, source: str) -> Table:
    documents = list(json_documents(text, source))
    try:
        if len(documents) > 1:
            return records_table(documents, source)
        return _table_of(documents[0][1], source)
    except RecursionError as error:
        raise AacselError(f"{source}: nested far deeper than any caption file.") from error


def json_documents(text: str, source: str) -> Iterator[tuple[str, Any]]:
    def unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        table = dict(pairs)
        for key, value in pairs if len(table) < len(pairs) else ():
            if table[key] != value:
                raise AacselError(f"{source}: {key!r} appears twice with different values.")
        return table

    decoder = json.JSONDecoder(object_pairs_hook=unique_keys, strict=False)
    end, start, line = 0, 0, 1
    while (blank := _BLANK.match(text, end)) and blank.end() < len(text):
        line, start = line + text.count("\n", start, blank.end()), blank.end()
        try:
            document, end = decoder.raw_decode(text, start)
        except (ValueError, RecursionError) as error:
            raise AacselError(f"{source}: not valid JSON: {error}. Use json.dump.") from error
        yield f"line {line}", document


def _table_of(document: Any, source: str, heading: str = "caption") -> Table:
    if isinstance(document, list):
        return records_table([(f"item {n}", item) for n, item in enumerate(document, 1)], source)
    about = {key.strip().lower(): value for key, value in document.items()}
    if "format" in about:
        check_format(about["format"], PREDICTIONS_FORMAT, source)
    if len(document) <= MAX_FIELDS and not any(map(is_file_name, document)):
        if _is_one_record(document):
            return records_table([("line 1", document)], source)
        if rows := _rows_of_columns(document, source):
            return replace(_table_of(rows, source), about=about)
        if key := _container(document, source):
            return replace(_contained(document, key, source), about=about)
    return mapping_table(document, source, heading)


def _is_one_record(document: Mapping[str, Any]) -> bool:
    """A JSON Lines file of one line, as opposed to a run that has a `name` too."""
    parts = {key: value for key, value in document.items() if isinstance(value, list | dict)}
    names = {key: name for key, value in document.items() if (name := name_in(value))}
    if any(map(is_audio_name, names.values())):
        return not any(map(_has_named_clips, parts.values()))
    is_flat = all(is_list_of(str, v) and role(k) is not Role.PREDICTION for k, v in parts.items())
    return is_flat and bool(headed(names, *NAME_KEYS))


def _rows_of_columns(document: Mapping[str, Any], source: str) -> list[dict[str, Any]]:
    """The rows of lists that stand side by side, as aac-metrics and aac-datasets write them."""
    if is_list_of(str, document.get("columns")) and is_list_of(list, document.get("data")):
        return [dict(zip(document["columns"], row, strict=False)) for row in document["data"]]
    lists = {key: value for key, value in document.items() if isinstance(value, list)}
    if any(isinstance(cell, Mapping) for cells in lists.values() for cell in cells[:1]):
        return []
    roles = [standard_role(key) for key in lists]
    named = Role.NAME in roles or any(Column(c).kind is Kind.FILE_NAMES for c in lists.values())
    if len(set(map(len, lists.values()))) > 1:
        if Role.PREDICTION in roles:
            counts = ", ".join(f"{key} has {len(column)}" for key, column in lists.items())
            raise AacselError(f"{source}: its lists must have an item per clip, but {counts}.")
    elif (named and len(lists) > 1) or Role.PREDICTION in roles or all(map(role, lists)):
        return [dict(zip(lists, row, strict=True)) for row in zip(*lists.values(), strict=True)]
    return []


def _container(document: Mapping[str, Any], source: str) -> str | None:
    """The key under which the clips are: a usual word, or any with records or named clips."""
    if "format" in document and "captions" in document:  # aacsel's own.
        return "captions"
    ranks, lists = {}, [key for key, v in document.items() if v and is_list_of(Mapping, v)]
    for key, value in document.items():
        is_model = standard_role(key) in (Role.PREDICTION, Role.OUTPUT)
        is_usual = folded(key) in _CONTAINERS or standard_role(key) in CAPTION_ROLES
        # Among many keys, a usual word is rather a clip's name.
        may_be = (is_usual and len(document) < _MOST_PARTS) or lists == [key]
        if isinstance(value, list | dict) and ((has_clips := _has_named_clips(value)) or may_be):
            # The predictions of a run that failed may be empty.
            has_text = _holds_text(value) or (is_model and not value)
            order = (*_CONTAINERS, folded(key)).index(folded(key))
            ranks[key] = (not has_text, not is_model, not has_clips, order)
    best = [key for key in ranks if ranks[key] == min(ranks.values())]
    if best and not set(best[1:]) <= _beside(document, best[0]).keys():
        raise AacselError(
            f"{source}: has captions under each of {', '.join(map(repr, best[:5]))}. "
            "Save the right one as a file of its own."
        )
    return next(iter(best), None)


def _holds_text(value: Any) -> bool:
    if isinstance(value, Mapping | list):
        return any(map(_holds_text, value.values() if isinstance(value, Mapping) else value))
    return not isinstance(value, int | float) and kind_of(value) in _TEXT


def _has_named_clips(value: Any) -> bool:
    """Whether it names several, at any depth, as opposed to being one clip's record or list."""
    if isinstance(value, Mapping):
        listed = value.get(headed(islice(value, 50), *NAME_KEYS) or "", [])
        if is_list_of(str, listed) and len(set(listed)) > 1:
            return True
        return any(is_file_name(k) or _has_named_clips(v) for k, v in islice(value.items(), 50))
    records = map(flattened, value[:50]) if is_list_of(Mapping, value) else ()
    cells = {(h, c) for record in records for h, c in record.items() if isinstance(c, str)}
    # Within one clip's list, an `id` may number the captions.
    named = [h for h, c in cells if is_file_name(c) or (h != "id" and headed([h], *NAME_KEYS))]
    return len(named) > len(set(named))


def _beside(document: Mapping[str, Any], main: str) -> dict[str, Mapping[str, Any]]:
    """The mappings by the same clips as `main`'s: pandas' columns, references or n-best lists."""
    parts = {k: v for k, v in document.items() if isinstance(v, Mapping) and k != "windows"}
    return {key: part for key, part in parts.items() if part.keys() & parts.get(main, ())}


def _contained(document: Mapping[str, Any], main: str, source: str) -> Table:
    if len(parts := _beside(document, main)) > 1:
        clips = {c: {key: own[c] for key, own in parts.items() if c in own} for c in parts[main]}
        return mapping_table(clips, source)
    table = _table_of(document[main], source, main if role(main) else "caption")
    images = document.get("images", ())
    if is_list_of(Mapping, images) and "image_id" in table.columns:
        files = {name_in(image.get("id")): image.get("file_name") for image in images}  # COCO
        names = Column(files.get(name_in(cell)) for cell in table.columns["image_id"])
        return replace(table, columns={**table.columns, "images.file_name": names})
    return table
