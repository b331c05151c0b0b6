"""The view of one selection, and what a reader must know before quoting its figures."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

from aacsel.data.split import TEST, VALIDATION
from aacsel.ensembles.entry import DEFAULT_UTILITY, TOKEN_LEVEL
from aacsel.ensembles.vote import uses_meaning
from aacsel.report.scores import estimate_note, score_cells, wording_table
from aacsel.report.tables import Block, Table, difference_size, marked, number
from aacsel.scoring.catalog import STANDARD_SCORES, label, lower_is_better
from aacsel.scoring.score_report import headline, rank_key
from aacsel.selection.result import STANDINGS, Selection
from aacsel.support.settings import counted
from aacsel.support.spelling import setting

_MAIN_SCORES = ("meteor", "cider_d", "spice", "spider", "fer", "spider_fl")


def score_columns(present: Sequence[str], ranked_by: Sequence[str] = ()) -> list[str]:
    """The paper's metrics, those ranked by, and any that is present only because it was asked."""
    wanted = {*_MAIN_SCORES, *ranked_by}
    return [m for m in dict.fromkeys(present) if m in wanted or m not in STANDARD_SCORES]


def method_words(selection: Selection) -> str:
    ensemble, keys, kind = selection.ensemble, selection.ensemble.to_entry(), ""
    if ensemble.method == TOKEN_LEVEL:
        return f"at token level, by the mean of {keys.average}"
    if ensemble.reranker:
        names = ", ".join(feature.name for feature in ensemble.reranker.features)
        kind = " with a fitted reranker" + (f" ({names})" if ensemble.reranker.others else "")
    elif keys.utility and keys.utility != DEFAULT_UTILITY:
        kind = f" on {label(keys.utility)}"
    return f"by caption-level consensus{kind}, as {ensemble.consensus_reason}"


def with_metric_labels(reason: str, models: Iterable[str]) -> str:
    """SPIDEr-FL for `spider_fl`, except within a path or a model's name."""
    names = "|".join(map(re.escape, sorted(models, key=len, reverse=True)))
    pattern = rf"(?<!\bon )(?P<model>{names})(?![\w-])|[\w./\\-]*\w"
    return re.sub(pattern, lambda word: word["model"] or label(word[0]), reason)


def selection_view(
    selection: Selection, ranked_by: Sequence[str], verbose: bool = False
) -> list[Block]:
    metrics = score_columns([m for model in selection.candidates for m in model.scores], ranked_by)
    models = list(selection.candidates)
    if metrics:
        metric = next((m for m in ranked_by if m in metrics), headline(metrics))
        if all(metric in model.scores for model in models):
            models.sort(key=lambda model: rank_key(metric, model.scores, model.name))
    names = [model.name for model in models]
    weights = dict(zip(selection.members, selection.weights, strict=True))
    rows = []
    for model in models:
        estimated = () if model.name in selection.reported else selection.estimated
        cells = score_cells(model.scores, metrics, estimated)
        rows.append([model.name, "RL" if model.rl else "", *cells, number(weights.get(model.name))])
    measured = any(model.scores and model.name not in selection.reported for model in models)
    heading = f" {'Validation' if measured else 'Reported'} scores:" if metrics else ""
    blocks: list[Block] = [
        expectation(selection),
        "",
        f"{selection.strategy} keeps {len(weights)} of {len(models)} models.{heading}",
        Table(["Model", "", *map(label, metrics), "Weight"], rows),
    ]
    if selection.excluded:
        reasons = [
            (name, with_metric_labels(why, names)) for name, why in selection.excluded.items()
        ]
        blocks.append(Table(["Left out", "Why"], reasons, (0, 1)))
    blocks += _search_view(selection, ranked_by, verbose)
    if selection.note:
        blocks.append(with_metric_labels(selection.note, names))
    if selection.trace and not verbose:
        blocks.append("--verbose lists the steps of the search.")
    return blocks + _ensemble_view(selection, ranked_by)


