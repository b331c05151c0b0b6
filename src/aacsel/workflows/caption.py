"""`aacsel.caption`."""

from __future__ import annotations

import logging
import os
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from aacsel.api import AacselError, Clip
from aacsel.data import windows
from aacsel.data.audio import MAX_SECONDS
from aacsel.data.captions import MAX_LIST_LENGTH, Captions
from aacsel.data.features import clips_at
from aacsel.data.folders import is_audio_name, with_text_names
from aacsel.data.split import Split
from aacsel.data.subtitles import is_subtitle_file
from aacsel.ensembles.ensemble import Ensemble, TokenLevel
from aacsel.ensembles.entry import TOKEN_LEVEL
from aacsel.ensembles.member import Loader, Member
from aacsel.models.card import CARD_FILE, MODEL_FILES, is_trained
from aacsel.models.hub.names import WHAT_TO_NAME, is_hub_folder, is_known
from aacsel.models.loading import StoredModel
from aacsel.project import PROJECT_FILE, Project, project_if_any
from aacsel.support import settings
from aacsel.support.cache import Journal
from aacsel.support.devices import metrics_follow_device, pick_device
from aacsel.support.hub import CONFIG_FILE, is_hub_name
from aacsel.support.processes import joined_processes
from aacsel.support.spelling import setting
from aacsel.workflows.outputs import check_outputs, write_captions
from aacsel.workflows.pools import CAPTIONS_VERSION, listed_entry

log = logging.getLogger(__name__)


@metrics_follow_device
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
    guard: bool | None = None,
    n_best: int | None = None,
    precision: str | None = None,
    cache_features: bool | None = None,
    config: str | Path | None = None,
    device: str = "auto",
    distributed: bool = False,
    deliver: Callable[[Captions], object] | None = None,
    scorer: str = "builtin",
    output: str | Path | None = None,
    provenance: str | Path | None = None,
    prompt: str | None = None,
    samples: int | None = None,
    log_probs: bool = False,
    window: float | None = None,
) -> Captions:
    """Captions for audio files and folders, by file name. Repeat a call to resume it.

    `model` is a model folder, a Hugging Face name or its short name, a checkpoint of WavCaps, the
    name of a model or an ensemble in the ensembles.toml `config`, or several models, in a list or
    with commas between. A search setting that is None comes from that file's [decoding] table, or
    else has its default. `prompt` goes to each model that takes one.

    `n_best` beams and then `samples` sampled captions fill the result's `n_best`. `log_probs` or
    `samples` fills its `log_probs`. In a consensus the two numbers are what each member offers,
    and the result has a `provenance`.

    With `window`, each recording is captioned in parts of that many seconds. They are named as in
    `street.wav#t=10,20`, the result's `windows` has their times, and `output` may be .srt or .vtt.

    With `distributed`, the processes of a launcher share the clips, and each must make this call.
    The main process alone writes `output` and `provenance`, and passes the result to `deliver`. If
    that fails, the finished clips are still kept. An ensemble that is a strategy's selects by
    `scorer`.
    """
    arguments = dict(locals())
    project, names = project_if_any(config), _model_names(model)
    paths = [audio] if isinstance(audio, str | Path) else list(audio)
    if not names or (not paths and _is_audio(Path(names[0]))):
        raise AacselError(f"No model is named before the audio. {_what_to_name(project)}")
    clips = _clips(paths)
    check_outputs([paths, names], config, captions=output, provenance=provenance, models=names)
    window = settings.within(float, window, windows.MIN_SECONDS, MAX_SECONDS, "window")
    if is_subtitle_file(output) and window is None:
        raise AacselError(f"{output}: subtitles need times. Add {setting('window', 10)}, say.")
    if is_subtitle_file(output) and len(clips) > 1:
        raise AacselError(
            f"{output}: subtitles are for one recording, and {len(clips)} are given. Caption "
            "each alone, or write a .csv file."
        )
    search = {key: arguments.get(key) for key in vars(project.decoding)}
    options = settings.with_flags(project.decoding, "caption", **search)
    if n_best is not None and not 1 <= n_best <= options.beam_size:
        raise AacselError(
            f"{setting('n_best')} must be from 1 to the beam size, {options.beam_size}, not "
            f"{n_best}. A larger {setting('beam_size')} allows more."
        )
    samples = settings.within(int, samples, 1, MAX_LIST_LENGTH - (n_best or 1), "samples")

    journal = Journal("unfinished-captions", CAPTIONS_VERSION)
    with (
        joined_processes(pick_device(device), wanted=distributed) as processes,
        Loader(processes) as loader,
    ):
        parts = windows.in_windows(clips, window) if window else {}
        is_named = len(names) == 1 and names[0] in project.ensembles
        entry, consensus = listed_entry(
            project, names[0] if is_named else names, loader, scorer, weights
        )
        guard = guard if is_named else options.guard
        entry = settings.with_flags(entry, "caption", method=method, average=average, guard=guard)
        shares = entry.shares(entry.members, "the ensemble")
        if len(shares) == 1 and entry.method is None:  # Even a model that only returns text.
            entry = replace(entry, method=TOKEN_LEVEL)
        models = {name: _model(project, name) for name in shares}
        models |= {} if prompt is None else _prompted(models, prompt)
        members = {
            Member(name, model=models[name], loader=loader, decoding=options): share
            for name, share in shares.items()
        }
        split = Split("audio", list(parts) or clips, journal)
        ensemble = Ensemble.resolve(entry, members, consensus, [split])
        ensemble = replace(
            ensemble, n_best=n_best or ensemble.n_best, samples=samples or ensemble.samples
        )
        captions = _captions(ensemble, split, log_probs)
        captions.windows = {clip.name: at for clip, at in parts.items() if clip.name in captions}
        if processes.is_first:
            if provenance and not captions.provenance:
                log.warning("Only a consensus has a provenance to write.")
            write_captions(captions, output, provenance if captions.provenance else None)
            if deliver:
                deliver(captions)
        processes.gather(None)  # The others keep their journals until the captions are safe.
        journal.finish()
    return captions


