"""`aacsel.augment`: what the augmentations do to one batch of the user's clips."""

from __future__ import annotations

import json
import logging
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from random import Random
from typing import Any

import numpy as np

from aacsel.api import AacselError, Audio, Clip
from aacsel.data.audio import audio_of, duration_of, write_audio
from aacsel.data.folders import AUDIO_SUFFIXES
from aacsel.data.resampling import waveform
from aacsel.data.sources import DataSource
from aacsel.models.sizes import EncoderSize
from aacsel.report import canvas
from aacsel.report.plots import draw_spectrograms
from aacsel.scoring.official import parts, wordnet
from aacsel.scoring.official.parts import PARTS
from aacsel.support import progress, settings
from aacsel.support.files import write_text
from aacsel.support.spelling import setting
from aacsel.training.augment import Augmentations, AugmentedRow, augment_audio, augment_captions
from aacsel.training.corpus import training_text
from aacsel.training.recipe import read_recipe
from aacsel.training.stages import Synonyms

log = logging.getLogger(__name__)

MAX_CLIPS = 256
_SKIPS_NAMED, _CLIPS_FOR_NOUNS = 20, 2000
_KINDS = ("pairmix", "spec_augment", "synonyms")
Source = str | Path | Mapping[str, object]
PREVIEW_FORMAT = 1
PREVIEW_FILE = "preview.json"
_OWN_FILE = re.compile(r"\d+(\.png|-original\.wav|-pairmix\.wav)")


@dataclass(frozen=True)
class Mixture:
    clips: tuple[str, ...]
    caption: str
    audio: Path


@dataclass(frozen=True)
class PreviewedClip:
    name: str
    caption: str
    """One of its captions, as training sees it. Empty if it has none."""
    with_synonym: str | None = None
    audio: Path | None = None
    picture: Path | None = None
    pairmix: Mixture | None = None


@dataclass(frozen=True)
class Preview:
    folder: Path
    seed: int
    settings: Augmentations
    clips: tuple[PreviewedClip, ...]

    def to_json(self) -> dict[str, Any]:
        document = {"format": PREVIEW_FORMAT, **asdict(self)}
        return dict(json.loads(json.dumps(document, default=str)))


def augment(
    source: Source | Sequence[Source],
    *,
    output: str | Path = "aacsel-augment",
    clips: int = 16,
    seed: int = 0,
    synonyms: str | None = None,
) -> Preview:
    """Write a batch's mixtures, spectrograms and captions into the folder `output`.

    A source is an audio file, a data set as a recipe names it, or a recipe. A recipe brings its
    settings, and its data unless another source is given. `synonyms` is "wordnet" or "builtin".
    """
    if not 1 <= clips <= MAX_CLIPS:
        raise AacselError(f"{setting('clips')} must be from 1 to {MAX_CLIPS}, not {clips}.")
    folder = Path(output)
    _require_free(folder)
    sources = [source] if isinstance(source, str | Path | Mapping) else list(source)
    chosen, found = _read_sources(sources, synonyms)
    random = Random(seed)
    random.shuffle(found)
    batch = _with_audio(found, clips, chosen.max_seconds, folder)
    drawn = [clip for clip, _ in batch] or found[:clips]
    captions = [training_text(random.choice(clip.captions or [""])) for clip in drawn]
    if not batch:
        if not any(captions):
            raise AacselError(f"None of the {len(found)} clips has usable audio.")
        log.warning("None of the clips has usable audio, so only synonyms are shown.")
    # How often a noun may change depends on its uses in all the captions, as in training.
    previewed = set(map(id, drawn))
    others = (clip for clip in found[:_CLIPS_FOR_NOUNS] if id(clip) not in previewed)
    epoch = captions + [training_text(caption) for clip in others for caption in clip.captions]
    changed = augment_captions(epoch, chosen, seed)
    if chosen.synonyms and changed == epoch and any(epoch):
        log.info("Training would change no noun of so few captions, so `keep` is ignored here.")
        unlimited = replace(chosen, synonyms=replace(chosen.synonyms, keep=0))
        changed = augment_captions(captions, unlimited, seed)
    rows = [
        PreviewedClip(clip.name, caption, new if new != caption else None)
        for clip, caption, new in zip(drawn, captions, changed, strict=False)
    ]

    _clear(folder, Preview(folder, seed, chosen, ()))
    if batch:
        rows = list(_with_files(rows, [audio for _, audio in batch], chosen, seed, folder))
    return _save(Preview(folder, seed, chosen, tuple(rows)))


def _read_sources(
    sources: Sequence[Source], synonyms: str | None
) -> tuple[Augmentations, list[Clip]]:
    recipes = [Path(str(source)) for source in sources if _suffix(source) == ".toml"]
    if len(recipes) > 1 or not sources:
        raise AacselError("Name audio files, a data set or a manifest, and at most one recipe.")
    chosen, data = _of_recipe(recipes[0]) if recipes else (Augmentations(), [])
    synonyms = synonyms or (None if recipes else _best_thesaurus())
    if synonyms:
        table = {**asdict(chosen.synonyms or Synonyms()), "source": synonyms}
        chosen = replace(chosen, synonyms=settings.build(Synonyms, table, setting("synonyms")))
    if not any(getattr(chosen, kind) for kind in _KINDS):
        raise AacselError(f"{recipes[0]}: turns on none of {', '.join(_KINDS)}.")
    given = [source for source in sources if _suffix(source) != ".toml"]
    if given:
        return chosen, [clip for source in given for clip in _clips_of(source)]
    return chosen, [clip for data_set in data for clip in data_set.read()]


