"""Find the clips in a JSON file: as records, columns or a mapping, among scores and settings."""

from __future__ import annotations

import json
import logging
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import islice
from typing import Any

from aacsel.api import AacselError
from aacsel.data.folders import folded, is_audio_name
from aacsel.data.headings import CAPTION_ROLES, KEY, NAME_KEYS, Role, headed, role, standard_role
from aacsel.data.matching import examples
from aacsel.data.records import MAX_FIELDS, flattened, is_list_of, mapping_table, records_table
from aacsel.data.tables import Table
from aacsel.data.texts import ABSENT, Column, Kind, is_file_name, kind_of, name_in
from aacsel.support.formats import check_format

log = logging.getLogger(__name__)

PREDICTIONS_FORMAT = 1
_CONTAINERS = ("results", "captions", "annotations", "references", "audios", "data", "samples")
_MOST_PARTS = 20
_TEXT = (Kind.SENTENCES, Kind.PROMPTS, Kind.FAILURES, Kind.EMPTY)
_BLANK = re.compile(r"\s*,?\s*")


def json_table(text: str, source: str) -> Table:
    try:
        documents = list(_documents(text, source))
        if len(documents) > 1:
            return records_table(documents, source)
        return _table_of(documents[0][1], source)
    except RecursionError as error:
        raise AacselError(f"{source}: nested far deeper than any caption file.") from error


def _documents(text: str, source: str) -> Iterator[tuple[str, Any]]:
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
        except ValueError as error:
            printed = re.match(r"[\s\[{]*'", text[start : start + 100])
            advice = " It looks like Python's print: write it with json.dump." if printed else ""
            raise AacselError(f"{source}: not valid JSON: {error}.{advice}") from error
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
            scalars = {k: v for k, v in about.items() if not isinstance(v, list | Mapping)}
            return replace(_table_of(rows, source), about=scalars)
        if key := _container(document, source):
            about.pop(key.strip().lower())
            return replace(_contained(document, key, source), about=about)
    # Scores and settings may stand among clips that are named as files.
    notes = [key for key in document if not is_file_name(key)]
    notes = [k for k in notes if len(notes) < len(document) / 2 and not _holds_text(document[k])]
    if notes:
        log.info("%s: passed over what is no clip: %s.", source, examples(notes))
    about = {key.strip().lower(): document.pop(key) for key in notes}
    return replace(mapping_table(document, source, heading), about=about)


def _is_one_record(document: Mapping[str, Any]) -> bool:
    """A JSON Lines file of one line, as opposed to a run that has a `name` too."""
    parts = {key: value for key, value in document.items() if isinstance(value, list | dict)}
    names = {key: name for key, value in document.items() if (name := name_in(value))}
    if any(map(is_audio_name, names.values())):
        return not any(map(_has_named_clips, parts.values()))
    is_flat = all(is_list_of(str, v) and role(k) is not Role.PREDICTION for k, v in parts.items())
    return is_flat and bool(headed(names, *NAME_KEYS))


