"""Find the installed components, and import one when it is needed."""

from __future__ import annotations

import logging
import pkgutil
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any, Literal

import pluggy

from aacsel import __version__, settings
from aacsel.api import AacselError, Component, MetricComponent
from aacsel.plugins import hooks

log = logging.getLogger(__name__)

Kind = Literal["backend", "strategy", "metric", "reader"]
_HOOKS: dict[Kind, str] = {
    "backend": "aacsel_backends",
    "strategy": "aacsel_strategies",
    "metric": "aacsel_metrics",
    "reader": "aacsel_readers",
}


@dataclass(frozen=True)
class Installed:
    kind: Kind
    component: Component
    package: str
    version: str


@cache
def installed() -> tuple[Installed, ...]:
    """Every component, aacsel's own first. A plugin that fails is left out with a warning."""
    manager = pluggy.PluginManager("aacsel")
    manager.add_hookspecs(hooks)
    points = [
        (point.dist.name if point.dist else point.name, point)
        for point in metadata.entry_points(group="aacsel")
    ]
    found: dict[tuple[Kind, str], Installed] = {}
    for package, point in sorted(points, key=lambda p: (p[0] != "aacsel", p[0], p[1].name)):
        version = __version__ if package == "aacsel" or not point.dist else point.dist.version
        try:
            offered = _offered(manager, point.load())
        except (Exception, SystemExit) as error:
            log.warning("The plugin %s is left out: %s: %s", package, type(error).__name__, error)
            continue
        for kind, component in offered:
            entry = Installed(kind, component, package, version)
            first = found.setdefault((kind, component.name), entry)
            if first is not entry:
                log.warning(
                    "The %s %r of %s is left out: %s has one of that name.",
                    *(kind, component.name, package, first.package),
                )
    return tuple(found.values())


def _offered(manager: pluggy.PluginManager, plugin: object) -> list[tuple[Kind, Component]]:
    """Call one plugin's hooks alone, since one that raises would abort a call to them all."""
    manager.register(plugin)
    try:
        manager.check_pending()
        offered = [
            (kind, component)
            for kind, hook in _HOOKS.items()
            for components in getattr(manager.hook, hook)()
            for component in components
        ]
    finally:
        manager.unregister(plugin)
    for kind, component in offered:
        expected = MetricComponent if kind == "metric" else Component
        if not isinstance(component, expected):
            raise TypeError(f"{_HOOKS[kind]} returned {component!r}, not a {expected.__name__}")
    return offered


def components(kind: Kind) -> list[Component]:
    return [entry.component for entry in installed() if entry.kind == kind]


def find(kind: Kind, name: str) -> Component:
    by_name = {component.name: component for component in components(kind)}
    for spelling in (name, name.strip().lower().replace("_", "-")):
        if spelling in by_name:
            return by_name[spelling]
    raise AacselError(settings.unknown(kind, name, by_name))


def resolve(target: str) -> Any:
    """Import the object that a component names as `package.module:attribute`."""
    try:
        return pkgutil.resolve_name(target)
    except (ImportError, AttributeError) as error:
        raise AacselError(f"{target} cannot be imported: {error}. Reinstall it.") from error


def options_for(
    component: Component, given: Mapping[str, Any], where: str, base: Path = Path()
) -> Any:
    """The component's options dataclass filled from `given`, or None if it has no options."""
    if component.options is not None:
        return settings.build(component.options, given, where, base)
    if given:
        raise AacselError(f"{where}: takes no settings, but got {', '.join(map(repr, given))}.")
    return None
