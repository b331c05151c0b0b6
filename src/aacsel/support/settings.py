"""Fill a dataclass from a TOML table or from flags, with errors that name the key and the fix."""

from __future__ import annotations

import dataclasses
import difflib
import math
import os
import tomllib
import types
import typing
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, TypeVar

from aacsel.api import AacselError
from aacsel.support.spelling import setting

T = TypeVar("T")


def unknown(kind: str, name: str, known: Iterable[str]) -> str:
    """The sentence for a name that does not exist, with the likeliest one meant."""
    names = list(known)
    close = difflib.get_close_matches(name, names, n=1)
    if close:
        return f"unknown {kind} {name!r}. Did you mean {close[0]!r}?"
    return f"unknown {kind} {name!r}. " + (
        f"Choose from: {', '.join(names)}." if names else "There are none."
    )


def counted(count: int, one: str, many: str = "") -> str:
    """Such as "1 clip" and "2 clips". `many` is the plural, where an added s is not."""
    return f"{count} {one if count == 1 else many or one + 's'}"


def toml_value(text: str) -> Any:
    """A value typed on the command line: TOML where it is that, else the text itself."""
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except (tomllib.TOMLDecodeError, RecursionError):
        return text


def normal_keys(table: object, where: str, names: Collection[str] = ()) -> dict[str, Any]:
    """A table of settings, with `Beam-Size` spelt `beam_size`, or as it is among `names`."""
    result: dict[str, Any] = {}
    for key, value in _table(table, where).items():
        name = _choice(str(key), names, where, default=_loose(key))
        if name in result:
            raise AacselError(f"{where}: {name!r} is given twice. Keep one.")
        result[name] = value
    return result


def pop(table: dict[str, Any], name: str, where: str, default: Any = None) -> Any:
    """Take out one setting, however it is spelt, and leave the others' spelling to their owner."""
    own = {key: table.pop(key) for key in list(table) if _loose(key) == name}
    return normal_keys(own, where).get(name, default)


def _table(value: object, where: str) -> Mapping[Any, Any]:
    if not isinstance(value, Mapping):
        raise AacselError(f"{where}: expected a table of keys and values, not {value!r}.")
    return value


def _loose(spelling: object) -> str:
    return str(spelling).strip().lower().replace("-", "_")


def _choice(value: object, choices: Collection[Any], where: str, default: object) -> Any:
    """The choice that is `value`, else is written like it, else is the only one loosely so."""
    for spelling in (repr, str, _loose):  # Unlike equality, they tell 1 from True.
        meant = [choice for choice in choices if spelling(choice) == spelling(value)]
        if len(meant) > 1:
            either = " or ".join(map(repr, meant))
            raise AacselError(f"{where}: {value!r} could be {either}. Write one of them exactly.")
        if meant:
            return meant[0]
    return default


def require_positive(settings: object, *names: str) -> None:
    """For `__post_init__`: `build` turns the ValueError into a message with its place."""
    for name in names:
        if (value := getattr(settings, name)) is not None and not value > 0:
            raise ValueError(f"{name} must be above 0, not {value}")


def require_within(settings: object, low: float, high: float, *names: str) -> None:
    """Like `require_positive`, it lets None pass, which is a setting that was not given."""
    for name in names:
        if (value := getattr(settings, name)) is not None and not low <= value <= high:
            raise ValueError(f"{name} must be from {low} to {high}, not {value}")


def within(kind: type[T], value: object, low: float, high: float, name: str) -> T | None:
    """A command's own number, if it was given."""
    number = convert(kind | None, value, setting(name))
    if number is not None and not low <= number <= high:
        raise AacselError(f"{setting(name)} must be from {low} to {high}, not {number:g}.")
    return typing.cast("T | None", number)


def build(cls: type[T], table: object, where: str, base: Path = Path()) -> T:
    """An instance of the dataclass `cls`. Paths in `table` are relative to `base`."""
    return assemble(cls, converted(cls, table, where, base), where)


def with_flags(settings: T, command: str, **flags: object) -> T:
    """A copy of a dataclass, in which each flag that was given replaces the field of its name."""
    given = {key: value for key, value in flags.items() if value is not None}
    changes = converted(type(settings), given, command)
    return assemble(type(settings), vars(settings) | changes, command)


def converted(cls: type, table: object, where: str, base: Path = Path()) -> dict[str, Any]:
    """The values of `table`, each as the type of its field in the dataclass `cls`."""
    hints = typing.get_type_hints(cls)
    values = {}
    for key, value in normal_keys(table, where, hints).items():
        if key not in hints:
            raise AacselError(f"{where}: {unknown('setting', key, hints)}")
        values[key] = convert(hints[key], value, f"{where}: {key}", base)
    return values


