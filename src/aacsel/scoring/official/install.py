"""`aacsel setup`: put the official parts in place.

A file is taken from a copy on this machine, else downloaded. Its checksum alone decides.
"""

from __future__ import annotations

import hashlib
import importlib.util
import logging
import os
import re
import shutil
import subprocess
import sys
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path, PurePosixPath
from typing import IO, NamedTuple

from huggingface_hub import hf_hub_url

from aacsel.api import AacselError
from aacsel.scoring.official import parts
from aacsel.scoring.official.parts import File, Part, parts_folder
from aacsel.support import downloads, progress
from aacsel.support.downloads import DownloadError
from aacsel.support.files import replacing

logger = logging.getLogger(__name__)

_CLIENT_SECONDS = 3600


class Source(NamedTuple):
    name: str
    holds: str
    """A pattern for the places of the files that it has."""
    fetch: Callable[[Sequence[File], Path], None]


def web(name: str, holds: str, address: str) -> Source:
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
            subprocess.check_output(
                command, cwd=folder, input=b"", stderr=subprocess.STDOUT, timeout=_CLIENT_SECONDS
            )
    except (OSError, subprocess.SubprocessError) as error:
        printed = (getattr(error, "output", None) or b"").decode(errors="replace")
        cause = next((line for line in printed.splitlines() if "ERROR" in line), str(error))
        raise DownloadError(f"{name} failed: {cause[:200]}") from error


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


_PYCOCOEVALCAP, _CORENLP = "(meteor|spice)/(?!lib/stanford)", "spice/lib/stanford"
_STANFORD = "https://nlp.stanford.edu/software/stanford-corenlp-full-2015-12-09.zip"
_FENSE = "https://github.com/blmoistawinde/fense/releases/download/V0.1"
_NLTK = "https://raw.githubusercontent.com/nltk/nltk_data/gh-pages/packages/corpora/wordnet.zip"
SOURCES = [
    Source("pip", _PYCOCOEVALCAP, _with_pip),
    web("GitHub", _PYCOCOEVALCAP, "https://github.com/salaniz/pycocoevalcap/raw/master/{place}"),
    Source("Maven", _CORENLP, _with_maven),
    web("Stanford", _CORENLP, _STANFORD),
    web("GitHub", "detector/echecker", f"{_FENSE}/echecker_clotho_audiocaps_base.ckpt"),
    web("Hugging Face", "detector/vocab", hf_hub_url("google-bert/bert-base-uncased", "vocab.txt")),
    web("nltk", "wordnet/", _NLTK),
]
"""In the order tried."""


def install(part: Part, folder: Path | None = None, *, download: bool = True) -> list[File]:
    """Make `part` whole and return the files that were put in place.

    `folder` holds the files, or archives of them, at any depth.
    """
    if folder is not None and not folder.is_dir():
        raise AacselError(f"{folder}: not a folder. Name the folder that holds the files.")
    if not (needed := [file for file in part.files if not file.matches(file.path)]):
        return []
    with parts.writing():
        for leftover in parts_folder().rglob(".*.part"):  # Of a run that was killed.
            leftover.unlink()
        # Another run may have placed some while this one waited for the lock.
        missing = {file.name: file for file in needed if not file.matches(file.path)}
        failures: list[str] = []
        for local in [*filter(None, [folder]), *local_folders()]:
            failures += _take_from(local, missing)
        for source in SOURCES if download else ():
            if wanted := [file for file in missing.values() if re.match(source.holds, file.place)]:
                with tempfile.TemporaryDirectory(prefix="aacsel-") as scratch:
                    try:
                        source.fetch(wanted, Path(scratch))
                    except AacselError as error:
                        logger.info("%s.", error)
                        failures.append(str(error))
                    failures += _take_from(Path(scratch), missing)
    if missing:
        names = ", ".join([*missing][:3]) + f" and {len(missing) - 3} more" * (len(missing) > 3)
        causes = "".join(f"\n  {failure}" for failure in dict.fromkeys(failures))
        fix = f"Run `aacsel setup {part.name} --from FOLDER` on a copy of the parts folder of "
        fix += "a machine that has it" + ("." if download else ", or allow downloads.")
        raise AacselError(f"{part.title} lacks {names}.{causes}\n{fix}")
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


def _take_from(folder: Path, missing: dict[str, File]) -> Iterator[str]:
    """Put in place, and strike off, the `missing` files that it holds. Yields each failure."""
    paths = sorted(Path(root, name) for root, _, names in os.walk(folder) for name in names)
    for path in paths:
        if path.name in missing and path.is_file() and os.access(path, os.R_OK):
            with path.open("rb") as content:
                yield from _place(path.name, content, path, missing)
    for path in paths:
        if missing and path.suffix in (".zip", ".whl"):
            try:
                with zipfile.ZipFile(path) as archive:
                    for member in archive.namelist():
                        if (name := PurePosixPath(member).name) in missing:
                            with archive.open(member) as content:
                                yield from _place(name, content, path, missing)
            except (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError):
                yield f"{path.name} is not a whole, readable archive"


def _place(name: str, content: IO[bytes], origin: Path, missing: dict[str, File]) -> Iterator[str]:
    file, digest = missing[name], hashlib.sha256()
    try:
        with replacing(file.path) as scratch, scratch.open("wb") as copy:
            # An archive's member can be of any size, so stop once it is too long.
            while (block := content.read(2**20)) and copy.tell() <= (file.size or 2**31):
                digest.update(block)
                copy.write(block)
            if digest.hexdigest() != file.sha256:
                raise DownloadError(f"{name} from {origin.parent} has the wrong checksum")
        del missing[name]
    except DownloadError as error:
        yield str(error)
