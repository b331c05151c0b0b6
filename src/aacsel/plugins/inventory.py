"""Find the installed plugins, check what they offer, and settle what each name stands for.

A plugin is a module in the entry-point group `aacsel` that implements some of the four hooks.
"""

from __future__ import annotations

import dataclasses
import logging
import os
import re
import sys
import threading
import typing
from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext, redirect_stdout
from dataclasses import dataclass, field, replace
from importlib import metadata
from typing import Literal

import pluggy

from aacsel import __version__
from aacsel.api import API_VERSION, AacselError, Component, MetricComponent
from aacsel.support import settings

log = logging.getLogger(__name__)

OWN_PACKAGE = "aacsel"
OFF_SWITCH = "AACSEL_NO_PLUGINS"
FAULTS = (Exception, SystemExit)
"""A plugin that calls exit() must not end the process."""
Kind = Literal["backend", "strategy", "metric", "reader"]
HOOKS: dict[Kind, str] = {
    "backend": "aacsel_backends",
    "strategy": "aacsel_strategies",
    "metric": "aacsel_metrics",
    "reader": "aacsel_readers",
}
"""Each takes no argument and returns components. `aacsel.api` describes their targets."""
_TARGET = re.compile(r"[\w.]+(:[\w.]+)?")
Row = dict[str, str | None]


@dataclass(frozen=True)
class Installed:
    kind: Kind
    component: Component
    """If its name was taken, it is named `package:name`, and so are a metric's scores."""
    package: str
    version: str
    taken_by: str | None = None
    """The package that has the plain name."""

    def is_called(self, spelling: str, name: str) -> bool:
        """Whether `spelling` is `package:name`, for its own name or that of one of its scores."""
        meant = self.package, name.removeprefix(f"{self.package}:")
        return [*map(name_key, spelling.split(":", 1))] == [*map(name_key, meant)]


@dataclass
class Inventory:
    entries: list[Installed] = field(default_factory=list)
    failures: list[Row] = field(default_factory=list)
    """The `package`, `version` and `error` of each plugin that is left out."""

    def add(self, entry: Installed) -> None:
        if rival := next((other.package for other in self.entries if _hides(other, entry)), None):
            qualified = replace(entry.component, name=f"{entry.package}:{entry.component.name}")
            if isinstance(qualified, MetricComponent):
                scores = tuple(f"{entry.package}:{score}" for score in qualified.scores)
                qualified = replace(qualified, scores=scores)
            log.warning(
                "The %s %r of %s clashes with one of %s. To use it, write %s.",
                *(entry.kind, entry.component.name, entry.package, rival),
                ",".join(getattr(qualified, "score_names", [qualified.name])),
            )
            entry = replace(entry, component=qualified, taken_by=rival)
        self.entries.append(entry)


def plugins_are_off() -> bool:
    return os.environ.get(OFF_SWITCH, "").strip().lower() not in ("", "0", "false", "no")


def take_inventory() -> Inventory:
    """aacsel's own components first, then each package's by name. One that fails is left out."""
    points = [
        (point.dist.name if point.dist else point.name, point)
        for point in metadata.entry_points(group="aacsel")
    ]
    inventory = Inventory()
    for package, point in sorted(points, key=lambda p: (p[0] != OWN_PACKAGE, p[0], p[1].name)):
        if package != OWN_PACKAGE and plugins_are_off():
            break
        version = __version__ if package == OWN_PACKAGE or not point.dist else point.dist.version
        try:
            with prints_to_stderr():
                components = _load(point)
        except FAULTS as fault:
            error = str(fault) if isinstance(fault, AacselError) else f"{describe_fault(fault)}."
            log.warning("The plugin %s is left out: %s", package, error)
            inventory.failures.append({"package": package, "version": version, "error": error})
        else:
            for kind, component in components:
                inventory.add(Installed(kind, component, package, version))
    return inventory


def name_key(spelling: str) -> str:
    return re.sub(r"[\W_]+", "", spelling.casefold())


def _hides(earlier: Installed, later: Installed) -> bool:
    first, second = earlier.component, later.component
    if earlier.kind != later.kind:
        return False
    if first.name == second.name:
        return True
    if earlier.package == later.package or later.kind != "metric":
        return False
    assert isinstance(first, MetricComponent) and isinstance(second, MetricComponent)
    # A second source of a score is welcome where it can stand in, as an estimate does for a tool.
    stands_in = first.check is not None or first.tier not in ("exact", second.tier)
    return any(
        name_key(one) == name_key(other) and not (one == other and stands_in)
        for one in first.score_names
        for other in second.score_names
    )


