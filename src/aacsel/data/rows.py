"""Gather the rows of a table into clips: their names, ranked captions and references."""

from __future__ import annotations

import logging
import math
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from aacsel.api import AacselError
from aacsel.data.headings import Role, ends_in_caption_word, headed, heading_key, role
from aacsel.data.provenance import Window
from aacsel.data.tables import Table
from aacsel.data.texts import ABSENT, LIST_STARTS, Column, Kind, are_tokens, items_in, name_in
from aacsel.support.settings import counted
from aacsel.support.spelling import setting

log = logging.getLogger(__name__)

MAX_CAPTION_CHARACTERS = 10_000
MAX_REFERENCES = 200
MAX_LIST_LENGTH = 256
_SURROGATE = re.compile("[\ud800-\udfff]")
_LOG_PROB = re.compile("(nbest|samples)?(log|l)prob(s|ability|abilities)?")


def without_summaries(table: Table, headings: Sequence[str | None]) -> Table:
    """A record with none of these fields, such as a last line of scores, is no clip."""
    cells = zip(*(table.columns[heading] for heading in headings if heading), strict=True)
    kept = [row for row, own in enumerate(cells) if own.count(ABSENT) < len(own)]
    if not (passed := len(table.places) - len(kept)):
        return table
    log.info("%s: passed over %s without a clip.", table.source, counted(passed, "record"))
    columns = {h: Column(cells[row] for row in kept) for h, cells in table.columns.items()}
    return replace(table, columns=columns, places=[table.places[row] for row in kept])


def clip_names(table: Table, heading: str | None) -> tuple[list[str], dict[str, float]]:
    """Each row's clip, and each clip's start. Rows of one name but two starts or splits differ."""
    if heading is None:
        return [f"row {number}" for number in range(1, len(table.places) + 1)], {}
    cells = table.columns[heading]
    names: list[Any] = cells if _are_plain(cells) else [name_in(c) or c for c in cells]
    for name, place in zip(names, table.places, strict=True):
        if name in (ABSENT, None, "") or (isinstance(name, str) and name.isspace()):
            raise AacselError(f"{table.source}, {place}: has a caption but no clip name. Add it.")
    _check(table, [names], "the clip's name")
    if (split := headed(table.columns, "split", "subset")) and _divides(
        names, table.columns[split]
    ):
        names = [f"{own}/{name}" for own, name in zip(table.columns[split], names, strict=True)]
    start = headed(
        table.columns, "starttime", "start", "starts", "startsec", "startseconds", "offset", "onset"
    )
    if start is None:
        return names, {}
    times, end = list(map(_number, table.columns[start])), headed(table.columns, "end")
    are_windows = end and heading_key(start) == "start" and cells.kind is Kind.FILE_NAMES
    if several := _divides(names, list(map(str, times))):
        ends = map(_number, table.columns[end or start])
        names = [
            Window(name, *span).name
            if are_windows
            else f"{name}_{span[0]:.10g}"
            if name in several
            else name
            for name, *span in zip(names, times, ends, strict=True)
        ]
    # An offset or a window is counted from the start of the clip's file, not of its source.
    stated = not are_windows and "start" in heading_key(start)
    return names, {n: t for n, t in zip(names, times, strict=True) if stated and math.isfinite(t)}


def _divides(names: Sequence[str], cells: Sequence[Any]) -> set[str]:
    """The names whose rows differ in these cells."""
    counts = Counter(name for name, _ in set(zip(names, map(str, cells), strict=True)))
    return {name for name, count in counts.items() if count > 1}


def _number(cell: Any) -> float:
    try:
        return float(cell)
    except (ValueError, TypeError, OverflowError):
        text = unicodedata.normalize("NFKC", str(cell)).replace(",", ".").replace("\u2212", "-")
        return _number(text) if isinstance(cell, str) and text != cell else math.nan


def _are_plain(cells: Sequence[Any]) -> bool:
    """Whether each cell is one text within the limits. Clean files are read a column at a time."""
    if set(map(type, cells)) != {str} or max(map(len, cells)) > MAX_CAPTION_CHARACTERS:
        return not cells
    return (joined := "".join(cells)).isascii() or not _SURROGATE.search(joined)


def _check(table: Table, rows: Sequence[Sequence[Any]], what: str) -> None:
    if _are_plain([text for row in rows for text in row]):
        return
    for place, row in zip(
        table.places,
        rows if len(rows) == len(table.places) else zip(*rows, strict=True),
        strict=True,
    ):
        for text in (text for text in row if not _are_plain([text])):
            if not isinstance(text, str):
                fault = f"must be text, not {text!r:.60}. If these are token ids, decode them"
            elif len(text) > MAX_CAPTION_CHARACTERS:
                fault = (
                    f"is past the limit of {MAX_CAPTION_CHARACTERS:,} characters. Check its quotes"
                )
            else:
                fault = "holds half of a Unicode pair. Save it again as UTF-8"
            raise AacselError(f"{table.source}, {place}: {what} {fault}.")


def _texts(table: Table, heading: str) -> list[tuple[str, ...]]:
    cells = table.columns[heading]
    if _are_plain(cells) and not any(text.startswith(LIST_STARTS) for text in cells):
        return list(zip(map(str.strip, cells), strict=True))
    rows = list(map(items_in, cells))
    _check(table, rows, "a caption")
    if role(heading) is not Role.N_BEST and sum(map(are_tokens, rows)) > sum(map(bool, rows)) / 2:
        return [(" ".join(items),) for items in rows]
    return [tuple(map(str.strip, items)) for items in rows]


