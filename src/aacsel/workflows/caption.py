"""`aacsel.caption`."""

from __future__ import annotations

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path

from aacsel import settings
from aacsel.api import AacselError, Clip
from aacsel.data.readers import read_folder
from aacsel.decoding.captioning import caption_clips, joined
from aacsel.decoding.consensus import consensus
from aacsel.decoding.options import DecodingOptions, Method
from aacsel.models.loading import Weights, pick_device
from aacsel.selection import building
from aacsel.selection.members import Member, choose_method
from aacsel.selection.pool import normalised
from aacsel.selection.project import PROJECT_FILE, Project, project_if_any
from aacsel.selection.selector import Selector

log = logging.getLogger(__name__)


def caption(
    model: str | Path | Sequence[str | Path],
    audio: str | Path | Sequence[str | Path],
    *,
    weights: Sequence[float] | None = None,
    method: str | None = None,
    average: str | None = None,
    beam_size: int | None = None,
    max_tokens: int | None = None,
    min_tokens: int | None = None,
    length_penalty: float | None = None,
    batch_size: int | None = None,
    config: str | Path | None = None,
    device: str = "auto",
) -> dict[str, str]:
    """Captions for audio files and folders, by file name.

    `model` is a model folder, the name of a model or an ensemble in the ensembles.toml `config`,
    or several models, in a list or with commas between. A search setting that is None comes from
    that file's [decoding] table, or else has its default.
    """
    device = pick_device(device)
    clips = _clips([audio] if isinstance(audio, str | Path) else audio)
    names = _model_names(model)
    project = project_if_any(config)
    options = project.decoding

    if len(names) == 1 and names[0] in project.ensembles:
        if weights is not None:
            raise AacselError(f"{names[0]} has its own weights. Edit them in {project.path}.")
        members, weights = _ensemble(project, names[0], device)
        entry = project.ensembles[names[0]]
        method, average = method or entry.method, average or entry.average
    else:
        shares = normalised(names, weights, names, "the ensemble")
        members, weights = [_single(project, name, device) for name in shares], [*shares.values()]
    given = {
        "average": average,
        "beam_size": beam_size,
        "max_tokens": max_tokens,
        "min_tokens": min_tokens,
        "length_penalty": length_penalty,
        "batch_size": batch_size,
    }
    chosen = asdict(options) | {key: value for key, value in given.items() if value is not None}
    options = settings.build(DecodingOptions, chosen, "caption")

    models = {member.name: member.model for member in members}
    if len(models) == 1:
        return caption_clips(members[0].model, clips, options)
    _, obstacle = choose_method(members, [], settings.convert(Method | None, method, "method"))
    if obstacle:
        log.info("Combining by caption-level consensus, as %s.", obstacle)
        said = {name: caption_clips(one, clips, options, name) for name, one in models.items()}
        return consensus(said, weights)
    log.info("Combining %d models at token level (mean of %s).", len(models), options.average)
    return caption_clips(joined(models.values(), weights, options), clips, options)


def _model_names(model: str | Path | Sequence[str | Path]) -> list[str]:
    if isinstance(model, Path) or (isinstance(model, str) and Path(model).is_dir()):
        return [str(model)]
    return (
        [name.strip() for name in model.split(",")]
        if isinstance(model, str)
        else [*map(str, model)]
    )


def _single(project: Project, name: str, device: str) -> Member:
    if name in project.models:
        return Member(name, weights=project.weights(name), device=device)
    if Path(name).is_dir():
        return Member(name, weights=Weights(Path(name)), device=device)
    known = [*project.models, *project.ensembles]
    if not known:
        raise AacselError(f"{name}: no such model folder, and no {PROJECT_FILE} names it.")
    raise AacselError(f"{project.path}: {settings.unknown('model or ensemble', name, known)}")


def _ensemble(project: Project, name: str, device: str) -> tuple[list[Member], list[float]]:
    entry = project.ensembles[name]
    members = building.project_members(project, device)
    # Only a strategy needs the validation data, which a deployed project may lack.
    splits = building.project_splits(project, members) if entry.strategy else {}
    selector = Selector(members, splits, project.decoding, "builtin")
    pool, weights, _ = selector.choose(entry, f"{project.path}: [ensembles.{name}]")
    return [pool.members[member] for member in weights], list(weights.values())


def _clips(audio: Sequence[str | Path]) -> list[Clip]:
    """Clips are named as in their folder, or by their whole path where two would share a name."""
    found: dict[Path, Clip] = {}
    for path in map(Path, audio):
        if not path.exists():
            raise AacselError(f"{path}: no such file or folder.")
        for clip in read_folder(path) if path.is_dir() else [Clip(path.name, path)]:
            found.setdefault(Path(str(clip.audio)).absolute(), clip)
    if not found:
        raise AacselError("No audio is given.")
    uses = Counter(clip.name for clip in found.values())
    return [
        clip if uses[clip.name] == 1 else replace(clip, name=Path(str(clip.audio)).as_posix())
        for clip in found.values()
    ]
