"""`aacsel.new_plugin`."""

from __future__ import annotations

import re
from importlib import resources
from pathlib import Path
from string import Template

from aacsel.api import AacselError, MetricComponent
from aacsel.plugins import registry
from aacsel.plugins.inventory import name_key
from aacsel.support import settings
from aacsel.support.files import write_text
from aacsel.support.spelling import setting

_LONGEST_NAME = 40


def new_plugin(name: str, *, kind: str = "strategy", output: str | Path | None = None) -> Path:
    """Write the package `aacsel-NAME`, with a working component and tests. Returns its folder.

    `kind` is strategy, backend, metric or reader.
    """
    chosen: registry.Kind = settings.convert(registry.Kind, kind, "kind")
    dashed = name.strip().lower().replace("_", "-").removeprefix("aacsel-")
    if not re.fullmatch(r"[a-z][a-z0-9]*(-[a-z0-9]+)*", dashed) or len(dashed) > _LONGEST_NAME:
        raise AacselError(
            f"{name!r} cannot name a plugin. Use up to {_LONGEST_NAME} letters from a to z, digits "
            "and single hyphens, with a letter first."
        )
    package, underscored = f"aacsel-{dashed}", dashed.replace("-", "_")
    folder = Path(output or package)
    if folder.exists() and not (folder.is_dir() and not any(folder.iterdir())):
        raise AacselError(
            f"{folder}: is there already. Name a new or empty folder with {setting('output')}."
        )
    _require_free(chosen, dashed, package)

    module = f"aacsel_{underscored}"
    words = {"package": package, "module": module, "kind": chosen}
    # The name of a score is a key in JSON and a column in CSV, and those have underscores.
    words["name"] = underscored if chosen == "metric" else dashed
    templates = resources.files("aacsel.plugins") / "templates"
    for path, template in {
        "pyproject.toml": templates / "pyproject.toml.in",
        "README.md": templates / chosen / "README.md.in",
        f"{module}/__init__.py": templates / chosen / "hooks.py.in",
        f"{module}/{chosen}.py": templates / chosen / "code.py.in",
        f"tests/test_{underscored}.py": templates / chosen / "tests.py.in",
    }.items():
        write_text(folder / path, Template(template.read_text(encoding="utf-8")).substitute(words))
    return folder


def _require_free(kind: registry.Kind, name: str, package: str) -> None:
    for entry in registry.installed().entries:
        component = entry.component
        scores = component.scores if isinstance(component, MetricComponent) else ()
        taken = entry.kind == kind and name_key(name) in map(name_key, (component.name, *scores))
        if taken and name_key(entry.package) != name_key(package):
            raise AacselError(f"{entry.package} has a {kind} named {name!r}. Choose another name.")
