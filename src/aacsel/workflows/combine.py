"""`aacsel.combine`."""

from __future__ import annotations

from collections.abc import Sequence

from aacsel.api import AacselError
from aacsel.decoding.consensus import consensus
from aacsel.selection.pool import normalised
from aacsel.workflows.inputs import Systems, on_same_clips, read_systems


def combine(
    systems: Systems, *, weights: Sequence[float] | None = None, overlap: bool = False
) -> dict[str, str]:
    """The consensus of caption files, by clip. It needs no references and reads none."""
    found = read_systems(systems)
    for system in found.values():
        if not system.named:
            raise AacselError(f"{system.source}: has no clip names. Add a file_name column.")
    first = next(iter(found.values()))
    captions = on_same_clips(found, first.captions, other=first.source, overlap=overlap)
    shares = normalised(list(found), weights, list(found), "the ensemble")
    return consensus(captions, list(shares.values()))
