"""A TOML recipe: a model's sizes, what it starts from and its stages, or a plugin's settings."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields, is_dataclass
from pathlib import Path
from typing import Any, Literal

from aacsel.api import AacselError, BackendComponent, Tuning
from aacsel.data.sources import DataSource
from aacsel.models.card import BACKEND, encoder_size, is_trained
from aacsel.models.encoders.panns import published_size
from aacsel.models.hub.names import is_public_name
from aacsel.models.sizes import (
    PRESETS,
    BartSize,
    EncoderChoice,
    EncoderSize,
    FeatureChoice,
    HubChoice,
    HubSize,
)
from aacsel.plugins import registry
from aacsel.project_file import metric_tables
from aacsel.support import settings
from aacsel.support.formats import read_toml, read_toml_as_written
from aacsel.support.spelling import setting
from aacsel.training.stages import STAGES, CaptionStage, SpecAugment, Stage

RECIPE_FORMAT = 1
MAX_EXTENDS = 16
_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*")
_CHECKPOINT_SUFFIXES = (".pth", ".pt", ".ckpt", ".bin", ".safetensors")
_SHARED_KEYS = ("data", "validation")
_WITHOUT_STAGES = {"preset": "small", "validation_share": 0.1}
# Smoothing would spend an adapter on a large vocabulary's unused tokens.
_FROM_INIT: dict[str, Any] = {"batch_size": 8, "label_smoothing": 0.0}
_PUBLISHED_SPLITS = {"clotho": ("development", "validation"), "audiocaps": ("train", "val")}
_ON_BY_DEFAULT = ("lora", "pairmix", "spec_augment", "anchor")
Sections = dict[str, dict[str, Any]]


@dataclass(frozen=True)
class _EncoderKeys(EncoderSize):
    """Those of any encoder, since the last of several recipes may say which it is."""

    layers: tuple[int, ...] = ()
    pool: int = 1


_SECTIONS: dict[str, type] = {"encoder": _EncoderKeys, "bart": BartSize, **STAGES}


@dataclass(frozen=True)
class Lora:
    rank: int = Tuning.lora_rank or 0

    def __post_init__(self) -> None:
        settings.require_within(self, 1, 4096, "rank")


@dataclass(frozen=True)
class Start:
    """The keys at a recipe's top."""

    preset: str = "tiny"
    seed: int = 0
    init: Path | str | None = None
    """A trained model to go on from. Text is a Hugging Face name or a short name."""
    backend: str | None = None
    """What loads `init`, if its folder does not say."""
    options: dict[str, Any] = field(default_factory=dict)
    """Those of that backend, such as a prompt."""
    lora: Lora | None = Lora()
    pretrained_encoder: Path | str | None = None
    """Text is a Hugging Face name."""
    pretrained_bart: str | None = None
    held_out: tuple[DataSource, ...] = ()
    """Data that the model will be judged on, beside the stages' validation and the project's."""
    overlap: Literal["warn", "drop"] = "drop"
    """What happens to a training clip that is also held out."""
    validation_share: float = 0.0
    """Of the training clips, held out for the stages that name no validation data."""

    def __post_init__(self) -> None:
        if self.preset.lower() not in PRESETS:
            raise ValueError(settings.unknown("preset", self.preset, PRESETS))
        settings.require_within(self, 0, 0.5, "validation_share")
        if not self.init and (self.options or self.backend not in (None, BACKEND)):
            raise ValueError("init must name the model that the backend or its options are for")
        if self.init and (self.pretrained_encoder or self.pretrained_bart):
            raise ValueError("init brings its own encoder and BART, so remove the pretrained ones")