def _ranks(table: Table) -> list[float]:
    """Each row's, if every row has one."""
    heading = headed(table.columns, "rank", "sample")
    ranks = list(map(_number, table.columns[heading])) if heading else []
    return ranks if all(map(math.isfinite, ranks)) else []


def references_of(
    table: Table, names: Sequence[str], headings: Sequence[str]
) -> dict[str, tuple[str, ...]]:
    """Rows of one reference add up, as in AudioCaps. A row of several has all of its clip's."""
    columns = [_texts(table, heading) for heading in headings]
    rows: dict[str, list[tuple[str, ...]]] = defaultdict(list)
    for name, *cells in zip(names, *columns, strict=True) if columns else ():
        rows[name].append(sum(cells, ()))
    gathered, is_ranked = {}, bool(_ranks(table))
    for name, own in rows.items():
        if len(own) > 1 and (is_ranked or max(map(len, own)) > 1):
            counts = Counter(filter(any, own))  # Each rank's rows may repeat them.
            if len(counts) > 1 and max(map(len, counts)) > 1:
                raise AacselError(
                    f"{table.source}: {name!r} has rows of different references. Keep one."
                )
            own = [row for row, n in counts.items() for _ in range(n // math.gcd(*counts.values()))]
        gathered[name] = tuple([text for row in own for text in row if text])
        if len(gathered[name]) > MAX_REFERENCES:
            raise AacselError(
                f"{table.source}: {name!r} has over {MAX_REFERENCES} references, the limit."
            )
    return gathered


def lists_of(
    table: Table, names: Sequence[str], heading: str
) -> tuple[dict[str, tuple[str, ...]], dict[str, tuple[float, ...]]]:
    """Each clip's predictions by rank, its own first, and their log-probabilities if known."""
    own, log_probs = _texts(table, heading), _log_probs(table)
    lists = [
        h for h, c in table.columns.items() if role(h) is Role.N_BEST and h != heading and c.texts
    ]
    further = [_texts(table, h) for h in lists if "." not in h or ends_in_caption_word(h)]
    plain = dict(zip(names, own, strict=True))
    if len(plain) == len(names) and set(map(len, own)) == {1} and not (further or any(log_probs)):
        return plain, {}
    # A plain list may as well hold references, unless each caption has a log-probability.
    is_ranked = role(heading) is not Role.CAPTION and role(heading) and heading != "output"
    ranked: dict[str, dict[float, list[tuple[str, float]]]] = {name: {} for name in names}
    places, ranks, repeats = {}, _ranks(table) or [0.0] * len(names), 0
    for row, (name, rank, texts) in enumerate(zip(names, ranks, own, strict=True)):
        if len(set(texts)) > 1 and not is_ranked and len(log_probs[row]) != len(texts):
            raise _several(table, f"{table.places[row]} has {len(texts)} predictions for {name!r}")
        found = [
            (text, log_probs[row][i] if len(log_probs[row]) == len(part) else math.nan)
            for part in (texts, *(column[row] for column in further))
            for i, text in enumerate(part)
        ]
        # A row without the field failed, and another row may have tried its clip again.
        if found and (first := ranked[name].setdefault(rank, found)) is not found:
            repeats += 1
            if [text for text, _ in first] != [text for text, _ in found]:
                where = f"{places[name, rank]} and {table.places[row]}"
                raise _several(table, f"{name!r} has different captions at {where}")
        places[name, rank] = table.places[row]
    if repeats:
        log.info(
            "%s: %s counted once.",
            table.source,
            counted(repeats, "repeated row is", "repeated rows are"),
        )
    listed = {
        name: _without_repeat([p for r in sorted(own) for p in own[r]])
        for name, own in ranked.items()
    }
    if len(listed[longest := max(listed, key=lambda name: len(listed[name]))]) > MAX_LIST_LENGTH:
        raise AacselError(
            f"{table.source}: {longest!r} has over {MAX_LIST_LENGTH} captions, the limit."
        )
    known = {name: tuple(p for _, p in pairs) for name, pairs in listed.items()}
    known = {} if all(math.isnan(p) for own in known.values() for p in own) else known
    return {name: tuple(text for text, _ in pairs) for name, pairs in listed.items()}, known


def _without_repeat(listed: Sequence[tuple[str, float]]) -> list[tuple[str, float]]:
    """A list may repeat the clip's own caption, which then stands once."""
    own, others = (*listed, ("", math.nan))[0], [pair for pair in listed[1:] if pair[0]]
    if twin := next((pair for pair in others if pair[0] == own[0]), None):
        others.remove(twin)
    return [twin if twin and math.isnan(own[1]) else own, *others]


def _several(table: Table, problem: str) -> AacselError:
    return AacselError(
        f"{table.source}: {problem}. Keep one, number them in a column named rank, or pass the "
        f"file as {setting('refs')} if these are references. If the wrong fields were read, use "
        f"{setting('name_field')} or {setting('caption_field')}."
    )


def _log_probs(table: Table) -> list[list[float]]:
    heading = next((h for h in table.columns if _LOG_PROB.fullmatch(heading_key(h))), None)
    if heading is None:
        return [[]] * len(table.places)
    for place, cell in zip(table.places, table.columns[heading], strict=True):
        if isinstance(cell, str) and re.search(r"^[^[]*\d", cell) and math.isnan(_number(cell)):
            log.warning(
                "%s, %s: the log-probability %r is no number, so it and any like it count as "
                "unknown. Write it as -1.25 is written.",
                *(table.source, place, cell[:40]),
            )
            break
    return [list(map(_number, items_in(cell))) for cell in table.columns[heading]]
