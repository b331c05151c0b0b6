"""Flatten records into a table, with their nesting and chats."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any

from aacsel.api import AacselError
from aacsel.data.headings import KEY, headed, standard_role
from aacsel.data.tables import Table
from aacsel.data.texts import ABSENT, Column, Kind, is_file_name

MAX_FIELDS = 1000
_ASKING = ("user", "human", "system")
_ANSWERING = ("assistant", "gpt", "model", "bot", "ai")
_AUDIO_TAG = re.compile(r"<audio>([^<>\n]+)</audio>")
Items = Sequence[tuple[str, Any]]
"""Places in a file, and what stands at each."""


def is_list_of(kind: Any, value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(item, kind) for item in value)


def mapping_table(mapping: Mapping[Any, Any], source: str, heading: str = "caption") -> Table:
    """From each clip's name to its record, or else to its cell under `heading`."""
    items = [(f"clip {str(name)!r}", _named(name, v, heading)) for name, v in mapping.items()]
    return records_table(items, source)


def _named(name: object, value: Any, heading: str = "caption") -> dict[str, Any]:
    return {KEY: str(name), **(value if isinstance(value, Mapping) else {heading: value})}


def records_table(items: Items, source: str) -> Table:
    values = [value for _, value in items]
    if is_list_of(str | None, values) and Column(values).kind not in (Kind.WORDS, Kind.FILE_NAMES):
        return Table.of_rows(source, (), [(place, [text]) for place, text in items])
    if is_list_of(list, values) and len(set(map(len, values))) == 1:
        top = values[0] if is_list_of(str, values[0]) and all(map(standard_role, values[0])) else ()
        return Table.of_rows(source, top, items[bool(top) :])
    # Where each record maps one clip's name to its caption, hardly two have the same key.
    keys = {str(key) for value in values[:100] if isinstance(value, Mapping) for key in value}
    keyed = any(map(is_file_name, keys)) or (len(keys) > 1 and not any(map(standard_role, keys)))
    columns: dict[str, Column] = {}
    for row, (place, record) in enumerate(items):
        if not isinstance(record, Mapping):
            raise AacselError(
                f'{source}, {place}: expected a record such as {{"file_name": "a.wav", '
                '"caption": "..."}.'
            )
        if keyed and len(record) == 1:
            record = _named(*next(iter(record.items())))
        for heading, cell in flattened(record).items():
            if heading not in columns:
                # Records may hold tables of their own, such as scores by word, with endless keys.
                if len(columns) >= (2 if standard_role(heading) else 1) * MAX_FIELDS:
                    continue
                columns[heading] = Column([ABSENT] * len(items))
            columns[heading][row] = cell
    # A row that failed may have null where the others have a record.
    parents = {heading[: dot.start()] for heading in columns for dot in re.finditer(r"\.", heading)}
    columns = {h: cells for h, cells in columns.items() if h not in parents or cells.distinct}
    return Table(source, columns, [place for place, _ in items])


def flattened(record: Mapping[Any, Any]) -> dict[str, Any]:
    """Nested fields get dotted headings. A list of records becomes a list under each heading."""
    flat: dict[str, Any] = {}
    for key, value in record.items():
        if isinstance(value, str | int | float):
            flat[str(key)] = value
            if isinstance(value, str) and (tag := _AUDIO_TAG.search(value)):  # Within a prompt.
                flat[f"{key}.file"] = tag[1]
        elif isinstance(value, Mapping) and value and not any(map(is_file_name, map(str, value))):
            flat |= {f"{key}.{heading}": cell for heading, cell in flattened(value).items()}
        elif isinstance(value, list) and value and is_list_of(Mapping, value):
            for item in _chat(value) or value:
                for heading, cell in flattened(item).items():
                    if isinstance(cells := flat.setdefault(f"{key}.{heading}", []), list):
                        cells.append(cell)
        elif not isinstance(value, bytes):
            flat[str(key)] = value
    return flat


def _chat(turns: Sequence[Mapping[str, Any]]) -> list[dict[str, str]]:
    """Of a chat's turns, what the assistant said, and the audio that it was given."""
    found, speakers = [], set()
    for turn in turns:
        if not (key := headed(map(str, turn), "role", "from", "speaker", "author")):
            return []
        speakers.add(speaker := str(turn[key]).lower())
        key = headed(map(str, turn), "content", "value", "text", "parts", "utterance", "message")
        parts = content if isinstance(content := turn.get(key or ""), list) else [content]
        flat = [flattened(part) if isinstance(part, Mapping) else {"text": part} for part in parts]
        said = " ".join(text for part in flat if isinstance(text := part.get("text"), str))
        cells = [cell for part in (*flat, turn) for cell in part.values() if isinstance(cell, str)]
        files = _AUDIO_TAG.findall(said) or [c for c in cells if is_file_name(c) and c != said]
        found += [{"audio": file} for file in files[:1]]
        found.append({"assistant" if speaker in _ANSWERING else "prompt": said})
    # Annotators and the people in a recording are speakers too.
    return found if speakers & {*_ANSWERING, *_ASKING} else []
