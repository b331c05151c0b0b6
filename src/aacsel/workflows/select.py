"""`aacsel.select`."""

from __future__ import annotations

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from aacsel.api import AacselError
from aacsel.data.captions import CaptionSource, write_predictions
from aacsel.data.fields import FieldNames
from aacsel.data.split import VALIDATION
from aacsel.ensembles.entry import EnsembleEntry
from aacsel.ensembles.member import Loader
from aacsel.project_file import project_path
from aacsel.report.selections import table_notes
from aacsel.selection.result import Selection
from aacsel.selection.selector import DEFAULT_FOLDS
from aacsel.support.devices import metrics_follow_device
from aacsel.support.processes import Processes
from aacsel.support.settings import convert, with_flags
from aacsel.support.spelling import either, setting
from aacsel.workflows.inputs import Systems, read_systems, reusable
from aacsel.workflows.outputs import check_outputs, write_provenance
from aacsel.workflows.pools import open_selector, project_for, warn_of_pool_wording
from aacsel.workflows.saving import Saving

log = logging.getLogger(__name__)


@metrics_follow_device
def select(
    systems: Systems | None = None,
    refs: CaptionSource | None = None,
    *,
    strategy: str | None = None,
    options: Mapping[str, Any] | None = None,
    by: str | Sequence[str] = (),
    ensemble: str | None = None,
    rl: Sequence[str] = (),
    method: str | None = None,
    average: str | None = None,
    guard: bool | None = None,
    utility: str | None = None,
    n_best: int | None = None,
    samples: int | None = None,
    folds: int = DEFAULT_FOLDS,
    fold_seed: int = 0,
    scorer: str = "builtin",
    overlap: bool = False,
    output: str | Path | None = None,
    save: str | None = None,
    config: str | Path | None = None,
    device: str = "auto",
    cache: bool = True,
    compare: bool = False,
    provenance: str | Path | None = None,
    name_field: str | None = None,
    caption_field: str | None = None,
    reference_field: str | Sequence[str] = (),
    metrics: str | Sequence[str] | None = None,
    sentence_model: str | Path | None = None,
    shortlist: int | None = None,
    partial: bool = False,
) -> Selection:
    """Choose an ensemble from caption files, or else from the pool of the ensembles.toml `config`.

    Give a `strategy` with its `options`, or the name of an `ensemble` that the file defines. With
    neither, the strategy is `greedy`.
    `rl` names models trained with RL. `method` to `samples` stand in for the ensemble's keys of
    those names. Without test references the selection is cross-fitted over `folds`. `output` is a
    file for the ensemble's captions, and `provenance` one for where each came from. `save` adds
    the ensemble to `config` under that name.
    `compare` adds the `comparison` of the ensemble with each model, for `format_scores`.
    `metrics` and `sentence_model` are as for `score`. What the strategy ranks by is added.
    `shortlist` is as the ensemble's key. With `partial`, a file joins on the clips that it has.
    """
    systems = reusable(systems)
    if strategy is not None and ensemble is not None:
        raise AacselError(f"Give either {setting('strategy')} or {setting('ensemble')}.")
    if systems and ensemble:
        raise AacselError(
            f"{setting('ensemble')} is for the pool of an ensembles.toml. To apply one to caption "
            f"files, use {either('`aacsel combine --ensemble`', '`combine`')}."
        )
    if strategy == "":
        raise AacselError(f"{setting('strategy')} names no strategy.")
    saved_in = None if save is None else project_path(config)
    inputs = [systems, refs, options, sentence_model]
    check_outputs(inputs, config, captions=output, provenance=provenance, added_to=saved_in)
    fields = FieldNames.of(name_field, caption_field, reference_field)
    project = project_for(
        bool(systems), config, fields, sentence_model, overlap, partial, save is not None
    )
    files = read_systems(systems, fields, refs) if systems else {}
    saving = None if save is None else Saving(project, save, files, refs)
    default = EnsembleEntry(strategy=strategy or "greedy")
    entry = (default if ensemble is None else project.entry(ensemble)).with_options(options or {})
    keys = {"method": method, "average": average, "guard": guard, "utility": utility}
    entry = with_flags(entry, "select", **keys, n_best=n_best, samples=samples, shortlist=shortlist)

    with Loader(Processes(device)) as loader:
        selector = open_selector(
            project, loader, files, refs, rl, scorer, metrics, folds, fold_seed, cache
        )
        where = f"the ensemble {ensemble}" if ensemble else f"the strategy {entry.strategy}"
        selection = selector.select(entry, where, convert(tuple[str, ...], by, "by"))
        warn_of_pool_wording(selector)
        if compare:
            table = selector.comparison(selection, save or ensemble or selection.strategy)
            named = [selection.by or ""] if metrics is None else list(table.systems[0].scores)
            table = replace(table, notes=table_notes(selection), named=named)
            selection = replace(selection, comparison=table)
    _write(selection, output, provenance)
    if saving:
        saving.write(selection, entry)
    return selection


def _write(selection: Selection, output: str | Path | None, provenance: str | Path | None) -> None:
    if output is None and provenance is None:
        return
    if selection.captions is None:
        flag = setting("provenance" if output is None else "output")
        raise AacselError(f"{flag} needs weights or caption files for every member.")
    write_provenance(selection.captions, provenance)
    if output is not None:
        write_predictions(output, selection.captions, members=selection.members)
        log.info("Wrote the ensemble's %s captions to %s.", selection.captions_split, output)
        if selection.captions_split == VALIDATION and selection.scores:
            log.info("It was chosen on those clips, so a score of that file is not held out.")
