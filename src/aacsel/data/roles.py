"""The roles of a table's fields: which name the clips, and which hold their captions."""

from __future__ import annotations

import logging
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import product

from aacsel.api import AacselError
from aacsel.data.caption_fields import CaptionFields, References, flag_for
from aacsel.data.fields import FieldNames, headings_named
from aacsel.data.headings import KEY, NAME_KEYS, Role, headed, heading_key, role, standard_role
from aacsel.data.matching import match_names
from aacsel.data.repeats import count_rows, unnumbered
from aacsel.data.rows import START_KEYS, clip_names
from aacsel.data.tables import Table
from aacsel.data.texts import Column, Kind, name_in
from aacsel.support.settings import counted

log = logging.getLogger(__name__)

UNNUMBERED = "names without their numbers"
"""A field that is added where the names count each clip's rows: dog#0, dog#1."""
_RECORDING = re.compile(r"(?i)(youtube|yt|video|audio|clip).?id$")
_LONGEST_PATH, _ONLY_IF_PAIRED = 4096, 8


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
        likely = (h for h, rank in _name_ranks(table).items() if rank < _ONLY_IF_PAIRED)
        name = next(iter(named or likely), None)
        own = table if named else _with_unnumbered(table, name) if name else _in_order(table)
        return cls(own, given, layout or table, name)

    def name_fields(self) -> dict[str | None, list[str]]:
        """Its own, then those that the other file could show to be names, such as titles."""
        columns = self.table.columns
        own = columns[self.name].names if self.name else clip_names(self.table, None)[0]
        others = () if self.given.name_field else _name_ranks(self.table)
        varied = (h for h in others if len(columns[h].names) > max(1, len(columns[h]) / 10))
        return {self.name: own} | {heading: columns[heading].names for heading in varied}

    def with_names_from(self, theirs: Sequence[Collection[str]]) -> Roles:
        """By the first field that pairs most clips with one of the other file's ways to name them.

        If both state file names, those decide. Row numbers count only if one has nothing better.
        """
        if not theirs or len(ours := self.name_fields()) < 2:
            return self
        strengths = [[*map(_strength, side)] for side in (ours.values(), theirs)]
        needed = min(2 if 2 in side else side[0] for side in strengths)
        enough = min(len(ours[self.name]), len(theirs[0])) / 2
        for other, heading in product(theirs, ours):
            pair = (ours[heading], other)
            is_strong = max(map(_strength, pair)) >= needed
            is_counted = needed and any(map(count_rows, pair))
            if is_strong and not is_counted and len(match_names(*pair)) > enough:
                return replace(self, name=heading)
        return replace(self, name=next(h for h in ours if _strength(ours[h]) >= needed))

    def clip_field(self) -> str | None:
        """If the names differ between the rows of one recording, the field that names that."""
        if self.name is None or self.given.name_field:
            return None
        columns, count = self.table.columns, len(self.table.columns[self.name].names)
        others = [h for h in columns if standard_role(h) in (None, Role.NAME)]
        files = [heading for heading in others if columns[heading].kind is Kind.FILE_NAMES]
        # Rows with files of their own are parts of a recording, unless their starts say otherwise.
        if any(len(columns[h].names) >= count for h in files) and not headed(columns, *START_KEYS):
            return None
        for heading in (*files, *filter(_RECORDING.search, others)):
            if 1 < len(columns[heading].names) < count and all(map(name_in, columns[heading])):
                names, clips = (clip_names(self.table, h)[0] for h in (self.name, heading))
                if len(set(clips)) < len(set(names)) == len(set(zip(names, clips, strict=True))):
                    return heading
        return None

    def _caption_fields(self) -> CaptionFields:
        clips = self.table.columns[self.name].names if self.name else self.table.places
        return CaptionFields(self.layout, self.name, len(clips))

    def with_captions(self, truth: Callable[[], References] | None) -> Roles:
        """With predictions and any references beside them. Without `truth`, references alone."""
        fields, caption = self._caption_fields(), None
        if self.given.caption_field is not None:
            caption = fields.only(fields.named([self.given.caption_field]))
        elif truth:
            caption = fields.prediction(truth)
        references = fields.named(self.given.reference_field) or fields.references(caption)
        return replace(
            self, caption=caption, references=references, needs_truth=bool(fields.copies)
        )

    def say(self, captions: Mapping[str, str]) -> None:
        """What was read, unless standard headings or the user left no choice."""
        roles = {"names": [self.name], "captions": [self.caption], "references": self.references}
        chosen = [h for h in (self.caption, *self.references) if h]
        is_given = self.given.caption_field if self.caption else self.given.reference_field
        rivals = [] if is_given else self._caption_fields().rivals(chosen, self.caption)
        standard = {h for h in self.table.columns if standard_role(h) and not re.search(r"\.\D", h)}
        is_plain = is_given or {h for h in standard if role(h) is not Role.NAME} == set(chosen)
        is_usual = self.name in (None, KEY, headed(standard, *NAME_KEYS))
        if is_plain and (is_usual or self.given.name_field) and not rivals:
            return

        def listed(headings: Sequence[str | None]) -> str:
            shown = (repr(h) if self.table.has_header else f"column {h}" for h in headings if h)
            return ", ".join(shown).replace(repr(KEY), "the keys")

        read = "; ".join(f"{what} from {listed(hs)}" for what, hs in roles.items() if listed(hs))
        clip, text = next(iter(captions.items()))
        note = f"read {counted(len(captions), 'clip')}, with {read}. One is {clip!r}: {text!r:.82}."
        if rivals:
            flag = flag_for(Role.PREDICTION if self.caption else Role.REFERENCE)
            note += f" If those under {listed(rivals)} are meant, say so with {flag}."
        log.log(logging.WARNING if rivals else logging.INFO, "%s: %s", self.table.source, note)


