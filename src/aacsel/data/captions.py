"""Read and write predictions and references."""

from __future__ import annotations

import json
import logging
import re
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from itertools import islice
from pathlib import Path
from typing import Any

from aacsel.api import AacselError, Clip
from aacsel.data.caption_fields import References as References
from aacsel.data.caption_fields import are_references
from aacsel.data.fields import INFERRED, FieldNames
from aacsel.data.folders import folded, stem
from aacsel.data.headings import KEY, Role, headed, heading_key, role, standard_role
from aacsel.data.json_layouts import PREDICTIONS_FORMAT
from aacsel.data.layouts import read_table
from aacsel.data.matching import Starts, align, match_names
from aacsel.data.provenance import Captions as Captions
from aacsel.data.provenance import Origin as Origin
from aacsel.data.provenance import rounded
from aacsel.data.roles import UNNUMBERED, Roles
from aacsel.data.rows import MAX_LIST_LENGTH as MAX_LIST_LENGTH
from aacsel.data.rows import clip_names, lists_of, references_of
from aacsel.data.subtitles import is_subtitle_file, subtitle_text
from aacsel.data.tables import Table, csv_text
from aacsel.data.texts import Column, Kind, items_in, name_in
from aacsel.support.files import write_text
from aacsel.support.settings import counted
from aacsel.support.spelling import setting

log = logging.getLogger(__name__)

_AUDIO_KEYS = (
    *("audiofilepath", "audiopath", "filepath", "wavpath"),
    *("audio", "wav", "path", "location"),
)
_SITES = {"origin": "", "youtubeid": "youtube:", "ytid": "youtube:", "freesoundid": "freesound:"}
_ORIGIN = re.compile(r"(freesound:\d+|(?!freesound:)\w+:[\w-]+)(?:\.0)?")

CaptionSource = str | Path | Mapping[str, Any]
"""A file, or a mapping from clip name to its caption or captions."""


