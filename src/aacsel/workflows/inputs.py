"""Caption files as `score`, `select` and `combine` take them: named, and on the same clips."""

from __future__ import annotations

import logging
import os
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import cache
from operator import and_, or_
from pathlib import Path
from typing import TYPE_CHECKING

from aacsel.api import AacselError, Clip
from aacsel.data.captions import (
    CaptionSource,
    Predictions,
    References,
    read_reference_file,
    read_together,
    reference_texts,
)
from aacsel.data.fields import INFERRED, FieldNames
from aacsel.data.layouts import read_table
from aacsel.data.matching import Starts, mostly_match
from aacsel.data.repeats import clips_of_rows
from aacsel.data.split import VALIDATION, Split
from aacsel.project_file import project_path
from aacsel.scoring.given import is_coco_results, listed, plain_captions, require_source
from aacsel.scoring.sanity import agreeing_references, warn_of_likely_mistakes
from aacsel.support.files import STANDARD_STREAM
from aacsel.support.settings import counted
from aacsel.support.spelling import setting

if TYPE_CHECKING:
    from aacsel.data.sources import DataSource
    from aacsel.data.tables import Table

log = logging.getLogger(__name__)

Systems = CaptionSource | Sequence[CaptionSource] | Mapping[str, CaptionSource]
"""One system, a list of them, or a mapping by name. Each is a file, or its captions by clip."""
CAPTION_SUFFIXES = (".csv", ".tsv", ".txt", ".json", ".jsonl", ".xlsx", ".parquet", ".pq")
_LIKE_A_PATH = re.compile(r"\S*\w\.\w+|\S*[/\\]\S+")


def _is_one_system(systems: Systems) -> bool:
    if not isinstance(systems, Mapping):
        return isinstance(systems, str | Path)
    values = [value for value in systems.values() if isinstance(value, str)]
    if len(values) < len(systems) or any(v.lower().endswith(CAPTION_SUFFIXES) for v in values):
        return False
    # A one-word caption may be a file's name by chance, but not all of them.
    files = [os.path.isfile(value) for value in values]  # noqa: PTH113 (Path's raises if too long)
    like_paths = [bool(_LIKE_A_PATH.fullmatch(value)) for value in values]
    return not (all(map(or_, files, like_paths)) or any(map(and_, files, like_paths)))


def are_named(systems: Systems) -> bool:
    is_mapping = isinstance(systems, Mapping) and not is_coco_results(systems)
    return is_mapping and not _is_one_system(systems)


def reusable(systems: Systems | None) -> Systems:
    """A generator or an array as a list, so that the guard on outputs sees its files too."""
    if isinstance(systems, str | os.PathLike | Mapping):
        return systems
    return [] if systems is None else listed(systems, "systems")


def read_systems(
    systems: Systems, fields: FieldNames = INFERRED, refs: CaptionSource | None = None
) -> dict[str, Predictions]:
    """Each of `fields` is read in the files that have it, and some file, or `refs`, must."""
    if not (systems := reusable(systems)):
        raise AacselError("No caption file is given.")
    if isinstance(systems, Mapping) and is_coco_results(systems):
        systems = [plain_captions(systems, "systems")]
    if isinstance(systems, Mapping) and not _is_one_system(systems):
        return dict(zip(systems, _read(list(systems.values()), fields, refs), strict=True))
    paths = [systems] if isinstance(systems, str | Path | Mapping) else list(systems)
    found = _read(paths, fields, refs)
    spellings = [_names(path, predictions) for path, predictions in zip(paths, found, strict=True)]
    uses = Counter(name for names in spellings for name in set(names))
    named = {}
    for number, (names, predictions) in enumerate(zip(spellings, found, strict=True), 1):
        named[next((n for n in names if uses[n] == 1), f"{names[0]} ({number})")] = predictions
    return named


