"""A message names a setting as its reader would type it: as a flag, or as a Python argument."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

# Not a context variable, since threads that read ahead word their errors too.
_on_command_line = False


@contextmanager
def command_line() -> Iterator[None]:
    global _on_command_line
    before, _on_command_line = _on_command_line, True
    try:
        yield
    finally:
        _on_command_line = before


def setting(name: str, value: object = None, *, flag: str | None = None) -> str:
    """Such as --beam-size 3 or `beam_size=3`, and --no-guard or `guard=False`.

    `name` is the argument's. `flag` is for a flag with another name, such as --refs.
    """
    if not _on_command_line:
        shown = f'"{value}"' if isinstance(value, str) else value
        return f"`{name}`" if value is None else f"`{name}={shown}`"
    flag = flag or ("--no-" if value is False else "--") + name.replace("_", "-")
    return flag if value is None or isinstance(value, bool) else f"{flag} {value}"


def either(for_commands: str, for_python: str = "") -> str:
    """For advice that differs by more than the spelling of a setting."""
    return for_commands if _on_command_line else for_python
