"""Caption many clips: in batches, on every process of a launcher, and on from where a run stopped.

Importing this loads no torch, and neither does a run whose captions are all cached.
"""

from __future__ import annotations

import json
import logging
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any, NamedTuple

from aacsel.api import AacselError, Audio, Clip, ModelTraits, StepModel
from aacsel.data.features import model_input, nominal_seconds
from aacsel.data.split import Split
from aacsel.decoding import guard
from aacsel.decoding.options import DecodingOptions
from aacsel.models.loading import Model
from aacsel.support import progress
from aacsel.support.cache import digest
from aacsel.support.processes import Processes
from aacsel.support.settings import counted

log = logging.getLogger(__name__)

# Audio held at once for sorting by length, and padded audio in one batch.
_READ_AHEAD_SECONDS = 2400
_BATCH_SECONDS = 480
_SKIPS_NAMED = 20
_Listed = list[tuple[str, float]]
_Loaded = tuple[Clip, Audio]
_Work = Callable[[Sequence[str], Sequence[Audio]], Sequence[object]]
"""Takes a batch's names and audio, and gives a JSON value for each clip."""


class _Share(NamedTuple):
    """What one process did."""

    found: dict[str, Any]
    resumed: int
    """How many of the values were cached."""
    faults: list[str]
    """Why each of its other clips was skipped."""


class NoUsableAudio(AacselError):
    """Every clip was skipped."""


def joined(models: Sequence[Model], weights: Sequence[float], options: DecodingOptions) -> Model:
    """Step models that share a vocabulary, as one."""
    from aacsel.decoding.ensemble import TokenEnsemble

    if len(models) == 1:
        return models[0]
    members = [model for model in models if isinstance(model, StepModel)]
    return TokenEnsemble(members, weights, options.average)


def candidate_lists(
    load: Callable[[], Model],
    split: Split,
    options: DecodingOptions,
    description: str = "Captioning",
    *,
    n_best: int | None = None,
    samples: int = 0,
    identity: object = None,
    processes: Processes | None = None,
) -> dict[str, _Listed]:
    """By clip: its `n_best` beams or all, best first, then `samples`.

    Each caption comes with its mean log-probability per token, or NaN if the model gives none.
    Clips without usable audio are skipped. With an `identity`, which must change with anything
    about the model that can matter, each batch's captions go into the split's cache as they come.
    Every one of the `processes` must call this, and gets the captions of all.
    """

    def prepare(model: Model) -> _Work:
        from aacsel.decoding.decoder import Decoder

        decoder = Decoder(options, n_best, samples)
        return lambda _, sounds: [one for (one,) in decoder.candidates([model], sounds)]

    decisive = asdict(replace(options, batch_size=1, cache_features=False))
    rule = options.guard and guard.VERSION
    run = digest([identity, decisive, rule, n_best, samples])
    keys = dict.fromkeys(split.names, run) if identity else None
    shares = _by_clip(load, prepare, split, options.batch_size, description, keys, processes)
    found = _gathered(shares, split)
    _say_who_captioned(shares, len(split.clips))
    return {clip: [(text, log_prob) for text, log_prob in one] for clip, one in found.items()}


def caption_likelihoods(
    load: Callable[[], Model],
    split: Split,
    texts: Mapping[str, Sequence[str]],
    options: DecodingOptions,
    description: str = "Judging captions",
    *,
    identity: object = None,
    processes: Processes | None = None,
) -> dict[str, list[float]] | None:
    """By clip, each of its texts' mean log-probability per token, the end token included.

    None for a model that cannot say. A clip without texts or usable audio is left out. The rest is
    as for `candidate_lists`; a clip's entry in the cache holds for just these texts.
    """

    def prepare(model: Model) -> _Work:
        from aacsel.decoding.decoder import Decoder, gives_likelihoods

        if not gives_likelihoods(model):  # That is cached too, which spares loading it again.
            return lambda names, _: [None] * len(names)
        decoder = Decoder(options)
        return lambda names, sounds: decoder.likelihoods(model, sounds, [texts[n] for n in names])

    split = replace(split, clips=[clip for clip in split.clips if texts.get(clip.name)])
    if not split.clips:
        return {}
    run = digest(["likelihoods", identity, options.precision, options.average])
    keys = {name: digest([run, list(texts[name])]) for name in split.names} if identity else None
    shares = _by_clip(load, prepare, split, options.batch_size, description, keys, processes)
    found = _gathered(shares, split)
    return None if None in found.values() else found


