"""`aacsel.init_project`: group files by their clips, and pair each system's by its name."""

from __future__ import annotations

import logging
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from pathlib import Path

from aacsel.api import AacselError
from aacsel.data.fields import INFERRED, FieldNames
from aacsel.data.folders import audio_files
from aacsel.data.matching import examples, match_names, mostly_match
from aacsel.data.path_words import TRAINING, name_key, spelling_free, system_parts, whole_words
from aacsel.data.split import TEST, VALIDATION
from aacsel.project_file import PROJECT_FILE
from aacsel.scoring.sanity import agreeing_references
from aacsel.support import settings
from aacsel.support.files import STANDARD_STREAM, write_text
from aacsel.support.spelling import setting
from aacsel.workflows.draft import Draft, DraftModel, DraftSplit
from aacsel.workflows.survey import Found, Survey, as_references

log = logging.getLogger(__name__)

_SKIPS_NAMED = 20
_NEARLY_ALL = 0.9
_NO_RL = re.compile(r"(?<![a-z])(no|non|not|wo|without|pre|before)[\W_]*(rl|scst)", re.IGNORECASE)


@dataclass(eq=False)
class _Group:
    """The files of one set of clips, which are those of the first."""

    files: list[Found]

    @property
    def split(self) -> str | None:
        return next((file.split for file in self.files if file.split), None)

    @property
    def systems(self) -> list[Found]:
        return [file for file in self.files if file.predictions]

    @property
    def has_references(self) -> bool:
        return any(file.references for file in self.files)

    def fits(self, file: Found) -> bool:
        """Two splits may both number their clips from 1. Only their paths tell those apart."""
        agrees = len({self.split, file.split} - {None}) < 2
        return agrees and mostly_match(file.clips, self.files[0].clips)

    def share(self, file: Found) -> float:
        clips = self.files[0].clips
        return len(match_names(file.clips, clips)) / max(len(clips), len(file.clips))


def init_project(
    paths: str | Path | Sequence[str | Path] = ".",
    refs: str | Path | None = None,
    *,
    test: str | Path | None = None,
    rl: Sequence[str] = (),
    output: str | Path = PROJECT_FILE,
    force: bool = False,
    name_field: str | None = None,
    caption_field: str | None = None,
    reference_field: str | Sequence[str] = (),
) -> Draft:
    """Write an ensembles.toml for the caption files and model folders in or under `paths`.

    `refs` names the validation references, and `test` the test clips: their references, their
    folder of audio, or any caption file of them. Both are otherwise looked for among the files.
    `rl` holds the names, or patterns such as `*-scst`, of models that were trained with RL.
    """
    output = Path(output, PROJECT_FILE) if Path(output).is_dir() else Path(output)
    if output != STANDARD_STREAM and output.suffix.lower() != ".toml":
        raise AacselError(f"{output}: is not a .toml file. Name one, such as {PROJECT_FILE}.")
    if output.exists() and not force:
        raise AacselError(f"{output}: exists. Name another, or pass {setting('force', True)}.")
    roots = [Path(paths)] if isinstance(paths, str | Path) else list(map(Path, paths))
    fields = FieldNames.of(name_field, caption_field, reference_field)
    named = [*roots, *(Path(path) for path in (refs, test) if path is not None)]
    survey = Survey(named, fields.for_predictions(refs), output)
    for root in roots:
        survey.add(root)
    given = {}
    if refs is not None:
        given[VALIDATION] = as_references(survey.found(Path(refs)), fields)
    if test is not None and Path(test).is_dir():
        given[TEST] = replace(survey.found(Path(test)), clips=audio_files(Path(test)))
    elif test is not None:
        given[TEST] = survey.read(Path(test))

    groups = _groups(survey, given)
    chosen = _choose(groups, given, bool(survey.models))
    skipped, data, systems = survey.skipped, {}, {}
    for split, group in chosen.items():
        systems[split] = _complete_systems(group, skipped)
        data[split] = _draft_split(group, systems[split], survey.audio, given.get(split))
    models = _models(systems, survey.models, data, skipped)
    if not models:
        wanted = f"captions for the clips of {refs}" if refs else "caption file or model folder"
        where = ", ".join(map(str, roots))
        raise AacselError(f"{where}: found no {wanted}. Name the folder that holds them.")
    _mark_rl(models, settings.convert(tuple[str, ...], rl, "rl"))

    draft = Draft(output, data, models, skipped)
    for group in groups:
        own = next((split for split in chosen if chosen[split] is group), None)
        clips = (
            f"the {own} clips" if own else settings.counted(len(group.files[0].clips), "other clip")
        )
        for file in group.files:
            kind = "captions" if file.predictions else "references" if file.references else "audio"
            if file.path.resolve() not in draft.used:
                skipped.setdefault(file.path, f"{'further ' * bool(own)}{kind} for {clips}")
    write_text(output, draft.toml())
    _warn(draft)
    return draft


