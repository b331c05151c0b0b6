"""Data set readers."""

from dataclasses import dataclass
from pathlib import Path

from aacsel.api import Component, hookimpl, option
from aacsel.support import settings


@dataclass(frozen=True)
class ManifestOptions:
    audio: Path | None = option(None, help="The folder of audio, if not beside the manifest.")
    name_field: str | None = option(None, help="The field of clip names. Default: inferred.")
    reference_field: tuple[str, ...] = option((), help="The fields of captions. Default: inferred.")


@dataclass(frozen=True)
class ClothoOptions:
    split: tuple[str, ...] = option((), help="development, validation or evaluation, or several.")


@dataclass(frozen=True)
class AudioCapsOptions:
    split: tuple[str, ...] = option((), help="train, val or test, or several.")
    audio: Path | None = option(None, help="The folder of audio, if not with the captions.")


@dataclass(frozen=True)
class WavCapsOptions:
    subsets: tuple[str, ...] = option(
        (), help="Of AudioSet_SL, BBC_Sound_Effects, FreeSound, SoundBible. Default: all present."
    )
    blacklist: bool | tuple[Path, ...] = option(
        True, help="Blacklists by name or path, or false. Default: those in the folder."
    )
    audio: Path | None = option(None, help="The folder of audio, if not with the captions.")


@dataclass(frozen=True)
class SoundscapeOptions:
    split: str = option(help="Any name. It seeds the clips, so two splits share none.")
    clips: int = option(200, help="How many.")
    single_share: float = option(0.2, help="The share of clips with only one event.")

    def __post_init__(self) -> None:
        settings.require_within(self, 1, 1_000_000, "clips")
        settings.require_within(self, 0, 1, "single_share")


@dataclass(frozen=True)
class Esc50Options:
    folds: tuple[int, ...] | None = option(None, help="Some of the folds 1 to 5; default all.")


@dataclass(frozen=True, kw_only=True)
class Esc50SceneOptions(SoundscapeOptions):
    folds: tuple[int, ...] = option(help="The folds, of 1 to 5, whose recordings are mixed.")
    single_share: float = option(1 / 3, help="The share of clips with only one event.")


@hookimpl
def aacsel_readers() -> list[Component]:
    return [
        Component(
            "manifest",
            "A CSV, JSON or JSON Lines file of clip names and captions.",
            "aacsel.data.readers:read_manifest",
            ManifestOptions,
        ),
        Component(
            "clotho",
            "Clotho's caption files, with a folder of audio per split.",
            "aacsel.data.readers:read_clotho",
            ClothoOptions,
        ),
        Component(
            "audiocaps",
            "AudioCaps' caption files, with audio named by its YouTube id.",
            "aacsel.data.audiocaps:read_audiocaps",
            AudioCapsOptions,
        ),
        Component(
            "wavcaps",
            "WavCaps' JSON files and audio, without the clips on its blacklists.",
            "aacsel.data.wavcaps:read_wavcaps",
            WavCapsOptions,
        ),
        Component(
            "esc50",
            "ESC-50's clips, tagged and captioned by their class.",
            "aacsel.data.esc50:read_esc50",
            Esc50Options,
        ),
        Component(
            "esc50-scenes",
            "Mixtures of ESC-50's recordings, with generated captions.",
            "aacsel.examples.soundscapes.esc50:read_scenes",
            Esc50SceneOptions,
        ),
        Component("folder", "Audio files without captions.", "aacsel.data.folders:read_folder"),
        Component(
            "soundscapes",
            "Synthetic sounds with generated captions.",
            "aacsel.examples.soundscapes.synthetic:read_soundscapes",
            SoundscapeOptions,
        ),
    ]