def _rows_of_columns(document: Mapping[str, Any], source: str) -> list[dict[str, Any]]:
    """The rows of lists that stand side by side, as pandas, aac-metrics and aac-datasets write."""
    if is_list_of(str, document.get("columns")) and is_list_of(list, document.get("data")):
        rows = [dict(zip(document["columns"], row, strict=False)) for row in document["data"]]
        index = document["index"] if isinstance(document.get("index"), list) else []
        return [{KEY: key} | row for key, row in zip(index, rows, strict=False)] or rows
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
    """The key under which the clips are, if they are not the document's own keys."""
    if "format" in document and "captions" in document:  # aacsel's own.
        return "captions"
    # In a mapping by clip, most values have the same shape.
    shapes = Counter(s for value in document.values() if value for s in _shape(value))
    by_clip = max(shapes.values(), default=0) > max(1, len(document) / 2)
    ranks = {}
    for key, value in document.items():
        if not isinstance(value, list | dict):
            continue
        is_model = standard_role(key) in (Role.PREDICTION, Role.OUTPUT)
        is_usual = folded(key) in _CONTAINERS or standard_role(key) in CAPTION_ROLES
        is_record = isinstance(value, dict) and any(map(standard_role, value))
        is_one_clip, has_clips = (
            by_clip or is_record or is_list_of(str, value),
            _has_named_clips(value),
        )
        if has_clips or not is_one_clip or (is_usual and len(document) < _MOST_PARTS):
            # The predictions of a run that failed may be empty.
            has_text = _holds_text(value) or (is_model and not value)
            order = (*_CONTAINERS, folded(key)).index(folded(key))
            is_aside = role(key) is Role.ASIDE and not has_clips
            ranks[key] = (not has_text, is_aside, not is_model, not has_clips, order)
    best = [key for key in ranks if ranks[key] == min(ranks.values())]
    if best and not all(_are_columns(document[best[0]], document[key]) for key in best[1:]):
        raise AacselError(
            f"{source}: has captions under each of {', '.join(map(repr, best[:5]))}. "
            "Save the right one as a file of its own."
        )
    return next(iter(best), None)


def _shape(value: Any) -> set[object]:
    record = value[0] if isinstance(value, list) else value
    return set(record) if isinstance(record, Mapping) else {type(record)}


def _are_columns(one: Any, other: Any) -> bool:
    return isinstance(one, Mapping) and isinstance(other, Mapping) and one.keys() == other.keys()


def _holds_text(value: Any) -> bool:
    if isinstance(value, Mapping | list):
        return any(map(_holds_text, value.values() if isinstance(value, Mapping) else value))
    return not isinstance(value, int | float) and kind_of(value) in _TEXT


def _has_named_clips(value: Any) -> bool:
    """At any depth, as opposed to one clip's record or its list of captions."""
    if isinstance(value, Mapping):
        listed = value.get(headed(islice(value, 50), *NAME_KEYS) or "", [])
        if is_list_of(str, listed) and len(set(listed)) > 1:
            return True
        return any(is_file_name(k) or _has_named_clips(v) for k, v in islice(value.items(), 50))
    records = map(flattened, value[:50]) if is_list_of(Mapping, value) else ()
    cells = {(h, c) for record in records for h, c in record.items() if isinstance(c, str)}
    # Within one clip's list, an `id` may number the captions.
    named = [
        h for h, c in cells if is_file_name(c) or (standard_role(h) is Role.NAME and h != "id")
    ]
    return len(named) > len(set(named))


def _contained(document: Mapping[str, Any], main: str, source: str) -> Table:
    """The table under one key, with what the keys beside it hold for the same clips.

    Those are pandas' other columns, references, n-best lists, or COCO's list of files.
    """
    alone = not any(_are_columns(document[main], v) for k, v in document.items() if k != main)
    table = _table_of(document[main], source, "caption" if alone and not role(main) else main)
    columns = dict(table.columns)
    name = KEY if KEY in columns else headed(columns, *NAME_KEYS)
    for key, value in document.items():
        if key in (main, "windows") or not (
            isinstance(value, Mapping) or is_list_of(Mapping, value)
        ):
            continue
        other = (
            mapping_table(value, source, key)
            if isinstance(value, Mapping)
            else _table_of(value, source)
        ).columns
        theirs = next((h for h in (KEY, name, "id", headed(other, *NAME_KEYS)) if h in other), None)
        if not (name and theirs) or set(columns[name].names).isdisjoint(other[theirs].names):
            continue
        for heading in (h for h in other if h != theirs):
            is_own = heading.split(".")[0] == key
            if is_own or role(key) in CAPTION_ROLES or other[heading].kind is Kind.FILE_NAMES:
                cells = defaultdict(list)
                for clip, cell in zip(other[theirs], other[heading], strict=True):
                    cells[name_in(clip)].append(cell)
                found = (cells.get(name_in(clip), [ABSENT]) for clip in columns[name])
                columns[heading if is_own else f"{key}.{heading}"] = Column(
                    own if own[1:] else own[0] for own in found
                )
    return replace(table, columns=columns)
