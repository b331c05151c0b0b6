"""The roles of a table's fields: which name the clips, and which hold their captions."""

from __future__ import annotations

import logging
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

from aacsel.api import AacselError
from aacsel.data.caption_fields import CaptionFields, References, flag_for
from aacsel.data.fields import FieldNames, headings_named
from aacsel.data.headings import (
    KEY,
    NAME_KEYS,
    Role,
    ends_in_caption_word,
    heading_key,
    role,
    standard_role,
)
from aacsel.data.matching import match_names
from aacsel.data.rows import clip_names
from aacsel.data.tables import Table
from aacsel.data.texts import Column, Kind
from aacsel.support.settings import counted

log = logging.getLogger(__name__)

UNNUMBERED = "names without their numbers"
"""A field that is added where the names count each clip's rows: dog#0, dog#1."""
_NUMBERED = re.compile(r"(.+?)[_#:-](?:cap|ref)?_?(\d{1,2})")
_LONGEST_PATH = 4096


@dataclass(frozen=True)
class Roles:
    table: Table = field(compare=False)
    given: FieldNames
    layout: Table = field(compare=False)
    """The rows of all the files that have these headings, which are read by the same fields."""
    name: str | None
    caption: str | None = None
    references: Sequence[str] = ()
    needs_truth: bool = field(default=False, compare=False)
    """Whether only the references showed which field holds the predictions."""

    @classmethod
    def of(cls, table: Table, given: FieldNames, layout: Table | None = None) -> Roles:
        """With only the likeliest field of names."""
        if not table.places:
            raise AacselError(f"{table.source}: holds no captions.")
        given.require_in([table])
        named = headings_named(table.columns, given.name_field) if given.name_field else None
        name = next(iter(named or _likely_names(table)), None)
        own = _with_unnumbered(table, name) if name and not named else table
        return cls(own, given, replace(layout or table, source=table.source), name)

    def name_fields(self) -> dict[str | None, list[str]]:
        """Its own, then those that the other file could show to be names, such as titles."""
        columns = self.table.columns
        others = _likely_names(self.table) + [
            heading
            for heading, cells in columns.items()
            if len(columns) > 1 and not standard_role(heading) and cells.kind is not Kind.PROMPTS
            if role(heading) in (None, Role.NAME) or cells.kind in (Kind.WORDS, Kind.FILE_NAMES)
            if len(cells.names) > max(1, len(cells) / 10) and not _count_rows(cells.names)
        ]
        own = columns[self.name].names if self.name else clip_names(self.table, None)[0]
        return {self.name: own} | {h: columns[h].names for h in others if not self.given.name_field}

    def with_names_from(self, theirs: Sequence[Collection[str]]) -> Roles:
        """By the first field that pairs most clips with one of the other file's ways to name them.

        If both state file names, those decide. Row numbers count only if one has nothing better.
        """
        if len(ours := self.name_fields()) < 2 or not theirs:
            return self
        own, other = [*map(_strength, ours.values())], [*map(_strength, theirs)]
        needed = min(2 if 2 in side else side[0] for side in (own, other))
        enough = min(len(ours[self.name]), len(theirs[0])) / 2
        for their_names, their_strength in zip(theirs, other, strict=True):
            for (heading, names), strength in zip(ours.items(), own, strict=True):
                is_barred = needed and (_count_rows(names) or _count_rows(their_names))
                if (
                    max(strength, their_strength) >= needed
                    and not is_barred
                    and len(match_names(names, their_names)) > enough
                ):
                    return replace(self, name=heading)
        return replace(self, name=next(h for h, n in zip(ours, own, strict=True) if n >= needed))

    def clip_field(self) -> str | None:
        """If the names differ between the rows of one recording, the field that names that."""
        for heading in list(self.name_fields())[1:]:
            is_video = heading_key(heading or "") in ("youtubeid", "ytid")
            cells = self.table.columns[heading or ""]
            if self.name and (is_video or heading == UNNUMBERED or cells.kind is Kind.FILE_NAMES):
                count = len(self.table.columns[self.name].names)
                if 1 < len(cells.names) < count and all(
                    isinstance(c, str | list) and c for c in cells
                ):
                    names, clips = (clip_names(self.table, h)[0] for h in (self.name, heading))
                    if (
                        len(set(clips))
                        < len(set(names))
                        == len(set(zip(names, clips, strict=True)))
                    ):
                        return heading
        return None

    def _caption_fields(self) -> CaptionFields:
        clips = self.table.columns[self.name].names if self.name else self.table.places
        return CaptionFields(self.layout, self.name, len(clips))

    def with_captions(self, truth: Callable[[], References] | None) -> Roles:
        """With predictions and any references beside them. Without `truth`, references alone."""
        fields, caption = self._caption_fields(), None
        if self.given.caption_field is not None:
            caption = fields.only(self._named(self.given.caption_field))
        elif truth:
            caption = fields.prediction(truth)
        named = dict.fromkeys(h for one in self.given.reference_field for h in self._named(one))
        references = list(named) or fields.references(caption)
        return replace(
            self, caption=caption, references=references, needs_truth=bool(fields.copies)
        )

    def _named(self, name: str) -> list[str]:
        """The start of a nested heading stands for the captions below it."""
        named = headings_named(self.table.columns, name)
        return [h for h in named if ends_in_caption_word(h) and "tokens" not in h] or named

    def say(self, captions: Mapping[str, str]) -> None:
        """What was read, unless standard headings or the user left no choice."""
        roles = {"names": [self.name], "captions": [self.caption], "references": self.references}
        chosen = [h for h in (self.caption, *self.references) if h]
        is_given = self.given.caption_field if self.caption else self.given.reference_field
        rivals = [] if is_given else self._caption_fields().rivals(chosen, self.caption)
        standard = {h for h in self.table.columns if standard_role(h) and not re.search(r"\.\D", h)}
        is_plain = is_given or {h for h in standard if role(h) is not Role.NAME} == set(chosen)
        is_usual = self.name in (None, KEY, *standard.intersection(_likely_names(self.table)[:1]))
        if is_plain and (is_usual or self.given.name_field) and not rivals:
            return

        def listed(headings: Sequence[str | None]) -> str:
            shown = (repr(h) if self.table.has_header else f"column {h}" for h in headings if h)
            return ", ".join(shown).replace(repr(KEY), "the keys")

        read = "; ".join(f"{what} from {listed(hs)}" for what, hs in roles.items() if listed(hs))
        clip, text = next(iter(captions.items()))
        note = (
            f"read {counted(len(captions), 'clip')}, with {read}. One is {clip!r}: {text[:80]!r}."
        )
        if rivals:
            flag = flag_for(Role.PREDICTION if self.caption else Role.REFERENCE)
            note += f" If those under {listed(rivals)} are meant, say so with {flag}."
        log.log(logging.WARNING if rivals else logging.INFO, "%s: %s", self.table.source, note)


