"""`aacsel setup` and `aacsel doctor`: put the official parts in place, and check them thoroughly.

A file is taken from a copy on this machine, else downloaded. Its checksum alone decides.
"""

from __future__ import annotations

import hashlib
import importlib.util
import logging
import os
import shutil
import subprocess
import sys
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import IO

from aacsel.api import AacselError
from aacsel.scoring.official import jvm, parts, sbert, wordnet
from aacsel.scoring.official.parts import PARTS, File, Part, parts_folder
from aacsel.support import downloads, progress
from aacsel.support.cache import cache_folder
from aacsel.support.downloads import DownloadError
from aacsel.support.files import replacing

logger = logging.getLogger(__name__)

_JAVA_SECONDS = 30
_CLIENT_SECONDS = 3600


@dataclass(frozen=True)
class Source:
    name: str
    holds: Callable[[File], bool]
    fetch: Callable[[Sequence[File], Path], None]


def web(name: str, holds: Callable[[File], bool], address: str) -> Source:
    """A source that serves a zip archive, or each file at an `address` with `{place}` in it."""

    def fetch(files: Sequence[File], folder: Path) -> None:
        checksums = {file.name: file.sha256 for file in files}
        for url in dict.fromkeys(address.format(place=file.place) for file in files):
            target = folder / url.rpartition("/")[2]
            downloads.download(url, target, checksums.get(target.name))

    return Source(name, holds, fetch)


def _run_client(name: str, command: list[str], folder: Path) -> None:
    """Package managers know the user's mirrors and proxies, and retry by themselves."""
    try:
        with progress.task(f"Downloading with {name}", None):
            result = subprocess.run(
                command,
                cwd=folder,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                errors="replace",
                timeout=_CLIENT_SECONDS,
            )
    except OSError as error:
        raise DownloadError(f"{name} cannot be run: {error}") from error
    except subprocess.TimeoutExpired as error:
        raise DownloadError(f"{name} did not finish in {_CLIENT_SECONDS} s") from error
    if result.returncode:
        errors = [line for line in (result.stdout + result.stderr).splitlines() if "ERROR" in line]
        cause = errors[0][:200] if errors else f"exit status {result.returncode}"
        raise DownloadError(f"{name} failed: {cause}")


def _with_pip(files: Sequence[File], folder: Path) -> None:
    if importlib.util.find_spec("pip") is None:
        raise DownloadError("pip is not installed")
    options = ["--no-deps", "--only-binary=:all:", "--dest", str(folder)]
    command = [sys.executable, "-m", "pip", "download", *options, "pycocoevalcap==1.2"]
    _run_client("pip", command, folder)


def _with_maven(files: Sequence[File], folder: Path) -> None:
    maven = shutil.which("mvn")
    if maven is None:
        raise DownloadError("Maven is not installed")
    for file in files:
        artifact = "edu.stanford.nlp:stanford-corenlp:3.6.0:jar"
        artifact += ":models" if file.name.endswith("-models.jar") else ""
        options = [f"-Dartifact={artifact}", f"-DoutputDirectory={folder}"]
        _run_client("Maven", [maven, "--batch-mode", "dependency:copy", *options], folder)


def _with_hugging_face(files: Sequence[File], folder: Path) -> None:
    from huggingface_hub import hf_hub_download

    try:
        hf_hub_download("google-bert/bert-base-uncased", "vocab.txt", local_dir=folder)
    except Exception as error:  # Its errors' classes vary with its version and HTTP library.
        raise DownloadError(f"Hugging Face failed: {str(error)[:200]}") from error


def _in_corenlp(file: File) -> bool:
    return file.name.startswith("stanford-corenlp")


def _in_pycocoevalcap(file: File) -> bool:
    return file.place.startswith(("meteor/", "spice/")) and not _in_corenlp(file)


