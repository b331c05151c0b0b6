"""The members and splits that a command works on: of caption files, or of a project."""

from __future__ import annotations

import logging
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from aacsel import __version__
from aacsel.api import AacselError
from aacsel.data.captions import (
    CaptionSource,
    Predictions,
    every_clip,
    read_reference_file,
    usually_named,
)
from aacsel.data.fields import FieldNames
from aacsel.data.split import TEST, VALIDATION, Split
from aacsel.ensembles.ensemble import consensus_of
from aacsel.ensembles.entry import EnsembleEntry
from aacsel.ensembles.member import Loader, Member
from aacsel.ensembles.reranker import Reranker
from aacsel.ensembles.vote import Vote
from aacsel.models.card import is_trained, read_card
from aacsel.project import Project, load_project, read_project
from aacsel.project_file import metric_settings, project_path
from aacsel.scoring import catalog
from aacsel.scoring.metrics.sentence_files import with_model
from aacsel.scoring.sanity import warn_of_ensembles, warn_of_likely_mistakes
from aacsel.scoring.wording import warn_of_wording
from aacsel.selection.deciding import decide, pool_for
from aacsel.selection.selector import DEFAULT_FOLDS, Selector
from aacsel.support import settings
from aacsel.support.cache import Cache
from aacsel.support.files import sha256
from aacsel.support.spelling import setting
from aacsel.workflows.inputs import on_same_clips, read_data, with_references

log = logging.getLogger(__name__)

CAPTIONS_VERSION = __version__, 3
"""Of cached captions. Raise it when the same key would give others."""
_MAX_CACHE_BYTES = 256 * 2**20
_HIGHEST = {"cider_d": 10, "spider": 5.5, "spider_fl": 5.5}


def project_for(
    has_files: bool,
    config: str | Path | None,
    fields: FieldNames,
    sentence_model: str | Path | None,
    overlap: bool,
    partial: bool = False,
    saving: bool = False,
) -> Project:
    """With a command's flags. Beside caption files, only the project's [metrics] count.

    For `saving`, its file need not exist yet.
    """
    path = project_path(config)
    if not has_files:
        project = load_project(config, without=f"Give caption files with {setting('refs')}")
    elif config is None and not saving:
        project = Project(path, metrics=metric_settings(None))
    else:
        project = Project(path) if saving and not path.exists() else read_project(path)
    if has_files or overlap or partial:  # Either flag replaces both of the file's settings.
        project = replace(project, overlap=overlap, partial=partial)
    return replace(project, fields=fields, metrics=with_model(project.metrics, sentence_model))


def open_selector(
    project: Project,
    loader: Loader,
    files: Mapping[str, Predictions] | None = None,
    refs: CaptionSource | None = None,
    rl: Sequence[str] = (),
    scorer: str = "builtin",
    metrics: str | Sequence[str] | None = None,
    folds: int = DEFAULT_FOLDS,
    fold_seed: int = 0,
    cache: bool = True,
) -> Selector:
    """For the caption `files`, or else for the project's models."""
    if files:
        how: dict[str, Any] = {key: vars(project)[key] for key in ("overlap", "partial", "fields")}
        files, split = with_references(files, refs, project.path, metrics=metrics, **how)
        members = [
            Member(name, _says_rl(file), {VALIDATION: file}, partial=project.partial)
            for name, file in files.items()
        ]
        splits = {VALIDATION: split}
    else:
        members = project_members(project, loader)
        splits = project_splits(project, members, refs)
    store = Cache("captions", CAPTIONS_VERSION, _MAX_CACHE_BYTES) if cache else None
    splits = {name: replace(split, cache=store) for name, split in splits.items()}
    for split in splits.values():
        if split.references and (captions := _in_files(members, split)):
            warn_of_ensembles(captions)
            if not files:  # Those have had this check as they were read.
                warn_of_likely_mistakes(captions, split.references)
    known = {member.name: member for member in members}
    for name in settings.convert(tuple[str, ...], rl, "rl"):
        if not (marked := known.get(name) or known.get(Path(name).stem)):
            raise AacselError(f"{setting('rl')}: {settings.unknown('model', name, known)}")
        marked.rl = True
    return Selector(members, splits, project.metrics, scorer, folds, fold_seed, metrics)


def listed_entry(
    project: Project,
    wanted: str | Sequence[str],
    loader: Loader,
    scorer: str,
    weights: Sequence[float] | None,
    utility: str | None = None,
) -> tuple[EnsembleEntry, Vote | Reranker]:
    """The ensemble of this name or of these members, and what combines them in a consensus.

    A strategy is run, and gives what `select --save` would store. Any other entry needs no data.
    """
    if not isinstance(wanted, str):
        listed = None if weights is None else tuple(weights)
        entry = EnsembleEntry(members=tuple(wanted), weights=listed, utility=utility)
    elif weights is not None or utility is not None:
        raise AacselError(f"{wanted} has its own weights and utility. Edit {project.path}.")
    else:
        entry = project.entry(wanted)
    where = f"{project.path}: [ensembles.{wanted}]"
    if not entry.strategy:
        return entry, consensus_of(entry, project.metrics, where)
    pool = pool_for(open_selector(project, loader, scorer=scorer).pool, entry, where, ())
    ensemble, _ = decide(pool, where)
    if ensemble.consensus_reason:
        log.info("%s is a consensus, as %s.", wanted, ensemble.consensus_reason)
    return ensemble.to_entry(), ensemble.reranker or pool.consensus