@dataclass(frozen=True)
class Recipe:
    path: Path
    start: Start
    encoder: EncoderChoice
    bart: BartSize
    stages: dict[str, Stage]
    """In running order."""
    source: Path
    """For messages: the file, or the data set that was given in its place."""
    implied_tagging: bool = False

    @property
    def held_out(self) -> tuple[DataSource, ...]:
        stages = (stage for stage in self.stages.values() if isinstance(stage, CaptionStage))
        return (*self.start.held_out, *(source for stage in stages for source in stage.validation))

    def record(self) -> dict[str, Any]:
        """Every setting with its defaults filled in, as JSON. Paths are relative to the recipe."""
        sections = {"encoder": self.encoder, "bart": self.bart, **self.stages}
        plain = {name: self._plain(section) for name, section in sections.items()}
        return {"format": RECIPE_FORMAT, **self._plain(self.start), **plain}

    def toml(self) -> str:
        """A file at `path` that gives this recipe, whatever the defaults are by then."""
        import tomlkit

        record = self.record()  # Its stages state their lengths, so it implies no other.
        if isinstance(init := self.start.init, Path) and is_public_name(record["init"]):
            record["init"] = f"./{record['init']}"
        unused = ("preset", "encoder", "bart") if init else ("lora",)
        return tomlkit.dumps(
            _without_nulls({key: record[key] for key in record if key not in unused})
        )

    def _plain(self, value: Any) -> Any:
        if isinstance(value, DataSource):
            options = self._plain(value.options) or {}
            features = {"features": self._plain(value.features)} if value.features else {}
            return {"reader": value.reader, "path": self._plain(value.path), **options, **features}
        if is_dataclass(value):
            return {one.name: self._plain(getattr(value, one.name)) for one in fields(value)}
        if isinstance(value, Mapping):
            return {key: self._plain(item) for key, item in value.items()}
        if isinstance(value, tuple | list):
            return [self._plain(item) for item in value]
        if isinstance(value, Path):
            here = self.path.resolve().parent
            value = value if value.is_absolute() else Path.cwd() / value
            same_drive = value.anchor == here.anchor
            return Path(os.path.relpath(value, here) if same_drive else value).as_posix()
        return value


def _without_nulls(value: Any) -> Any:
    """TOML has none. `false` turns off what is on by default, and the rest stays unset."""
    if not isinstance(value, dict):
        return [*map(_without_nulls, value)] if isinstance(value, list) else value
    kept = {key: _without_nulls(one) for key, one in value.items() if one not in (None, [], {})}
    return kept | {key: False for key in _ON_BY_DEFAULT if value.get(key, True) is None}


def read_recipe(
    path: Path, overrides: Mapping[str, Any] | None = None, data: Path | None = None
) -> Recipe:
    """`overrides` has keys such as `seed`, `finetune.epochs`, or `epochs` for every stage.

    With `data`, the recipe names only that data set, and `path` is where it will be saved.
    """
    layers, saved_at, path = _Layers(), path, data or path
    if data:
        layers.lay(_table_for(data), str(data), Path.cwd())
    else:
        layers.read(path, ())
    at_top = {key for key in overrides or {} if _path_of(key)[0] in _START_KEYS}
    layers.override({key: value for key, value in (overrides or {}).items() if key in at_top})
    implied_tagging = layers.add_implied_stages()
    layers.override({key: value for key, value in (overrides or {}).items() if key not in at_top})
    top, sections = layers.top, layers.sections
    if top.get("lora") and not top.get("init"):
        raise AacselError(f"{path}: [lora] adapts a pretrained captioner. Name one as init.")
    start = settings.assemble(Start, top, str(path))
    encoder, bart = PRESETS[start.preset.lower()]
    for name in ("encoder", "bart"):
        if start.init and name in sections:
            raise AacselError(f"{path}: init brings its own sizes, so remove [{name}].")
    stages = {
        name: settings.assemble(cls, sections[name], f"{path}: [{name}]")
        for name, cls in STAGES.items()
        if name in sections
    }
    if start.pretrained_encoder:
        stages.pop("tagging", None)
    if not stages.keys() - {"tagging"}:
        raise AacselError(f"{path}: needs data, or a [pretrain], [finetune] or [scst] table.")
    default, about = _default_encoder(start, stages, encoder)
    given, known = sections.get("encoder", {}), _keys(type(default))
    if foreign := [key for key in given if key not in known]:
        raise AacselError(
            f"{path}: [encoder]: {foreign[0]} does not apply to {about}. "
            f"Choose from: {', '.join(known)}."
        )
    chosen = settings.assemble(type(default), asdict(default) | given, f"{path}: [encoder]")
    bart = settings.assemble(BartSize, asdict(bart) | sections.get("bart", {}), f"{path}: [bart]")
    return Recipe(saved_at, start, chosen, bart, stages, path, implied_tagging)