@dataclass(frozen=True)
class Predictions:
    source: str
    captions: Mapping[str, str]
    references: References = field(default_factory=dict)
    """Those that the file holds beside its predictions."""
    named: bool = True
    """False where the file has no clip names, and rows are numbered instead."""
    about: Mapping[str, Any] = field(default_factory=dict)
    """A JSON file's other top-level keys, such as `rl`."""
    n_best: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """If the file has n-best lists or samples: every clip's captions, its own first."""
    log_probs: Mapping[str, Sequence[float]] = field(default_factory=dict)
    """Parallel to `lists`, with NaN where one is unknown. Empty if the file has none."""
    fields: FieldNames = INFERRED
    """With these it is read in the same way without the references."""
    starts: Starts = field(default_factory=dict)
    unmarked: str | None = None
    """The field that was read, if neither the user nor its heading says it holds predictions."""
    roles: Roles | None = field(default=None, repr=False, compare=False)
    """Kept until it is paired, since the other file may show that other fields are meant."""

    @property
    def lists(self) -> Mapping[str, Sequence[str]]:
        return self.n_best or {clip: (text,) for clip, text in self.captions.items()}

    def possible_names(self) -> list[Collection[str]]:
        """Its clips' names, then what its other fields call them."""
        return [self.captions, *(list(self.roles.name_fields().values())[1:] if self.roles else ())]

    def aligned(
        self,
        clips: Collection[str],
        *,
        other: str,
        overlap: bool = False,
        references: References | None = None,
        starts: Starts | None = None,
    ) -> Predictions:
        """Under the names in `clips`, which are `other`'s. With `overlap`, it may lack some."""
        file = self._paired(clips, references or {})
        if file.named or ("row 1" in clips and file.references):
            own, both = {name: name for name in file.captions}, (file.starts, starts or {})
            names = align(own, clips, source=self.source, other=other, overlap=overlap, starts=both)
            found = file.renamed(names)
        else:
            found = file._by_order(clips, other)
        if file.unmarked and references and are_references(found.captions, references):
            raise AacselError(
                f"{self.source}: {file.unmarked!r} repeats the references, and no other field "
                "holds predictions. If the run failed, caption its clips again. If these are its "
                f"predictions, say so with {setting('caption_field', file.unmarked)}."
            )
        return found

    def _paired(self, clips: Collection[str], references: References) -> Predictions:
        """Read again, if the other file's names or references change the choice of fields."""
        if (roles := self.roles) is None:
            return self
        roles = roles.with_names_from([clips])
        if references or roles.caption in (None, roles.name):
            roles = roles.with_captions(lambda: references)
        return self if roles == self.roles else _predictions(roles)

    def by_clip(self, aliases: Mapping[str, str]) -> Predictions:
        """Once for each clip, if it has a prediction for each of a clip's references."""
        file = self._paired(aliases, {}) if aliases else self
        own = {name: alias for alias, name in match_names(file.captions, aliases).items()}
        first: dict[str, str] = {}
        for name, caption in file.captions.items() if own else ():
            kept = first.setdefault(aliases[own[name]] if name in own else name, name)
            if file.captions[kept] != caption:
                raise AacselError(
                    f"{self.source}: {kept!r} and {name!r} are references of one clip, but have "
                    f"different captions. Keep one, or choose names with {setting('name_field')}."
                )
        return file.renamed(first) if own else self

    def _by_order(self, clips: Collection[str], other: str) -> Predictions:
        problem = f"{self.source}: has no clip names, so its rows cannot be matched with {other}"
        if self.references:
            raise AacselError(f"{problem}. Add a file_name column, or leave out {setting('refs')}.")
        # A name of plain words cannot be told from the caption in its line.
        lines = list(map(folded, islice(self.captions.values(), 100)))
        names = (folded(stem(clip)) for clip in clips)
        found = (any(t.startswith(name) or t.endswith(name) for t in lines) for name in names)
        if sum(found) > len(lines) / 2:
            raise AacselError(f"{problem}. If its lines hold names, put a tab after each.")
        rows = list(self.captions)
        if len(rows) != len(clips):  # Empty lines may only have spaced the captions out.
            rows = [row for row in rows if self.captions[row]]
        if len(rows) != len(clips):
            raise AacselError(
                f"{problem}: it has {counted(len(rows), 'caption')} for "
                f"{counted(len(clips), 'clip')}. Add a file_name column."
            )
        log.warning(
            "%s: has no clip names, so its captions were paired with %s by their order, such as %r "
            "with %r.",
            *(self.source, other, self.captions[rows[-1]][:80], list(clips)[-1]),
        )
        return replace(self.renamed(dict(zip(clips, rows, strict=True))), named=True)

    def renamed(self, names: Mapping[str, str]) -> Predictions:
        """Only these clips, in this order. `names` gives each new name's old one."""

        def moved(values: Mapping[str, Any]) -> dict[str, Any]:
            return {new: values[old] for new, old in names.items() if old in values}

        return replace(
            self,
            captions=moved(self.captions),
            references=moved(self.references),
            n_best=moved(self.n_best),
            log_probs=moved(self.log_probs),
            starts=moved(self.starts),
            roles=None,
        )


def usually_named(files: Sequence[Predictions]) -> Predictions:
    """The first that names its clips as most do, so that one careless file spoils no submission."""
    spellings = Counter(frozenset(file.captions) for file in files)
    return max(files, key=lambda file: spellings[frozenset(file.captions)])


def every_clip(files: Sequence[Predictions]) -> References:
    """The clips that any of the files has, named as in the longest, with their references."""
    clips: dict[str, Sequence[str]] = {}
    for file in sorted(files, key=lambda file: -len(file.captions)):
        known = set(match_names(file.captions, clips).values())
        clips |= {c: file.references.get(c, ()) for c in file.captions if c not in known}
    return clips


def read_predictions(source: CaptionSource | Table, fields: FieldNames = INFERRED) -> Predictions:
    return read_together([source], fields)[0]


