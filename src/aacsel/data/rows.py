"""Gather the rows of a table into clips: their names, ranked captions and references."""

from __future__ import annotations

import math
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import chain, repeat
from operator import methodcaller
from typing import Any

from aacsel.api import AacselError
from aacsel.data.headings import Role, ends_in_caption_word, headed, heading_key, role
from aacsel.data.provenance import Window
from aacsel.data.tables import Table
from aacsel.data.texts import ABSENT, LIST_STARTS, Kind, are_tokens, items_in, name_in
from aacsel.support.spelling import setting

MAX_CAPTION_CHARACTERS = 10_000
MAX_REFERENCES = 200
MAX_LIST_LENGTH = 256
_SURROGATE = re.compile("[\ud800-\udfff]")
_PRINTED_RECORD = re.compile(r"""(```\w*\s*)?\[?\{\s*['"]\w+['"]:""")
START_KEYS = ("starttime", "start", "starts", "startsec", "startseconds", "offset", "onset")
_LOG_PROB = re.compile("(nbest|samples)?(log|l)prob(s|ability|abilities)?")
Texts = dict[str, tuple[str, ...]]
LogProbs = dict[str, tuple[float, ...]]
Listed = list[tuple[str, float]]
"""Captions with their log-probabilities, or NaN."""


def clip_names(table: Table, heading: str | None) -> tuple[list[str], dict[str, float]]:
    """Each row's clip, and each clip's start. Rows of one name but two starts or splits differ."""
    if heading is None:
        return [f"row {number}" for number in range(1, len(table.places) + 1)], {}
    columns, names = table.columns, list(table.columns[heading])
    if not (_are_plain(names) and all(map(str.strip, names))):
        names = [name_in(cell) or cell for cell in names]
        for name, place in zip(names, table.places, strict=True):
            if name in (ABSENT, None) or not str(name).strip():
                raise AacselError(
                    f"{table.source}, {place}: has no clip name. Add one, or remove it."
                )
            _check(name, f"{table.source}, {place}: the clip's name")
    if (split := headed(columns, "split", "subset")) and _divided(names, columns[split]):
        names = [f"{own}/{name}" for own, name in zip(columns[split], names, strict=True)]
    if (start := headed(columns, *START_KEYS)) is None:
        return names, {}
    times = list(map(number_in, columns[start]))
    divided, end = _divided(names, times), headed(columns, "end")
    for name, time, place in zip(names, times, table.places, strict=True) if divided else ():
        if name in divided and not math.isfinite(time):
            raise AacselError(f"{table.source}, {place}: the {start!r} of {name!r} is no number.")
    if divided and end and columns[heading].kind is Kind.FILE_NAMES:  # As `--window` writes them.
        return [one.name for one in map(Window, names, times, map(number_in, columns[end]))], {}
    names = [f"{n}_{t:.10g}" if n in divided else n for n, t in zip(names, times, strict=True)]
    # An offset is counted within the clip's file, and says nothing of its place in a video.
    rows = zip(names, times, strict=True) if "start" in start.lower() else ()
    return names, {name: time for name, time in rows if math.isfinite(time)}


def _divided(names: Sequence[str], values: Sequence[object]) -> set[str]:
    """The names whose rows differ in these values."""
    last, rows = dict(zip(names, values, strict=True)), zip(names, values, strict=True)
    return {name for name, own in rows if last[name] != own and str(last[name]) != str(own)}


def number_in(cell: Any) -> float:
    try:
        return float(cell)
    except (ValueError, TypeError, OverflowError):
        text = unicodedata.normalize("NFKC", str(cell)).replace(",", ".").replace("\u2212", "-")
        return number_in(text) if isinstance(cell, str) and text != cell else math.nan


def _are_plain(cells: Sequence[Any]) -> bool:
    """Whether each cell is one text within the limits. Clean files are read a column at a time."""
    if set(map(type, cells)) != {str} or max(map(len, cells)) > MAX_CAPTION_CHARACTERS:
        return not cells
    return (joined := "".join(cells)).isascii() or not _SURROGATE.search(joined)


def _check(text: object, what: str) -> None:
    if not isinstance(text, str):
        advice = " If these are token ids, decode them." if isinstance(text, int) else ""
        raise AacselError(f"{what} must be text, not {text!r:.60}.{advice}")
    if len(text) > MAX_CAPTION_CHARACTERS:
        limit = f"{MAX_CAPTION_CHARACTERS:,} characters"
        raise AacselError(f"{what} is past the limit of {limit}. Look for an unclosed quote.")
    if _SURROGATE.search(text):
        raise AacselError(f"{what} holds half of a Unicode pair. Save it again as UTF-8.")