def _table_for(data: Path) -> dict[str, Any]:
    """A data set with published splits trains on its own, and never on its test clips."""
    reader = DataSource.from_setting(data, str(data)).reader
    splits = _PUBLISHED_SPLITS.get(reader) if data.is_dir() else None
    if splits is None:
        return {"data": data}
    return {
        key: {"path": data, "split": one} for key, one in zip(_SHARED_KEYS, splits, strict=True)
    }


def _default_encoder(
    start: Start, stages: Mapping[str, Stage], preset: EncoderSize
) -> tuple[EncoderChoice, str]:
    """What [encoder] is laid over, and its name in a message."""
    source = start.pretrained_encoder
    if source is None:
        stored = any(data.features for stage in stages.values() for data in stage.data)
        return (FeatureChoice(), "stored features") if stored else (preset, "CNN14")
    if isinstance(source, str):
        return HubChoice(), f"{source!r}, which is no file or folder, so a Hugging Face name"
    about = f"the encoder of {source}"
    if not is_trained(source):
        is_hub = (source / "config.json").is_file() and not any(source.glob("*.pt*"))
        return (HubChoice(), about) if is_hub else (published_size(source) or preset, "CNN14")
    size = encoder_size(source)
    if isinstance(size, HubSize):
        return HubChoice(layers=size.layers, pool=size.pool, dropout=size.dropout), about
    return preset if isinstance(size, EncoderSize) else HubChoice(), about


@dataclass
class _Layers:
    """The values of recipes that are laid over one another."""

    top: dict[str, Any] = field(default_factory=dict)
    sections: Sections = field(default_factory=dict)
    shared: dict[str, Any] = field(default_factory=dict)
    """The data of the stages that name none."""
    dropped: set[str] = field(default_factory=set)

    def read(self, path: Path, extending: tuple[Path, ...]) -> None:
        if path.resolve() in extending or len(extending) > MAX_EXTENDS:
            raise AacselError(f"{path}: extends itself, or is over {MAX_EXTENDS} recipes deep.")
        table, base = read_toml(path, RECIPE_FORMAT), path.resolve().parent
        parent = settings.convert(Path | None, table.pop("extends", None), f"{path}: extends", base)
        if parent:
            self.read(parent, (*extending, path.resolve()))
        self.lay(table, str(path), base)

    def override(self, overrides: Mapping[str, Any]) -> None:
        for key, value in overrides.items():
            self.lay(_override(key, value, self.sections), overrides_name(), Path.cwd())

    def lay(self, table: Mapping[str, Any], where: str, base: Path) -> None:
        top, sections = self.top, self.sections
        for key, value in table.items():
            if key in _START_KEYS:
                top |= settings.converted(Start, {key: value}, where, base)
            elif key in _SHARED_KEYS:
                self.shared |= settings.converted(CaptionStage, {key: value}, where, base)
            elif key not in _SECTIONS:
                known = ["extends", *_SHARED_KEYS, *_START_KEYS, *_SECTIONS]
                raise AacselError(f"{where}: {settings.unknown('setting', key, known)}")
            elif value is False:
                sections.pop(key, None)
                self.dropped.add(key)
            else:
                given = settings.converted(_SECTIONS[key], value, f"{where}: [{key}]", base)
                if given.get("metrics"):
                    given["metrics"] = metric_tables(given, base / Path(where).name)
                inherited = sections.get(key, {})
                if "epochs" in given:
                    inherited.pop("steps", None)
                sections[key] = inherited | given
        bart = top.get("pretrained_bart") if "pretrained_bart" in table else None
        if bart and (base / bart).is_dir():
            top["pretrained_bart"] = str(base / bart)
        if encoder := table.get("pretrained_encoder"):
            top["pretrained_encoder"] = _name_or_path(str(encoder), top["pretrained_encoder"])
        init = table.get("init")
        if isinstance(init, str) and is_public_name(init, base) and not (base / init).exists():
            top["init"] = init.strip()

    def add_implied_stages(self) -> bool:
        """Add what the recipe leaves to aacsel, and say whether [tagging] is among it."""
        top, sections = self.top, self.sections
        if self.shared and not sections.keys() & STAGES.keys():
            sections["finetune"] = {"schedule": "cosine"} | (_FROM_INIT if top.get("init") else {})
            self.top = top = _WITHOUT_STAGES | top
        stages = [sections[name] for name in STAGES if name in sections]
        for name in sections.keys() & STAGES.keys():
            for key in self.shared.keys() & _keys(STAGES[name]):
                sections[name].setdefault(key, self.shared[key])
        if not stages or "data" not in stages[0] or "tagging" in {*sections, *self.dropped}:
            return False
        states_length = stages[0].keys() & {"epochs", "steps"}
        is_random = not (top.get("init") or top.get("pretrained_encoder"))
        if states_length or not is_random or any(data.features for data in stages[0]["data"]):
            return False
        # A random encoder learns far faster as a tagger than through captions.
        tagging = {"data": stages[0]["data"], "schedule": "cosine", "spec_augment": SpecAugment()}
        sections["tagging"] = tagging
        top.setdefault("preset", "small")
        return True


