"""The `aacsel` command."""

from __future__ import annotations

import gc
import io
import logging
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from typing import Annotated

import typer

from aacsel import __version__
from aacsel.api import AacselError
from aacsel.cli.output import is_first_process, stderr
from aacsel.support import progress
from aacsel.support.spelling import command_line

BAD_INPUT, UNEXPECTED = 2, 1
INTERRUPTED, PIPE_CLOSED = 130, 141
# Each is a function, or a group of commands, in the module of its name.
_COMMANDS = (
    *("demo", "init", "train", "augment", "import_model", "caption", "score", "compare"),
    *("select", "combine", "report", "plugins", "doctor", "setup"),
)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"aacsel {__version__}")
        raise typer.Exit


def _root(
    version: Annotated[
        bool,
        typer.Option(
            "--version", callback=_print_version, is_eager=True, help="Print the version."
        ),
    ] = False,
    debug: Annotated[bool, typer.Option("--debug", help="Show tracebacks.")] = False,
) -> None:
    """Train audio captioning models, score their captions, and choose which to combine."""


def _build(arguments: Sequence[str], names: Sequence[str] = _COMMANDS) -> typer.Typer:
    app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False)
    app.callback()(_root)
    for name in names:
        module = import_module(f"aacsel.cli.{name}")
        command = getattr(module, name)
        # Finding the strategies' flags loads every plugin, which no other command should wait for.
        if name == "select" and "select" in arguments:
            from aacsel.cli.strategy_flags import with_strategy_flags

            command = with_strategy_flags(command, arguments)
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name)
        else:
            app.command(name.removesuffix("_model"))(command)
    return app


def _tell(kind: str, lines: Sequence[str], style: str | None) -> None:
    from aacsel.report.tables import printable

    stderr().print(f"{kind}: " + "\n".join(map(printable, lines)), style=style)


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        kind, style = ("warning", "yellow") if record.levelno >= logging.WARNING else ("note", None)
        _tell(kind, [record.getMessage()], style)


def _words_to_complete() -> list[str] | None:
    """The command line so far, if a shell is asking how it may go on."""
    if not os.environ.get("_AACSEL_COMPLETE"):
        return None
    return (os.environ.get("COMP_WORDS") or os.environ.get("_TYPER_COMPLETE_ARGS", "")).split()[1:]


@contextmanager
def _notes_and_progress(debug: bool) -> Iterator[None]:
    first = is_first_process()
    log = logging.getLogger("aacsel")
    notes = _Notes() if _words_to_complete() is None else logging.NullHandler()
    log.setLevel(logging.DEBUG if debug else logging.INFO if first else logging.WARNING)
    log.addHandler(notes)
    try:
        with progress.shown(stderr if first else None):
            yield
    finally:
        log.removeHandler(notes)


@contextmanager
def _quiet_when_cut_short() -> Iterator[None]:
    """On Ctrl-C or a closed pipe, exit as a shell expects, and without a traceback."""
    try:
        try:
            yield
        finally:
            if sys.stdout:
                sys.stdout.flush()
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
    except (BrokenPipeError, SystemExit) as stop:
        # Typer and rich answer a closed pipe with an exit of their own.
        if not any(isinstance(cause, BrokenPipeError) for cause in (stop, stop.__context__)):
            raise
        sys.stdout = io.StringIO()  # Python flushes it once more as it ends.
        sys.exit(PIPE_CLOSED)


def main(arguments: Sequence[str] | None = None) -> None:
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    debug = "--debug" in arguments
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            # The mark of an estimate must survive a pipe and an ASCII locale.
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    # numpy's products here are small. On a busy machine its threads made scoring 5 times slower.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if not (sys.stderr and sys.stderr.isatty()):
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")  # They would fill a log.
    # Imports and captions make many objects and few cycles, so looking for those can wait.
    gc.set_threshold(200_000)
    try:
        with _quiet_when_cut_short(), _notes_and_progress(debug), command_line():
            # Typer reads the flags of every command that it has, so it gets only the one to run.
            names = [word for word in arguments[:1] if word in _COMMANDS] or _COMMANDS
            app = _build(_words_to_complete() or arguments, names)
            app([word for word in arguments if word != "--debug"], "aacsel")
    except Exception as error:
        if debug:
            raise
        expected = isinstance(error, AacselError | OSError)
        text = str(error) if expected else f"{type(error).__name__}: {error}. --debug shows where."
        _tell("error", text.split("\n"), "red")
        sys.exit(BAD_INPUT if expected else UNEXPECTED)
    finally:
        if "torch" not in sys.modules:  # Whose extensions would report their objects as leaked.
            gc.freeze()  # Nor does a process that is ending need a last look.