def project_members(project: Project, loader: Loader) -> list[Member]:
    if not project.models:
        raise AacselError(f"{project.path}: lists no models. Add a [models.NAME] table for each.")
    members = [project_member(project, name, loader) for name in project.models]
    for member in members:
        has_card = member.model and is_trained(member.model.path)
        if project.models[member.name].rl is None and member.files and not has_card:
            member.rl = _says_rl(member.predictions(next(iter(member.files))))
    return members


def project_member(project: Project, name: str, loader: Loader) -> Member:
    """It opens no caption file, so only the project and the model's folder can mark it as RL."""
    entry, model = project.models[name], project.weights(name)
    card = read_card(model.path) if model and is_trained(model.path) else {}
    outdated, files = card.get("outdated_predictions"), {}
    for split, path in entry.prediction_files.items():
        if path.exists() or not (model or entry.recipe_file):
            files[split] = path
        elif model:
            log.warning("%s: no such file, so those captions are decoded from the weights.", path)
        if outdated and path.is_file() and sha256(path) in outdated:
            log.warning(
                "%s is older than its model's weights. Remove it to decode them anew.", path
            )
    reported = _reported(entry.scores, f"{project.path}: [models.{name}]")
    rl = card.get("rl") is True if entry.rl is None else entry.rl
    fields = project.fields.for_predictions(project.data.get(VALIDATION)).over(entry.fields)
    return Member(
        name, rl, files, model, reported, loader, fields, project.partial, project.decoding
    )


def project_splits(
    project: Project, members: Sequence[Member], refs: CaptionSource | None = None
) -> dict[str, Split]:
    """The splits under [data]. One that is not there is taken from the caption files of it."""
    splits = {}
    for name in (VALIDATION, TEST):
        holders = [member for member in members if name in member.files]
        readable = []
        for member in holders:
            with suppress(AacselError):  # A fault is raised later, if that model is needed.
                readable.append(member.predictions(name))
        file = next(iter(readable), None)
        if name == VALIDATION and refs is not None:
            names = file.possible_names() if file else ()
            splits[name] = Split(name, read_reference_file(refs, project.fields, names).clips())
        elif name in project.data:
            splits[name] = Split(name, read_data(project.data[name], project.fields, file))
        if holders and name not in splits:
            readable = readable or [holders[0].predictions(name)]
            named = readable if project.partial else [usually_named(readable)]
            splits[name] = Split.of(name, every_clip(named))
        if holders and (project.overlap or project.partial):
            split, files = splits[name], {m.name: m.predictions(name) for m in holders}
            other, partial, truth = f"the {name} data", project.partial, split.references
            found, kept = on_same_clips(
                files, split.names, other=other, overlap=True, partial=partial, references=truth
            )
            # A member that decodes has every clip.
            if not (partial and any(m.can_caption(split) and m not in holders for m in members)):
                splits[name] = replace(split, clips=[split.clips[split.names[c]] for c in kept])
            for member in holders:
                member.files = {**member.files, name: found[member.name]}
    return splits


def _says_rl(predictions: Predictions) -> bool:
    return predictions.about.get("rl") is True


def _reported(scores: Mapping[str, float], where: str) -> dict[str, float]:
    scores = settings.normal_keys(scores, where)
    reported = {catalog.known_name(key) or key: value for key, value in scores.items()}
    for name, value in reported.items():
        if name in catalog.STANDARD_SCORES and not 0 <= value <= _HIGHEST.get(name, 1):
            raise AacselError(f"{where}: {name} cannot be {value}. Write 0.332, not 33.2.")
    return reported


def warn_of_pool_wording(selector: Selector) -> None:
    """For after a selection, which has decoded the validation clips. Nothing more is decoded."""
    pool, members = selector.pool, selector.members.values()
    said = {one.split: _in_files(members, one.split) for one in selector.pools}
    said |= {pool.split: pool.captions_by_model()} if pool.measured else {}
    warn_of_wording(list(said.items()))


def _in_files(members: Iterable[Member], split: Split) -> dict[str, Mapping[str, str]]:
    captions: dict[str, Mapping[str, str]] = {}
    for member in members:
        if split.name in member.files:
            with suppress(AacselError):  # Whatever needs that file will say what is wrong.
                captions[member.name] = member.captions(split)
    return captions
