"""A flag of `aacsel select` for each option of each installed strategy."""

import dataclasses
import inspect
import types
import typing
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Literal

import typer
from rich.markup import escape

from aacsel.api import AacselError, Component
from aacsel.plugins import registry

_Command = Callable[..., None]
_METAVARS = {int: "INTEGER", float: "NUMBER", str: "TEXT", Path: "PATH", bool: "true|false"}
# Flags that no parameter is named after. Options of these names are still keys in ensembles.toml.
_COMMANDS_OWN = ("json", "help", "debug", "no_cache", "no_guard")


def with_strategy_flags(select: _Command, arguments: Sequence[str]) -> _Command:
    """The command, with those flags in place of its `**options`, and the strategies in its help."""
    words, chosen = [part for word in arguments for part in word.split("=", 1)], None
    with suppress(ValueError, IndexError, AacselError):
        chosen = registry.find("strategy", words[words.index("--strategy") + 1])
    signature = inspect.signature(select)
    *own, _ = signature.parameters.values()
    parameters = [*own, *_parameters(chosen, [*signature.parameters, *_COMMANDS_OWN])]

    def command(**given: Any) -> None:
        select(**given)

    strategies = [chosen] if chosen else registry.components("strategy")
    lines = [f"{entry.name:<15} {entry.summary}" for entry in strategies]
    if by := registry.option_fields(chosen).get("by"):  # The command's own --by stands for it.
        lines.append(f"{'--by':<15} {_help(by)}")
    command.__doc__ = escape("\n".join([f"{select.__doc__}\n\n\b", *lines]))
    command.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return command


def _parameters(chosen: Component | None, taken: Collection[str]) -> list[inspect.Parameter]:
    """With `--strategy NAME`, the help shows its flags alone. The others still parse, so that the
    strategy can say which it takes. Values stay text, and are checked as in ensembles.toml."""
    offers: dict[str, list[tuple[Component, dataclasses.Field[Any]]]] = {}
    for strategy in registry.components("strategy"):
        for name, field in registry.option_fields(strategy).items():
            if name not in taken:
                offers.setdefault(name, []).append((strategy, field))
    parameters = []
    for name, offered in offers.items():
        own = [offer for offer in offered if offer[0] == chosen]
        shown = own or offered
        kinds = {_metavar(typing.get_type_hints(one.options)[name]) for one, _ in shown}
        flag = f"--{name.replace('_', '-')}"
        is_switch = kinds == {_METAVARS[bool]}
        off = "" if f"no_{name}" in offers else f"/--no-{flag[2:]}"
        option = typer.Option(
            flag + off if is_switch else flag,
            metavar=None if is_switch else "|".join(sorted(kinds)),
            help=escape(
                " ".join(f"{one.name}: " * (not own) + _help(field) for one, field in shown)
            ),
            rich_help_panel=f"Options of {chosen.name}" if chosen else "Strategy options",
            hidden=chosen is not None and not own,
            show_default=False,
        )
        kind = Annotated[bool | None, option] if is_switch else Annotated[str | None, option]
        keyword = inspect.Parameter.KEYWORD_ONLY
        parameters.append(inspect.Parameter(name, keyword, default=None, annotation=kind))
    return parameters


def _metavar(hint: Any) -> str:
    origin, parts = typing.get_origin(hint), typing.get_args(hint)
    if origin in (typing.Union, types.UnionType):
        return "|".join(_metavar(part) for part in parts if part is not type(None))
    if origin is Literal:
        return "|".join(map(str, parts))
    return f"{_metavar(parts[0])},..." if origin in (tuple, list) else _METAVARS.get(hint, "VALUE")


def _help(field: "dataclasses.Field[Any]") -> str:
    default = field.default
    if isinstance(default, bool):
        default = "on" if default else "off"
    elif isinstance(default, tuple):
        default = ",".join(map(str, default)) or None
    ending = "" if default is None else f" Default: {default}."
    if default is dataclasses.MISSING:
        ending = " Required." if field.default_factory is dataclasses.MISSING else ""
    return f"{field.metadata.get('help', '')}{ending}"
