"""The view of two systems' `Comparison`."""

from __future__ import annotations

from collections.abc import Sequence

from aacsel.report.errors import NO_SOUNDS, SOUNDS_NOTE
from aacsel.report.scores import closing_notes, difference_cells
from aacsel.report.tables import Block, Table, difference_size, marked, number
from aacsel.scoring.catalog import label
from aacsel.scoring.comparison import ClipChange, Comparison, ScoredCaption
from aacsel.scoring.details import FLAGS, detail_text
from aacsel.scoring.score_report import SystemResult
from aacsel.support.settings import counted

_MOST_SOUNDS = 12


def comparison_view(comparison: Comparison) -> list[Block]:
    counts, metric = comparison.clip_counts, label(comparison.by)
    blocks: list[Block] = [
        f"A is {comparison.a.name} and B is {comparison.b.name}, on "
        f"{counted(len(comparison.clips), 'clip')}.",
        _verdict(comparison),
        _metrics(comparison),
    ]
    if comparison.report.baseline:
        blocks.append("* B differs from A (paired bootstrap, p < 0.05).")
    blocks.append(
        f"By {metric}, B is better on {counted(counts['better'], 'clip')}, worse on "
        f"{counts['worse']:,} and the same on {counts['same']:,}."
    )
    for heading, clips in (("Gained most", comparison.gained), ("Lost most", comparison.lost)):
        if clips:
            blocks.append(_clips(comparison, heading, clips))
    return [*blocks, *_sounds(comparison), *closing_notes(comparison.report)]


def _verdict(comparison: Comparison) -> str:
    change, metric = comparison.differences[comparison.by], label(comparison.by)
    gain = comparison.gain(change.difference)
    if not gain:
        return f"B scores the same as A on {metric}."
    size = marked(difference_size(gain), comparison.estimated)
    verdict = f"B is {'better' if gain > 0 else 'worse'} than A by {size} on {metric}"
    if change.interval is None:
        return f"{verdict}."
    noise = "beyond" if change.significant else "within"
    return f"{verdict}, which is {noise} the noise of these clips."


def failure(comparison: Comparison) -> str:
    """With more digits than the table, in which the loss may look equal to the limit."""
    loss = -comparison.gain(comparison.differences[comparison.by].difference)
    return (
        f"{comparison.b.name} is worse than {comparison.a.name} by "
        f"{marked(f'{loss:.6g}', comparison.estimated)} on {label(comparison.by)}, and "
        f"--fail-below allows {comparison.fail_below:g}."
    )


def _metrics(comparison: Comparison) -> Table:
    rows = []
    for metric, change in comparison.differences.items():
        estimated = metric in comparison.report.estimated
        row = [label(metric), number(change.a, estimated), number(change.b, estimated)]
        gap = comparison.b.versus_baseline.get(metric)
        row += (
            difference_cells(gap, estimated) if gap else [number(change.difference, estimated, "+")]
        )
        rows.append(row)
    return Table(["Metric", "A", "B", "B - A", "95% interval", "p "][: len(rows[0])], rows)


def _clips(comparison: Comparison, heading: str, clips: Sequence[ClipChange]) -> Table:
    estimated = comparison.estimated

    def said(side: str, system: SystemResult, one: ScoredCaption) -> list[str]:
        remarks = []
        for name, detail in one.details.items():
            kind, text = system.details[name], detail_text(detail)
            if text:
                shown = text if kind.metric in FLAGS else f"{name}: {text}"
                remarks.append(f"[{marked(shown, kind.estimated)}]")
        caption = " ".join([one.caption or "(empty)", *dict.fromkeys(remarks)])
        return [f"  {side} {number(one.score, estimated)}", caption]

    rows = []
    for clip in clips:
        rows.append([number(clip.difference, estimated, "+"), clip.clip])
        rows += [said("A", comparison.a, clip.a), said("B", comparison.b, clip.b)]
        rows += [["" if i else "  References", text] for i, text in enumerate(clip.references)]
    return Table([heading, ""], rows, text_columns=(0, 1))


def _sounds(comparison: Comparison) -> list[Block]:
    changed = [change for change in comparison.sounds if change.size]
    if not changed:
        return ["A and B name each sound equally often." if comparison.sounds else NO_SOUNDS]
    rows = []
    for one in changed[:_MOST_SOUNDS]:
        clips = one.a.clips, one.a.named, one.b.named, one.a.added, one.b.added
        gap = number(one.difference, comparison.estimated, "+")
        rows.append([one.sound, *(str(len(own)) for own in clips), gap])
    counts = ["Clips", "A named", "B named", "A added", "B added"]
    return [
        "The sounds on which they differ most, with the mean of B - A on each sound's clips:",
        Table(["Sound", *counts, label(comparison.by)], rows),
        SOUNDS_NOTE,
    ]