def _name_ranks(table: Table) -> dict[str, int]:
    """The fields that could be the clips' names, with their ranks and the best first."""
    ranks = {}
    for heading, cells in table.columns.items():
        # `audio` may hold the samples themselves, as numbers or in base64.
        is_short = cells.names and len(cells.names[0]) <= _LONGEST_PATH
        if is_short and (rank := _as_name(table, heading)):
            leaf = heading_key(heading.rpartition(".")[2])
            is_rare = len(cells.names) <= max(1, len(cells) / 100)  # As a model's name is.
            ranks[heading] = (is_rare, rank, (*NAME_KEYS, leaf).index(leaf))
    return {heading: ranks[heading][1] for heading in sorted(ranks, key=ranks.__getitem__)}


def _as_name(table: Table, heading: str) -> int | None:
    cells, said = table.columns[heading], role(heading)
    if said is Role.PREDICTION or standard_role(heading) not in (None, Role.NAME):
        return None
    if heading == KEY:  # pandas' index numbers the rows.
        return 4 if cells.kind is Kind.NUMBERS else 1
    if heading == "id" and count_rows(cells.names):
        return 4
    if standard_role(heading) or cells.kind is Kind.FILE_NAMES:
        return 2 if standard_role(heading) else 3
    # Row numbers would pair two files by their order, and pass that off as a match.
    if len(table.columns) == 1 or (table.has_header and count_rows(cells.names)):
        return None
    is_first, few = heading == next(iter(table.columns)), max(len(cells) / 10, len(cells) > 1)
    is_headed = said is Role.NAME or (is_first and not table.has_header)
    if cells.words < 5 and is_headed and len(cells.names) > few:
        return 5 + (cells.kind is Kind.NUMBERS)
    # Clotho's names, without their extension, read like short sentences.
    sentences = (other.words > 0 for other in table.columns.values())
    is_title = is_first and 0 < cells.words < 5 and sum(sentences) > 1
    if not said and (cells.kind is Kind.WORDS or is_title) and len(cells.names) > len(cells) / 2:
        return 7
    return _ONLY_IF_PAIRED if said in (None, Role.NAME) or cells.kind is Kind.WORDS else None


def _in_order(table: Table) -> Table:
    """Rows without names go by their numbers, since several processes write them in any order."""
    for heading, cells in table.columns.items():
        is_index = re.search("(?i)(id|idx|index)$", heading) and len(cells.names) == len(cells)
        if is_index and count_rows(cells.names):
            rows = sorted(range(len(cells)), key=lambda i: int(cells.names[i]))
            columns = {h: Column(own[row] for row in rows) for h, own in table.columns.items()}
            return replace(table, columns=columns, places=[table.places[row] for row in rows])
    return table


def _with_unnumbered(table: Table, heading: str) -> Table:
    cells = table.columns[heading]
    clips = len(cells.names) == len(cells) and unnumbered(cells.names)
    return replace(table, columns={**table.columns, UNNUMBERED: Column(clips)}) if clips else table


def _strength(names: Collection[str]) -> int:
    """Of file names 2, of numbers 0, and of other text 1."""
    kind = Column([min(names, default=""), max(names, default="")]).kind
    return 0 if kind is Kind.NUMBERS or count_rows(names) else 1 + (kind is Kind.FILE_NAMES)
