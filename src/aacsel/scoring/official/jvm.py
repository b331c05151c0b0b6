"""Find Java, and run a worker on it. The worker's side is workers/Lines.java."""

from __future__ import annotations

import os
import queue
import re
import shutil
import subprocess
import weakref
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from threading import Thread
from typing import IO

from aacsel.api import AacselError
from aacsel.support import progress
from aacsel.support.spelling import setting

WORKERS_JAR = Path(__file__).with_name("workers") / "workers.jar"
TIMEOUT_SECONDS = 300.0
OLDEST_JAVA = 11
INSTALL_JAVA = (
    f"install Java {OLDEST_JAVA} or newer (`apt install default-jre-headless`, "
    "`brew install --cask temurin` or `conda install openjdk`)"
)

_ANSWER = b"=\t"
_FRAMING = re.compile(r"[\t\r\n]")
_JAVA_OPTIONS = (
    # Numbers and lower-casing must not follow the user's locale.
    "-Duser.language=en",
    "-Duser.country=US",
    "-Dfile.encoding=UTF-8",
    "-XX:+IgnoreUnrecognizedVMOptions",
    "-XX:+UseSerialGC",
    # CoreNLP would catch the error and return a flat parse, which the cache would then keep.
    "-XX:+ExitOnOutOfMemoryError",
    # A killed JVM would leave its counters' file behind.
    "-XX:-UsePerfData",
)


def find_java() -> Path | None:
    """The `java` of JAVA_HOME, else of PATH. One known to be too old is the last resort."""
    home = os.environ.get("JAVA_HOME")
    found = [home and shutil.which("java", path=Path(home, "bin")), shutil.which("java")]
    paths = [Path(java) for java in found if java]
    return min(paths, key=lambda java: bool(age_problem(java)), default=None)


def age_problem(java: Path, version: int | None = None) -> str | None:
    """Unless the `version` is known, the runtime's `release` file tells. A launcher has none."""
    home = java.resolve().parent.parent
    with suppress(OSError):
        release = (home.parent if home.name == "jre" else home) / "release"
        version = version or major_version(release.read_text(encoding="utf-8", errors="replace"))
    is_old = version and version < OLDEST_JAVA
    return f"{java} is Java {version}: {INSTALL_JAVA}." if is_old else None


def major_version(text: str) -> int | None:
    """8 from `"1.8.0_292"`, 11 from `"11.0.30-internal"`, 25 from `"25"`."""
    match = re.search(r'(?:JAVA_VERSION=|version )"(?:1\.)?(\d+)', text)
    return int(match[1]) if match else None


def java_problem() -> str | None:
    java = find_java()
    return age_problem(java) if java else f"Java is not on PATH or in JAVA_HOME: {INSTALL_JAVA}."


def java_command(jar: Path, main_class: str, options: Sequence[str] = ()) -> list[str]:
    """The command that runs one of our workers on a tool's jar."""
    class_path = os.pathsep.join([str(WORKERS_JAR), str(jar)])
    return [str(find_java()), *_JAVA_OPTIONS, *options, "-cp", class_path, main_class]


class Worker:
    """Starts on the first request, and ends with this object or with Python."""

    def __init__(self, name: str, command: Sequence[str]) -> None:
        self._name, self._command = name, command
        self._process: _Process | None = None

    def ask(self, verb: str, requests: Sequence[Sequence[str]], description: str) -> Iterator[str]:
        """Yield an answer per request, in order."""
        # A forked child would share its parent's pipes, and get no answers from them.
        process = self._process
        if process is None or process.owner != os.getpid():
            process = _Process(self._command)
        # Until every answer is read the process is out of step, and no later call may reuse it.
        self._process = None
        try:
            # On a thread, since a stuck worker stops reading and the write would block.
            Thread(target=_write, args=(process.input, verb, requests), daemon=True).start()
            with progress.task(description, len(requests)) as advance:
                for request in requests:
                    yield self._receive(process, request)
                    advance()
        except BaseException:
            process.end()
            raise
        self._process = process

    def _receive(self, process: _Process, request: Sequence[str]) -> str:
        try:
            answer = process.answers.get(timeout=TIMEOUT_SECONDS)
        except queue.Empty:
            raise AacselError(
                f"{self._name} gave no answer for {TIMEOUT_SECONDS:g} s on {request[0][:80]!r}, "
                "so it was ended. Finished work is cached: run the command again, "
                f"or use {setting('scorer', 'builtin')}."
            ) from None
        if answer is None:
            process.end()
            cause = _diagnosis(list(process.messages))
            raise AacselError(f"{self._name} stopped on {request[0][:80]!r}: {cause}")
        return answer


class _Process:
    def __init__(self, command: Sequence[str]) -> None:
        pipe = subprocess.PIPE
        try:
            popen = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.STDOUT)
        except OSError as error:
            cause = f"{command[0]} cannot be run ({error.strerror})"
            raise AacselError(f"{cause}: {INSTALL_JAVA}.") from error
        assert popen.stdin and popen.stdout
        self.input = popen.stdin
        self.answers: queue.SimpleQueue[str | None] = queue.SimpleQueue()
        self.messages: deque[str] = deque(maxlen=20)
        self.owner = os.getpid()
        self.end = weakref.finalize(self, _end, popen, self.owner)
        Thread(target=_read, args=(popen.stdout, self.answers, self.messages), daemon=True).start()


def _write(stream: IO[bytes], verb: str, requests: Sequence[Sequence[str]]) -> None:
    lines = ("\t".join([verb, *(_FRAMING.sub(" ", text) for text in one)]) for one in requests)
    with suppress(OSError, ValueError):  # A worker that has gone is reported by the reading side.
        stream.writelines(f"{line}\n".encode(errors="replace") for line in lines)
        stream.flush()


def _read(stream: IO[bytes], answers: queue.SimpleQueue[str | None], messages: deque[str]) -> None:
    with stream:
        for line in stream:
            if line.startswith(_ANSWER) and line.endswith(b"\n"):
                answers.put(line[len(_ANSWER) : -1].decode(errors="replace"))
            elif line.strip():
                messages.append(line.decode(errors="replace").strip())
    answers.put(None)


def _end(popen: subprocess.Popen[bytes], owner: int) -> None:
    if os.getpid() != owner:  # A forked child must leave its parent's worker alone.
        return
    popen.kill()
    popen.wait()
    assert popen.stdin
    with suppress(OSError):
        popen.stdin.close()


def _diagnosis(messages: list[str]) -> str:
    if any("UnsupportedClassVersionError" in message for message in messages):
        return f"this Java is too old; {INSTALL_JAVA}."
    if any("OutOfMemoryError" in message for message in messages):
        return "Java ran out of memory. Give it more with JAVA_TOOL_OPTIONS=-Xmx8g."
    telling = [message for message in messages if re.search("Error|Exception", message)] or messages
    cause = telling[-1][:200].rstrip(".") if telling else "Java was killed"
    return f"{cause}. Run `aacsel doctor` to check Java and the files."