def overrides_name() -> str:
    return setting("overrides", flag="--set")


def _name_or_path(written: str, path: Path | str) -> Path | str:
    """OWNER/NAME is a Hugging Face name, unless it exists here or ends as a checkpoint does."""
    name, path = written.strip(), Path(path)
    is_local = path.exists() or published_size(path) or path.suffix.lower() in _CHECKPOINT_SUFFIXES
    return name if _HUB_NAME.fullmatch(name) and not is_local else path


def _path_of(key: str) -> list[str]:
    return key.strip().lower().replace("-", "_").split(".")


def stages_meant(key: str) -> list[str]:
    """The stages that an override's key applies to."""
    first = _path_of(key)[0]
    return [name for name, stage in STAGES.items() if first in (name, *_keys(stage))]


def _override(key: str, value: Any, sections: Sections) -> dict[str, Any]:
    """The table that a recipe would hold for this one setting. It adds no stage."""
    first, *rest = _path_of(key)
    if first in _SECTIONS or first in _START_KEYS:
        owners = [first]
    else:
        owners, rest = stages_meant(key), [first, *rest]
        if not owners:
            known = [*_START_KEYS, *_SECTIONS, *(k for cls in STAGES.values() for k in _keys(cls))]
            unknown = settings.unknown("setting", first, dict.fromkeys(known))
            raise AacselError(f"{overrides_name()}: {unknown}")
    table = {}
    for owner in owners:
        nested = value
        for depth, name in reversed(list(enumerate(rest))):
            # `pairmix.share` leaves the recipe's other values for PairMix as they are.
            inner = sections.get(owner, {}).get(rest[0]) if depth == 1 else None
            kept = vars(inner) if is_dataclass(inner) else inner
            nested = (kept if isinstance(kept, dict) else {}) | {name: nested}
        if owner in sections or owner not in STAGES:
            table[owner] = nested
        elif nested is not False:
            settings.converted(STAGES[owner], nested, f"{overrides_name()}: [{owner}]")
    return table


def _keys(cls: type) -> list[str]:
    return [one.name for one in fields(cls)]


_START_KEYS = _keys(Start)


@dataclass(frozen=True)
class BackendRecipe:
    path: Path
    backend: BackendComponent
    settings: Any

    def train(self, folder: Path, device: str) -> None:
        train = registry.load(self.backend, self.backend.train)
        folder.mkdir(parents=True, exist_ok=True)
        with registry.isolated(self.backend):
            train(self.path, folder, device, self.settings)


def read_backend_recipe(path: Path, overrides: Mapping[str, Any]) -> BackendRecipe | None:
    """None for a recipe of aacsel's own stages."""
    table = read_toml_as_written(path, RECIPE_FORMAT)
    given = settings.pop(table, "backend", str(path))
    name = settings.convert(str | None, given, f"{path}: backend")
    if name is None or (backend := registry.find("backend", name)).name == BACKEND:
        return None
    if not isinstance(backend, BackendComponent) or backend.train is None:
        if "init" in {*settings.normal_keys(table, str(path)), *overrides}:
            return None
        raise AacselError(
            f"{path}: the {registry.named(backend)} offers no training without a model as init."
        )
    if backend.train_options is None:
        if overrides:
            raise AacselError(
                f"The {registry.named(backend)} takes its settings from {path} alone."
            )
        return BackendRecipe(path, backend, None)
    values = settings.converted(backend.train_options, table, str(path), path.resolve().parent)
    values |= settings.converted(backend.train_options, overrides, overrides_name())
    return BackendRecipe(path, backend, settings.assemble(backend.train_options, values, str(path)))
