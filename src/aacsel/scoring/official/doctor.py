"""`aacsel doctor`: check the official parts thoroughly."""

from __future__ import annotations

import os
import subprocess
from pathlib import Path

from aacsel.api import AacselError
from aacsel.scoring import aac_metrics_bridge
from aacsel.scoring.official import jvm, parts, sbert, wordnet
from aacsel.support.cache import cache_folder
from aacsel.support.installation import torchaudio_problem

_JAVA_SECONDS = 30


def examine() -> dict[str, tuple[str | None, str]]:
    """By what is checked: its problem, with the command that mends it, and else what was found."""
    java = examine_java()
    return {
        "java": java,
        **{name: _examine_part(part, not java[0]) for name, part in parts.PARTS.items()},
        "cache": _examine_cache(),
        "aac-metrics": (aac_metrics_bridge.problem(), "BERTScore"),
        "torchaudio": (torchaudio_problem(), "Training and captioning"),
    }


def _examine_part(part: parts.Part, has_java: bool) -> tuple[str | None, str]:
    if part.name == "wordnet" and (own := wordnet.own_copy()):
        try:
            wordnet.open_wordnet()
        except AacselError as error:
            return str(error), ""
        return None, f"nltk's copy at {own}"
    problem = parts.files_problem(part, checksums=True) if part.files else sbert.problem()
    if problem is None and part.needs_java and not has_java:
        problem = f"{part.title} has its files, but needs Java."
    return problem, part.title


def examine_java() -> tuple[str | None, str]:
    if problem := jvm.java_problem():
        return problem, ""
    java = str(jvm.find_java())
    try:
        banner = subprocess.check_output(
            [java, "-version"], input=b"", stderr=subprocess.STDOUT, timeout=_JAVA_SECONDS
        )
    except (OSError, subprocess.SubprocessError):
        return f"{java} does not start: {jvm.INSTALL_JAVA}.", ""
    version = jvm.major_version(banner.decode(errors="replace"))
    return jvm.age_problem(Path(java), version), f"Java {version or '(version unknown)'} at {java}"


def _examine_cache() -> tuple[str | None, str]:
    folder = cache_folder()
    nearest = next(path for path in (folder, *folder.parents) if os.path.lexists(path))
    if not (os.access(nearest, os.W_OK) and nearest.is_dir()):
        return f"{folder} cannot be written: set AACSEL_CACHE elsewhere.", ""
    size = sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
    return None, f"{size / 1e6:.1f} MB in {folder}"