def _groups(survey: Survey, given: Mapping[str, Found]) -> list[_Group]:
    files = survey.files
    for own in given.values():  # A file with predictions beside its references is a system too.
        files = [
            file
            for file in files
            if not file.path.samefile(own.path)
            or (file.predictions and file.references and not own.predictions)
        ]
    # References may have several fields that name a clip, and the systems say which is meant.
    names = [file.clips for file in files if file.predictions]
    for file in (*given.values(), *files):
        is_plain = file.references and not file.predictions
        if is_plain and names and not any(mostly_match(file.clips, own) for own in names):
            as_references(file, file.fields, names)

    def order(file: Found) -> tuple[object, ...]:
        return bool(file.predictions), file.split != VALIDATION, not file.split, -len(file.clips)

    groups = [_Group([file]) for file in given.values()]
    for file in (*sorted(files, key=order), *survey.audio):
        if home := next((group for group in groups if group.fits(file)), None):
            home.files.append(file)
        else:
            groups.append(_Group([file]))
    return groups


def _choose(
    groups: list[_Group], given: Mapping[str, Found], has_models: bool
) -> dict[str, _Group]:
    chosen = dict(zip(given, groups, strict=False))
    if len(given) == 2 and chosen[VALIDATION].fits(given[TEST]):
        raise AacselError(f"{setting('refs')} and {setting('test')} hold the same clips.")

    def rank(group: _Group) -> tuple[object, ...]:
        count = len(group.systems)
        return bool(count), group.has_references, group.split == VALIDATION, count

    usable = [
        g
        for g in groups[len(given) :]
        if g.systems or (has_models and (g.split or g.has_references))
    ]
    usable = sorted((group for group in usable if group.split != TRAINING), key=rank, reverse=True)
    # An ensemble that is chosen on test clips would make their scores worthless.
    early = [g for g in usable if g.split != TEST and (g.systems or g.has_references)]
    if early and VALIDATION not in chosen:
        first, rival = early[0], early[1:2]
        if rival and first.has_references and rank(first) == rank(rival[0]):
            raise AacselError(
                f"{first.files[0].path} and {rival[0].files[0].path} hold references for different "
                f"clips. Name those for validation with {setting('refs')}."
            )
        chosen[VALIDATION] = first
    for group in usable:
        is_late = group.split == TEST or (group.systems and not group.split)
        if is_late and group not in chosen.values():
            chosen.setdefault(TEST, group)
    return {split: chosen[split] for split in (VALIDATION, TEST) if split in chosen}


def _complete_systems(group: _Group, skipped: dict[Path, str]) -> list[Found]:
    """A file far shorter than the rest is an unfinished run, and would cost them their clips."""
    shares, clips = {file: group.share(file) for file in group.systems}, group.files[0].clips
    for file, share in shares.items():
        if share < _NEARLY_ALL * max(shares.values()):
            shared = len(match_names(file.clips, clips))
            skipped[file.path] = (
                f"its {len(file.clips)} captions fit {shared} of the split's {len(clips)} clips"
            )
    return [file for file in shares if file.path not in skipped]


def _draft_split(
    group: _Group, systems: Sequence[Found], audio: Sequence[Found], given: Found | None
) -> DraftSplit:
    holders = [file for file in group.files if file.references]
    plain = [file for file in holders if not file.predictions]
    holders = [file for file in plain if file.is_named_references] or plain or holders
    holders = [given] if given and given.references else holders
    first = holders[0] if holders else None
    for other in holders[1:]:
        if not all(agreeing_references(holders[0].references, other.references).values()):
            raise AacselError(
                f"{holders[0].path} and {other.path} hold different references for the same "
                f"clips. Name the right one with {setting('refs')} or {setting('test')}."
            )
    clips = group.files[0].clips
    folders = [given] if given and given.path.is_dir() else list(filter(group.fits, audio))
    folder = max(folders, key=lambda one: len(match_names(one.clips, clips)), default=None)
    # Without references the folder itself lists the clips, so it must hold exactly these.
    sound = folder.path if folder and (first or group.share(folder) == 1) else None
    matched = [match_names(file.clips, clips) for file in systems]
    return DraftSplit(
        len(clips),
        first.path if first else None,
        sound,
        [clip for clip in clips if not all(clip in names for names in matched)],
        any(group.share(file) < 1 for file in systems),
        replace(first.fields, caption_field=None) if first else INFERRED,
    )


