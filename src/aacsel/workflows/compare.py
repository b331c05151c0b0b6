"""`aacsel.compare`."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from aacsel.api import AacselError
from aacsel.data.captions import CaptionSource
from aacsel.data.fields import FieldNames
from aacsel.scoring import catalog, comparison
from aacsel.scoring.contrast import Comparison
from aacsel.support import settings
from aacsel.support.devices import metrics_follow_device
from aacsel.support.spelling import setting
from aacsel.workflows.score import open_scorer

DEFAULT_CLIPS = 5


@metrics_follow_device
def compare(
    a: CaptionSource,
    b: CaptionSource,
    refs: CaptionSource | None = None,
    *,
    by: str | None = None,
    fail_below: float | None = None,
    clips: int = DEFAULT_CLIPS,
    metrics: str | Sequence[str] | None = None,
    scorer: str = "auto",
    overlap: bool = False,
    corpus: str | Path | None = None,
    resamples: int = comparison.DEFAULT_RESAMPLES,
    seed: int = 0,
    config: str | Path | None = None,
    name_field: str | None = None,
    caption_field: str | None = None,
    reference_field: str | Sequence[str] = (),
    sentence_model: str | Path | None = None,
    audio: str | Path | None = None,
    clap_model: str | Path | None = None,
    device: str = "auto",
) -> Comparison:
    """Show where the system `b` differs from `a`. Both are read and scored as by `score`.

    `by` is the metric that decides, with the same default as in `score`.
    `clips` is how many gains and losses to list. The result has `failed` set if `b` is worse by
    more than `fail_below`.
    """
    fail_below = settings.convert(float | None, fail_below, limit := setting("fail_below"))
    if fail_below is not None and fail_below < 0:
        raise AacselError(f"{limit} is the size of the loss allowed. Try {-fail_below:g}.")
    if (clips := settings.convert(int, clips, setting("clips"))) < 0:
        raise AacselError(f"{setting('clips')} cannot be negative.")
    by = catalog.ranking_score(by, metrics)
    captions, split, prepared = open_scorer(
        [a, b],
        refs,
        FieldNames.of(name_field, caption_field, reference_field),
        metrics=metrics,
        by=by,
        scorer=scorer,
        overlap=overlap,
        corpus=corpus,
        config=config,
        sentence_model=sentence_model,
        audio=audio,
        clap_model=clap_model,
    )
    report = comparison.compare(
        prepared,
        captions,
        by=by,
        baseline=next(iter(captions)),
        resamples=resamples,
        seed=seed,
        errors_on=split.clips,
    )
    return Comparison(report, split.references, report.ranked_by, clips, fail_below)
