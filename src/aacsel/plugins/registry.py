"""Look components up, import one when it is needed, and name it when it fails."""

from __future__ import annotations

import pkgutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import Field, fields
from functools import cache, partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from aacsel.api import AacselError, Component
from aacsel.plugins import inventory
from aacsel.plugins.inventory import Installed, Row
from aacsel.plugins.inventory import Kind as Kind
from aacsel.support import settings
from aacsel.support.installation import torchaudio_explained
from aacsel.support.spelling import either

COLUMNS = ("kind", "name", "package", "version", "summary")
installed = cache(inventory.take_inventory)


def _entries(kind: Kind) -> list[Installed]:
    return [entry for entry in installed().entries if entry.kind == kind]


def components(kind: Kind) -> list[Component]:
    return [entry.component for entry in _entries(kind)]


def find(kind: Kind, name: str) -> Component:
    """By `name` or `package:name`. The `name` of the result finds the same component again."""
    by_name = {component.name: component for component in components(kind)}
    for spelling in (name, name.strip().lower().replace("_", "-")):
        if spelling in by_name:
            return by_name[spelling]
    for entry in _entries(kind):
        if entry.is_called(name, entry.component.name):
            return entry.component
    raise AacselError(settings.unknown(kind, name, by_name) + absence_hint())


def qualified_score(spelling: str) -> str | None:
    """The name of the score that `package:score` stands for, if there is one."""
    for entry in _entries("metric") if ":" in spelling else ():
        for score in getattr(entry.component, "score_names", ()):
            if entry.is_called(spelling, score):
                return str(score)
    return None


def absence_hint() -> str:
    """For the end of a message on an unknown name: why a plugin's names may be missing."""
    if inventory.plugins_are_off():
        return f" Plugins are off, as {inventory.OFF_SWITCH} is set."
    return " A plugin failed to load: see `aacsel plugins`." if installed().failures else ""


def _entry(component: Component) -> Installed | None:
    return next((entry for entry in installed().entries if entry.component == component), None)


def is_third_party(component: Component) -> bool:
    entry = _entry(component)
    return entry is not None and entry.package != inventory.OWN_PACKAGE


def named(component: Component) -> str:
    """What follows "The" in a message: `strategy fluent (from aacsel-fluent 0.1.0)`."""
    entry = _entry(component)
    if entry is None:
        return f"component {component.name}"
    origin = f" (from {entry.package} {entry.version})" if is_third_party(component) else ""
    return f"{entry.kind} {component.name}{origin}"


def identity(component: Component) -> object:
    """For a cache's key: it changes with the version, and when a plugin's code is edited."""
    package, files = _top_package(component.target), []
    if is_third_party(component) and package and (spec := find_spec(package)):
        folders = spec.submodule_search_locations or ()
        files = [f for one in folders for f in Path(one).rglob("*.py")] or [Path(spec.origin or "")]
    edited = sum(file.stat().st_mtime_ns for file in files if file.is_file())
    return named(component), component.target, edited


@contextmanager
def isolated(component: Component) -> Iterator[None]:
    """Run a component's code. If a third party's raises or exits, the error names the plugin.

    An `AacselError` is already meant for the user, and passes as it is.
    """
    if not is_third_party(component):
        yield
        return
    try:
        with inventory.prints_to_stderr():
            yield
    except AacselError:
        raise
    except inventory.FAULTS as fault:
        cause = inventory.describe_fault(fault)
        advice = either(" --debug shows where.")
        raise AacselError(f"The {named(component)} failed: {cause}.{advice}") from fault


def load(component: Component, target: str | None = None) -> Any:
    """Import the component's target, or another that it names, such as its `train`."""
    name = target or component.target
    with torchaudio_explained(), isolated(component):
        try:
            loaded = pkgutil.resolve_name(name)
        except (ImportError, AttributeError) as error:
            raise AacselError(
                f"The {named(component)}: {name} cannot be imported: {error}. Reinstall it."
            ) from error
    entry = _entry(component)
    if entry and entry.taken_by and entry.kind == "metric" and target is None:
        return partial(_QualifiedMetric, entry.package, loaded)
    return loaded


class _QualifiedMetric:
    """A metric whose name was taken, giving its scores as `package:score`."""

    def __init__(self, package: str, prepare: Any, *arguments: Any, **audio: Any) -> None:
        self._package, self._metric = package, prepare(*arguments, **audio)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._metric, name)

    def aggregate(self, totals: Any, clips: int) -> dict[str, Any]:
        scores = self._metric.aggregate(totals, clips)
        return {f"{self._package}:{name}": values for name, values in scores.items()}


def option_fields(component: Component | None) -> dict[str, Field[Any]]:
    options = component.options if component else None
    return {one.name: one for one in fields(options)} if options else {}


def options_for(
    component: Component, given: Mapping[str, Any], where: str, base: Path = Path()
) -> Any:
    """The component's options dataclass filled from `given`, or None if it has no options."""
    if component.options is not None:
        with isolated(component):
            return settings.build(component.options, given, where, base)
    if given:
        raise AacselError(f"{where}: takes no settings, but got {', '.join(map(repr, given))}.")
    return None


def listing(*, import_targets: bool) -> tuple[list[Row], list[Row]]:
    """For `aacsel plugins`: each component with its `error` or None, and errors by package."""
    rows: list[Row] = []
    for entry in sorted(installed().entries, key=lambda entry: entry.kind):
        one = entry.component
        error = _load_error(one, import_targets) if is_third_party(one) else None
        values = entry.kind, one.name, entry.package, entry.version, one.summary, entry.taken_by
        rows.append(dict(zip((*COLUMNS, "taken_by", "error"), (*values, error), strict=True)))
    errors = [{k: row[k] for k in ("package", "version", "error")} for row in rows if row["error"]]
    return rows, installed().failures + errors


def _load_error(component: Component, import_targets: bool) -> str | None:
    try:
        for target in inventory.targets_of(component).values():
            with isolated(component):
                # Loading what is absent costs nothing, and words the error as using it would.
                if import_targets or not find_spec(_top_package(target)):
                    load(component, target)
    except AacselError as error:
        return str(error)
    return None


def _top_package(target: str) -> str:
    return target.partition(":")[0].partition(".")[0]
