"""A data set as a recipe or ensembles.toml names it: a reader, a path and the reader's options."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from aacsel.api import AacselError, Audio, Clip, Component
from aacsel.data import audiocaps, wavcaps
from aacsel.data.esc50 import esc50_table
from aacsel.data.features import with_features
from aacsel.data.folders import audio_by_stem
from aacsel.data.readers import clotho_splits
from aacsel.data.tables import starts_with_columns
from aacsel.plugins import registry
from aacsel.support import settings

_FEATURES = "features"


@dataclass(frozen=True)
class DataSource:
    reader: str
    path: Path | None
    options: Any = field(hash=False)  # A plugin's need not be hashable.
    features: Path | None = None
    """The folder of the clips' stored features."""

    @classmethod
    def from_setting(cls, value: object, where: str, base: Path = Path()) -> DataSource:
        """`value` is a path, or a table of `reader`, `path`, `features` and reader's options."""
        table = dict(value) if isinstance(value, Mapping) else {"path": value}
        path = settings.convert(Path | None, settings.pop(table, "path", where), where, base)
        name = settings.pop(table, "reader", where)
        name = settings.convert(str | None, name, f"{where}: reader")
        if name is None:
            if path is None:
                raise AacselError(f"{where}: needs a path or a reader.")
            name = _reader_for(path, settings.normal_keys(table, where).keys() - {_FEATURES})
        try:
            reader = registry.find("reader", name)
        except AacselError as error:
            raise AacselError(f"{where}: {error}") from error
        # A plugin's reader may have an option of that name, which then stays its own.
        is_option = _FEATURES in getattr(reader.options, "__dataclass_fields__", ())
        given = None if is_option else settings.pop(table, _FEATURES, where)
        features = settings.convert(Path | None, given, f"{where}: {_FEATURES}", base)
        return cls(reader.name, path, registry.options_for(reader, table, where, base), features)

    def __str__(self) -> str:
        return str(self.path or self.reader)

    @property
    def resolved(self) -> DataSource:
        """Equal for one data set, by whichever way its folders are named."""
        # A link keeps its own place, since a table names its audio from there.
        path, features = (
            one and (one.parent.resolve() / one.name if one.is_symlink() else one.resolve())
            for one in (self.path, self.features)
        )
        return replace(self, path=path, features=features)

    def read(self) -> list[Clip]:
        reader = registry.find("reader", self.reader)
        read = registry.load(reader)
        with registry.isolated(reader):
            clips = list(read(self.path or Path(), self.options))
            if registry.is_third_party(reader):
                clips = [_vetted(clip, reader) for clip in clips]
        if not clips:
            raise AacselError(f"{self}: the {registry.named(reader)} found no clips there.")
        if (folder := self.features) is None:
            return clips
        clips = with_features(clips, folder, self.path)
        if not any(clip.features for clip in clips):
            raise AacselError(
                f"{folder}: is no folder with features of the clips of {self}. Give each a .npy or "
                f".safetensors file that is named like it, such as for {clips[0].name!r}."
            )
        return clips


def read_clips(source: str | Path | Mapping[str, object], base: str | Path = ".") -> list[Clip]:
    """The clips of a data set, which is named as in a recipe or in ensembles.toml.

    `source` is a path, or a table of `reader`, `path` and the reader's options. Its paths are
    relative to `base`.
    """
    return DataSource.from_setting(source, "the data set", Path(base)).read()


def _vetted(clip: object, reader: Component) -> Clip:
    """A plugin's clip, such that a fault in it or in its audio names the plugin."""
    if not isinstance(clip, Clip):
        raise AacselError(f"The {registry.named(reader)} gave {clip!r:.60}, which is no Clip.")
    for name, texts in (("captions", clip.captions), ("tags", clip.tags)):
        if texts and (isinstance(texts, str) or not all(isinstance(t, str) for t in texts)):
            raise AacselError(
                f"The {registry.named(reader)} gave {texts!r:.60} as the {name} of "
                f"{clip.name!r}, not a tuple of texts."
            )
    clip = replace(clip, features=clip.features and Path(clip.features))
    if callable(clip.audio):
        return replace(clip, audio=partial(_made_by, reader, clip.audio))
    return replace(clip, audio=clip.audio and Path(clip.audio))


def _made_by(reader: Component, make: Callable[[], object]) -> Audio:
    with registry.isolated(reader):
        audio = make()
    if not isinstance(audio, Audio):
        raise AacselError(f"The {registry.named(reader)} made {audio!r:.60}, which is no Audio.")
    return audio


def _reader_for(path: Path, options: Collection[str]) -> str:
    if clotho_splits(path):
        return "clotho"
    if not path.is_dir():
        if "split" in options:
            return "audiocaps" if audiocaps.is_table(path) else "clotho"
        if path.name.lower() == "esc50.csv" and starts_with_columns(path, "fold", "src_file"):
            return "esc50"
        return "wavcaps" if wavcaps.subset_of(path.name) else "manifest"
    # Audio that lies loose beside a table is a plain folder, unless options say otherwise.
    if options or not audio_by_stem(path):
        if audiocaps.tables(path):
            return "audiocaps"
        if wavcaps.caption_files(path):
            return "wavcaps"
        if esc50_table(path):
            return "esc50"
    return "clotho" if "split" in options else "folder"