def expectation(selection: Selection) -> str:
    """What to expect on new clips. Only a score on clips with no part in the choice is promised."""
    metric, held_out, gain = selection.by, selection.held_out, selection.gain
    members, scores = selection.members, selection.scores
    # Folds that kept other models say nothing of the one model that is kept in the end.
    if held_out and len(members) == 1 and any([*f] != members for f in held_out.fold_members):
        held_out = None
    scores = held_out.scores if held_out else scores
    if not (scores and metric and metric in scores):
        return "This ensemble has no measured score, so what it gives on new clips is not known."
    name, estimated = label(metric), metric in selection.estimated
    score = number(scores[metric], estimated)
    if held_out is None or held_out.seen_clips:
        subject = "the ensemble" if members[1:] else f"{members[0]}, the only model kept,"
        clips = "test clips of which some were also" if held_out else "the clips that it was"
        return (
            f"On new clips, {subject} may do worse than its {name} of {score}, which is from "
            f"{clips} chosen on."
        )
    low, high = (number(end, estimated) for end in held_out.intervals[metric])
    promise = (
        f"On new clips like these, expect {name} to be about {score} "
        f"(95% interval: {low} to {high})."
    )
    if gain is None or metric not in gain.differences:
        return promise
    gap, rival = gain.differences[metric], f"{gain.baseline}, the best single model"
    if not gap.difference:
        return f"{promise} That is the same as {rival}."
    better = (gap.difference < 0) == lower_is_better(metric)
    noise = "beyond" if gap.significant else "within"
    if gap.significant == (gap.interval[0] <= 0 <= gap.interval[1]):
        noise = "at the edge of"  # The test and the interval, which is shown too, disagree.
    return (
        f"{promise} That is {marked(difference_size(gap.difference), estimated)} "
        f"{'better' if better else 'worse'} than {rival}, and the difference is "
        f"{noise} the noise of these clips."
    )


def _search_view(selection: Selection, ranked_by: Sequence[str], verbose: bool) -> list[Block]:
    """What the strategy tried. A star marks the ensemble that it kept."""
    blocks: list[Block] = []
    steps = selection.trace if verbose else ()
    listed = {"Step": steps, "Non-RL:RL": selection.sweep, "Front": selection.front}
    for heading, trials in listed.items():
        if not trials:
            continue
        metrics = score_columns([m for trial in trials for m in trial.scores], ranked_by)
        tested = [m for m in metrics if m == selection.by and any(t.test_scores for t in trials)]
        kept = () if trials is selection.trace else (selection.members, selection.weights)
        rows = [
            [
                f"{trial.label} *" if (trial.members, trial.weights) == kept else trial.label,
                str(len(trial.members)),
                *score_cells(trial.scores, metrics, selection.estimated),
                *score_cells(trial.test_scores or {}, tested, selection.estimated),
            ]
            for trial in trials
        ]
        labels = [*map(label, metrics), *(f"Test {label(metric)}" for metric in tested)]
        blocks.append(Table([heading, "Members", *labels], rows))
        scope = "These scores are on the clips that it chose on"
        scope += ", but for the test column." if tested else "."
        if any(trial.held_out for trial in trials):
            scope += " A held-out row is only the search's own check."
        blocks.append(scope)
    return blocks


def _gain_view(selection: Selection, metrics: Sequence[str]) -> list[Block]:
    gain = selection.gain
    if gain is None or not gain.differences:
        return []
    if not any(any(found.interval) or found.difference for found in gain.differences.values()):
        return [
            f"It scores just as {gain.baseline}, the best single model, does: there is no gain."
        ]
    rows = []
    for metric in metrics:
        found, estimated = gain.differences[metric], metric in selection.estimated
        ends = ", ".join(number(end, sign="+") for end in found.interval)
        alone = number(gain.baseline_scores[metric], estimated)
        interval = marked(f"[{ends}]", estimated)
        rows.append([label(metric), alone, number(found.difference, estimated, "+"), interval])
    clips = {"test": "on the test clips", "cross-fit": "cross-fitted"}
    return [
        f"Gain over {gain.baseline}, the best single model by {label(selection.by or '')}, "
        f"{clips.get(gain.measured_on, 'on the validation clips')}:",
        Table(["Metric", "Alone", "Gain", "Paired 95% interval"], rows),
    ]