SOURCES = [
    Source("pip", _in_pycocoevalcap, _with_pip),
    web("GitHub", _in_pycocoevalcap, "https://github.com/salaniz/pycocoevalcap/raw/master/{place}"),
    Source("Maven", _in_corenlp, _with_maven),
    web(
        "Stanford",
        _in_corenlp,
        "https://nlp.stanford.edu/software/stanford-corenlp-full-2015-12-09.zip",
    ),
    web(
        "GitHub",
        lambda file: file.name.endswith(".ckpt"),
        "https://github.com/blmoistawinde/fense/releases/download/V0.1/"
        "echecker_clotho_audiocaps_base.ckpt",
    ),
    Source("Hugging Face", lambda file: file.name == "vocab.txt", _with_hugging_face),
    web(
        "nltk",
        lambda file: file.name == "wordnet.zip",
        "https://raw.githubusercontent.com/nltk/nltk_data/gh-pages/packages/corpora/wordnet.zip",
    ),
]
"""In the order tried."""


class _WrongChecksum(Exception):
    pass


def install(part: Part, folder: Path | None = None, *, download: bool = True) -> list[File]:
    """Make `part` whole and return the files that were put in place.

    `folder` holds the files, or archives of them, at any depth.
    """
    if folder is not None and not folder.is_dir():
        raise AacselError(f"{folder}: not a folder. Name the folder that holds the files.")
    needed = [file for file in part.files if not file.matches(file.path)]
    if needed:
        with parts.writing():
            _Installation(needed).complete(part, folder, download)
    return needed


def local_folders() -> Iterator[Path]:
    """Where pycocoevalcap, aac-metrics and Maven keep their copies."""
    if package := importlib.util.find_spec("pycocoevalcap"):
        yield from map(Path, package.submodule_search_locations or ())
    yield _folder_from("AAC_METRICS_CACHE_PATH", "~/.cache") / "aac-metrics"
    caches = _folder_from("XDG_CACHE_HOME", "~/.cache")
    torch_home = _folder_from("TORCH_HOME", caches / "torch")
    yield _folder_from("FENSE_DATA", torch_home / "hub" / "fense_data")
    yield Path.home() / ".m2/repository/edu/stanford/nlp/stanford-corenlp/3.6.0"
    hugging_face = _folder_from("HF_HOME", caches / "huggingface")
    for model in ("models--bert-base-uncased", "models--google-bert--bert-base-uncased"):
        yield _folder_from("HF_HUB_CACHE", hugging_face / "hub") / model


def _folder_from(variable: str, default: str | Path) -> Path:
    return Path(os.environ.get(variable) or default).expanduser()