def _captions(ensemble: Ensemble, split: Split, log_probs: bool) -> Captions:
    if not isinstance(ensemble.combiner, TokenLevel):
        reason = ensemble.consensus_reason
        if log_probs:
            raise AacselError(
                f"A consensus has no log-probabilities, and this is one, as {reason}. "
                f"Leave out {setting('log_probs', True)}, or caption with each member alone."
            )
        log.info("Combining by caption-level consensus, as %s.", reason)
        return ensemble.captions(split)
    if (count := len(ensemble.members)) > 1:
        average = ensemble.combiner.average
        log.info("Combining %d models at token level (mean of %s).", count, average)
    found = ensemble.captions(split)
    if found.n_best and all(len(own) == 1 for own in found.n_best.values()):
        log.warning("There are no lists, as the model gave only one caption for each clip.")
    wanted = found.log_probs if log_probs or ensemble.samples else None
    return Captions(found, n_best=found.n_best, log_probs=wanted)


def _prompted(models: Mapping[str, StoredModel | None], prompt: str) -> dict[str, StoredModel]:
    """Those that take a prompt, with this one."""
    found = {name: new for name, one in models.items() if (new := one and one.with_prompt(prompt))}
    if not found:
        raise AacselError(f"{', '.join(models)}: takes no prompt, as only Hugging Face models do.")
    return found


def _is_audio(path: Path) -> bool:
    """Whether what was given as the model is rather the audio."""
    if os.path.isdir(path):  # noqa: PTH112 (Path's raises if too long)
        return not (is_trained(path) or is_hub_folder(path))
    return is_audio_name(path.name)


def _usable(project: Project) -> list[str]:
    """Its models and ensembles that have weights. The others only have caption files."""
    models = [name for name in project.models if project.weights(name)]
    needs = {name: {*(one.members or project.models)} for name, one in project.ensembles.items()}
    return models + [name for name, members in needs.items() if members <= {*models}]


def _what_to_name(project: Project) -> str:
    own = ", ".join(_usable(project))
    return f"{WHAT_TO_NAME} {project.path} names: {own}." if own else WHAT_TO_NAME


def _model_names(model: str | Path | Sequence[str | Path]) -> list[str]:
    # Path.exists would raise for a list of names that is too long to be a file's.
    if isinstance(model, Path) or (isinstance(model, str) and os.path.exists(model)):  # noqa: PTH110
        return [str(model)]
    return [*map(str.strip, model.split(","))] if isinstance(model, str) else [*map(str, model)]


def _model(project: Project, name: str) -> StoredModel | None:
    """None for a model of the project that has no weights."""
    path = Path(name)
    if entry := project.models.get(name):
        model = project.weights(name)
        # An entry with only caption files must not hide the model folder of its name.
        if model or entry.folder or not (is_trained(path) or is_hub_folder(path)):
            return model
    if is_known(name) and not (is_trained(path) or is_hub_folder(path)):
        return StoredModel.on_hub(name)
    if path.exists():
        if _is_audio(path):
            cause = f"holds no trained model ({CARD_FILE} or {CONFIG_FILE})"
            cause = cause if path.is_dir() else "is audio, and the model comes first"
            raise AacselError(f"{name}: {cause}. {_what_to_name(project)}")
        # Any file of a model folder, as a shell completes it, stands for the folder.
        path = path.parent if path.name in (*MODEL_FILES, CONFIG_FILE) else path
        return StoredModel(path)
    if is_hub_name(name):
        return StoredModel.on_hub(name)
    if known := _usable(project):
        cause = f"{project.path}: {settings.unknown('model or ensemble', name, known)}"
    else:
        cause = f"{name}: no such model folder or checkpoint, and no {PROJECT_FILE} names it."
    raise AacselError(f"{cause} {WHAT_TO_NAME}")


def _clips(audio: Sequence[str | Path]) -> list[Clip]:
    """Clips are named as in their folder, or by their whole path where two would share a name."""
    found: dict[Path, tuple[Path, Clip]] = {}
    for path in map(Path, audio):
        if not path.exists():
            raise AacselError(f"{path}: no such file or folder.")
        for clip in clips_at(path):
            file = Path(str(clip.audio or clip.features))
            found.setdefault(file.absolute(), (file, clip))
    if not found:
        raise AacselError("No audio is given.")
    uses = Counter(clip.name for _, clip in found.values())
    named = [replace(c, name=p.as_posix()) if uses[c.name] > 1 else c for p, c in found.values()]
    return with_text_names(named)