def _ensemble_view(selection: Selection, ranked_by: Sequence[str]) -> list[Block]:
    figures = {"Chosen on": selection.scores, "Held-out test": selection.test_scores}
    if selection.held_out and selection.held_out.folds:
        figures["Cross-fitted"] = selection.held_out.scores
    measured = {name: scores for name, scores in figures.items() if scores}
    blocks: list[Block] = []
    if measured:
        metrics = score_columns(list(next(iter(measured.values()))), ranked_by)
        rows = [[n, *score_cells(s, metrics, selection.estimated)] for n, s in measured.items()]
        blocks += [
            f"The ensemble, combined {method_words(selection)}:",
            Table(["Clips", *map(label, metrics)], rows),
            *_gain_view(selection, metrics),
            *_caveats(selection),
        ]
    elif selection.method:
        blocks.append(
            f"The ensemble is combined {method_words(selection)}. It has no references to be "
            "scored on."
        )
    else:
        blocks.append(
            "The ensemble has no score: that is measured, never derived, and needs references "
            "with each member's weights or captions."
        )
    blocks += _wording_view(selection)
    if selection.estimated:
        blocks.append(estimate_note(selection.estimated))
    names = {VALIDATION: "Signature", TEST: "Test signature"}
    return blocks + [f"{names[split]}: {text}" for split, text in selection.signatures.items()]


def _wording_view(selection: Selection) -> list[Block]:
    wording, gain, held_out = selection.compared_wording, selection.gain, selection.held_out
    if wording is None:
        return []
    clips = f" ({STANDINGS[held_out.method]})" if held_out else ""
    rows = {f"The ensemble{clips}": wording}
    if gain:
        rows[gain.baseline] = gain.baseline_wording
    return [wording_table(rows), *wording_caveats(selection)]


def wording_caveats(selection: Selection) -> list[str]:
    ours, gain = selection.compared_wording, selection.gain
    if not (selection.blander and ours and gain and (theirs := gain.baseline_wording)):
        return []
    return [
        f"The ensemble is much blander than {gain.baseline}, the best single model. It has a "
        f"vocabulary of {ours.vocabulary:,} words against {theirs.vocabulary:,}, and "
        f"{ours.distinct_captions:,} distinct captions against {theirs.distinct_captions:,}."
    ]


def held_out_caveats(selection: Selection) -> list[str]:
    """Where the held-out score is not what the ensemble that is kept will give on new clips."""
    held_out, alone = selection.held_out, len(selection.members) == 1
    if held_out is None:
        return []
    if held_out.seen_clips:
        return [
            f"{held_out.seen_clips} of the {len(held_out.captions)} test clips were also chosen "
            "on, so the test score is not held out."
        ]
    others = sum((len(members) == 1) != alone for members in held_out.fold_members)
    folds = f"{others} of {held_out.folds} folds"
    if others and alone:
        return [
            f"Only {selection.members[0]} is kept, though {folds} combined several models. The "
            "cross-fitted score and gain are the method's: do not expect them of this one model."
        ]
    if others:
        return [f"In {folds}, a single model was kept, and the cross-fitted score includes that."]
    return []


def _caveats(selection: Selection) -> list[str]:
    """What flatters the figures, and what the members did not offer."""
    notes, keys = [_scope(selection), *held_out_caveats(selection)], selection.ensemble.to_entry()
    folds = selection.held_out.fold_members if selection.held_out else ()
    has_a_say = keys.average or any(len(kept) > 1 for kept in (keys.members, *folds))
    if keys.guard and has_a_say and "fer" in selection.estimated:
        notes.append(
            "The fluency guard is on. It uses the detector behind this FER, which flatters FER and "
            "SPIDEr-FL."
        )
    notes += [
        f"{name} lacks {counted(count, 'clip')}. It joins on the others, and scores 0 alone where "
        "it has no caption."
        for name, count in selection.missing_clips.items()
    ]
    if keys.shortlist:
        notes.append(
            f"Each model offers the best {keys.shortlist} of its list, by a vote within that list "
            f"({setting('shortlist')})."
        )
    if keys.sentence_model and uses_meaning(*selection.scores or ()):
        notes.append(
            f"These captions were chosen with the sentence model {keys.sentence_model}. It "
            "flatters their gain in meaning, so measure that with another model too."
        )
    return notes


def _scope(selection: Selection) -> str:
    held_out, clips = selection.held_out, len(selection.compared_captions)
    if held_out is None:
        return (
            f"The ensemble was chosen on these same {clips:,} clips, which flatters it. Test data "
            "with references, or cross-fitting a strategy, gives a held-out score."
        )
    if held_out.folds:
        return (
            f"The cross-fitted score is the one to report. Each of {held_out.folds} folds of the "
            f"{clips:,} clips is captioned by the whole selection, made again without it."
        )
    return f"The held-out score is on {clips:,} test clips."


def table_notes(selection: Selection) -> list[str]:
    """What goes under a table that has the ensemble's row, wherever that table goes."""
    return [*_caveats(selection), *wording_caveats(selection)]