def _likely_names(table: Table) -> list[str]:
    """The fields that look like the clips' names, best first."""
    ranks = {}
    for index, (heading, cells) in enumerate(table.columns.items()):
        said = role(heading)
        if said is Role.PREDICTION or standard_role(heading) not in (None, Role.NAME):
            continue
        # `audio` may hold the samples themselves, as numbers or in base64.
        if not cells.names or len(cells.names[0]) > _LONGEST_PATH:
            continue
        is_hinted = said is Role.NAME or not (index or table.has_header)
        if heading == KEY:  # pandas' index numbers the rows.
            rank = 3 if cells.kind is Kind.NUMBERS else 0
        elif standard_role(heading) or cells.kind is Kind.FILE_NAMES:
            rank = 1 if standard_role(heading) else 2
        elif len(table.columns) == 1 or len(cells.names) <= len(cells) / (10 if is_hinted else 2):
            continue
        # Row numbers would pair two files by their order, and pass that off as a match.
        elif is_hinted and cells.words < 5 and not (table.has_header and _count_rows(cells.names)):
            rank = 4
        # Clotho's names, without their extension, read like short sentences.
        elif not said and (
            cells.kind is Kind.WORDS
            or (
                not index
                and 0 < cells.words < 5
                and sum(c.words > 0 for c in table.columns.values()) > 1
            )
        ):
            rank = 5
        else:
            continue
        leaf = heading_key(heading.rpartition(".")[2])
        is_rare = len(cells.names) <= max(1, len(cells) / 100)  # As a model's name is.
        ranks[heading] = (is_rare, rank, (*NAME_KEYS, leaf).index(leaf), cells.kind is Kind.NUMBERS)
    return sorted(ranks, key=ranks.__getitem__)


def _with_unnumbered(table: Table, heading: str) -> Table:
    cells, numbers = table.columns[heading], defaultdict(list)
    if len(cells.names) < len(cells) or not all(map(_NUMBERED.fullmatch, cells.names)):
        return table
    found = list(filter(None, map(_NUMBERED.fullmatch, cells.names)))
    for match in found:
        numbers[match[1]].append(match[2])
    if not all(1 < len(own) <= 10 and _count_rows(own) for own in numbers.values()):
        return table
    return replace(table, columns={**table.columns, UNNUMBERED: Column(m[1] for m in found)})


def _count_rows(names: Collection[str]) -> bool:
    if not all(name.removeprefix("row ").isdecimal() for name in names):
        return False
    numbers = {name.removeprefix("row ") for name in names}
    return any(numbers == set(map(str, range(first, first + len(names)))) for first in (0, 1))


def _strength(names: Collection[str]) -> int:
    """Of file names 2, of numbers 0, and of other text 1."""
    kind = Column([min(names), max(names)] if names else []).kind
    return (
        2 if kind is Kind.FILE_NAMES else int(kind is not Kind.NUMBERS and not _count_rows(names))
    )