def _load(point: metadata.EntryPoint) -> list[tuple[Kind, Component]]:
    try:
        plugin = point.load()
    except ImportError as error:
        if (error.name or "").partition(".")[0] == "aacsel":
            raise AacselError(f"{error}. It may need a newer aacsel.") from error
        raise
    wanted = getattr(plugin, "AACSEL_API", API_VERSION)
    if wanted > API_VERSION:
        raise AacselError(
            f"it needs plugin API {wanted}, and this aacsel has {API_VERSION}. Upgrade aacsel."
        )
    # A manager of its own, since a plugin that raises aborts a hook call for them all.
    manager = pluggy.PluginManager("aacsel")
    manager.register(plugin)
    hooks = {caller.name: caller for caller in manager.get_hookcallers(plugin) or ()}
    if not hooks:
        raise AacselError(
            f"it has no hook. Put @aacsel.api.hookimpl on one of {', '.join(HOOKS.values())}."
        )
    for name in sorted(hooks.keys() - HOOKS.values()):
        if not all(one.optionalhook for one in hooks[name].get_hookimpls()):
            raise AacselError(settings.unknown("hook", name, HOOKS.values()))
    return [
        (kind, component)
        for kind, hook in HOOKS.items()
        for returned in (hooks[hook]() if hook in hooks else ())
        for component in _components(kind, returned)
    ]


def _components(kind: Kind, returned: object) -> list[Component]:
    expected = MetricComponent if kind == "metric" else Component
    if not isinstance(returned, Iterable):
        raise AacselError(f"{HOOKS[kind]} must return a list of {expected.__name__}s.")
    components = list(returned)
    for component in components:
        if not isinstance(component, expected):
            raise AacselError(f"{HOOKS[kind]} returned {component!r}, not a {expected.__name__}.")
        if problem := _problem(component):
            raise AacselError(f"its {kind} {component.name!r}: {problem}.")
    return components


def targets_of(component: Component) -> dict[str, str]:
    """Each object that the component names, by the field that names it."""
    keys = "train", "trainable", "check", "pairwise"
    given = {key: getattr(component, key, None) for key in keys}
    return {"target": component.target, **{key: name for key, name in given.items() if name}}


def _problem(component: Component) -> str | None:
    """What in a description would break commands that do not even use the component."""
    if not (isinstance(component.name, str) and component.name.strip()):
        return "name must be text"
    if not isinstance(component.summary, str):
        return "summary must be text"
    if isinstance(component, MetricComponent):
        for key, names in (("scores", component.scores), ("needs", component.needs)):
            if not (isinstance(names, tuple) and all(isinstance(name, str) for name in names)):
                return f"{key} must be a tuple of names"
        if component.tier not in ("exact", "estimate", "official"):
            return "tier must be exact, estimate or official"
    for key, target in targets_of(component).items():
        # An empty target is left for the moment of use, like one that cannot be imported.
        if target and not (isinstance(target, str) and _TARGET.fullmatch(target)):
            return f"{key} must be text, as in 'package.module:attribute'"
    for key in ("options", "train_options"):
        if (cls := getattr(component, key, None)) is not None:
            if not (isinstance(cls, type) and dataclasses.is_dataclass(cls)):
                return f"{key} must be a dataclass, and not an instance of one"
            typing.get_type_hints(cls)
    return None


def prints_to_stderr() -> AbstractContextManager[object]:
    """There, a plugin's prints cannot spoil the document of `--json`."""
    # Threads that swap sys.stdout could restore it in the wrong order.
    in_main_thread = threading.current_thread() is threading.main_thread()
    return redirect_stdout(sys.stderr) if in_main_thread else nullcontext()


def describe_fault(fault: BaseException) -> str:
    """One line on what went wrong, without a full stop."""
    if isinstance(fault, SystemExit):
        return f"it called exit({fault.code!r})"
    text = " ".join(str(fault).split()).rstrip(".")
    return f"{type(fault).__name__}: {text}" if text else type(fault).__name__