def assemble(cls: type[T], values: Mapping[str, Any], where: str) -> T:
    """`cls(**values)`, with a message for a missing value or one that it refuses."""
    for field in dataclasses.fields(cls):  # type: ignore[arg-type]
        has_default = (field.default, field.default_factory) != (dataclasses.MISSING,) * 2
        if field.name not in values and not has_default:
            raise AacselError(f"{where}: {field.name!r} is required.")
    try:
        return cls(**values)
    except ValueError as error:
        stop = "" if str(error).endswith((".", "?")) else "."
        raise AacselError(f"{where}: {error}{stop}") from error


def convert(hint: Any, value: Any, where: str, base: Path = Path()) -> Any:
    """`value` as the type `hint`. Text counts as a number, a switch or a list where one is due."""
    origin, parts = typing.get_origin(hint) or hint, typing.get_args(hint)
    if hint is Any:
        return value
    if origin in (typing.Union, types.UnionType):
        return _one_of(parts, value, where, base)
    if origin is Literal:
        # TOML has no null, so `false` stands for it.
        absent = None if value is False and None in parts else dataclasses.MISSING
        chosen = _choice(value, parts, where, default=absent)
        if chosen is dataclasses.MISSING:
            raise AacselError(f"{where}: {unknown('value', str(value), map(str, parts))}")
        return chosen
    if origin in (tuple, list):
        item_hint = parts[0] if parts else Any
        return origin(convert(item_hint, item, where, base) for item in _items(item_hint, value))
    if origin in (dict, Mapping):
        return _dictionary(parts or (Any, Any), value, where, base)
    if isinstance(hint, type) and dataclasses.is_dataclass(hint):
        if isinstance(value, hint):
            return value
        if custom := getattr(hint, "from_setting", None):
            return custom(value, where, base)
        return build(hint, {} if value is True else value, where, base)
    return _scalar(hint, value, where, base)


def _one_of(hints: tuple[Any, ...], value: Any, where: str, base: Path) -> Any:
    if any(repr(choice) == repr(value) for hint in hints for choice in _literals(hint)):
        return value
    # TOML has no null, so `false` turns an optional setting off.
    if type(None) in hints and (value is None or (value is False and bool not in hints)):
        return None
    *others, last = (hint for hint in hints if hint is not type(None))
    for hint in others:
        with suppress(AacselError):
            return convert(hint, value, where, base)
    return convert(last, value, where, base)


def _literals(hint: Any) -> tuple[Any, ...]:
    return typing.get_args(hint) if typing.get_origin(hint) is Literal else ()


def _items(hint: Any, value: Any) -> Iterable[Any]:
    choices = _literals(hint)
    if isinstance(value, str) and (hint in (str, int, float) or (choices and value not in choices)):
        return [item.strip() for item in value.split(",") if item.strip()]
    return value if isinstance(value, list | tuple) else [value]


def _dictionary(hints: tuple[Any, ...], value: Any, where: str, base: Path) -> dict[Any, Any]:
    """Its keys are data, not names of settings, so their spelling is kept."""
    if isinstance(value, str):  # A flag gives it as an inline table: {Dog = 2}.
        value = toml_value(value)
    key_hint, value_hint = hints
    result = {}
    for written, item in _table(value, where).items():
        key = convert(key_hint, str(written) if key_hint is str else written, f"{where}: a key")
        if key in result:
            raise AacselError(f"{where}: {key!r} is given twice. Keep one.")
        result[key] = convert(value_hint, item, f"{where}.{written}", base)
    return result


def _scalar(hint: type, value: Any, where: str, base: Path) -> Any:
    text = str(value).strip()
    if hint is str and isinstance(value, str):
        return value
    if hint is Path and isinstance(value, str | Path) and text and "\0" not in text:
        return base / os.path.expanduser(value)  # noqa: PTH111 (Path's raises for an unknown user)
    if hint is bool and text.lower() in ("true", "yes", "false", "no"):
        return text.lower() in ("true", "yes")
    if hint in (int, float):
        try:
            number = float(text)
        except ValueError:
            number = math.nan
        if math.isfinite(number) and (hint is float or number.is_integer()):
            return hint(value if isinstance(value, int) else number)
    expected = {int: "a whole number", float: "a number", bool: "true or false", Path: "a path"}
    raise AacselError(f"{where} must be {expected.get(hint, 'text')}, not {value!r}.")