class _Installation:
    """The files still missing. One is taken from anywhere, if its checksum is right."""

    def __init__(self, files: Sequence[File]) -> None:
        # Another run may have placed some while this one waited for the lock.
        self._missing = [file for file in files if not file.matches(file.path)]
        self._failures: list[str] = []

    def complete(self, part: Part, folder: Path | None, download: bool) -> None:
        for leftover in parts_folder().rglob(".*.part"):  # Of a run that was killed.
            leftover.unlink()
        for local in ([folder] if folder else []) + list(local_folders()):
            self._search(local)
        if download:
            for source in SOURCES:
                self._download(source)
        if self._missing:
            raise AacselError(self._explanation(part, download))

    def _search(self, folder: Path) -> None:
        paths = sorted(Path(root, name) for root, _, names in os.walk(folder) for name in names)
        for path in paths:
            for file in self._named(path.name):
                if path.is_file() and os.access(path, os.R_OK):
                    with path.open("rb") as content:
                        self._place(file, content, path)
        for path in paths:
            if self._missing and path.suffix in (".zip", ".whl"):
                self._search_archive(path)

    def _search_archive(self, path: Path) -> None:
        try:
            with zipfile.ZipFile(path) as archive:
                for member in archive.namelist():
                    for file in self._named(PurePosixPath(member).name):
                        with archive.open(member) as content:
                            self._place(file, content, path)
        except (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError):
            self._fail(f"{path.name} is not a whole, readable archive")

    def _named(self, name: str) -> list[File]:
        return [file for file in self._missing if file.name == name]

    def _place(self, file: File, content: IO[bytes], origin: Path) -> None:
        digest = hashlib.sha256()
        try:
            with (
                replacing(file.path) as scratch,
                scratch.open("wb") as copy,
                progress.task(file.name, file.size) as advance,
            ):
                # An archive's member can be of any size, so stop once it is too long.
                while (block := content.read(2**20)) and copy.tell() <= (file.size or 2**31):
                    digest.update(block)
                    advance(copy.write(block))
                if digest.hexdigest() != file.sha256:
                    raise _WrongChecksum
        except _WrongChecksum:
            self._fail(f"{file.name} from {origin.parent.name or origin} has the wrong checksum")
        else:
            self._missing.remove(file)

    def _download(self, source: Source) -> None:
        if wanted := [file for file in self._missing if source.holds(file)]:
            with tempfile.TemporaryDirectory(prefix="aacsel-") as scratch:
                folder = Path(scratch, "the download")
                folder.mkdir()
                try:
                    source.fetch(wanted, folder)
                except AacselError as error:
                    self._fail(str(error))
                self._search(folder)

    def _fail(self, message: str) -> None:
        if message not in self._failures:
            logger.info("%s.", message)
            self._failures.append(message)

    def _explanation(self, part: Part, download: bool) -> str:
        names = ", ".join(file.name for file in self._missing[:3])
        if len(self._missing) > 3:
            names += f" and {len(self._missing) - 3} more"
        causes = "".join(f"\n  {failure}" for failure in self._failures)
        fix = f"Run `aacsel setup {part.name} --from FOLDER` on a copy of the parts folder of "
        fix += "a machine that has it" + ("." if download else ", or allow downloads.")
        return f"{part.title} lacks {names}.{causes}\n{fix}"


@dataclass(frozen=True)
class Finding:
    name: str
    ready: bool
    detail: str
    """What was found, or what is missing and the command that mends it."""


def examine() -> list[Finding]:
    java = examine_java()
    findings = [java]
    for part in PARTS.values():
        if part.name == "wordnet" and (own := wordnet.own_copy()):
            problem = wordnet.problem_with(own)
            findings.append(Finding(part.name, problem is None, problem or f"nltk's copy at {own}"))
            continue
        problem = parts.files_problem(part, checksums=True) if part.files else sbert.problem()
        if problem is None and part.needs_java and not java.ready:
            problem = f"{part.title} has its files, but needs Java."
        findings.append(Finding(part.name, problem is None, problem or part.title))
    return [*findings, _examine_cache()]


def examine_java() -> Finding:
    if problem := jvm.java_problem():
        return Finding("java", False, problem)
    java = str(jvm.find_java())
    try:
        banner = subprocess.run(
            [java, "-version"],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            check=True,
            timeout=_JAVA_SECONDS,
        )
    except (OSError, subprocess.SubprocessError):
        return Finding("java", False, f"{java} does not start: {jvm.INSTALL_JAVA}.")
    version = jvm.major_version((banner.stderr + banner.stdout).decode(errors="replace"))
    if version is not None and version < jvm.OLDEST_JAVA:
        return Finding("java", False, f"{java} is Java {version}: {jvm.INSTALL_JAVA}.")
    return Finding("java", True, f"Java {version or '(version unknown)'} at {java}")


def _examine_cache() -> Finding:
    folder = cache_folder()
    nearest = next(path for path in (folder, *folder.parents) if os.path.lexists(path))
    if not (os.access(nearest, os.W_OK) and nearest.is_dir()):
        return Finding("cache", False, f"{folder} cannot be written: set AACSEL_CACHE elsewhere.")
    size = sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
    return Finding("cache", True, f"{size / 1e6:.1f} MB in {folder}")
