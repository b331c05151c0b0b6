"""`aacsel.compare`."""

from __future__ import annotations

from typing import Any

from aacsel.api import AacselError
from aacsel.data.captions import CaptionSource
from aacsel.scoring.comparison import Comparison
from aacsel.support import settings
from aacsel.support.spelling import setting
from aacsel.workflows.score import score

DEFAULT_CLIPS = 5


def compare(
    a: CaptionSource,
    b: CaptionSource,
    refs: CaptionSource | None = None,
    *,
    fail_below: float | None = None,
    clips: int = DEFAULT_CLIPS,
    **scoring: Any,
) -> Comparison:
    """Show where the system `b` differs from `a`. `scoring` holds the arguments of `score`.

    Of those, `by` is the metric that decides. `clips` is how many gains and losses to list. The
    result has `failed` set if `b` is worse by more than `fail_below`.
    """
    fail_below = settings.convert(float | None, fail_below, limit := setting("fail_below"))
    if fail_below is not None and fail_below < 0:
        raise AacselError(f"{limit} is the size of the loss allowed. Try {-fail_below:g}.")
    if (clips := settings.convert(int, clips, setting("clips"))) < 0:
        raise AacselError(f"{setting('clips')} cannot be negative.")
    return Comparison(score([a, b], refs, baseline=0, errors=True, **scoring), clips, fail_below)
