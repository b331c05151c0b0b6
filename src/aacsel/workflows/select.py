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
from aacsel.data.split import TEST, VALIDATION
from aacsel.ensembles.member import Loader
from aacsel.ensembles.options import DEFAULT_UTILITY
from aacsel.plugins import registry
from aacsel.project import EnsembleEntry, Project, Saving, option_names
from aacsel.report.selections import table_notes
from aacsel.scoring.metrics.sentence_files import with_model
from aacsel.selection.result import Selection
from aacsel.selection.selector import DEFAULT_FOLDS
from aacsel.support import settings
from aacsel.support.devices import metrics_follow_device
from aacsel.support.processes import Processes
from aacsel.workflows.inputs import Systems, read_systems, reusable
from aacsel.workflows.outputs import check_outputs, write_provenance
from aacsel.workflows.pools import open_selector, project_for, warn_of_pool_wording

log = logging.getLogger(__name__)

_STANDINGS = {"test": "test", "cross-fit": "cross-fitted", "validation": "in-sample"}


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

    Give a `strategy` with its `options`, or the name of an `ensemble` that the file defines.
    `rl` names models trained with RL. `method` to `samples` stand in for the ensemble's keys of
    those names. Without test references the selection is cross-fitted over `folds`. `output` is a
    file for the ensemble's captions, and `provenance` one for where each came from. `save` adds
    the ensemble to `config` under that name.
    `compare` adds the `comparison` of the ensemble with each model, for `format_scores`.
    `metrics` and `sentence_model` are as for `score`. What the strategy ranks by is added.
    `shortlist` is as the ensemble's key. With `partial`, a file joins on the clips that it has.
    """
    systems = reusable(systems)
    if (strategy is None) == (ensemble is None):
        names = ", ".join(component.name for component in registry.components("strategy"))
        raise AacselError(f"Give either --strategy ({names}) or --ensemble.")
    if systems and ensemble:
        raise AacselError(
            "--ensemble is for the pool of an ensembles.toml. To apply one to caption files, use "
            "`aacsel combine --ensemble`."
        )
    if strategy == "":
        raise AacselError("--strategy names no strategy.")
    fields = FieldNames.of(name_field, caption_field, reference_field)
    project = replace(project_for(bool(systems), config, saving=save is not None), fields=fields)
    saved_in = None if save is None else project.path
    inputs = [systems, refs, options, sentence_model]
    check_outputs(inputs, config, captions=output, provenance=provenance, added_to=saved_in)
    files = read_systems(systems, fields, refs) if systems else {}
    sources = {name: file.source for name, file in files.items()}
    own = {name: file.fields for name, file in files.items()}
    saving = (
        None
        if save is None
        else Saving(project.path, save, sources, refs, overlap, own, fields, partial)
    )
    if saving:
        saving.check(project)
        _warn_of_test_files(project, sources)
    entry = EnsembleEntry(strategy=strategy) if strategy else project.entry(ensemble or "")
    if options and not entry.strategy:
        raise AacselError(f"{ensemble} lists its members, so it takes no {', '.join(options)}.")
    way: dict[str, object] = {"method": method, "average": average, "guard": guard}
    way |= {"utility": utility, "n_best": n_best, "samples": samples, "shortlist": shortlist}
    entry = _overridden(entry, way, options or {})
    project = replace(project, metrics=with_model(project.metrics, sentence_model))

    with Loader(Processes(device)) as loader:
        selector = open_selector(
            project,
            loader,
            files,
            refs,
            config=config,
            rl=rl,
            overlap=overlap,
            partial=partial,
            scorer=scorer,
            metrics=metrics,
            folds=folds,
            fold_seed=fold_seed,
            cache=cache,
        )
        where = f"the ensemble {ensemble}" if ensemble else f"the strategy {strategy}"
        selection = selector.select(entry, where, settings.convert(tuple[str, ...], by, "by"))
        warn_of_pool_wording(selector, project)
        if compare:
            standing = _STANDINGS[selection.gain.measured_on if selection.gain else VALIDATION]
            name = f"{save or ensemble or selection.strategy} ({standing})"
            table = selector.comparison(selection, name)
            named = [selection.by or ""] if metrics is None else list(table.systems[0].scores)
            table = replace(table, notes=table_notes(selection), named=named)
            selection = replace(selection, comparison=table)
    _write(selection, output, provenance)
    if saving:
        marked = [model.name for model in selection.candidates if model.rl]
        saving.write(_keys(selection, entry), selection.reranker, marked)
        log.info("Saved the ensemble as %s in %s.", save, project.path)
    return selection


def _warn_of_test_files(project: Project, sources: Mapping[str, str]) -> None:
    """A saved entry does not record its clips, so no later command can tell."""
    listed = (entry.prediction_files.get(TEST) for entry in project.models.values())
    if {path.resolve() for path in listed if path} & {Path(s).resolve() for s in sources.values()}:
        log.warning(
            "These are test predictions in %s, so its test scores of this ensemble will not be "
            "held out. Select on the validation files.",
            project.path,
        )


def _write(selection: Selection, output: str | Path | None, provenance: str | Path | None) -> None:
    if output is None and provenance is None:
        return
    if selection.captions is None:
        flag = "--provenance" if output is None else "--output"
        raise AacselError(f"{flag} needs weights or caption files for every member.")
    write_provenance(selection.captions, provenance)
    if output is not None:
        write_predictions(output, selection.captions, members=selection.members)
        log.info("Wrote the ensemble's %s captions to %s.", selection.captions_split, output)
        if selection.captions_split == VALIDATION and selection.scores:
            log.info("It was chosen on those clips, so a score of that file is not held out.")


def _keys(selection: Selection, entry: EnsembleEntry) -> dict[str, object]:
    """For ensembles.toml: all that it takes to apply the very ensemble that was measured."""
    given = entry.combination()
    keys = {key: value or given[key] or None for key, value in selection.combination().items()}
    if selection.reranker or keys["utility"] == DEFAULT_UTILITY:
        keys["utility"] = None
    if len(selection.members) == 1:
        keys |= {"n_best": entry.n_best, "samples": entry.samples, "shortlist": entry.shortlist}
    return {"members": selection.members, "weights": selection.weights, **keys}


def _overridden(
    entry: EnsembleEntry, way: Mapping[str, object], options: Mapping[str, Any]
) -> EnsembleEntry:
    given = {key: value for key, value in way.items() if value is not None}
    changes = settings.converted(EnsembleEntry, given, "select")
    names = option_names(registry.find("strategy", entry.strategy)) if entry.strategy else ()
    changes["options"] = entry.options | settings.normal_keys(options, "select", names)
    return settings.assemble(EnsembleEntry, vars(entry) | changes, "select")
