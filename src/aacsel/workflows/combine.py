"""`aacsel.combine`."""

from __future__ import annotations

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from aacsel.api import AacselError
from aacsel.data.captions import MAX_LIST_LENGTH, Captions, Predictions, every_clip, usually_named
from aacsel.data.fields import FieldNames
from aacsel.data.matching import examples
from aacsel.data.path_words import spelling_free, system_parts
from aacsel.data.split import TEST, VALIDATION, Split
from aacsel.ensembles.ensemble import Ensemble
from aacsel.ensembles.entry import CONSENSUS, TOKEN_LEVEL, EnsembleEntry
from aacsel.ensembles.member import Loader, Member
from aacsel.project import ModelEntry, Project, load_project
from aacsel.project_file import metric_settings, project_path
from aacsel.scoring.metrics.sentence_files import with_model
from aacsel.support import settings
from aacsel.support.devices import metrics_follow_device
from aacsel.support.processes import Processes
from aacsel.support.spelling import setting
from aacsel.workflows import listening
from aacsel.workflows.inputs import Systems, are_named, on_same_clips, read_systems, reusable
from aacsel.workflows.outputs import check_outputs, write_captions
from aacsel.workflows.pools import listed_entry, project_member, project_members, project_splits

log = logging.getLogger(__name__)


@metrics_follow_device
def combine(
    systems: Systems | None = None,
    *,
    weights: Sequence[float] | None = None,
    overlap: bool = False,
    guard: bool | None = None,
    utility: str | None = None,
    n_best: int | None = None,
    ensemble: str | None = None,
    config: str | Path | None = None,
    scorer: str = "builtin",
    output: str | Path | None = None,
    provenance: str | Path | None = None,
    name_field: str | None = None,
    caption_field: str | None = None,
    reference_field: str | Sequence[str] = (),
    sentence_model: str | Path | None = None,
    audio: str | Path | None = None,
    clap_model: str | Path | None = None,
    partial: bool = False,
    device: str = "auto",
) -> Captions:
    """The consensus of caption files, by clip, with its `provenance`. It needs no references.

    `ensemble` names one of the ensembles.toml `config`, to apply with everything that was fitted
    for it: to files named after its members, or else to the members' own test predictions. The
    guard is as the ensemble has it, and without one it is on. If the ensemble is a strategy's,
    that selects by `scorer`. `output` and `provenance` are files to write. `sentence_model`,
    `audio` and `clap_model` are as for `score`. The audio is for a vote or reranker that listens.
    With `partial`, each file joins on the clips that it has.
    """
    if n_best is not None and (n_best := settings.convert(int, n_best, "n_best")) < 1:
        raise AacselError(f"{setting('n_best')} must be above 0, not {n_best}.")
    fields = FieldNames.of(name_field, caption_field, reference_field)
    systems = reusable(systems)
    check_outputs(systems, config, captions=output, provenance=provenance)
    if ensemble is None:
        project = Project(project_path(config), metrics=metric_settings(config) if utility else {})
    else:
        project = load_project(config, without=f"Leave out {setting('ensemble')}")
    metrics = with_model(project.metrics, sentence_model, clap_model)
    project, loader = replace(project, fields=fields, metrics=metrics), Loader(Processes(device))

    if ensemble is None:
        files = read_systems(systems, fields)
        entry, consensus = listed_entry(project, [*files], loader, scorer, weights, utility)
        members = [Member(name) for name in files]
    else:
        entry, consensus = listed_entry(project, ensemble, loader, scorer, weights, utility)
        members = [project_member(project, name, loader) for name in dict.fromkeys(entry.members)]
        _warn_of_token_level(entry, members, ensemble)
        files = _by_member(systems, members, project, ensemble) if systems else _own_files(members)
    if partial or (overlap and project.partial):  # Else `overlap` goes by the members' files alone.
        project = replace(project, overlap=overlap, partial=partial)

    # The project's own files of a split are combined on the clips that `select` takes for it.
    own, clips = _own_split(project, files), None
    if own and (project.overlap or project.partial or (consensus.needs_audio and not audio)):
        clips = project_splits(project, project_members(project, loader))[own]
    files, split = _on_shared_clips(files, clips, overlap or project.overlap, project.partial)
    if audio is not None and not consensus.needs_audio:
        log.warning("The audio is not used, as this consensus reads only text.")
    elif audio is not None:
        split = listening.with_audio(split, audio)
    elif consensus.needs_audio and not split.has_audio:
        raise listening.no_audio("This consensus needs the clips' audio")

    shares = entry.shares(files, ensemble or "the ensemble")
    for member in members:
        member.files, member.partial = {split.name: files[member.name]}, project.partial
        member.files_only = True
    entry = settings.with_flags(entry, "combine", method=CONSENSUS, guard=guard)
    chosen = Ensemble.resolve(entry, dict(zip(members, shares.values(), strict=True)), consensus)
    if ensemble is None:  # Even one file is a vote, within its lists.
        chosen = replace(chosen, n_best=None)
    if n_best:
        most = chosen.n_best + chosen.samples if chosen.n_best else MAX_LIST_LENGTH
        chosen = replace(chosen, n_best=min(n_best, most, MAX_LIST_LENGTH), samples=0)
    write_captions(captions := chosen.captions(split), output, provenance)
    return captions