def _read(
    sources: Sequence[CaptionSource], fields: FieldNames, refs: CaptionSource | None
) -> list[Predictions]:
    for source in sources:
        require_source(source, "systems")
    if refs is not None:
        require_source(refs, "refs")
    tables = [read_table(source, fields) for source in sources]
    FieldNames(fields.name_field if refs is None else None, fields.caption_field).require_in(tables)

    def truth() -> References:
        # A pipe can be read only once. Its references are looked at when the files are paired.
        if isinstance(refs, Mapping) or (refs and os.path.isfile(refs)):  # noqa: PTH113
            return reference_texts(refs, fields)
        return {}

    return read_together(tables, fields.for_predictions(refs), cache(truth))


def _names(source: CaptionSource, predictions: Predictions) -> list[str]:
    """What a system could be called, shortest first."""
    if isinstance(source, Mapping):
        return ["system"]
    path = Path(source)
    if path == STANDARD_STREAM:
        return ["stdin"]
    model = predictions.about.get("model")
    own = [model] if isinstance(model, str) and model and path.stem.startswith("preds") else []
    return [*own, path.stem, f"{path.resolve().parent.name}/{path.stem}", str(path)]


def _own_references(
    files: Sequence[Predictions], config: str | Path | None, fields: FieldNames
) -> Sequence[Clip]:
    """From the files themselves, else from the configuration."""
    wanted = fields.reference_field
    holders = [file for file in files if file.references and file.fields.reference_field == wanted]
    if not holders:
        if not project_path(config).is_file():
            FieldNames(reference_field=wanted).require_in(_tables(files))
        return _configured_references(files[0], config, fields)
    first = holders[0]
    for other in holders[1:]:
        for clip, same in agreeing_references(first.references, other.references).items():
            if not same:
                raise AacselError(
                    f"{first.source} and {other.source} hold different references for {clip!r}, "
                    f"so their scores do not compare. Pass one set for all with {setting('refs')}."
                )
    return Split.of(VALIDATION, first.references).clips


def _tables(files: Sequence[Predictions]) -> list[Table]:
    return [file.roles.table for file in files if file.roles]


def read_data(source: DataSource, fields: FieldNames, file: Predictions | None) -> list[Clip]:
    """A project's clips. A manifest gets a command's `fields`, and names that match `file`'s."""
    if source.reader != "manifest" or source.path is None:
        return source.read()
    own = FieldNames(source.options.name_field, None, source.options.reference_field)
    fields = replace(fields, caption_field=None).over(own)

    def read(fields: FieldNames) -> list[Clip]:
        return replace(source, options=replace(source.options, **fields.to_table())).read()

    clips = read(fields)
    if file is None or mostly_match(file.captions, [clip.name for clip in clips]):
        return clips
    matching = read_reference_file(source.path, fields, file.possible_names()).fields
    return clips if matching.name_field in (None, fields.name_field) else read(matching)


def _configured_references(
    system: Predictions, config: str | Path | None, fields: FieldNames
) -> list[Clip]:
    from aacsel.project import load_project  # Slow to import.

    advice = f"{system.source} holds no references. Pass them with {setting('refs')}"
    project = load_project(config, without=advice)
    lists = (entry.splits_of(system.source) for entry in project.models.values())
    own = [split for splits in lists for split in splits if split in project.data]
    fitting = []
    for split in own[:1] or project.data:
        clips = [clip for clip in read_data(project.data[split], fields, system) if clip.captions]
        names = [clip.name for clip in clips]
        if clips and (own or any(mostly_match(ours, names) for ours in system.possible_names())):
            fitting.append(clips)
    if len(fitting) != 1:
        cause = "both splits have its clips" if fitting else "no split has references for its clips"
        raise AacselError(f"{advice}: in {project.path}, {cause}.")
    return fitting[0]