def read_together(
    sources: Sequence[CaptionSource | Table],
    fields: FieldNames = INFERRED,
    truth: Callable[[], References] = dict,
) -> list[Predictions]:
    """Files with the same headings are read by the same fields, so a failed run is seen as one.

    `truth` gives the references. It is called only if a file has fields to choose between.
    """
    tables = [read_table(source, fields) for source in sources]
    layouts: dict[frozenset[str], dict[str, Column]] = {}
    for table in tables:
        joined = layouts.setdefault(frozenset(table.columns), {h: Column() for h in table.columns})
        for heading, cells in table.columns.items():
            joined[heading] += cells
    found = []
    for table in tables:
        layout = replace(table, columns=layouts[frozenset(table.columns)]) if tables[1:] else table
        roles = Roles.of(table, fields.within(table), layout)
        found.append(roles := _one_name_per_clip(roles.with_captions(truth)))
        if fields.caption_field != roles.given.caption_field:
            # A file with standard headings may stand beside others that need the flag.
            if len(table.columns) > 2 and standard_role(roles.caption or "") is not Role.PREDICTION:
                FieldNames(caption_field=fields.caption_field).require_in([table])
            log.info(
                "%s: has no %r, so %r was read.", table.source, fields.caption_field, roles.caption
            )
    return list(map(_predictions, found))


def _one_name_per_clip(roles: Roles) -> Roles:
    """A file may have a row, with a name of its own, for each reference."""
    if (heading := roles.clip_field()) is None:
        return roles
    clips, texts = clip_names(roles.table, heading)[0], roles.table.columns[roles.caption or ""]
    agree = len(set(zip(clips, map(str, texts), strict=True))) == len(set(clips))
    return replace(roles, name=heading) if agree or roles.references else roles


def _predictions(roles: Roles) -> Predictions:
    table, heading = roles.table, roles.caption or ""
    names, starts = clip_names(table, roles.name)
    lists, log_probs = lists_of(table, names, heading)
    captions = {clip: texts[0] for clip, texts in lists.items()}
    references = {c: own for c, own in references_of(table, names, roles.references).items() if own}
    roles.say(captions)
    n_best = lists if max(map(len, lists.values())) > 1 else {}
    fields = replace(roles.given, caption_field=roles.caption) if roles.needs_truth else roles.given
    is_bare = not table.has_header or [*table.columns] == [KEY, heading] or "format" in table.about
    is_marked = is_bare or roles.given.caption_field or role(heading) is Role.PREDICTION
    return Predictions(
        *(table.source, captions, references, roles.name is not None, table.about, n_best),
        *(log_probs, fields, starts, None if is_marked else heading, roles),
    )


@dataclass(frozen=True)
class ReferenceFile:
    references: dict[str, tuple[str, ...]]
    fields: FieldNames
    """With these it is read in the same way without the predictions, as a project reads it."""
    table: Table
    name_field: str
    names: Sequence[str]
    """Each row's clip."""
    starts: Starts
    aliases: Mapping[str, str]
    """If the predictions have a name for each reference: the clip of each."""

    def clips(self) -> list[Clip]:
        """With their references, and the tags of all their rows."""
        tags: dict[str, tuple[str, ...]] = {}
        if heading := headed(self.table.columns, "tags", "labels", "keywords"):
            for name, cell in zip(self.names, self.table.columns[heading], strict=True):
                tags[name] = tuple(dict.fromkeys(tags.get(name, ()) + _tags(cell)))
        return [Clip(n, None, texts, tags.get(n, ())) for n, texts in self.references.items()]


def reference_texts(source: CaptionSource, fields: FieldNames) -> References:
    """Row by row, and without a note. Empty if they cannot be read, which is reported later."""
    try:
        table = read_table(source, fields)
        fields = replace(fields.within(table), caption_field=None)
        headings = Roles.of(table, fields).with_captions(None).references
        return references_of(table, clip_names(table, None)[0], headings)
    except AacselError:
        return {}


def read_references(
    source: CaptionSource | Table, fields: FieldNames = INFERRED
) -> dict[str, tuple[str, ...]]:
    return read_reference_file(source, fields).references


