"""Look components up, import one when it is needed, and name it when it fails."""

from __future__ import annotations

import logging
import pkgutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict
from functools import cache, partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from aacsel.api import AacselError, Component, MetricComponent
from aacsel.plugins import inventory
from aacsel.plugins.inventory import Installed, Inventory, name_key
from aacsel.plugins.inventory import Kind as Kind
from aacsel.support import settings
from aacsel.support.installation import torchaudio_explained
from aacsel.support.spelling import either

log = logging.getLogger(__name__)

COLUMNS = ("kind", "name", "package", "version", "summary")
Row = dict[str, str | None]


@cache
def installed() -> Inventory:
    """Every component, aacsel's own first. A plugin that fails is left out with a warning."""
    found = inventory.take_inventory()
    for failure in found.failures:
        log.warning("The plugin %s is left out: %s", failure.package, failure.error)
    for entry in found:
        if entry.taken_by:
            log.warning(
                "The %s %r of %s clashes with one of %s. To use it, write %s.",
                *(entry.kind, _plain_name(entry), entry.package, entry.taken_by),
                ",".join(getattr(entry.component, "score_names", [entry.component.name])),
            )
    return found


def components(kind: Kind) -> list[Component]:
    return [entry.component for entry in installed() if entry.kind == kind]


def find(kind: Kind, name: str) -> Component:
    """By `name` or `package:name`. The `name` of the result finds the same component again."""
    by_name = {component.name: component for component in components(kind)}
    for spelling in (name, name.strip().lower().replace("_", "-")):
        if spelling in by_name:
            return by_name[spelling]
    for entry, wanted in _of_package(kind, name):
        if name_key(_plain_name(entry)) == wanted:
            return entry.component
    raise AacselError(settings.unknown(kind, name, by_name) + absence_hint())


def qualified_score(spelling: str) -> str | None:
    """The name of the score that `package:score` stands for, if there is one."""
    for entry, wanted in _of_package("metric", spelling):
        if isinstance(entry.component, MetricComponent):
            for score in entry.component.score_names:
                if name_key(score.removeprefix(f"{entry.package}:")) == wanted:
                    return score
    return None


def absence_hint() -> str:
    """For the end of a message on an unknown name: why a plugin's names may be missing."""
    if inventory.plugins_are_off():
        return f" Plugins are off, as {inventory.OFF_SWITCH} is set."
    return " A plugin failed to load: see `aacsel plugins`." if installed().failures else ""


def _of_package(kind: Kind, spelling: str) -> Iterator[tuple[Installed, str]]:
    package, _, name = spelling.partition(":")
    for entry in installed():
        if entry.kind == kind and name and name_key(entry.package) == name_key(package):
            yield entry, name_key(name)


def _plain_name(entry: Installed) -> str:
    return entry.component.name.removeprefix(f"{entry.package}:")


def _entry(component: Component) -> Installed | None:
    return next((entry for entry in installed() if entry.component == component), None)


def is_third_party(component: Component) -> bool:
    entry = _entry(component)
    return entry is not None and entry.package != inventory.OWN_PACKAGE


def named(component: Component) -> str:
    """What follows "The" in a message: `strategy fluent (from aacsel-fluent 0.1.0)`."""
    entry = _entry(component)
    if entry is None:
        return f"component {component.name}"
    origin = (
        "" if entry.package == inventory.OWN_PACKAGE else f" (from {entry.package} {entry.version})"
    )
    return f"{entry.kind} {component.name}{origin}"


def identity(component: Component) -> object:
    """For a cache's key: it changes with the component's version or code."""
    return named(component), component.target, _code_stamp(component)


def _code_stamp(component: Component) -> int:
    """It changes when a plugin's code is edited under the same version."""
    package = _top_package(component.target)
    spec = find_spec(package) if is_third_party(component) and package else None
    if spec is None:
        return 0
    folders = spec.submodule_search_locations or ()
    files = [file for folder in folders for file in Path(folder).rglob("*.py")]
    return sum(f.stat().st_mtime_ns for f in files or [Path(spec.origin or "")] if f.is_file())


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
    with torchaudio_explained(), isolated(component):
        try:
            loaded = resolve(target or component.target)
        except AacselError as error:
            raise AacselError(f"The {named(component)}: {error}") from error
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
        with isolated(component):
            return settings.build(component.options, given, where, base)
    if given:
        raise AacselError(f"{where}: takes no settings, but got {', '.join(map(repr, given))}.")
    return None


def listing(*, import_targets: bool) -> tuple[list[Row], list[Row]]:
    """For `aacsel plugins`: each component with its `error` or None, and errors by package."""
    found = installed()
    components: list[Row] = []
    errors: list[Row] = [asdict(failure) for failure in found.failures]
    for entry in sorted(found, key=lambda entry: entry.kind):
        component = entry.component
        error = _load_error(component, import_targets) if is_third_party(component) else None
        values = (entry.kind, component.name, entry.package, entry.version, component.summary)
        components.append(
            {**dict(zip(COLUMNS, values, strict=True)), "taken_by": entry.taken_by, "error": error}
        )
        if error:
            errors.append({"package": entry.package, "version": entry.version, "error": error})
    return components, errors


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
