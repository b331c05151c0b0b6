"""Fakes and conformance checks for a plugin's own tests.

Each check finds an installed component by name, as the commands do. It raises `AssertionError`
where the component breaks its protocol, and otherwise returns what the component gave.
"""

from aacsel.testing.checks import (
    check_backend,
    check_metric,
    check_reader,
    check_strategy,
    check_trainable,
)
from aacsel.testing.fakes import REFERENCES, SYSTEMS, fake_audio, fake_pool, write_sample

__all__ = [
    "REFERENCES",
    "SYSTEMS",
    "check_backend",
    "check_metric",
    "check_reader",
    "check_strategy",
    "check_trainable",
    "fake_audio",
    "fake_pool",
    "write_sample",
]