def _warn_of_token_level(entry: EnsembleEntry, members: Sequence[Member], name: str) -> None:
    could_search = len(members) > 1 and all(member.model for member in members)
    if entry.method == TOKEN_LEVEL or (could_search and not (entry.method or entry.reranker)):
        log.warning(
            "%s %s at token level, which needs audio: see `aacsel caption`. This is the consensus "
            "of its members.",
            *(name, "was measured" if entry.method else "may have been measured"),
        )


def _own_split(project: Project, files: Mapping[str, Predictions]) -> str | None:
    """The split whose predictions these are, if they are the project's own files."""
    listed = [project.models.get(n, ModelEntry()).splits_of(f.source) for n, f in files.items()]
    return next((s for s in (TEST, VALIDATION) if all(s in splits for splits in listed)), None)


def _on_shared_clips(
    files: Mapping[str, Predictions], within: Split | None, overlap: bool, partial: bool
) -> tuple[dict[str, Predictions], Split]:
    for file in files.values():
        if not file.named:
            raise AacselError(f"{file.source}: has no clip names. Add a file_name column.")
    first = usually_named(list(files.values()))
    within = within or Split.of("given", every_clip([*files.values()] if partial else [first]))
    files, kept = on_same_clips(
        files, within.names, other=first.source, overlap=overlap, partial=partial
    )
    clips = [replace(within.clips[within.names[name]], captions=()) for name in kept]
    return files, Split("given", clips)


def _by_member(
    systems: Systems, listed: Sequence[Member], project: Project, ensemble: str
) -> dict[str, Predictions]:
    """A file is a member's by its name, never by its place: a swap would go unnoticed."""
    found, members = read_systems(systems, project.fields), [member.name for member in listed]
    files = {name: [found[name]] for name in members if name in found and are_named(systems)}
    given = set(files)
    for name, file in found.items():
        if name not in given and (owner := _owner(name, file, project)) and owner not in given:
            files.setdefault(owner, []).append(file)
    if lacking := [member for member in members if member not in files]:
        raise AacselError(
            f"{ensemble} needs captions from {len(members)} members, and no file is named after "
            f"{examples(lacking)}. Name each file after its member, or give it as NAME=FILE."
        )
    for member in members:
        if len(files[member]) > 1:
            raise AacselError(
                f"{examples([file.source for file in files[member]])} are all named after "
                f"{member}. Give only the files of one split, or say which as {member}=FILE."
            )
    used = {files[member][0].source for member in members}
    if unused := [file.source for file in found.values() if file.source not in used]:
        log.info("Left out, as %s has no such member: %s", ensemble, examples(unused))
    return {member: files[member][0] for member in members}


def _owner(name: str, file: Predictions, project: Project) -> str | None:
    """The model whose file this is, by the surest sign. Models outside the ensemble count too, or
    a member could get the file of one with a like name."""
    path, models = Path(file.source), project.models
    forms = [name, path.stem]
    forms += [path.stem.removesuffix(f"{mark}test") for mark in "-_."]
    forms += [path.stem.removeprefix(f"test{mark}") for mark in "-_."]
    signs: list[list[str]] = [
        [model for model, entry in models.items() if entry.splits_of(path)],
        *([form] for form in forms if form in models),
        [model for model in models if model == file.about.get("model")],
    ]
    if words := spelling_free(system_parts([path.parent.name, path.stem]))[-1:]:
        signs.append([model for model in models if spelling_free([model]) == words])
    return next((claimants[0] for claimants in signs if len(claimants) == 1), None)


def _own_files(members: Sequence[Member]) -> dict[str, Predictions]:
    split = TEST if any(TEST in member.files for member in members) else VALIDATION
    # Validation captions in place of missing ones would be a submission for the wrong clips.
    if lacking := [member.name for member in members if split not in member.files]:
        raise AacselError(
            f"There are no {split} predictions for {examples(lacking)}. Add them to the models, or "
            "give the members' caption files."
        )
    log.info("Combining the members' %s predictions.", split)
    return {member.name: member.predictions(split) for member in members}
