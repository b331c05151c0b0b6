"""`aacsel.score`."""

from __future__ import annotations

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from aacsel.api import AacselError
from aacsel.data.captions import CaptionSource, Predictions
from aacsel.data.fields import FieldNames
from aacsel.data.split import VALIDATION, Split
from aacsel.project_file import metric_settings, project_path
from aacsel.report.scores import format_scores
from aacsel.scoring import catalog
from aacsel.scoring.metrics.sentence_files import with_model
from aacsel.scoring.sanity import warn_of_likely_mistakes
from aacsel.scoring.score_report import DEFAULT_RESAMPLES, ScoreReport, compare
from aacsel.scoring.scorer import Scorer
from aacsel.scoring.wording import are_paragraphs, warn_of_wording
from aacsel.support.devices import metrics_follow_device
from aacsel.support.files import write_text
from aacsel.support.spelling import setting
from aacsel.workflows import listening
from aacsel.workflows.inputs import (
    Systems,
    captions_of,
    on_same_clips,
    read_systems,
    reusable,
    with_references,
)
from aacsel.workflows.outputs import check_outputs

log = logging.getLogger(__name__)


@metrics_follow_device
def score(
    systems: Systems,
    refs: CaptionSource | None = None,
    *,
    metrics: str | Sequence[str] | None = None,
    by: str | None = None,
    scorer: str = "auto",
    overlap: bool = False,
    corpus: CaptionSource | None = None,
    baseline: str | int | None = None,
    resamples: int = DEFAULT_RESAMPLES,
    seed: int = 0,
    config: str | Path | None = None,
    per_clip: str | Path | None = None,
    name_field: str | None = None,
    caption_field: str | None = None,
    reference_field: str | Sequence[str] = (),
    sentence_model: str | Path | None = None,
    errors: bool = False,
    audio: str | Path | None = None,
    clap_model: str | Path | None = None,
    device: str = "auto",
) -> ScoreReport:
    """Score caption files, and compare them if there are several.

    References come from `refs`, else from the files, else from the ensembles.toml `config`.
    `metrics="broken"` needs none, so it can check a submission. Systems are ranked `by` the first
    of the `metrics`. Without those, it is fidelity for paragraphs, else FENSE where that is scored,
    else SPIDEr-FL. They are tested against `baseline`, a system's name or place, or else the best.

    `corpus` holds other references, for CIDEr-D's document frequencies. `per_clip` is a CSV file
    for each clip's scores and details. `name_field`, `caption_field` and `reference_field` say
    which fields of the files to read. `errors` adds each system's errors by sound.

    `sentence_model` and `clap_model` are names or folders, and run on `device`. `audio` is the
    folder of the clips, for a metric that listens, such as `clap_sim`.
    """
    systems = reusable(systems)
    check_outputs([systems, refs, corpus], config, per_clip=per_clip)
    by = catalog.ranking_score(by, metrics)
    fields = FieldNames.of(name_field, caption_field, reference_field)
    files = read_systems(systems, fields, refs)
    named = [*(() if metrics is None else catalog.score_names(metrics)), *filter(None, [by])]
    parts = catalog.plan(named, scorer).metrics if named else ()
    listens = any(part.needs_audio for part in parts)
    needs_references = errors or metrics is None or any(part.needs_references for part in parts)
    if audio is not None and not listens:
        log.warning("The audio is not used. Name a metric that listens, such as clap_sim.")
    if listens and audio is None:  # Then only a project's data can have it.
        if refs is not None or not project_path(config).is_file():
            raise listening.no_audio()
        needs_references = True
    if needs_references or refs is not None or any(file.references for file in files.values()):
        files, split = with_references(
            files, refs, config, overlap=overlap, fields=fields, metrics=metrics
        )
    else:
        files, split = _without_references(files, overlap, listens)
    if listens:
        files, split = listening.on_audible_clips(files, split, audio, overlap)
    captions = captions_of(files)
    warn_of_wording([(split, captions)])

    references = {clip.name: clip.captions for clip in split.clips}
    options = with_model(metric_settings(config), sentence_model, clap_model)
    prepared = Scorer(references, metrics, scorer, options, split.clips, corpus=corpus)
    scores = list(prepared.plan.scores)
    if metrics is None and any(are_paragraphs(own.values()) for own in captions.values()):
        if "sbert_sim" in scores and scorer != "official":
            scores[:0] = catalog.PARAGRAPH_SCORES
        else:
            log.warning(
                "These metrics cannot judge paragraphs. With a sentence model, such as %s, "
                "fidelity, coverage and hallucination can.",
                setting("sentence_model", "all-MiniLM-L6-v2"),
            )
    prepared = prepared.with_metrics([*scores, *filter(None, [by])])
    embeds = errors or any(map(catalog.uses_sentence_model, prepared.plan.metrics))
    if sentence_model is not None and not embeds:
        log.warning("The sentence model is not used. Name a metric that does, such as fense.")
    if isinstance(baseline, int):
        baseline = list(captions)[baseline]
    elif baseline is not None and baseline not in captions and Path(baseline).stem in captions:
        baseline = Path(baseline).stem
    report = compare(
        prepared,
        captions,
        by=by,
        baseline=baseline,
        resamples=resamples,
        seed=seed,
        errors_on=split.clips if errors else (),
    )
    if per_clip is not None:
        write_text(Path(per_clip), format_scores(report, "per-clip"))
    return replace(
        report, named=prepared.plan.scores if metrics is not None else (), references=references
    )


def _without_references(
    files: Mapping[str, Predictions], overlap: bool, listens: bool
) -> tuple[dict[str, Predictions], Split]:
    """On the clips of the first file."""
    if listens and (unnamed := [file.source for file in files.values() if not file.named]):
        raise AacselError(f"{unnamed[0]}: has no clip names to find audio by. Add file_name.")
    first = next(iter(files.values()))
    shared = dict(files)
    if len(files) > 1:
        shared, _ = on_same_clips(files, first.captions, other=first.source, overlap=overlap)
    references = dict.fromkeys(next(iter(shared.values())).captions, ())
    warn_of_likely_mistakes(captions_of(shared), references)
    return shared, Split.of(VALIDATION, references)
