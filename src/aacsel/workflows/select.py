"""`aacsel.select`."""

from __future__ import annotations

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from aacsel import settings
from aacsel.api import AacselError
from aacsel.data.captions import CaptionSource, read_references, write_predictions
from aacsel.decoding.options import DecodingOptions
from aacsel.plugins import registry
from aacsel.scoring.catalog import ScorerName
from aacsel.selection import building
from aacsel.selection.members import Member, Split
from aacsel.selection.project import (
    VALIDATION,
    EnsembleEntry,
    Project,
    load_project,
    save_ensemble,
)
from aacsel.selection.selector import Selection, Selector
from aacsel.workflows.inputs import Systems, read_systems, with_references

log = logging.getLogger(__name__)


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
    scorer: str = "builtin",
    overlap: bool = False,
    output: str | Path | None = None,
    save: str | None = None,
    config: str | Path | None = None,
    device: str = "auto",
) -> Selection:
    """Choose an ensemble from caption files, or else from the pool of the ensembles.toml `config`.

    Give a `strategy` with its `options`, or the name of an `ensemble` that the file defines.
    `rl` names models trained with RL. `output` is a file for the ensemble's captions, and `save`
    adds the ensemble to `config` under that name.
    """
    if (strategy is None) == (ensemble is None):
        names = ", ".join(component.name for component in registry.components("strategy"))
        raise AacselError(f"Give either --strategy ({names}) or --ensemble.")
    scorer = settings.convert(ScorerName, scorer, "scorer")
    entry = EnsembleEntry(strategy=strategy) if strategy else None
    project = None
    if systems:
        if save or ensemble:
            raise AacselError(
                "--save and --ensemble are for the pool of an ensembles.toml. List the caption "
                "files there, as the predictions of [models.NAME] tables."
            )
        members, splits = _from_files(systems, refs, config, overlap)
    else:
        project = load_project(config, without="Give caption files with --refs")
        if overlap:
            raise AacselError("--overlap is for caption files that are given as arguments.")
        if save is not None and (save in project.models or save in project.ensembles or not save):
            raise AacselError(f"{project.path}: cannot take the name {save!r}. Choose a new one.")
        members = building.project_members(project, device)
        splits = dict(building.project_splits(project, members))
        if refs is not None:
            splits[VALIDATION] = building.split_of(VALIDATION, read_references(refs))
        entry = entry or _defined(project, ensemble or "")
    if entry is None:
        raise AacselError("--strategy names no strategy.")
    if options and not entry.strategy:
        raise AacselError(f"{ensemble} lists its members, so it takes no {', '.join(options)}.")

    decoding = project.decoding if project else DecodingOptions()
    members = building.marked_as_rl(members, settings.convert(tuple[str, ...], rl, "rl"))
    way = {"method": method or entry.method, "average": average or entry.average}
    given = settings.converted(EnsembleEntry, way, "select")
    entry = replace(entry, options=entry.options | dict(options or {}), **given)
    selection = Selector(members, splits, decoding, scorer).select(
        entry,
        f"the ensemble {ensemble}" if ensemble else f"the strategy {strategy}",
        settings.convert(tuple[str, ...], by, "by"),
    )
    if output is not None:
        if selection.captions is None:
            raise AacselError("--output needs weights or caption files for every member.")
        write_predictions(output, selection.captions, members=selection.members)
        log.info("Wrote the ensemble's %s captions to %s.", selection.captions_split, output)
    if project and save:
        # With the method, `aacsel caption` applies the very ensemble that was measured.
        saved = {
            "members": selection.members,
            "weights": selection.weights,
            "method": selection.method or entry.method,
            "average": selection.average or entry.average,
        }
        save_ensemble(project, save, saved)
        log.info("Saved the ensemble as %s in %s.", save, project.path)
    return selection


def _from_files(
    systems: Systems, refs: CaptionSource | None, config: str | Path | None, overlap: bool
) -> tuple[list[Member], dict[str, Split]]:
    found = read_systems(systems)
    captions, references = with_references(found, refs, config, overlap=overlap)
    members = [
        Member(name, building.says_rl(file), {VALIDATION: replace(file, captions=captions[name])})
        for name, file in found.items()
    ]
    return members, {VALIDATION: building.split_of(VALIDATION, references)}


def _defined(project: Project, name: str) -> EnsembleEntry:
    if name not in project.ensembles:
        raise AacselError(
            f"{project.path}: {settings.unknown('ensemble', name, project.ensembles)}"
        )
    return project.ensembles[name]
