"""`aacsel doctor`: check the official parts thoroughly."""

from __future__ import annotations

import os
import subprocess
from dataclasses import dataclass

from aacsel.scoring import aac_metrics_bridge
from aacsel.scoring.official import jvm, parts, sbert, wordnet
from aacsel.support.cache import cache_folder
from aacsel.support.installation import torchaudio_problem

_JAVA_SECONDS = 30


@dataclass(frozen=True)
class Finding:
    name: str
    ready: bool
    detail: str
    """What was found, or what is missing and the command that mends it."""


def _finding(name: str, problem: str | None, found: str) -> Finding:
    return Finding(name, problem is None, problem or found)


def examine() -> list[Finding]:
    java = examine_java()
    return [
        java,
        *(_examine_part(part, java.ready) for part in parts.PARTS.values()),
        _examine_cache(),
        _finding("aac-metrics", aac_metrics_bridge.problem(), "BERTScore"),
        _finding("torchaudio", torchaudio_problem(), "Training and captioning"),
    ]


def _examine_part(part: parts.Part, has_java: bool) -> Finding:
    if part.name == "wordnet" and (own := wordnet.own_copy()):
        return _finding(part.name, wordnet.problem_with(own), f"nltk's copy at {own}")
    problem = parts.files_problem(part, checksums=True) if part.files else sbert.problem()
    if problem is None and part.needs_java and not has_java:
        problem = f"{part.title} has its files, but needs Java."
    return _finding(part.name, problem, part.title)


def examine_java() -> Finding:
    if problem := jvm.java_problem():
        return Finding("java", False, problem)
    java = str(jvm.find_java())
    try:
        banner = subprocess.check_output(
            [java, "-version"], input=b"", stderr=subprocess.STDOUT, timeout=_JAVA_SECONDS
        )
    except (OSError, subprocess.SubprocessError):
        return Finding("java", False, f"{java} does not start: {jvm.INSTALL_JAVA}.")
    version = jvm.major_version(banner.decode(errors="replace"))
    found = f"Java {version or '(version unknown)'} at {java}"
    return _finding("java", jvm.age_problem(java, version), found)


def _examine_cache() -> Finding:
    folder = cache_folder()
    nearest = next(path for path in (folder, *folder.parents) if os.path.lexists(path))
    if not (os.access(nearest, os.W_OK) and nearest.is_dir()):
        return Finding("cache", False, f"{folder} cannot be written: set AACSEL_CACHE elsewhere.")
    size = sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
    return Finding("cache", True, f"{size / 1e6:.1f} MB in {folder}")