def _named(files: Sequence[Found], folders: Sequence[Found] = ()) -> dict[str, Found]:
    """Each by the shortest end of its path that no other has. A model's only file has its name."""
    owners: dict[Found, Found] = {}
    for folder in sorted(folders, key=lambda folder: len(folder.parts)):
        inside = [file for file in files if file.path.is_relative_to(folder.path)]
        owners |= {file: folder for file in inside if len(inside) == 1}
    options = {}
    for file in files:
        parts = system_parts(owners.get(file, file).parts) or [file.path.stem]
        ends = ["-".join(parts[-count:]) for count in range(1, len(parts) + 1)]
        # A bare number, as in bart/1.csv, is a name only beside its folder's.
        options[file] = [
            *filter(re.compile(r"[^\W\d]").search, ends),
            file.path.name,
            str(file.path),
        ]
    uses = Counter(key for names in options.values() for key in set(map(name_key, names)))
    return {
        next((n for n in own if uses[name_key(n)] == 1), own[-1]): f for f, own in options.items()
    }


def _models(
    systems: Mapping[str, Sequence[Found]],
    folders: Sequence[Found],
    data: Mapping[str, DraftSplit],
    skipped: dict[Path, str],
) -> dict[str, DraftModel]:
    found: dict[str, tuple[str, dict[str | None, Found]]] = {}
    for split, files in ((None, folders), *systems.items()):
        for name, file in _named(files, folders if split else ()).items():
            found.setdefault(name_key(name), (name, {}))[1][split] = file
    can_decode = VALIDATION in data and data[VALIDATION].audio
    ranked = [n for n, own in found.values() if VALIDATION in own or (can_decode and None in own)]
    models = {}
    for name, own in sorted(found.values(), key=lambda pair: pair[0]):
        # One model without a validation score would keep every strategy from ranking the pool.
        if ranked and name not in ranked:
            skipped |= {f.path: f"no validation captions are named {name!r}" for f in own.values()}
            continue
        recorded = [file.rl for file in own.values() if isinstance(file.rl, bool)]
        guessed = (
            not recorded and bool(whole_words("rl scst").search(name)) and not _NO_RL.search(name)
        )
        fields = INFERRED
        for file in own.values():
            fields = fields.over(file.fields)
        paths = {split: file.path for split, file in own.items() if split}
        folder = own[None].path if None in own else None
        models[name] = DraftModel(paths, folder, guessed or any(recorded[:1]), guessed, fields)
        words = [{*spelling_free(system_parts(own[split].parts))} for split in paths]
        if len(words) == 2 and words[0] - words[1] and words[1] - words[0]:
            log.warning("Took %s and %s for one system, by their names.", *paths.values())
    return models


def _mark_rl(models: dict[str, DraftModel], patterns: Sequence[str]) -> None:
    for pattern in patterns:
        exact = [
            name
            for name, model in models.items()
            if pattern in (name, *(t for p in model.paths for t in (str(p), p.name, p.stem)))
        ]
        if not (names := exact or [name for name in models if fnmatchcase(name, pattern)]):
            raise AacselError(f"{setting('rl')}: {settings.unknown('model', pattern, models)}")
        models |= {name: replace(models[name], rl=True, rl_guessed=False) for name in names}


def _warn(draft: Draft) -> None:
    for path, why in list(draft.skipped.items())[:_SKIPS_NAMED]:
        log.warning("Skipped %s: %s.", path, why)
    if len(draft.skipped) > _SKIPS_NAMED:
        log.warning("Skipped %d in all. The file lists them.", len(draft.skipped))
    again = f"{setting('refs')} and {setting('force', True)}"
    if not draft.has_references and TEST in draft.data and draft.data[TEST].references:
        log.warning(
            "%s is for test clips, so no ensemble is chosen on it. To choose on it all the same, "
            "with cross-fitted scores, run this again with %s.",
            *(draft.data[TEST].references, again),
        )
    elif not draft.has_references:
        log.warning("Found no references, and scores need them. Run this again with %s.", again)
    for name, split in draft.data.items():
        if split.missing:
            log.warning(
                "The %s captions lack %d of %d clips: %s. The project uses the others.",
                *(name, len(split.missing), split.clips, examples(split.missing)),
            )
        models = draft.models.items()
        if lacking := [
            n for n, m in models if name not in m.predictions and not (m.folder and split.audio)
        ]:
            log.warning(
                "Found no %s captions for %s, or audio and weights to make them.",
                name,
                examples(lacking),
            )