def _suffix(source: Source) -> str:
    return "" if isinstance(source, Mapping) else Path(source).suffix.lower()


def _clips_of(source: Source) -> list[Clip]:
    if _suffix(source) in AUDIO_SUFFIXES and not Path(str(source)).is_dir():
        return [Clip(str(source), Path(str(source)))]
    where = source.get("path", "the data set") if isinstance(source, Mapping) else source
    return DataSource.from_setting(source, str(where)).read()


def _of_recipe(path: Path) -> tuple[Augmentations, list[DataSource]]:
    """Each augmentation as the last stage with it has it, and the data of those stages."""
    recipe = read_recipe(path)
    if recipe.implied_tagging:
        del recipe.stages["tagging"]
    last = {
        kind: stage
        for stage in recipe.stages.values()
        for kind in _KINDS
        if getattr(stage, kind, None)
    }
    stages = list(last.values()) or list(recipe.stages.values())
    data = list(dict.fromkeys(data_set for stage in stages for data_set in stage.data))
    kinds: dict[str, Any] = {kind: getattr(last.get(kind), kind, None) for kind in _KINDS}
    # Another encoder's spectrogram is drawn as CNN14's, which has frames of the same length.
    encoder = recipe.encoder if isinstance(recipe.encoder, EncoderSize) else EncoderSize()
    return Augmentations(**kinds, encoder=encoder, max_seconds=stages[0].max_seconds), data


def _best_thesaurus() -> str:
    if wordnet.own_copy() or not parts.files_problem(PARTS["wordnet"]):
        return "wordnet"
    log.info("The synonyms are the built-in ones. `aacsel setup wordnet` gets WordNet's.")
    return "builtin"


def _with_audio(
    clips: Sequence[Clip], count: int, max_seconds: float, folder: Path
) -> list[tuple[Clip, Audio]]:
    """The first `count` clips that can be read, other than an earlier preview's files."""
    batch: list[tuple[Clip, Audio]] = []
    skipped = 0
    if missing := sum(clip.audio is None for clip in clips):
        log.info("%d of the %d clips have no audio file.", missing, len(clips))
    for clip in (clip for clip in clips if clip.audio):
        if isinstance(clip.audio, Path) and clip.audio.resolve().parent == folder.resolve():
            continue
        try:
            if isinstance(clip.audio, Path):
                duration_of(clip)  # As training checks it.
            batch.append((clip, audio_of(clip, max_seconds)))
        except AacselError as error:
            skipped += 1
            log.log(logging.WARNING if skipped <= _SKIPS_NAMED else logging.DEBUG, "%s", error)
        if len(batch) == count:
            break
    return batch


def _require_free(folder: Path) -> None:
    """Files are only replaced in a folder that an earlier preview made."""
    if not folder.exists() or (folder.is_dir() and not any(folder.iterdir())):
        return
    try:
        earlier = json.loads((folder / PREVIEW_FILE).read_bytes())
    except (OSError, ValueError):
        earlier = None
    if not (isinstance(earlier, dict) and {"format", "settings", "clips"} <= earlier.keys()):
        output = setting("output", flag="-o")
        raise AacselError(f"{folder}: exists and is no earlier preview. Name a new one: {output}.")


def _clear(folder: Path, empty: Preview) -> None:
    _save(empty)  # Marks the folder as a preview's, should this run be stopped.
    for path in folder.iterdir():
        if _OWN_FILE.fullmatch(path.name):
            path.unlink()


def _save(result: Preview) -> Preview:
    write_text(result.folder / PREVIEW_FILE, json.dumps(result.to_json(), indent=2) + "\n")
    return result


def _with_files(
    rows: Sequence[PreviewedClip],
    audio: Sequence[Audio],
    chosen: Augmentations,
    seed: int,
    folder: Path,
) -> Iterator[PreviewedClip]:
    rate = chosen.encoder.sample_rate
    waves = [waveform(one, rate) for one in audio]
    results = augment_audio(waves, [row.caption for row in rows], chosen, seed)
    with progress.task("Drawing", len(rows)) as advance:
        for number, (row, wave, result) in enumerate(zip(rows, waves, results, strict=True), 1):
            original, picture = folder / f"{number:02}-original.wav", folder / f"{number:02}.png"
            write_audio(original, Audio(wave.numpy(), rate), subtype="FLOAT")
            mixture = None
            if result.mixed is not None:
                names = tuple(rows[index].name for index in result.rows)
                path = folder / f"{number:02}-pairmix.wav"
                mixture = Mixture(names, result.caption.strip(), path)
                write_audio(path, Audio(result.wave.numpy(), rate), subtype="FLOAT")
            panels = _panels(row, mixture, result)
            canvas.save(partial(draw_spectrograms, panels, rate / chosen.encoder.hop), picture)
            advance()
            yield replace(row, audio=original, picture=picture, pairmix=mixture)


def _panels(
    row: PreviewedClip, mixture: Mixture | None, result: AugmentedRow
) -> list[tuple[str, Any]]:
    def titled(name: str, caption: str) -> str:
        return f"{name}: {caption}" if caption else name

    panels = [(titled(row.name, row.caption), result.before.numpy())]
    if mixture and result.mixed is not None:
        title = titled(f"PairMix with {', '.join(mixture.clips[1:])}", mixture.caption)
        panels.append((title, result.mixed.numpy()))
    if result.masked is not None:
        stripes = np.ma.masked_equal(result.masked.numpy(), 0)
        panels.append(("After SpecAugment, which sets the grey stripes to 0", stripes))
    return panels
