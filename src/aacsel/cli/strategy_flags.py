"""A flag of `aacsel select` for each option of each installed strategy."""

import dataclasses
import inspect
import types
import typing
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

import typer
from rich.markup import escape

from aacsel.api import AacselError, Component
from aacsel.plugins import registry

_METAVARS = {int: "INTEGER", float: "NUMBER", str: "TEXT", Path: "PATH", bool: "true|false"}
# Flags that no parameter is named after. Options of these names are still keys in ensembles.toml.
_COMMANDS_OWN = ("json", "help", "debug", "no_cache", "no_guard")


def named_strategy(arguments: Sequence[str]) -> Component | None:
    words = [part for word in arguments for part in word.split("=", 1)]
    try:
        return registry.find("strategy", words[words.index("--strategy") + 1])
    except (ValueError, IndexError, AacselError):
        return None


def options_of(strategy: Component) -> Sequence["dataclasses.Field[Any]"]:
    return dataclasses.fields(strategy.options) if strategy.options else ()


def strategy_parameters(
    chosen: Component | None, taken: Collection[str]
) -> list[inspect.Parameter]:
    """With `--strategy NAME`, the help shows its flags alone. The others still parse, so that the
    strategy can say which it takes. Values stay text, and are checked as in ensembles.toml."""
    offers: dict[str, list[tuple[Component, dataclasses.Field[Any]]]] = {}
    for strategy in registry.components("strategy"):
        for field in options_of(strategy):
            if field.name not in taken and field.name not in _COMMANDS_OWN:
                offers.setdefault(field.name, []).append((strategy, field))
    parameters = []
    for name, offered in offers.items():
        own = [offer for offer in offered if offer[0] == chosen]
        shown = own or offered
        hints = {_plain_type(strategy, name) for strategy, _ in shown}
        flag = f"--{name.replace('_', '-')}"
        is_switch = hints == {bool}
        off = "" if f"no_{name}" in offers else f"/--no-{flag[2:]}"
        option = typer.Option(
            flag + off if is_switch else flag,
            metavar=None if is_switch else _metavar(*hints),
            help=escape(
                " ".join(f"{one.name}: " * (not own) + help_of(field) for one, field in shown)
            ),
            rich_help_panel=f"Options of {chosen.name}" if chosen else "Strategy options",
            hidden=chosen is not None and not own,
            show_default=False,
        )
        kind = Annotated[bool | None, option] if is_switch else Annotated[str | None, option]
        keyword = inspect.Parameter.KEYWORD_ONLY
        parameters.append(inspect.Parameter(name, keyword, default=None, annotation=kind))
    return parameters


def _plain_type(strategy: Component, name: str) -> Any:
    """The option's type, without None."""
    try:
        hint = typing.get_type_hints(strategy.options)[name]
    except Exception:  # A plugin's broken annotation is reported when that strategy runs.
        return None
    if typing.get_origin(hint) in (typing.Union, types.UnionType):
        hint, *others = (part for part in typing.get_args(hint) if part is not type(None))
        return None if others else hint
    return hint


def _metavar(hint: Any, *others: Any) -> str:
    origin, parts = typing.get_origin(hint), typing.get_args(hint)
    if others:
        return "VALUE"
    if origin is Literal:
        return "|".join(map(str, parts))
    return f"{_metavar(parts[0])},..." if origin in (tuple, list) else _METAVARS.get(hint, "VALUE")


def help_of(field: "dataclasses.Field[Any]") -> str:
    default = field.default
    if isinstance(default, bool):
        default = "on" if default else "off"
    elif isinstance(default, tuple):
        default = ",".join(map(str, default)) or None
    ending = "" if default is None else f" Default: {default}."
    if default is dataclasses.MISSING:
        ending = " Required." if field.default_factory is dataclasses.MISSING else ""
    return f"{field.metadata.get('help', '')}{ending}"