def on_same_clips(
    systems: Mapping[str, Predictions],
    clips: Collection[str],
    *,
    other: str,
    overlap: bool,
    partial: bool = False,
    references: References | None = None,
    starts: Starts | None = None,
) -> tuple[dict[str, Predictions], list[str]]:
    """Each system under the names in `clips`, and those of them that are kept.

    `overlap` keeps the clips that every system has, and `partial` those that any has.
    """
    starts = starts or next((file.starts for file in systems.values() if file.starts), {})
    aligned, loose = {}, overlap or partial
    for name, file in systems.items():
        aligned[name] = file.aligned(
            clips, other=other, overlap=loose, references=references, starts=starts
        )
    have = any if partial else all
    kept = [clip for clip in clips if have(clip in file.captions for file in aligned.values())]
    most = max(len(clips), *(len(file.captions) for file in systems.values()))
    short = sorted((len(file.captions), file.source) for file in aligned.values())
    short = [pair for pair in short if pair[0] < len(clips)] + [(len(clips), other)]
    which = ", ".join(f"{source} has {size}" for size, source in short[:3] if size < most)
    if not kept:
        raise AacselError(f"The files have no clip in common: {which}. Use files of one split.")
    if len(kept) < most:
        log.warning(
            "Using only the %s of %d: %s. Such scores do not compare with published ones.",
            *(counted(len(kept), "clip" if partial else "shared clip"), most, which),
        )
    for size, source in short[:-1] if partial else ():
        log.info("%s: joins on %s of %d.", source, counted(size, "clip"), len(kept))
    if not partial and len(kept) < len(clips):
        aligned = {n: file.renamed({clip: clip for clip in kept}) for n, file in aligned.items()}
    return aligned, kept


def with_references(
    systems: Mapping[str, Predictions],
    refs: CaptionSource | None,
    config: str | Path | None,
    *,
    overlap: bool,
    partial: bool = False,
    fields: FieldNames = INFERRED,
    metrics: str | Sequence[str] | None = None,
) -> tuple[dict[str, Predictions], Split]:
    """`metrics` are those that were asked for, which decide what deserves a warning."""
    files, other, starts = list(systems.values()), "the references", None
    if refs is None:
        found = _own_references(files, config, fields)
    else:
        table = read_table(refs, fields)
        FieldNames(fields.name_field).require_in([table, *_tables(files)])
        file = read_reference_file(table, fields, files[0].possible_names())
        found, other, starts = file.clips(), table.source, file.starts
        systems = {name: own.by_clip(file.aliases) for name, own in systems.items()}
    clips = {clip.name: clip for clip in found}
    truth = {name: clip.captions for name, clip in clips.items()}
    read, kept = on_same_clips(
        systems,
        clips,
        other=other,
        overlap=overlap,
        partial=partial,
        references=truth,
        starts=starts,
    )
    rows = [clips[name] for name in kept]
    read, found = (read, rows) if fields.name_field else _rows_as_clips(read, rows)
    warn_of_likely_mistakes(captions_of(read), {c.name: c.captions for c in found}, metrics)
    return read, Split(VALIDATION, found)


def _rows_as_clips(
    systems: dict[str, Predictions], rows: list[Clip]
) -> tuple[dict[str, Predictions], list[Clip]]:
    """One clip in place of a row for each of its references, where the predictions show that."""
    # Clips that are captioned by class have one reference each too, but share it.
    is_varied = len({row.captions for row in rows}) > len(rows) / 2
    if not is_varied or any(len(row.captions) != 1 or row.audio for row in rows):
        return systems, rows
    said = [tuple(file.captions.get(row.name) for file in systems.values()) for row in rows]
    if not (names := clips_of_rows([row.name for row in rows], said)):
        return systems, rows
    last = {name: row.name for name, row in zip(names, rows, strict=True)}
    references: dict[str, list[str]] = defaultdict(list)
    for name, row in zip(names, rows, strict=True):
        references[name] += row.captions
    log.info("Read %d rows as %d clips, with a row for each reference.", len(rows), len(last))
    clips = [Clip(name, None, tuple(texts)) for name, texts in references.items()]
    return {name: file.renamed(last) for name, file in systems.items()}, clips


def captions_of(files: Mapping[str, Predictions]) -> dict[str, Mapping[str, str]]:
    return {name: file.captions for name, file in files.items()}