def _by_clip(
    load: Callable[[], Model],
    prepare: Callable[[Model], _Work],
    split: Split,
    batch_size: int,
    description: str,
    keys: Mapping[str, str] | None,
    processes: Processes | None,
) -> list[_Share]:
    """The one loop. `keys` hold, by clip, all that its value depends on but its audio."""
    processes = processes or Processes("cpu")
    clips, cache = processes.share(split.clips), split.cache if keys else None
    places, found = {}, {}
    if cache and keys:
        places = {c.name: digest([keys[c.name], split.fingerprints[c.name]]) for c in clips}
        kept = cache.read(places.values())
        found = {name: json.loads(kept[place]) for name, place in places.items() if place in kept}
    share = _Share(found, len(found), [])
    if rest := [clip for clip in clips if clip.name not in found]:
        work = prepare(model := load())
        with progress.task(description, len(clips), share.resumed) as advance:
            loaded = _usable(rest, ModelTraits.of(model), share.faults)
            for batch in _batches_by_length(loaded, batch_size or 32):
                names, sounds = [clip.name for clip, _ in batch], [audio for _, audio in batch]
                new = dict(zip(names, work(names, sounds), strict=True))
                if cache:
                    cache.write({places[name]: json.dumps(new[name]).encode() for name in new})
                found |= new
                advance(len(batch))
            advance(len(clips) - len(found))
    return list(processes.gather(share))


def _gathered(shares: Sequence[_Share], split: Split) -> dict[str, Any]:
    found = {name: value for share in shares for name, value in share.found.items()}
    total = len(split.clips)
    if not found:
        first = next((fault for share in shares for fault in share.faults), "")
        none = "The clip has no" if total == 1 else f"None of the {total} clips has"
        raise NoUsableAudio(f"{none} usable audio. {first}".strip())
    if len(found) < total:
        log.warning(
            "Skipped %d of %d clips, which have no usable audio.", total - len(found), total
        )
    return {clip.name: found[clip.name] for clip in split.clips if clip.name in found}


def _say_who_captioned(shares: Sequence[_Share], total: int) -> None:
    counts, resumed = [len(share.found) for share in shares], sum(one.resumed for one in shares)
    if 0 < resumed < sum(counts):
        some = counted(resumed, "of the clips was", "of the clips were")
        log.info("%s already captioned by an earlier run.", some)
    if len(shares) > 1:
        each = " + ".join(map(str, counts))
        log.info("%d processes captioned %s of %d clips.", len(shares), each, total)


def caption_clips(
    model: Model, clips: Sequence[Clip], options: DecodingOptions, description: str = "Captioning"
) -> dict[str, str]:
    """A caption for every clip, empty for a skipped one, so that all models have the same clips."""
    found = candidate_lists(lambda: model, Split(description, clips), options, description)
    return {clip.name: found[clip.name][0][0] if clip.name in found else "" for clip in clips}


def _usable(clips: Sequence[Clip], traits: ModelTraits, faults: list[str]) -> Iterator[_Loaded]:
    """Each clip with its audio. One that cannot be used is named, in `faults` too, and skipped."""
    from aacsel.data.audio import audio_of
    from aacsel.data.windows import Excerpt

    limit = f"the model takes at most {round(traits.max_seconds, 1):g} s"

    def read(clip: Clip) -> Audio:
        return audio_of(clip, limit=traits.max_seconds)

    # Skipping would leave only the short last window of each recording.
    if any(isinstance(c.audio, Excerpt) and c.audio.seconds > traits.max_seconds for c in clips):
        raise AacselError(f"--window is too long: {limit}.")
    for clip in clips:
        try:
            audio = model_input(clip, traits, read)
        except AacselError as error:
            faults.append(str(error))
            log.log(logging.WARNING if len(faults) <= _SKIPS_NAMED else logging.DEBUG, "%s", error)
            continue
        yield clip, audio


def _batches_by_length(loaded: Iterable[_Loaded], size: int) -> Iterator[list[_Loaded]]:
    """Batches of clips of similar length, reading only so far ahead."""
    waiting: dict[float, list[_Loaded]] = {}
    held = 0.0
    for clip, audio in loaded:
        # To a hundredth, since the windows of a recording may differ by a sample.
        length = round(nominal_seconds(audio), 2)
        waiting.setdefault(length, []).append((clip, audio))
        held += length
        if len(waiting[length]) >= _fitting(length, size):
            held -= length * len(waiting[length])
            yield waiting.pop(length)
        elif held >= _READ_AHEAD_SECONDS:
            yield from _batches(waiting, size)
            waiting, held = {}, 0.0
    yield from _batches(waiting, size)


def _batches(by_length: Mapping[float, list[_Loaded]], size: int) -> Iterator[list[_Loaded]]:
    rest = [one for length in sorted(by_length, reverse=True) for one in by_length[length]]
    while rest:
        count = _fitting(nominal_seconds(rest[0][1]), size)
        yield rest[:count]
        rest = rest[count:]


def _fitting(seconds: float, size: int) -> int:
    return max(1, min(size, int(_BATCH_SECONDS / max(seconds, 0.1))))
