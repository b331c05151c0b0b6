"""Caption many clips: in batches, on every process of a launcher, and on from where a run stopped.

Importing this loads no torch, and neither does a run whose captions are all cached.
"""

from __future__ import annotations

import json
import logging
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import asdict, replace
from typing import TYPE_CHECKING, Any, NamedTuple
from weakref import WeakKeyDictionary

from aacsel.api import AacselError, Audio, Clip, StepModel
from aacsel.data.split import Split
from aacsel.decoding import guard
from aacsel.decoding.options import DecodingOptions
from aacsel.models.loading import Model
from aacsel.scoring import broken
from aacsel.support import progress
from aacsel.support.cache import digest
from aacsel.support.processes import Processes
from aacsel.support.settings import counted
from aacsel.support.spelling import setting

if TYPE_CHECKING:
    from aacsel.decoding.decoder import Decoder

log = logging.getLogger(__name__)

_warned: WeakKeyDictionary[Split, set[str]] = WeakKeyDictionary()
_Work = Callable[["Decoder", Sequence[str], Sequence[Audio]], Sequence[object]]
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
) -> dict[str, guard.Listed]:
    """By clip: its `n_best` beams or all, best first, then `samples`.

    Each caption comes with its mean log-probability per token, or NaN if the model gives none.
    Clips without usable audio are skipped. With an `identity`, which must change with anything
    about the model that can matter, each batch's captions go into the split's cache as they come.
    Every one of the `processes` must call this, and gets the captions of all.
    """
    decisive = asdict(replace(options, batch_size=None, cache_features=None))
    rule = options.guard and guard.VERSION
    run = digest([identity, decisive, rule, n_best, samples])
    keys = dict.fromkeys(split.names, run) if identity else None
    start = _starter(load, options, n_best, samples)
    shares = _by_clip(start, _captions, split, description, keys, processes)
    found = _gathered(shares, split)
    _say_who_captioned(shares, len(split.clips))
    _count_failures({clip: (listed[0][0], cut) for clip, (listed, cut) in found.items()}, split)
    return {clip: [(text, value) for text, value in listed] for clip, (listed, _) in found.items()}


def _starter(
    load: Callable[[], Model], options: DecodingOptions, n_best: int | None = None, samples: int = 0
) -> Callable[[], Decoder]:
    def start() -> Decoder:
        from aacsel.decoding.decoder import Decoder

        return Decoder(load(), options, n_best, samples)

    return start


def _captions(decoder: Decoder, _: Sequence[str], sounds: Sequence[Audio]) -> Sequence[object]:
    return decoder.captions(sounds)


def _count_failures(captions: Mapping[str, tuple[str, bool]], split: Split) -> None:
    """Warn of captions that are cut, empty or in a loop. Each comes with whether it was cut."""
    # A selection captions one split with dozens of trial ensembles.
    warned = _warned.setdefault(split, set())
    kinds = {
        f"cut off at the limit of tokens. Raise {setting('max_tokens')}": lambda _, cut: cut,
        "empty": lambda text, _: not text.strip(),
        "caught in a loop": lambda text, _: broken.loops(text),
    }
    for what, holds in kinds.items():
        if what not in warned and (clips := [c for c, one in captions.items() if holds(*one)]):
            warned.add(what)
            some = f"{len(clips)} of {counted(len(captions), 'caption')}"
            verb = "is" if len(clips) == 1 else "are"
            log.warning("%s, such as that of %s, %s %s.", some, clips[0], verb, what)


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

    def judge(decoder: Decoder, names: Sequence[str], sounds: Sequence[Audio]) -> Sequence[object]:
        if not decoder.gives_likelihoods:  # That is cached too, which spares loading it again.
            return [None] * len(names)
        return decoder.likelihoods(sounds, [texts[name] for name in names])

    split = replace(split, clips=[clip for clip in split.clips if texts.get(clip.name)])
    if not split.clips:
        return {}
    run = digest(["likelihoods", identity, options.precision, options.average])
    keys = {name: digest([run, list(texts[name])]) for name in split.names} if identity else None
    shares = _by_clip(_starter(load, options), judge, split, description, keys, processes)
    found = _gathered(shares, split)
    return None if None in found.values() else found


def _by_clip(
    start: Callable[[], Decoder],
    work: _Work,
    split: Split,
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
        from aacsel.decoding.reading import batches

        decoder = start()
        with (
            progress.task(description, len(clips), share.resumed) as advance,
            decoder.runtime.background as background,
            closing(batches(rest, decoder, share.faults)) as read,
        ):
            for batch in read:
                names, sounds = zip(*batch, strict=True)
                new = dict(zip(names, work(decoder, names, sounds), strict=True))
                if cache:
                    entries = {places[name]: json.dumps(new[name]).encode() for name in new}
                    background.do(cache.write, entries)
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
    split, start = Split(description, clips), _starter(lambda: model, options)
    found = _gathered(_by_clip(start, _captions, split, description, None, None), split)
    return {
        clip.name: found[clip.name].listed[0][0] if clip.name in found else "" for clip in clips
    }
