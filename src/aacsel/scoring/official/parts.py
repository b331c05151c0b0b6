"""Is a part ready? Answered without torch and without starting Java."""

from __future__ import annotations

import os
import re
import shutil
from pathlib import Path

from aacsel.api import AacselError
from aacsel.scoring.official.catalogue import PARTS, Part

OLDEST_JAVA = 11
INSTALL_JAVA = (
    f"install Java {OLDEST_JAVA} or newer (`apt install default-jre-headless`, "
    "`brew install --cask temurin` or `conda install openjdk`)"
)


def find_java() -> Path | None:
    """The `java` of JAVA_HOME, else of PATH. One known to be too old is the last resort."""
    home = os.environ.get("JAVA_HOME")
    found = [home and shutil.which("java", path=Path(home, "bin")), shutil.which("java")]
    return min((Path(java) for java in found if java), key=_is_too_old, default=None)


def _is_too_old(java: Path) -> bool:
    version = declared_java_version(java)
    return version is not None and version < OLDEST_JAVA


def major_version(text: str) -> int | None:
    """8 from `"1.8.0_292"`, 11 from `"11.0.30-internal"`, 25 from `"25"`."""
    match = re.search(r'(?:JAVA_VERSION=|version )"(?:1\.)?(\d+)', text)
    return int(match[1]) if match else None


def declared_java_version(java: Path) -> int | None:
    """The version in the runtime's `release` file. A launcher script has none."""
    home = java.resolve().parent.parent
    if home.name == "jre":
        home = home.parent
    try:
        return major_version((home / "release").read_text(encoding="utf-8", errors="replace"))
    except OSError:
        return None


def java_problem() -> str | None:
    java = find_java()
    if java is None:
        return f"Java is not on PATH or in JAVA_HOME: {INSTALL_JAVA}."
    if _is_too_old(java):
        return f"{java} is Java {declared_java_version(java)}: {INSTALL_JAVA}."
    return None


def files_problem(part: Part, *, checksums: bool = False) -> str | None:
    for file in part.files:
        if not (file.matches if checksums else file.resembles)(file.path):
            state = f"has a damaged {file.name}" if os.path.lexists(file.path) else "is not set up"
            return f"{part.title} {state}: run `aacsel setup {part.name}`."
    return None


def problem(part: Part) -> str | None:
    return files_problem(part) or (java_problem() if part.needs_java else None)


def require(part: Part) -> None:
    if missing := problem(part):
        raise AacselError(missing)


def meteor_problem() -> str | None:
    return problem(PARTS["meteor"])


def spice_problem() -> str | None:
    return problem(PARTS["spice"])


def detector_problem() -> str | None:
    return problem(PARTS["detector"])