def _texts(table: Table, heading: str) -> list[tuple[str, ...]]:
    cells = table.columns[heading]
    if sum(bool(_PRINTED_RECORD.match(text)) for text in cells.texts) > len(cells.texts) / 2:
        raise AacselError(f"{table.source}: {heading!r} holds records as text. Save them as JSON.")
    if _are_plain(cells) and not any(map(methodcaller("startswith", LIST_STARTS), cells)):
        return list(zip(map(str.strip, cells), strict=True))
    rows = list(map(items_in, cells))
    if not _are_plain([item for items in rows for item in items]):
        for place, items in zip(table.places, rows, strict=True):
            for item in items:
                _check(item, f"{table.source}, {place}: a caption")
    if role(heading) is not Role.N_BEST and sum(map(are_tokens, rows)) > sum(map(bool, rows)) / 2:
        return [(" ".join(items),) for items in rows]
    return [tuple(map(str.strip, items)) for items in rows]


def _ranks(table: Table) -> list[float]:
    """Each row's, if every row has one."""
    heading = headed(table.columns, "rank", "sample")
    ranks = list(map(number_in, table.columns[heading])) if heading else []
    return ranks if all(map(math.isfinite, ranks)) else []


def references_of(table: Table, names: Sequence[str], headings: Sequence[str]) -> Texts:
    """Rows of one reference add up, as in AudioCaps. A row of several has all of its clip's."""
    rows, gathered, is_ranked = defaultdict(list), {}, bool(_ranks(table))
    columns = [_texts(table, heading) for heading in headings]
    texts = columns[0] if len(columns) == 1 else [sum(r, ()) for r in zip(*columns, strict=True)]
    for name, cells in zip(names, texts, strict=False):
        rows[name].append(cells)
    for name, own in rows.items():
        if len(own) > 1 and (is_ranked or max(map(len, own)) > 1):
            counts = Counter(filter(any, own))  # Each rank's rows may repeat them.
            if len(counts) > 1 and max(map(len, counts)) > 1:
                raise AacselError(f"{table.source}: the rows of {name!r} differ in references.")
            own = [row for row, n in counts.items() for _ in range(n // math.gcd(*counts.values()))]
        gathered[name] = tuple(filter(None, chain(*own)))
    return _within(MAX_REFERENCES, gathered, table, "references")


def _within(limit: int, lists: Texts, table: Table, what: str) -> Texts:
    if name := next((name for name, texts in lists.items() if len(texts) > limit), None):
        raise AacselError(f"{table.source}: {name!r} has over {limit} {what}, the limit.")
    return lists


def lists_of(table: Table, names: Sequence[str], heading: str) -> tuple[Texts, LogProbs]:
    """Each clip's predictions by rank, its own first, and their log-probabilities if known."""
    own, log_probs = _texts(table, heading), _log_probs(table)
    lists = [h for h in table.columns if role(h) is Role.N_BEST and table.columns[h].texts]
    lists = [h for h in lists if h != heading and ("." not in h or ends_in_caption_word(h))]
    plain = dict(zip(names, own, strict=True))
    if len(plain) == len(names) and set(map(len, own)) == {1} and not (lists or any(log_probs)):
        return plain, {}
    # A plain list may as well hold references, unless each caption has a log-probability.
    is_ranked = role(heading) not in (Role.CAPTION, None) and heading != "output"
    ranked: dict[str, dict[float, tuple[str, Listed]]] = {name: {} for name in names}
    further, ranks = [_texts(table, h) for h in lists], _ranks(table) or [0.0] * len(names)
    for name, rank, place, known, *parts in zip(
        names, ranks, table.places, log_probs, own, *further, strict=True
    ):
        if len(set(parts[0])) > 1 and not is_ranked and len(known) != len(parts[0]):
            raise _several(table, f"{place} has {len(parts[0])} predictions for {name!r}")
        found: Listed = []
        for part in parts:
            found += zip(part, known if len(known) == len(part) else repeat(math.nan), strict=False)
        # A row without the field failed, and another row may have tried its clip again.
        earlier, first = ranked[name].setdefault(rank, (place, found)) if found else (place, found)
        if [text for text, _ in first] != [text for text, _ in found]:
            raise _several(table, f"{name!r} has different captions at {earlier} and {place}")
    captions, numbers = {}, {}
    for name, by_rank in ranked.items():
        listed = _without_repeat([pair for rank in sorted(by_rank) for pair in by_rank[rank][1]])
        captions[name], numbers[name] = zip(*listed, strict=True)
    is_known = not all(map(math.isnan, chain(*numbers.values())))
    return _within(MAX_LIST_LENGTH, captions, table, "captions"), numbers if is_known else {}


def _without_repeat(listed: Listed) -> Listed:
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
        if isinstance(cell, str) and re.search(r"^[^[]*\d", cell) and math.isnan(number_in(cell)):
            problem = f"the log-probability {cell!r:.40} is no number. Write it as in -1.25"
            raise AacselError(f"{table.source}, {place}: {problem}.")
    return [list(map(number_in, items_in(cell))) for cell in table.columns[heading]]