def read_reference_file(
    source: CaptionSource | Table,
    fields: FieldNames = INFERRED,
    others: Sequence[Collection[str]] = (),
) -> ReferenceFile:
    """`others` are the ways in which the predictions name their clips."""
    table = read_table(source, fields)
    fields = FieldNames(fields.within(table).name_field, None, fields.reference_field)
    usual = Roles.of(table, fields)
    roles = usual.with_names_from(others).with_captions(None)
    if roles.name is None and not any("row 1" in names for names in others):
        fix = f"Add a file_name column, or name their field with {setting('name_field')}."
        raise AacselError(f"{table.source}: has no clip names. {fix}")
    (names, starts), aliases = clip_names(table := roles.table, roles.name), {}
    if heading := roles.clip_field():
        # Its references are named one by one. A clip goes by one name that the predictions use.
        used = max((match_names(other, set(names)) for other in others), key=len, default={})
        rows = list(zip(names, clip_names(table, heading)[0], strict=True))
        chosen = {clip: name for name, clip in sorted(rows, reverse=True) if name in used}
        aliases = {name: chosen.get(clip, clip) for name, clip in rows}
        names = [aliases[name] for name in names]
        roles = roles if used else replace(roles, name=heading)
    elif roles.name not in (usual.name, UNNUMBERED):
        fields = replace(fields, name_field=roles.name)
    references = references_of(table, names, roles.references)
    roles.say({clip: "".join(texts[:1]) for clip, texts in references.items()})
    return ReferenceFile(references, fields, table, roles.name or "", names, starts, aliases)


def read_clips(source: CaptionSource, fields: FieldNames = INFERRED) -> list[Clip]:
    """Each clip's reference captions and tags, with its path as written, if it has one."""
    file = read_reference_file(source, fields)
    columns, own = file.table.columns, file.table.columns[file.name_field]
    files = (h for h in columns if h != KEY and columns[h].kind is Kind.FILE_NAMES)
    audio = headed(columns, *_AUDIO_KEYS) or next(files, file.name_field)
    site = headed(columns, *_SITES)
    paths, origins = {}, {}
    for row, name in enumerate(file.names):
        path = (name_in(columns[audio][row]) or "").strip()
        # Two parts of one recording, which have longer names, would share its file.
        if path and audio != file.name_field and name == name_in(own[row]):
            paths[name] = Path(path)
        cell = (name_in(columns[site][row]) or "").strip() if site else ""
        if site and (match := _ORIGIN.fullmatch(_SITES[heading_key(site)] + cell)):
            origins[name] = match[1]
    return [replace(c, audio=paths.get(c.name), origin=origins.get(c.name)) for c in file.clips()]


def _tags(cell: Any) -> tuple[str, ...]:
    tags = (tag.strip() for item in items_in(cell) for tag in str(item).split(";"))
    return tuple(filter(None, tags))


def predictions_text(captions: Mapping[str, str], *, as_json: bool, **about: object) -> str:
    """aacsel's JSON with the keys of `about`, or the DCASE submission CSV.

    The JSON keeps all that `Captions` has. The CSV keeps all but the provenance.
    """
    whole = Captions.of(captions)
    if as_json:
        origins = {clip: asdict(origin) for clip, origin in whole.provenance.items()}
        beside: dict[str, Mapping[str, object]] = {
            "n_best": whole.n_best,
            "log_probs": {clip: [*map(rounded, own)] for clip, own in whole.log_probs.items()},
            "windows": {clip: asdict(window) for clip, window in whole.windows.items()},
            "provenance": origins,
        }
        document = {"format": PREDICTIONS_FORMAT, **about, "captions": dict(captions)}
        document |= {key: values for key, values in beside.items() if values}
        return json.dumps(document, indent=1, ensure_ascii=False) + "\n"
    rows = [row | {"caption_predicted": _cell(row["caption_predicted"])} for row in whole.rows()]
    header = tuple(rows[0]) if rows else ("file_name", "caption_predicted")
    return csv_text([header, *(tuple(row.values()) for row in rows)])


def _cell(caption: str) -> str:
    """A leading space keeps a spreadsheet from running a caption, and no scorer sees it."""
    return re.sub(r"^(?=[-+=@])", " ", " ".join(caption.split()))


def write_predictions(path: str | Path, captions: Mapping[str, str], **about: object) -> None:
    """Write JSON or subtitles if the name ends as theirs do, else the DCASE submission CSV."""
    if is_subtitle_file(path):
        text = subtitle_text(Captions.of(captions), path)
    else:
        text = predictions_text(captions, as_json=Path(path).suffix.lower() == ".json", **about)
    write_text(Path(path), text)


def write_references(path: Path, references: References) -> None:
    """Write Clotho's layout."""
    most = max(map(len, references.values()))
    header = ("file_name", *(f"caption_{i + 1}" for i in range(most)))
    write_text(path, csv_text([header, *((name, *texts) for name, texts in references.items())]))
